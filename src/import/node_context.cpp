#include "import/node_context.h"

#include "base/text.h"
#include "import/scope.h"
#include "network/element_type.h"

namespace ingot::frontend {

Item Item::sequence_of(Arrays arrays) {
  Item item;
  item.sequence = std::move(arrays);
  return item;
}

Emitter& NodeContext::emitter() const {
  return scope_.emitter();
}

Array NodeContext::input(size_t position) const {
  if (!has_input(position)) fail_validation("input {} is missing", position);
  if (!inputs_[position].tensor) fail_validation("input {} is a sequence, not a tensor", position);
  return inputs_[position].tensor;
}

Array NodeContext::input_of_rank(size_t position, int rank) const {
  const Array x = input(position);
  if (x.rank() != rank) fail_validation("input {} must have rank {}", position, rank);
  return x;
}

Arrays NodeContext::inputs(size_t first) const {
  Arrays arrays;
  for (size_t position = first; position < inputs_.size(); ++position) arrays.push_back(input(position));
  return arrays;
}

Arrays NodeContext::sequence(size_t position) const {
  if (!has_input(position) || !inputs_[position].sequence) fail_validation("input {} must be a sequence", position);
  return *inputs_[position].sequence;
}

SqueezeChoices& NodeContext::squeeze_choices() const {
  return scope_.squeeze_choices();
}

Dims NodeContext::sizes(size_t position, SizeKind kind) const {
  return emitter().read_integers(input(position), kind);
}

Expr NodeContext::size(size_t position, SizeKind kind) const {
  return emitter().read_integer(input(position), kind);
}

Tensor NodeContext::constant(size_t position) const {
  const Array x = input(position);
  return emitter().need_constant(x, "its input " + quote(node_.inputs[position]));
}

Shape NodeContext::constant_integers(size_t position) const {
  const Tensor tensor = constant(position);
  Shape values(tensor.element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = element_at(tensor, i).integer();
  return values;
}

Scalar NodeContext::constant_scalar(size_t position) const {
  const Tensor tensor = constant(position);
  if (tensor.element_count() != 1) fail_validation("input {} must hold one value", position);
  return element_at(tensor, 0);
}

std::optional<Shape> NodeContext::integers_or_input(const std::string& name, size_t position) const {
  if (has(name)) return integers(name);
  return has_input(position) ? std::optional(constant_integers(position)) : std::nullopt;
}

template <typename T>
T NodeContext::attribute(const std::string& name, std::optional<T> preset, std::string_view kind) const {
  const onnx::Attribute* found = scope_.find_attribute(node_, name);
  if (found == nullptr && preset) return *std::move(preset);
  if (found == nullptr) fail_validation("the attribute {} is missing", quote(name));
  if constexpr (std::is_arithmetic_v<T>) {
    // A TensorRT plugin's fields are all arrays, so it cannot tell a number from a list of one.
    const auto* list = std::get_if<std::vector<T>>(found);
    if (list != nullptr && list->size() == 1 && node_.op_type.ends_with("_TRT")) return list->front();
  }
  if (!std::holds_alternative<T>(*found)) fail_validation("the attribute {} must be {}", quote(name), kind);
  return std::get<T>(*found);
}

bool NodeContext::has(const std::string& name) const {
  return scope_.find_attribute(node_, name) != nullptr;
}

int64_t NodeContext::integer(const std::string& name, std::optional<int64_t> preset) const {
  return attribute(name, preset, "an integer");
}

float NodeContext::real(const std::string& name, std::optional<float> preset) const {
  return attribute(name, preset, "a float");
}

std::string NodeContext::text(const std::string& name, std::optional<std::string> preset) const {
  return attribute(name, std::move(preset), "a string");
}

std::string_view NodeContext::choice(const std::string& name, std::initializer_list<std::string_view> choices) const {
  const std::string chosen = text(name, "");
  for (const std::string_view each : choices) {
    if (chosen.empty() || chosen == each) return each;
  }
  fail_validation("the attribute {} is {}, not one of {}", quote(name), quote(chosen), join(choices, ", "));
}

int64_t NodeContext::numbered_choice(const std::string& name, int64_t count, int64_t preset) const {
  const int64_t chosen = integer(name, preset);
  if (chosen < 0 || chosen >= count) {
    fail_validation("the attribute {} must be from 0 to {}, not {}", quote(name), count - 1, chosen);
  }
  return chosen;
}

Shape NodeContext::integers(const std::string& name, std::optional<Shape> preset) const {
  return attribute(name, std::move(preset), "a list of integers");
}

std::vector<float> NodeContext::reals(const std::string& name, std::optional<std::vector<float>> preset) const {
  return attribute(name, std::move(preset), "a list of floats");
}

std::vector<std::string> NodeContext::texts(const std::string& name,
                                            std::optional<std::vector<std::string>> preset) const {
  return attribute(name, std::move(preset), "a list of strings");
}

Tensor NodeContext::tensor(const std::string& name) const {
  return attribute<Tensor>(name, {}, "a tensor");
}

DataType NodeContext::data_type(const std::string& name, std::optional<DataType> preset) const {
  return preset && !has(name) ? *preset : onnx::element_type(integer(name));
}

const onnx::Graph& NodeContext::graph(const std::string& name) const {
  return *attribute<std::shared_ptr<const onnx::Graph>>(name, {}, "a graph");
}

Items NodeContext::run(const onnx::Graph& subgraph, const Items& arguments) const {
  return scope_.run_subgraph(subgraph, arguments);
}

Items NodeContext::run_rest(const Items& outputs) const {
  return scope_.run_rest(outputs);
}

}  // namespace ingot::frontend
