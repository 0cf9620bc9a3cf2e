#include "import/import.h"

#include <algorithm>

#include "base/shape.h"
#include "base/text.h"
#include "import/array/coded.h"
#include "import/input_sizes.h"
#include "import/order.h"
#include "import/scope.h"

namespace ingot {
namespace {

using frontend::Array;

std::vector<onnx::ValueInfo> inputs_to_feed(const onnx::Graph& graph) {
  std::set<std::string_view> preset, seen;
  for (const onnx::Initializer& initializer : graph.initializers) preset.insert(initializer.name);
  std::vector<onnx::ValueInfo> inputs;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!seen.insert(input.name).second) {
      fail(Code::invalid_model, Remedy{"rename one of them"}, "two inputs are named {}", quote(input.name));
    }
    if (!preset.contains(input.name) && !input.is_optional) inputs.push_back(input);
  }
  return inputs;
}

template <typename Option>
void refuse_unknown_names(const std::map<std::string, Option>& by_name, const std::vector<std::string>& names,
                          std::string_view what) {
  for (const auto& [name, option] : by_name) {
    if (std::ranges::count(names, name) > 0) continue;
    fail(Code::invalid_argument, Remedy{"choose from " + join(names, ", ", quote)}, "the model has no {} named {}",
         what, quote(name));
  }
}

void validate_names(const ImportOptions& options, const std::vector<onnx::ValueInfo>& inputs,
                    const onnx::Graph& graph) {
  std::vector<std::string> names = frontend::names_of(inputs);
  refuse_unknown_names(options.shapes, names, "input");
  refuse_unknown_names(options.known_inputs, names, "input");
  for (const onnx::ValueInfo& output : graph.outputs) names.push_back(output.name);
  refuse_unknown_names(options.io_types, names, "input or output");
}

DataType outer_type(const ImportOptions& options, const std::string& name, DataType own) {
  const auto found = options.io_types.find(name);
  return found == options.io_types.end() ? own : found->second;
}

Array import_input(frontend::Emitter& emitter, const onnx::ValueInfo& input, const Dims& shape,
                   const ImportOptions& options) {
  const Type type = {outer_type(options, input.name, *input.type), shape};
  if (const auto fixed = static_shape(shape)) byte_count(type.element, *fixed);
  Array x = decoded(emitter, emitter.builder().input(input.name, type));
  if (const auto known = options.known_inputs.find(input.name); known != options.known_inputs.end()) {
    x = emitter.constant(known->second);
    if (x.model_type() != type.element || x.shape().size() != shape.size()) {
      fail(Code::invalid_argument, Remedy{"pass a tensor of that type and shape"}, "it must be {}, but {} {} was given",
           to_string(type), to_string(x.model_type()), shape_text(x.shape()));
    }
  }
  return cast(x, *input.type);
}

Imported import_graph(const onnx::Graph& graph, frontend::Scope::Shared& shared,
                      const std::vector<onnx::ValueInfo>& inputs, frontend::InputSizes& sizes,
                      const ImportOptions& options) {
  frontend::Emitter& emitter = shared.emitter;
  frontend::Scope scope(shared);
  const std::vector<Dims> shapes = sizes.declare(emitter);
  emitter.mark_input_sizes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    at_place("input " + quote(inputs[i].name),
             [&] { scope.bind(inputs[i].name, import_input(emitter, inputs[i], shapes[i], options)); });
  }
  for (const onnx::ValueInfo& input : graph.inputs) {
    const auto is_default = [&](const onnx::Initializer& each) { return each.name == input.name; };
    if (input.is_optional && std::ranges::none_of(graph.initializers, is_default)) scope.bind(input.name, {});
  }
  const frontend::Items results = scope.run(graph);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = graph.outputs[i].name;
    Array y = results[i].tensor;
    if (const auto write = emitter.cache_writes().find(y ? y.value().id() : -1);
        write != emitter.cache_writes().end() && write->second.replacement) {
      y = write->second.replacement;
    }
    if (!y && options.skips_other_outputs) continue;
    if (!y) throw Error(Code::unsupported, "it is not a tensor", "output " + quote(name), "return plain tensors");
    emitter.builder().output(name, encoded(cast(y, outer_type(options, name, y.model_type()))));
  }
  Imported imported = {emitter.builder().finish(), emitter.typical_sizes()};
  sizes.fit_typical(imported.graph.checks(), imported.typical_sizes);
  return imported;
}

/// A Squeeze drops an axis that is tuned for size 1. If the model cannot work without that axis, it is tuned for 2.
Imported import_once(const onnx::Graph& graph, const frontend::OperatorSet& operators,
                     const std::vector<onnx::ValueInfo>& inputs, frontend::InputSizes& sizes,
                     const ImportOptions& options) {
  frontend::Emitter emitter;
  frontend::Scope::Shared shared{emitter, operators};
  try {
    return import_graph(graph, shared, inputs, sizes, options);
  } catch (const Error& error) {
    const bool is_shape_error = error.code() == Code::invalid_model || error.code() == Code::invalid_argument;
    if (!is_shape_error || !sizes.avoid_ones(shared.squeeze_choices.taken_for_one)) throw;
  }
  return import_once(graph, operators, inputs, sizes, options);
}

}  // namespace

ImportOptions import_options_of(const BuildOptions& options) {
  return {.shapes = options.shapes, .io_types = options.io_types, .plugins = options.plugins};
}

std::variant<Imported, NeedsInputValues> import_model(const onnx::Model& model, const ImportOptions& options) {
  const frontend::OperatorSet operators(model, &options.plugins);
  operators.refuse_unsupported();
  if (model.graph.outputs.empty())
    fail(Code::invalid_model, Remedy{"mark a tensor as one"}, "the model has no outputs");
  const std::vector<onnx::ValueInfo> inputs = inputs_to_feed(model.graph);
  validate_names(options, inputs, model.graph);
  frontend::InputSizes sizes(inputs, options.shapes);
  try {
    Imported imported = import_once(model.graph, operators, inputs, sizes, options);
    if (!sizes.narrow_to(imported.graph.checks())) return imported;
    return import_once(model.graph, operators, inputs, sizes, options);
  } catch (const frontend::InputsNeeded& needed) {
    return NeedsInputValues{needed.names};
  }
}

}  // namespace ingot
