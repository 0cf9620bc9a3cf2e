#include <algorithm>
#include <numeric>

#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// An index below `count`. A negative one counts back from `length`.
int64_t sequence_index(NodeContext& node, size_t position, int64_t length, int64_t count) {
  const int64_t given = node.constant_scalar(position).integer();
  const int64_t place = given < 0 ? given + length : given;
  if (place < 0 || place >= count) fail_validation("position {} lies outside a sequence of {}", given, length);
  return place;
}

Outputs import_sequence_construct(NodeContext& node) {
  return {Item::sequence_of(node.inputs())};
}

Outputs import_sequence_length(NodeContext& node) {
  return node.emitter().iota({}, std::ssize(node.sequence(0)));
}

Outputs import_sequence_at(NodeContext& node) {
  const Arrays items = node.sequence(0);
  const int64_t length = std::ssize(items);
  const bool alike = std::ranges::all_of(items, [&](const Array& x) { return x.shape() == items[0].shape(); });
  if (length > 0 && alike && !node.emitter().find_constant(node.input(1))) {
    return take(stack(items, 0), wrapped(sole_element(node.input(1)), length), 0);
  }
  return items[sequence_index(node, 1, length, length)];
}

Outputs import_sequence_insert(NodeContext& node) {
  Arrays items = node.sequence(0);
  const int64_t length = std::ssize(items);
  items.insert(items.begin() + (node.has_input(2) ? sequence_index(node, 2, length, length + 1) : length),
               node.input(1));
  return {Item::sequence_of(items)};
}

Outputs import_sequence_erase(NodeContext& node) {
  Arrays items = node.sequence(0);
  const int64_t length = std::ssize(items);
  if (length == 0) fail_validation("the sequence is empty");
  items.erase(items.begin() + (node.has_input(1) ? sequence_index(node, 1, length, length) : length - 1));
  return {Item::sequence_of(items)};
}

Outputs import_concat_from_sequence(NodeContext& node) {
  return node.flag("new_axis") ? stack(node.sequence(0), node.integer("axis"))
                               : concat(node.sequence(0), node.integer("axis"));
}

Dims sequence_lengths(NodeContext& node, const Expr& extent) {
  constexpr int64_t longest_sequence = 100'000;
  if (node.has_input(1) && node.input(1).rank() > 0) return node.sizes(1);
  const int64_t each = node.has_input(1) ? node.constant_scalar(1).integer() : 1;
  if (each < 1) fail_validation("parts cannot have length {}", each);
  const auto count = ceil_div(extent, each).constant();
  if (!count || *count > longest_sequence) {
    fail(Code::unsupported, Remedy{"fix the input shapes"}, "it makes a sequence of {} tensors",
         to_string(ceil_div(extent, each)));
  }
  Dims lengths(*count, each);
  if (*count > 0) lengths.back() = extent - (*count - 1) * each;
  return lengths;
}

Outputs import_split_to_sequence(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  const bool drops_axis = !node.has_input(1) && !node.flag("keepdims", true);
  const Dims lengths = sequence_lengths(node, x.dim(axis));
  node.emitter().require_equal(std::accumulate(lengths.begin(), lengths.end(), Expr()), x.dim(axis),
                               "the parts do not add up to the whole");
  Arrays parts;
  Expr start;
  for (const Expr& length : lengths) {
    parts.push_back(drops_axis ? pick(x, axis, start) : slice(x, axis, start, length));
    start = start + length;
  }
  return {Item::sequence_of(parts)};
}

Outputs import_sequence_map(NodeContext& node) {
  const size_t length = node.sequence(0).size();
  Items outputs(node.output_count(), Item::sequence_of({}));
  for (size_t i = 0; i < length; ++i) {
    Items arguments = node.items();
    for (Item& argument : arguments) {
      if (argument.sequence && argument.sequence->size() != length) fail_validation("the sequences differ in length");
      if (argument.sequence) argument = Item((*argument.sequence)[i]);
    }
    const Items results = node.run(node.graph("body"), arguments);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (k >= results.size() || !results[k].tensor) fail_validation("output {} of its body must be a tensor", k);
      outputs[k].sequence->push_back(results[k].tensor);
    }
  }
  return outputs;
}

Outputs import_optional(NodeContext& node) {
  return {node.has_input(0) ? node.items()[0] : Item()};
}

Outputs import_optional_has_element(NodeContext& node) {
  return node.emitter().full(DataType::boolean, {}, node.has_input(0));
}

Outputs import_optional_get_element(NodeContext& node) {
  if (!node.has_input(0)) fail_validation("the optional value is empty");
  return {node.items()[0]};
}

}  // namespace

Family sequence_operators() {
  static constexpr Operator table[] = {
      {"ConcatFromSequence", 11, import_concat_from_sequence},
      {"Optional", 15, import_optional},
      {"OptionalGetElement", 15, import_optional_get_element},
      {"OptionalHasElement", 15, import_optional_has_element},
      {"SequenceAt", 11, import_sequence_at, "A position that depends on data needs tensors of one shape."},
      {"SequenceConstruct", 11, import_sequence_construct},
      {"SequenceEmpty", 11, import_sequence_construct},
      {"SequenceErase", 11, import_sequence_erase},
      {"SequenceInsert", 11, import_sequence_insert},
      {"SequenceLength", 11, import_sequence_length},
      {"SequenceMap", 17, import_sequence_map},
      {"SplitToSequence", 11, import_split_to_sequence, "The number of parts must be static."},
  };
  return {"Sequences and optional values", table};
}

}  // namespace ingot::frontend
