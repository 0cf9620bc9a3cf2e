#include <algorithm>
#include <numeric>

#include "graph/inspect.h"
#include "import/item_control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Expr length_of(NodeContext& node, size_t position) {
  if (node.has_input(position) && node.items()[position].ragged) return node.items()[position].ragged->length();
  return std::ssize(node.sequence(position));
}

/// An index below `count`. A negative one counts back from `length`.
Expr sequence_index(NodeContext& node, size_t position, const Expr& length, const Expr& count) {
  const Expr given = node.size(position, SizeKind::offset);
  Expr place = given + is_less(given, 0) * length;
  node.emitter().builder().require(min(place, count - 1 - place), "position {} lies outside a sequence of {}",
                                   {given, length});
  return place;
}

/// Whether the first input is a sequence of known length, and the position, if there is one, is known too.
bool is_static_access(NodeContext& node, size_t position) {
  if (!node.has_input(0) || node.items()[0].ragged) return false;
  if (!node.has_input(position) || node.emitter().find_constant(node.input(position))) return true;
  if (as_ragged(node.items()[0])) return false;
  node.constant(position);  // Specialises on it, or fails.
  return true;
}

Ragged ragged_input(NodeContext& node, size_t position) {
  auto ragged = as_ragged(node.items()[position]);
  if (!ragged) {
    fail(Code::unsupported, Remedy{"give it tensors of one type and rank"},
         "input {} is indexed at run time, but is empty or holds tensors of several types or ranks", position);
  }
  return *std::move(ragged);
}

Outputs import_sequence_construct(NodeContext& node) {
  return {Item::sequence_of(node.inputs())};
}

Outputs import_sequence_length(NodeContext& node) {
  return node.emitter().iota({}, length_of(node, 0));
}

Outputs import_sequence_at(NodeContext& node) {
  const Expr length = length_of(node, 0);
  if (is_static_access(node, 1)) return node.sequence(0)[sequence_index(node, 1, length, length).offset()];
  if (!node.items()[0].ragged) {
    const Arrays items = node.sequence(0);
    if (std::ranges::all_of(items, [&](const Array& x) { return x.shape() == items[0].shape(); })) {
      // A Gather checks its index without the host, but only if it has an element to read.
      if (!proves_less(0, items[0].count())) return pick(stack(items, 0), 0, sequence_index(node, 1, length, length));
      return take(stack(items, 0), wrapped(sole_element(node.input(1)), length), 0);
    }
  }
  return ragged_at(ragged_input(node, 0), sequence_index(node, 1, length, length));
}

Outputs import_sequence_insert(NodeContext& node) {
  const Expr length = length_of(node, 0);
  const bool is_static = is_static_access(node, 2);
  const Expr place = node.has_input(2) ? sequence_index(node, 2, length, length + 1) : length;
  if (!is_static) return {Item(ragged_insert(ragged_input(node, 0), place, node.input(1)))};
  Arrays items = node.sequence(0);
  items.insert(items.begin() + place.offset(), node.input(1));
  return {Item::sequence_of(items)};
}

Outputs import_sequence_erase(NodeContext& node) {
  const Expr length = length_of(node, 0);
  node.emitter().builder().require(length - 1, "the sequence is empty");
  const bool is_static = is_static_access(node, 1);
  const Expr place = node.has_input(1) ? sequence_index(node, 1, length, length) : length - 1;
  if (!is_static) return {Item(ragged_erase(ragged_input(node, 0), place))};
  Arrays items = node.sequence(0);
  items.erase(items.begin() + place.offset());
  return {Item::sequence_of(items)};
}

Outputs import_concat_from_sequence(NodeContext& node) {
  const int64_t axis = node.integer("axis");
  if (node.has_input(0) && node.items()[0].ragged) {
    const Ragged& sequence = *node.items()[0].ragged;
    return node.flag("new_axis") ? ragged_stack(sequence, axis) : ragged_concat(sequence, axis);
  }
  return node.flag("new_axis") ? stack(node.sequence(0), axis) : concat(node.sequence(0), axis);
}

Item split_into_list(const Array& x, int axis, const Dims& lengths, bool drops_axis) {
  x.emitter().require_equal(std::accumulate(lengths.begin(), lengths.end(), Expr()), x.dim(axis),
                            "the parts do not add up to the whole");
  Arrays parts;
  Expr start;
  for (const Expr& length : lengths) {
    parts.push_back(drops_axis ? pick(x, axis, start) : slice(x, axis, start, length));
    start = start + length;
  }
  return Item::sequence_of(parts);
}

Outputs import_split_to_sequence(NodeContext& node) {
  constexpr int64_t longest_list = 100'000;
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  if (node.has_input(1) && node.input(1).rank() > 0) {
    const Array lengths = node.input(1);
    if (PartialEvaluator::is_small(lengths.shape()) || node.emitter().find_constant(lengths)) {
      return {split_into_list(x, axis, node.sizes(1), false)};
    }
    if (const auto each = uniform_value(lengths.value()); each && each->integer() > 0) {
      return {Item(ragged_equal_parts(x, axis, lengths.count(), each->integer()))};
    }
    return {Item(ragged_split(x, axis, cast(flattened(lengths), DataType::int64)))};
  }
  const Expr each = node.has_input(1) ? node.size(1, SizeKind::offset) : 1;
  const bool drops_axis = each == 1 && !node.flag("keepdims", true);
  node.emitter().builder().require(each - 1, "parts cannot have length {}", {each});
  const auto count = ceil_div(x.dim(axis), max(each, 1)).constant();
  if (!count || *count > longest_list) {
    return {Item(drops_axis ? ragged_unstack(x, axis) : ragged_chunks(x, axis, max(each, 1)))};
  }
  Dims lengths(*count, each);
  if (*count > 0) lengths.back() = x.dim(axis) - (*count - 1) * each;
  return {split_into_list(x, axis, lengths, drops_axis)};
}

/// Runs the body of a SequenceMap once, and appends its results.
void map_one(NodeContext& node, const Items& arguments, std::vector<Arrays>& lists) {
  const Items results = node.run(node.graph("body"), arguments);
  for (size_t k = 0; k < lists.size(); ++k) {
    if (k >= results.size() || !results[k].tensor) fail_validation("output {} of its body must be a tensor", k);
    lists[k].push_back(results[k].tensor);
  }
}

Outputs import_sequence_map(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Items& inputs = node.items();
  const Expr length = length_of(node, 0);
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs[i].sequence && !inputs[i].ragged) continue;
    emitter.require_equal(length_of(node, i), length, "the sequences differ in length");
  }
  const auto arguments_at = [&](const Expr& place) {
    Items arguments = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const auto& list = inputs[i].sequence; list && place.is_constant()) {
        arguments[i] = (*list)[place.offset()];
      } else if (list || inputs[i].ragged) {
        arguments[i] = ragged_at(ragged_input(node, i), place);
      }
    }
    return arguments;
  };
  const auto map_at = [&](const Expr& first, int64_t count) {
    std::vector<Arrays> lists(node.output_count());
    for (int64_t i = 0; i < count; ++i) map_one(node, arguments_at(first + i), lists);
    Items sequences;
    std::ranges::transform(lists, std::back_inserter(sequences), Item::sequence_of);
    return sequences;
  };
  if (inputs[0].sequence) return map_at(0, length.offset());
  const auto body = [&](const Array& trip, const Items&) -> ItemTrip {
    return {map_at(emitter.read_count(trip, length), 1)};
  };
  const Items outputs = map_at(0, 0);
  std::vector<size_t> all(outputs.size());
  std::iota(all.begin(), all.end(), 0);
  auto results = loop_items(emitter.iota({}, length), emitter.full(DataType::boolean, {}, 1), outputs, body, all);
  if (!results) fail(Code::unsupported, Remedy{"fix the input shapes"}, "its body's results vary in rank");
  return *std::move(results);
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
      {"SequenceAt", 11, import_sequence_at,
       "A position or a length that only the run knows needs tensors of one rank."},
      {"SequenceConstruct", 11, import_sequence_construct},
      {"SequenceEmpty", 11, import_sequence_construct},
      {"SequenceErase", 11, import_sequence_erase},
      {"SequenceInsert", 11, import_sequence_insert},
      {"SequenceLength", 11, import_sequence_length},
      {"SequenceMap", 17, import_sequence_map},
      {"SplitToSequence", 11, import_split_to_sequence,
       "As in ONNX Runtime, `keepdims` counts with a scalar `split` of 1 too, which is how `unbind` is exported."},
  };
  return {"Sequences and optional values", table};
}

}  // namespace ingot::frontend
