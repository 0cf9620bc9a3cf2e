#include <algorithm>

#include "import/array/control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// Each If whose branches differ in rank doubles the rest of the graph.
constexpr int most_nested_copies = 8;
constexpr int64_t most_unrolled_for_sequences = 10'000;

/// How items map to arrays: a sequence's length, or one of these.
using Packing = std::vector<int64_t>;
constexpr int64_t packed_tensor = -1, packed_nothing = -2;

Arrays pack(const Items& items, Packing& packing) {
  Arrays arrays;
  packing.clear();
  for (const Item& item : items) {
    packing.push_back(item.sequence ? std::ssize(*item.sequence) : item.tensor ? packed_tensor : packed_nothing);
    if (item.tensor) arrays.push_back(item.tensor);
    if (item.sequence) arrays.insert(arrays.end(), item.sequence->begin(), item.sequence->end());
  }
  return arrays;
}

Items unpack(const Arrays& arrays, const Packing& packing) {
  Items items;
  auto next = arrays.begin();
  for (const int64_t length : packing) {
    if (length == packed_nothing) {
      items.emplace_back();
    } else if (length == packed_tensor) {
      items.emplace_back(*next++);
    } else {
      items.push_back(Item::sequence_of({next, next + length}));
      next += length;
    }
  }
  return items;
}

/// As `branch`, for items.
std::optional<Items> branch_items(const Array& condition, const std::function<Items(bool)>& side) {
  std::vector<Packing> packings;
  const auto arrays = branch(condition, [&](bool truth) {
    const Items items = side(truth);
    return pack(items, packings.emplace_back());
  });
  if (!arrays || packings.front() != packings.back()) return std::nullopt;
  return unpack(*arrays, packings.back());
}

Array truth_value(const Array& x) {
  if (!x || x.type() != DataType::boolean) fail_validation("a condition must be a boolean tensor");
  return sole_element(x);
}

Outputs import_if(NodeContext& node) {
  const Array condition = truth_value(node.input(0));
  const auto side = [&](bool truth) { return node.run(node.graph(truth ? "then_branch" : "else_branch"), {}); };
  if (auto results = branch_items(condition, side)) return *std::move(results);
  node.emitter().specialize_on(condition);
  // The results have no common type, so each branch gets its own copy of the rest of the graph.
  int depth = 0;
  for (const GraphFrame* frame = &node.emitter().frame(); frame != nullptr; frame = frame->parent) ++depth;
  if (depth <= most_nested_copies) {
    if (auto results = branch_items(condition, [&](bool truth) { return node.run_rest(side(truth)); })) {
      return *std::move(results);
    }
  }
  fail(Code::unsupported, Remedy{"fix the input shapes that its condition depends on"},
       "its branches give results of different ranks, and {}",
       depth <= most_nested_copies ? "so would the graph's outputs" : "too many before it do so too");
}

Arrays tensors_in(const Items& items, size_t first, size_t end) {
  if (first > end || end > items.size()) fail_validation("its body has too few outputs");
  Arrays arrays;
  for (size_t i = first; i < end; ++i) {
    if (!items[i].tensor) fail_validation("output {} of its body must be a tensor", i);
    arrays.push_back(items[i].tensor);
  }
  return arrays;
}

Items with_arrays(Items items, const Arrays& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

/// Runs a Loop's body. It gets its counter and its condition as vectors of one if it declares them so.
Items run_trip(NodeContext& node, const Array& trip, const Array& goes_on, const Items& carried) {
  const onnx::Graph& body = node.graph("body");
  Items arguments = {trip, goes_on};
  for (size_t i = 0; i < std::min(arguments.size(), body.inputs.size()); ++i) {
    if (const auto& shape = body.inputs[i].shape) {
      arguments[i] = reshape(arguments[i].tensor, Dims(shape->size(), 1));
    }
  }
  arguments.insert(arguments.end(), carried.begin(), carried.end());
  return node.run(body, arguments);
}

/// For a loop that carries a sequence, whose length must be known after each trip.
Outputs unroll_loop(NodeContext& node, const Array& most, Array goes_on, Items carried) {
  Emitter& emitter = node.emitter();
  const int64_t trips =
      element_at(emitter.need_constant(most, "the trip count of a loop over a sequence"), 0).integer();
  std::vector<Arrays> slices;
  for (int64_t trip = 0; trip < trips; ++trip) {
    if (element_at(emitter.need_constant(goes_on, "the condition of a loop over a sequence"), 0).integer() == 0) break;
    if (trip == most_unrolled_for_sequences) {
      fail(Code::unsupported, Remedy{"use a scan output in place of the sequence"}, "it takes over {} trips", trip);
    }
    const Items results = run_trip(node, emitter.iota({}, trip), goes_on, carried);
    const size_t first_slice = 1 + carried.size();
    slices.push_back(tensors_in(results, first_slice, results.size()));
    goes_on = truth_value(results[0].tensor);
    carried.assign(results.begin() + 1, results.begin() + static_cast<int64_t>(first_slice));
  }
  return with_arrays(carried, stack_trips(slices));
}

Outputs import_loop(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array yes = emitter.full(DataType::boolean, {}, 1);
  const Array most = node.has_input(0) ? cast(sole_element(node.input(0)), DataType::int64)
                                       : emitter.full(DataType::int64, {}, highest_of(DataType::int64));
  const Array enters = node.has_input(1) ? truth_value(node.input(1)) : yes;
  const Items initial(node.items().begin() + std::min<int64_t>(2, std::ssize(node.items())), node.items().end());
  if (!std::ranges::all_of(initial, [](const Item& item) { return static_cast<bool>(item.tensor); })) {
    return unroll_loop(node, most, enters, initial);
  }
  const LoopResults run = loop(most, enters, node.inputs(2), [&](const Array& trip, const Arrays& carried) -> Trip {
    const Items results = run_trip(node, trip, yes, with_arrays({}, carried));
    return {tensors_in(results, 1, 1 + carried.size()), tensors_in(results, 1 + carried.size(), results.size()),
            truth_value(results[0].tensor)};
  });
  return with_arrays(with_arrays({}, run.carried), run.stacked);
}

/// Element `i` of a list attribute; 0 if the list is absent.
int64_t listed_or_zero(NodeContext& node, const std::string& name, size_t i) {
  if (!node.has(name)) return 0;
  const Shape values = node.integers(name);
  if (i >= values.size()) fail_validation("the attribute \"{}\" is too short", name);
  return values[i];
}

/// Takes the states and then the scanned inputs, and gives the states and then the stacked outputs.
Arrays scan_over(NodeContext& node, const Arrays& inputs) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    fail_validation("it cannot scan {} of its {} inputs", count, inputs.size());
  const Arrays states(inputs.begin(), inputs.end() - count);
  Arrays scanned;
  for (size_t i = 0; i < count; ++i) {
    const Array x = move_axis(inputs[states.size() + i], listed_or_zero(node, "scan_input_axes", i), 0);
    const bool backward = listed_or_zero(node, node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
    scanned.push_back(backward ? flip(x, 0) : x);
    node.emitter().require_equal(x.dim(0), scanned[0].dim(0), "the scanned inputs differ in length");
  }
  LoopResults run =
      repeat(node.emitter(), scanned[0].dim(0), states, [&](const Array& trip, const Arrays& carried) -> Trip {
        Items arguments = with_arrays({}, carried);
        for (const Array& x : scanned) arguments.emplace_back(take(x, trip, 0));
        const Items results = node.run(node.graph("body"), arguments);
        return {tensors_in(results, 0, carried.size()), tensors_in(results, carried.size(), results.size())};
      });
  for (size_t i = 0; i < run.stacked.size(); ++i) {
    const Array y = listed_or_zero(node, "scan_output_directions", i) != 0 ? flip(run.stacked[i], 0) : run.stacked[i];
    run.carried.push_back(move_axis(y, 0, listed_or_zero(node, "scan_output_axes", i)));
  }
  return run.carried;
}

Outputs import_scan(NodeContext& node) {
  if (node.opset() >= 9) return scan_over(node, node.inputs());
  if (node.has_input(0)) fail(Code::unsupported, Remedy{"convert the model to opset 9"}, "it has sequence lengths");
  // In opset 8 everything has a batch axis first.
  const auto one_of_batch = [&](const Array& trip, const Arrays&) -> Trip {
    Arrays inputs = node.inputs(1);
    for (Array& x : inputs) x = take(x, trip, 0);
    return {{}, scan_over(node, inputs)};
  };
  return repeat(node.emitter(), node.input(1).dim(0), {}, one_of_batch).stacked;
}

}  // namespace

Family control_operators() {
  static constexpr Operator table[] = {
      {"If", 1, import_if, "The branches may differ in shape; in rank too, if the graph's outputs then do not."},
      {"Loop", 1, import_loop, "Carried tensors may change shape, not rank. One that carries a sequence is unrolled."},
      {"Scan", 8, import_scan, "Without the `sequence_lens` of opset 8."},
  };
  return {"Control flow", table};
}

}  // namespace ingot::frontend
