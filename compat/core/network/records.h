#pragma once

#include <NvInfer.h>

#include <set>

#include "compat/core/types.h"
#include "network/model.h"

// A network's tensors, layers, loops and conditionals, as the program last set them.

namespace ingot::compat {

class Definition;
class Layer;
class PluginObject;

class NetworkTensor final : public nv::ITensor {
 public:
  NetworkTensor(Definition& network, std::string name) : network(network), name(std::move(name)) {}

  void setName(const char* changed) noexcept override;
  const char* getName() const noexcept override { return name.c_str(); }
  nv::Dims64 dimensions() const noexcept override;
  void setDimensions(const nv::Dims64& dims) noexcept override;
  void setDimensionName(int32_t axis, const char* given) noexcept override;
  const char* getDimensionName(int32_t axis) const noexcept override;
  nv::DataType getType() const noexcept override;
  void setType(nv::DataType changed) noexcept override;
  bool isNetworkInput() const noexcept override { return is_input; }
  bool isNetworkOutput() const noexcept override;
  bool isShapeTensor() const noexcept override;
  void setAllowedFormats(nv::TensorFormats allowed) noexcept override { formats = allowed; }
  nv::TensorFormats getAllowedFormats() const noexcept override { return formats; }
  void setLocation(nv::TensorLocation changed) noexcept override { location = changed; }
  nv::TensorLocation getLocation() const noexcept override { return location; }
  bool setDynamicRange(float min, float max) noexcept override;
  bool dynamicRangeIsSet() const noexcept override { return range.has_value(); }
  void resetDynamicRange() noexcept override { range.reset(); }
  float getDynamicRangeMin() const noexcept override { return range ? range->first : 0; }
  float getDynamicRangeMax() const noexcept override { return range ? range->second : 0; }

  Definition& network;
  std::string name;
  Layer* producer = nullptr;
  bool is_input = false;
  std::optional<Tensor> constant;  ///< Of a parsed initializer.
  /// What an input is in the graph, an implicit batch included; or what a parsed model says of an output.
  onnx::ValueInfo declared;
  /// What the program set. At an input or an output, the engine converts to it.
  std::optional<DataType> type;
  std::optional<std::pair<float, float>> range;
  nv::TensorFormats formats = nv::detail::bit(nv::TensorFormat::kLINEAR);
  nv::TensorLocation location = nv::TensorLocation::kDEVICE;
  bool is_parsed = false;
};

using Setting = std::variant<int64_t, double, Shape, nv::Weights, std::string, std::vector<float>>;
using LayerSettings = std::map<std::string, Setting, std::less<>>;

/// A loop or a conditional.
struct Scope {
  virtual ~Scope() = default;
  /// Its boundary layers of one type, in the order in which they were added.
  std::vector<const Layer*> layers_of(nv::LayerType type) const;

  nv::detail::Scope* face = nullptr;
  std::string name;
  std::vector<const Layer*> layers;
};

class Layer final : public nv::detail::LayerRecord {
 public:
  Layer(Definition& network, nv::LayerType type, int index);
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  ~Layer();

  nv::LayerType kind() const noexcept override { return type; }
  bool set(const char* key, const nv::detail::Setting& setting) noexcept override;
  nv::detail::Setting get(const char* key) const noexcept override;
  bool has(const char* key) const noexcept override { return settings.contains(key); }
  int32_t inputCount() const noexcept override { return static_cast<int32_t>(inputs.size()); }
  int32_t outputCount() const noexcept override;
  nv::ITensor* input(int32_t at) const noexcept override;
  nv::ITensor* output(int32_t at) const noexcept override;
  bool setInput(int32_t at, nv::ITensor* tensor) noexcept override;
  void askType(int32_t at, const nv::DataType* asked) noexcept override;
  bool askedType(int32_t at, nv::DataType* asked) const noexcept override;
  nv::detail::Scope* boundaryOf() const noexcept override { return scope != nullptr ? scope->face : nullptr; }
  void* pluginObject() const noexcept override;

  template <typename T>
  const T& setting(std::string_view key) const {
    return std::get<T>(find(key));
  }
  int64_t integer(std::string_view key) const { return setting<int64_t>(key); }
  float real(std::string_view key) const { return static_cast<float>(setting<double>(key)); }
  const Shape& shape(std::string_view key) const { return setting<Shape>(key); }
  template <typename Enum>
  Enum choice(std::string_view key) const {
    return static_cast<Enum>(integer(key));
  }
  const std::string& name() const { return setting<std::string>("name"); }
  /// `layer "conv1"`.
  std::string place() const;
  bool has_input(size_t at) const { return at < inputs.size() && inputs[at] != nullptr; }

  Definition& network;
  const nv::LayerType type;
  const int index;
  nv::ILayer* const face;
  LayerSettings settings;
  std::set<std::string, std::less<>> given;  ///< The settings that the program has set.
  std::vector<NetworkTensor*> inputs;        ///< Null for one that is left out.
  std::vector<NetworkTensor*> outputs;
  std::map<int, DataType> asked_types;  ///< By output, and -1 for its precision.
  /// The first change that was refused. Programs seldom check a setter, so the build fails too.
  std::optional<Error> mistake;
  Scope* scope = nullptr;

  std::optional<onnx::Node> node;  ///< What was parsed, unless it became a plugin.
  /// The outer tensors that the node's subgraphs read, by their names there.
  std::map<std::string, NetworkTensor*> captured;
  std::shared_ptr<PluginObject> plugin;
  size_t shape_inputs = 0;  ///< How many of a plugin's inputs, at the end, give only their values.

 private:
  const Setting& find(std::string_view key) const;
  void change(const std::string& key, const nv::detail::Setting& setting);
  template <typename Work>
  bool try_change(const Work& work) noexcept;
};

/// What each type of layer is.
struct LayerKind {
  struct Default {
    const char* key;
    enum { integer, real, dims, weights, text, reals } form;
    double value = 0;
  };

  nv::LayerType type;
  const char* title;
  nv::ILayer* (*make_face)();
  int required_inputs;
  int most_inputs;
  int outputs;
  std::vector<Default> defaults = {};
};

/// Throws for a number that is no type.
const LayerKind& kind_of(nv::LayerType type);

}  // namespace ingot::compat
