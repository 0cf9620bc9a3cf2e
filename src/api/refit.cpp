// Compiles an engine's source again with a small change, and keeps its tuning.

#include "api/compat_exports.h"
#include "api/devices.h"
#include "api/editor.h"
#include "api/internals.h"
#include "base/shape.h"
#include "base/text.h"
#include "compile/compile.h"
#include "engine/gate.h"
#include "import/order.h"
#include "network/serialize.h"
#include "plan/joint.h"

namespace ingot {
namespace {

/// Tuning may have left layers unquantised because they were faster so.
void keep_unquantized(const Plan& earlier, passes::LayerSettings& layers) {
  for (const Step& step : earlier.main.steps) {
    for (const Step& part : parts_of(step)) {
      if (epilogue_in(part.work) == nullptr || has_8bit_operands(part) || part.origin.nodes().empty()) continue;
      layers.float_layers.emplace(part.origin.nodes().front(), "it was not quantised before the refit");
    }
  }
}

Engine recompile(const Engine& engine, const onnx::Model& model, const std::map<std::string, DataType>& io_types) {
  const Compiled& compiled = Internals::compiled(engine);
  const EngineImage& old = compiled.image();
  const LoadOptions load = {.plugins = compiled.plugins()};
  BuildOptions options = options_for_source(old, load);
  for (const auto& [name, type] : io_types) options.io_types[name] = type;
  const calibration::Ranges ranges = unpack_ranges(old);
  std::optional<Plan> plan;
  if (compiled.executable()) {
    const Plan earlier = unpack_plan(old);
    BuildOptions untimed = options;
    untimed.device = engine.device();
    untimed.time_limit = 0;
    passes::LayerSettings layers = layer_settings_for(model, options, ranges, old.target);
    if (passes::is_quantized(options.precision)) keep_unquantized(earlier, layers);
    auto imported = import_model(model, import_options_of(options));
    if (auto* graph = std::get_if<Imported>(&imported)) {
      plan = compile(std::move(*graph), untimed, old.target, make_reporter({}), std::move(layers), &earlier);
    }
  }
  EngineImage image = pack_engine(model, options, old.target, plan ? &*plan : nullptr, ranges);
  image.plugins = old.plugins;
  return Internals::make_engine(
      std::make_shared<const Compiled>(std::move(image), device_for_build(engine.device()).device, load));
}

onnx::Model with_weights(onnx::Model model, std::map<std::string, Tensor> weights) {
  for (auto& [name, value] : model.graph.initializers) {
    const auto given = weights.extract(name);
    if (!given) continue;
    if (given.mapped().type() != value.type() || given.mapped().shape() != value.shape()) {
      fail(Code::invalid_argument, Remedy{"build another engine for weights of another shape or type"},
           "the initializer {} is {} {}, not {} {}", quote(name), to_string(value.type()), shape_text(value.shape()),
           to_string(given.mapped().type()), shape_text(given.mapped().shape()));
    }
    value = private_copy(given.mapped());
  }
  if (weights.empty()) return model;
  fail(Code::invalid_argument, Remedy{"name those of the engine's ONNX model"}, "the engine has no initializer {}",
       quote(weights.begin()->first));
}

/// All that decides what the node computes.
std::string meaning_of(onnx::Node node) {
  node.name.clear();
  return onnx::write_model({.graph = {.nodes = {std::move(node)}}});
}

}  // namespace

std::map<std::string, Tensor> internal::weights_for(const onnx::Model& own, const onnx::Model& other) {
  return translated([&] {
    std::map<std::string_view, const onnx::Node*> others;
    for (const onnx::Node& node : other.graph.nodes) {
      for (const std::string& output : node.outputs) others[output] = &node;
    }
    const Remedy remedy = {"build an engine from it, or export it as the engine's model was"};
    for (const onnx::Node* node : frontend::topological_order(own.graph.nodes, frontend::names_of(own.graph.outputs))) {
      const auto twin = others.find(*std::ranges::find_if_not(node->outputs, &std::string::empty));
      if (twin != others.end() && meaning_of(*twin->second) == meaning_of(*node)) continue;
      fail(Code::invalid_argument, remedy, "the model differs from the engine's at node {}",
           frontend::node_label(*node));
    }
    std::map<std::string, Tensor> all, weights;
    for (const auto& [name, value] : other.graph.initializers) all[name] = value;
    for (const onnx::Initializer& wanted : own.graph.initializers) {
      if (weights.insert(all.extract(wanted.name)).inserted) continue;
      fail(Code::invalid_argument, remedy, "the model lacks the engine's initializer {}", quote(wanted.name));
    }
    return weights;
  });
}

Engine Engine::refit(const std::map<std::string, Tensor>& weights) const {
  return gated([&] { return recompile(*this, with_weights(unpack_source(internal::image_of(*this)), weights), {}); });
}

Engine Engine::refit(const Network& network) const {
  return refit(translated(
      [&] { return internal::weights_for(unpack_source(internal::image_of(*this)), Internals::model(network)); }));
}

Engine internal::retyped(const Engine& engine, const std::map<std::string, DataType>& io_types) {
  return gated([&] { return recompile(engine, unpack_source(image_of(engine)), io_types); });
}

}  // namespace ingot
