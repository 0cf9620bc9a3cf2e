#include <NvOnnxParser.h>

#include <algorithm>

#include "api/compat_exports.h"
#include "base/shape.h"
#include "base/text.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

/// The bytes of the tensors that are no initializers of the graph itself.
std::multiset<std::string_view> tensors_in_nodes(const onnx::Graph& graph) {
  std::multiset<std::string_view> found;
  const auto add = [&](const Tensor& tensor) {
    found.emplace(static_cast<const char*>(tensor.raw_data()), tensor.byte_count());
  };
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&attribute)) add(*tensor);
      const auto* subgraph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
      if (subgraph == nullptr) continue;
      for (const onnx::Initializer& initializer : (*subgraph)->initializers) add(initializer.value);
      found.merge(tensors_in_nodes(**subgraph));
    }
  }
  return found;
}

class Refitter final : public Logging<nv::IRefitter>, public nv::detail::Lent {
 public:
  Refitter(SharedEngines engines, const Log& log) : Logging(log), engines_(std::move(engines)) {
    for (const onnx::Initializer& own : source().graph.initializers)
      prototypes_[own.name] = {own.value.type(), own.value.shape()};
  }

  bool setWeights(const char* layer, nv::WeightsRole role, nv::Weights weights) noexcept override {
    const auto is_it = [&](const WeightsEntry& entry) {
      return !entry.layer.empty() && entry.layer == or_empty(layer) && entry.role == role;
    };
    return log().succeeds(
        [&] { set(matching(is_it, "of that role in layer " + quoted(layer)), weights, Device::cpu()); });
  }

  bool setNamedWeights(const char* name, nv::Weights weights, nv::TensorLocation location) noexcept override {
    return log().succeeds(
        [&] { set(named(name), weights, location == nv::TensorLocation::kHOST ? Device::cpu() : engines_->device); });
  }

  bool unsetNamedWeights(const char* name) noexcept override {
    return log().succeeds([&] {
      for (const std::string& initializer : named(name)) pending_.erase(initializer);
    });
  }

  nv::Weights getWeightsPrototype(const char* name) const noexcept override {
    return log().attempt(nv::Weights{nv::DataType::kFLOAT, nullptr, -1}, [&] {
      const auto& [type, shape] = prototypes_.at(*named(name).begin());
      return nv::Weights{to_nv(type), nullptr, element_count(shape)};
    });
  }

  int32_t getAll(int32_t size, const char** layers, nv::WeightsRole* roles) noexcept override {
    int32_t count = 0;
    for (const WeightsEntry& entry : engines_->notes.weights) {
      if (entry.layer.empty()) continue;
      if (count < size && layers != nullptr) layers[count] = entry.layer.c_str();
      if (count < size && roles != nullptr) roles[count] = entry.role;
      ++count;
    }
    return count;
  }

  int32_t getAllWeights(int32_t size, const char** names) noexcept override {
    return log().attempt(-1, [&] {
      std::set<std::string_view> seen;
      for (const WeightsEntry& entry : engines_->notes.weights) {
        if (seen.insert(entry.name).second && std::ssize(seen) <= size && names != nullptr)
          names[seen.size() - 1] = entry.name.c_str();
      }
      return static_cast<int32_t>(seen.size());
    });
  }

  bool refitCudaEngine() noexcept override {
    return log().succeeds([&] {
      engines_->refit(pending_);
      pending_.clear();
    });
  }

  /// The engine's network may have more layers than the model, and other names for its values. A model that would
  /// leave some of the old weights in place is refused.
  void take_weights_of(const onnx::Model& model) {
    const char* remedy = "build an engine from it, or export it as the engine's model was";
    std::map<std::string, Tensor> given, taken;
    for (const auto& [name, value] : model.graph.initializers) given[name] = value;
    for (const WeightsEntry& entry : engines_->notes.weights) {
      if (!entry.layer.empty()) continue;  // Each parsed initializer has an entry without a layer.
      if (!given.contains(entry.name)) refuse("the model lacks the engine's initializer " + quote(entry.name), remedy);
      taken[entry.initializer] = given.at(entry.name);
    }
    if (taken.empty()) refuse("the engine has no initializers from a parsed model", "use setNamedWeights");
    const onnx::Model own = source();
    if (!std::ranges::includes(tensors_in_nodes(model.graph), tensors_in_nodes(own.graph))) {
      refuse("the model differs from the engine's in a Constant node or a subgraph, which cannot be refitted", remedy);
    }
    taken.merge(pending_);
    pending_ = std::move(taken);
  }

 private:
  onnx::Model source() const { return unpack_source(internal::image_of(engines_->engine(0))); }

  std::set<std::string> matching(const std::function<bool(const WeightsEntry&)>& is_it, const std::string& what) const {
    std::set<std::string> initializers;
    for (const WeightsEntry& entry : engines_->notes.weights) {
      if (is_it(entry)) initializers.insert(entry.initializer);
    }
    if (initializers.empty()) refuse("the engine has no weights " + what, "see getAll and getAllWeights");
    return initializers;
  }

  std::set<std::string> named(const char* name) const {
    return matching([&](const WeightsEntry& entry) { return entry.name == or_empty(name); }, "called " + quoted(name));
  }

  void set(const std::set<std::string>& initializers, const nv::Weights& weights, Device device) {
    for (const std::string& initializer : initializers) {
      const auto& [type, shape] = prototypes_.at(initializer);
      if (from_nv(weights.type) != type || weights.count != element_count(shape)) {
        refuse(fmt::format("{} has {} values of {}, not {} of {}", quote(initializer), element_count(shape),
                           to_string(type), weights.count, to_string(from_nv(weights.type))),
               "give weights of the same type and count");
      }
      Tensor value(type, shape);
      copy({const_cast<void*>(weights.values), type, shape, device}, TensorView::of(value));
      pending_[initializer] = value;
    }
  }

  SharedEngines engines_;
  std::map<std::string, std::pair<DataType, Shape>> prototypes_;
  std::map<std::string, Tensor> pending_;
};

class ParserRefitter final : public nvonnxparser::IParserRefitter {
 public:
  ParserRefitter(Refitter* refitter, Log log) : refitter_(refitter), log_(std::move(log)) {}

  bool refitFromBytes(const void* model, size_t size, const char* path) noexcept override {
    return log_.succeeds([&] { take(Network::from_bytes(model, size, or_empty(path))); });
  }
  bool refitFromFile(const char* path) noexcept override {
    return log_.succeeds([&] { take(Network::from_onnx(or_empty(path))); });
  }

 private:
  void take(const Network& network) const {
    if (refitter_.get() == nullptr) refuse("the refitter has been deleted", "keep it");
    refitter_.get()->take_weights_of(internal::model_of(network));
  }

  Borrowed<Refitter> refitter_;
  Log log_;
};

}  // namespace
}  // namespace ingot::compat

nvinfer1::IRefitter* nvinfer1::createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
  using namespace ingot::compat;
  const Log log(logger);
  return create<Refitter>(log, engines_of(engine), log);
}

nvonnxparser::IParserRefitter* nvonnxparser::createParserRefitter(nvinfer1::IRefitter& refitter,
                                                                  nvinfer1::ILogger& logger) noexcept {
  using namespace ingot::compat;
  const Log log(logger);
  return create<ParserRefitter>(log, &static_cast<Refitter&>(refitter), log);
}
