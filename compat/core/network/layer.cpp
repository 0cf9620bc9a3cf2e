#include <algorithm>
#include <climits>

#include "base/overloaded.h"
#include "base/text.h"
#include "compat/core/access.h"
#include "compat/core/network/definition.h"
#include "compat/core/plugins/plugin_object.h"

namespace ingot::compat {
namespace {

Setting initial_value(const LayerKind::Default& preset) {
  switch (preset.form) {
    case LayerKind::Default::integer: return static_cast<int64_t>(preset.value);
    case LayerKind::Default::real: return preset.value;
    case LayerKind::Default::dims: return Shape();
    case LayerKind::Default::weights: return nv::Weights();
    case LayerKind::Default::text: return std::string();
    default: return std::vector<float>();
  }
}

/// A window of another rank starts with unit strides and no padding.
void fit_to_window(LayerSettings& settings, size_t rank) {
  for (const auto& [key, value] :
       {std::pair("stride_nd", 1), {"dilation_nd", 1}, {"padding_nd", 0}, {"pre_padding", 0}, {"post_padding", 0}}) {
    const auto found = settings.find(key);
    if (found != settings.end() && std::get<Shape>(found->second).size() != rank) found->second = Shape(rank, value);
  }
}

}  // namespace

std::vector<const Layer*> Scope::layers_of(nv::LayerType type) const {
  std::vector<const Layer*> found;
  std::ranges::copy_if(layers, std::back_inserter(found), [&](const Layer* layer) { return layer->type == type; });
  return found;
}

Layer::Layer(Definition& network, nv::LayerType type, int index)
    : network(network), type(type), index(index), face(kind_of(type).make_face()) {
  nv::detail::Access::record(*face) = this;
  for (const LayerKind::Default& preset : kind_of(type).defaults) settings[preset.key] = initial_value(preset);
  settings["name"] = fmt::format("(Unnamed Layer* {}) [{}]", index, kind_of(type).title);
  settings["metadata"] = std::string();
}

Layer::~Layer() {
  nv::detail::Access::destroy(face);
}

std::string Layer::place() const {
  return "layer " + quote(name());
}

const Setting& Layer::find(std::string_view key) const {
  if (const auto found = settings.find(key); found != settings.end()) return found->second;
  throw Error(Code::invalid_argument, fmt::format("it has no setting {}", quote(key)), place(),
              node ? "read and edit a parsed node in the ONNX model" : "use the class of its type");
}

template <typename Work>
bool Layer::try_change(const Work& work) noexcept {
  return network.log.succeeds([&] {
    try {
      work();
    } catch (const std::exception&) {
      if (!mistake) mistake = current_error(place());
      throw current_error(place());
    }
  });
}

void Layer::change(const std::string& key, const nv::detail::Setting& setting) {
  const bool is_label = key == "name" || key == "metadata";
  if (node && !is_label) refuse("a parsed node's settings cannot be changed", "edit the ONNX model, or add a layer");
  Setting value = type == nv::LayerType::kRNN_V2 && key.starts_with("gate ") ? nv::Weights() : find(key);
  std::visit(Overloaded{[&](int64_t& to) { to = setting.integer; }, [&](double& to) { to = setting.real; },
                        [&](Shape& to) { to = to_shape(setting.dims); }, [&](nv::Weights& to) { to = setting.weights; },
                        [&](std::string& to) { to = or_empty(setting.text); },
                        [&](std::vector<float>& to) {
                          const auto* first = static_cast<const float*>(setting.weights.values);
                          if (first == nullptr || setting.weights.count < 1) refuse("it has no " + key, "give some");
                          to.assign(first, first + setting.weights.count);
                        }},
             value);
  if (!is_label) network.forget(*this);
  settings[key] = value;
  given.insert(key);
  if (key == "padding_nd") settings["pre_padding"] = settings["post_padding"] = value;
  if (key == "pre_padding") settings["padding_nd"] = value;
  if (key == "kernel_size_nd" || key == "window_size_nd") fit_to_window(settings, std::get<Shape>(value).size());
  // Of these pairs, the one that was set last counts.
  for (const auto& [one, other] : {std::pair("shape", "scales"), {"alpha", "alpha_int64"}, {"beta", "beta_int64"}}) {
    if (key == one || key == other) given.erase(key == one ? other : one);
  }
}

bool Layer::set(const char* key, const nv::detail::Setting& setting) noexcept {
  return try_change([&] { change(key, setting); });
}

nv::detail::Setting Layer::get(const char* key) const noexcept {
  nv::detail::Setting result = {.dims = invalid_dims};
  network.log.succeeds([&] {
    std::visit(Overloaded{[&](int64_t value) { result.integer = value; }, [&](double value) { result.real = value; },
                          [&](const Shape& value) { result.dims = to_dims(value); },
                          [&](const nv::Weights& value) { result.weights = value; },
                          [&](const std::string& value) { result.text = value.c_str(); },
                          [&](const std::vector<float>& value) {
                            result.weights = {nv::DataType::kFLOAT, value.data(), std::ssize(value)};
                          }},
               find(key));
  });
  return result;
}

int32_t Layer::outputCount() const noexcept {
  const auto* op = type == nv::LayerType::kRNN_V2 ? std::get_if<int64_t>(&settings.find("op")->second) : nullptr;
  const bool lacks_cell_state = op != nullptr && *op != static_cast<int64_t>(nv::RNNOperation::kLSTM);
  return static_cast<int32_t>(outputs.size()) - (lacks_cell_state ? 1 : 0);
}

nv::ITensor* Layer::input(int32_t at) const noexcept {
  return has_input(at) ? inputs[at] : nullptr;
}

nv::ITensor* Layer::output(int32_t at) const noexcept {
  return at >= 0 && at < outputCount() ? outputs[at] : nullptr;
}

bool Layer::setInput(int32_t at, nv::ITensor* tensor) noexcept {
  return try_change([&] {
    const int most = std::max(kind_of(type).most_inputs, inputCount());
    const bool is_appended = at >= inputCount() && (node || most == INT_MAX);
    if (at < 0 || at >= most || is_appended) refuse(fmt::format("it has no input {}", at), "see its class");
    NetworkTensor* own = tensor == nullptr && at >= kind_of(type).required_inputs ? nullptr : &network.own(tensor);
    node ? network.forget_declarations() : network.forget(*this);
    inputs.resize(std::max<size_t>(inputs.size(), at + 1));
    inputs[at] = own;
  });
}

void Layer::askType(int32_t at, const nv::DataType* asked) noexcept {
  try_change([&] {
    if (at < -1 || at >= outputCount()) refuse(fmt::format("it has no output {}", at), "stay below getNbOutputs()");
    if (!node) network.forget(*this);
    asked_types.erase(at);
    if (asked != nullptr) asked_types[at] = from_nv(*asked);
  });
}

bool Layer::askedType(int32_t at, nv::DataType* asked) const noexcept {
  return network.log.attempt(false, [&] {
    if (asked != nullptr && asked_types.contains(at)) *asked = to_nv(asked_types.at(at));
    return asked_types.contains(at);
  });
}

void* Layer::pluginObject() const noexcept {
  return plugin ? plugin->address() : nullptr;
}

}  // namespace ingot::compat
