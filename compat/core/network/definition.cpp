#include "compat/core/network/definition.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "compat/core/network/writer.h"
#include "compat/core/plugins/plugin_object.h"

namespace ingot::compat {
namespace {

constexpr uint32_t explicit_batch_flag = 1, strongly_typed_flag = 2;

template <typename Face>
class ScopeOf final : public Face, public Scope {
 public:
  ScopeOf(Definition& network, std::string title) : network_(network) {
    face = this;
    name = std::move(title);
  }

  void setName(const char* changed) noexcept override {
    network_.log.succeeds([&] { name = or_empty(changed); });
  }
  const char* getName() const noexcept override { return name.c_str(); }

  nv::ILayer* addBoundary(nv::LayerType type, nv::ITensor* first, nv::ITensor* second) noexcept override {
    return network_.log.create([&] {
      nv::ITensor* const inputs[] = {first, second};
      Layer& layer = network_.add_layer(type, std::span(inputs, second != nullptr ? 2 : 1));
      layer.scope = this;
      layers.push_back(&layer);
      network_.forget_all();
      return layer.face;
    });
  }

 private:
  Definition& network_;
};

/// Whether the layer takes sizes from the values of that input.
bool reads_sizes(const Layer& layer, size_t input) {
  if (layer.node) {
    const std::string& op = layer.node->op_type;
    if (op == "Reshape" || op == "Expand" || op == "Tile" || op == "TopK" || op == "Pad") return input == 1;
    if (op == "Slice") return input == 1 || input == 2;
    return op == "ConstantOfShape" || (op == "Range" && input < 2) || (op == "Resize" && input == 3);
  }
  switch (layer.type) {
    case nv::LayerType::kSHUFFLE:
    case nv::LayerType::kRESIZE:
    case nv::LayerType::kTOPK: return input == 1;
    case nv::LayerType::kSLICE: return input == 1 || input == 2;
    case nv::LayerType::kFILL: return input == 0;
    default: return input + layer.shape_inputs >= layer.inputs.size();
  }
}

}  // namespace

Definition::Definition(Release release, uint32_t flags, Log log)
    : release(release),
      flags(flags),
      has_implicit_batch(release.has_implicit_batch() && (flags & explicit_batch_flag) == 0),
      is_strongly_typed(release.is_always_typed() || (release.major == 10 && (flags & strongly_typed_flag) != 0)),
      log(std::move(log)) {}

Definition::~Definition() = default;

NetworkTensor& Definition::own(nv::ITensor* tensor) {
  if (tensor == nullptr) refuse("a tensor is null", "see the error that was logged where it should have been made");
  auto& found = static_cast<NetworkTensor&>(*tensor);
  if (&found.network != this) refuse(quote(found.name) + " belongs to another network", "use this network's tensors");
  return found;
}

DataType Definition::working_type(DataType type) const {
  return !is_strongly_typed && is_half(type) ? DataType::float32 : type;
}

NetworkTensor& Definition::add_input(const char* name, DataType type, const Shape& shape) {
  if (or_empty(name).empty() || std::ranges::count(inputs, name, &NetworkTensor::name) > 0) {
    refuse("an input cannot be called " + quoted(name), "give each a name of its own");
  }
  NetworkTensor& input = tensors.emplace_back(*this, name);
  input.is_input = true;
  input.type = type;
  input.declared.type = working_type(type);
  declare_shape(input, shape);
  inputs.push_back(&input);
  return input;
}

void Definition::declare_shape(NetworkTensor& input, const Shape& shape) {
  if (std::ranges::any_of(shape, [&](int64_t size) { return size < (has_implicit_batch ? 0 : -1); })) {
    refuse(quote(input.name) + " cannot have a negative size", "use -1 for a dynamic one, with an explicit batch");
  }
  if (input.declared.shape || input.is_parsed) forget_declarations();
  std::vector<onnx::Dimension> dims;
  if (has_implicit_batch) dims.push_back({.name = "batch"});
  for (const int64_t size : shape) dims.push_back({size < 0 ? std::nullopt : std::optional(size)});
  if (input.declared.shape && input.declared.shape->size() == dims.size()) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].size) dims[axis].name = (*input.declared.shape)[axis].name;
    }
  }
  input.declared.shape = std::move(dims);
}

Layer& Definition::new_layer(nv::LayerType type, std::span<nv::ITensor* const> given, int output_count) {
  std::vector<NetworkTensor*> own_inputs;
  for (nv::ITensor* input : given) own_inputs.push_back(&own(input));
  Layer& layer = layers.emplace_back(*this, type, static_cast<int>(layers.size()));
  layer.inputs = std::move(own_inputs);
  for (int at = 0; at < output_count; ++at) {
    const std::string suffix = output_count == 1 ? "" : fmt::format("_{}", at + 1);
    layer.outputs.push_back(&tensors.emplace_back(*this, layer.name() + "_output" + suffix));
    layer.outputs.back()->producer = &layer;
  }
  return layer;
}

Layer& Definition::add_layer(nv::LayerType type, std::span<nv::ITensor* const> given) {
  const LayerKind& kind = kind_of(type);
  const bool is_plain = kind.outputs > 0 || kind.most_inputs > 0;
  if (!is_plain || std::ssize(given) < kind.required_inputs || std::ssize(given) > kind.most_inputs) {
    refuse(fmt::format("a {} layer cannot have {} inputs", kind.title, given.size()), "use its add function");
  }
  return new_layer(type, given, kind.outputs);
}

Layer& Definition::add_plugin(std::shared_ptr<PluginObject> plugin, std::span<nv::ITensor* const> given) {
  if (given.empty()) refuse(plugin->label() + " is given no input", "give it at least one");
  Layer& layer = new_layer(plugin->layer_type(), given, plugin->output_count());
  layer.plugin = std::move(plugin);
  return layer;
}

nv::ILoop& Definition::add_loop() {
  scopes_.push_back(std::make_unique<ScopeOf<nv::ILoop>>(*this, fmt::format("(Unnamed Loop* {})", scopes_.size())));
  return static_cast<nv::ILoop&>(*scopes_.back()->face);
}

nv::IIfConditional& Definition::add_conditional() {
  const std::string title = fmt::format("(Unnamed IfConditional* {})", scopes_.size());
  scopes_.push_back(std::make_unique<ScopeOf<nv::IIfConditional>>(*this, title));
  return static_cast<nv::IIfConditional&>(*scopes_.back()->face);
}

void Definition::mark_output(NetworkTensor& tensor) {
  if (!tensor.isNetworkOutput()) outputs.push_back(&tensor);
}

void Definition::unmark_output(NetworkTensor& tensor) {
  if (std::erase(outputs, &tensor) == 0) refuse(quote(tensor.name) + " is no output", "take one from getOutput");
}

void Definition::remove_input(NetworkTensor& tensor) {
  const auto reads_it = [&](const Layer& layer) { return std::ranges::count(layer.inputs, &tensor) > 0; };
  if (tensor.isNetworkOutput() || std::ranges::any_of(layers, reads_it) || std::erase(inputs, &tensor) == 0) {
    refuse(quote(tensor.name) + " is no unused input", "remove only those");
  }
  tensor.is_input = false;
}

Writer& Definition::draft() {
  if (!draft_) draft_ = std::make_unique<Writer>(*this);
  return *draft_;
}

void Definition::forget(const Layer& layer) {
  if (draft_ && !draft_->try_forget(layer)) draft_.reset();
}

void Definition::forget_all() {
  draft_.reset();
}

void Definition::forget_declarations() {
  forget_all();
  for (NetworkTensor& tensor : tensors) {
    if (!tensor.is_input) tensor.declared = {};
  }
}

Shape Definition::shape_of(const NetworkTensor& tensor) {
  Shape shape;
  try {
    for (const Expr& size : draft().inferred_type(tensor).shape) shape.push_back(size.constant().value_or(-1));
  } catch (const Error&) {
    forget_all();
    if (!tensor.declared.shape) throw;
    for (const onnx::Dimension& dim : *tensor.declared.shape) shape.push_back(dim.size.value_or(-1));
  }
  if (has_implicit_batch) shape.erase(shape.begin());
  return shape;
}

DataType Definition::type_of(const NetworkTensor& tensor) {
  if (tensor.type) return *tensor.type;
  if (tensor.declared.type) return release.nearest(*tensor.declared.type);
  try {
    return release.nearest(draft().inferred_type(tensor).element);
  } catch (const Error&) {
    forget_all();
    throw;
  }
}

bool Definition::is_shape_tensor(const NetworkTensor& tensor) const {
  std::set<const NetworkTensor*> seen;
  std::vector<const NetworkTensor*> pending;
  const auto note = [&](const NetworkTensor* next) {
    const bool holds_floats = next != nullptr && next->declared.type && !is_integer(*next->declared.type);
    if (next != nullptr && !holds_floats && seen.insert(next).second) pending.push_back(next);
  };
  for (const Layer& layer : layers) {
    for (size_t at = 0; at < layer.inputs.size(); ++at) {
      if (reads_sizes(layer, at)) note(layer.inputs[at]);
    }
  }
  // Only the layers that shape arithmetic is made of pass it on, so that a count of token ids makes them no shape.
  using enum nv::LayerType;
  constexpr std::array passing = {kCAST, kIDENTITY, kELEMENTWISE, kCONCATENATION, kSHUFFLE, kSLICE, kGATHER, kSELECT};
  while (!pending.empty()) {
    const Layer* producer = pending.back()->producer;
    pending.pop_back();
    if (producer != nullptr && std::ranges::count(passing, producer->type) > 0)
      std::ranges::for_each(producer->inputs, note);
  }
  return seen.contains(&tensor);
}

}  // namespace ingot::compat
