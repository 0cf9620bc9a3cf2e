#include <algorithm>

#include "import/appending.h"
#include "import/item_control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// Each If whose branches differ in rank doubles the rest of the graph.
constexpr int most_nested_copies = 8;
constexpr int64_t most_unrolled_for_sequences = 1024;

Array truth_value(const Array& x) {
  if (!x || x.type() != DataType::boolean) fail_validation("a condition must be a boolean tensor");
  return sole_element(x);
}

/// The value of a scalar that the input shapes decide, at the tuned sizes. For shapes that give another, the engine
/// compiles another plan.
std::optional<int64_t> assume_value(const Array& scalar, std::string_view what) {
  const auto size = scalar.emitter().find_integers(scalar);
  const auto value = size ? scalar.emitter().assume_typical(*size, what) : std::nullopt;
  return value ? std::optional(value->front()) : std::nullopt;
}

/// The node's outputs, from one of two sides. `what` says, for the error, that their ranks differ.
Outputs choose_side(NodeContext& node, const Array& condition, const std::function<Items(bool)>& side,
                    std::string_view what) {
  if (auto results = branch_items(condition, side)) return *std::move(results);
  node.emitter().specialize_on(condition);
  int depth = 0;
  for (const GraphFrame* frame = &node.emitter().frame(); frame != nullptr; frame = frame->parent) ++depth;
  try {
    if (depth <= most_nested_copies) {
      if (auto results = branch_with_rest(node, condition, side)) return *std::move(results);
    }
    fail(Code::unsupported, Remedy{"fix the input shapes that its condition depends on"}, "{}, and {}", what,
         depth <= most_nested_copies ? "so would the graph's outputs" : "too many before it do so too");
  } catch (const Error& error) {
    const auto truth = error.code() == Code::unsupported ? assume_value(condition, "the branch taken") : std::nullopt;
    if (!truth) throw;
    return side(*truth != 0);
  }
}

Outputs import_if(NodeContext& node) {
  const auto side = [&](bool truth) { return node.run(node.graph(truth ? "then_branch" : "else_branch"), {}); };
  return choose_side(node, truth_value(node.input(0)), side, "its branches give results of different ranks");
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
ItemTrip run_trip(NodeContext& node, const Array& trip, const Array& goes_on, const Items& carried) {
  const onnx::Graph& body = node.graph("body");
  Items arguments = {trip, goes_on};
  for (size_t i = 0; i < std::min(arguments.size(), body.inputs.size()); ++i) {
    if (const auto& shape = body.inputs[i].shape) {
      arguments[i] = reshape(arguments[i].tensor, Dims(shape->size(), 1));
    }
  }
  arguments.insert(arguments.end(), carried.begin(), carried.end());
  const Items results = node.run(body, arguments);
  const Arrays slices = tensors_in(results, 1 + carried.size(), results.size());
  return {{results.begin() + 1, results.begin() + 1 + std::ssize(carried)}, slices, truth_value(results[0].tensor)};
}

/// Keeps each carried sequence's length known, and lets ranks change. Nothing if the number of trips is not, or is
/// large.
std::optional<Items> unroll_loop(NodeContext& node, int64_t trips, Array goes_on, Items carried) {
  Emitter& emitter = node.emitter();
  std::vector<Arrays> slices;
  for (int64_t trip = 0; trip < trips; ++trip) {
    const auto truth = emitter.find_truth(goes_on);
    if (!truth) return std::nullopt;
    if (!*truth) break;
    if (trip == most_unrolled_for_sequences) return std::nullopt;
    ItemTrip results = run_trip(node, emitter.iota({}, trip), goes_on, carried);
    slices.push_back(std::move(results.slices));
    goes_on = results.goes_on;
    carried = std::move(results.carried);
  }
  return with_arrays(carried, stack_trips(slices));
}

/// For a loop that is entered, and whose first trip gives the carried values their final ranks.
Items peel_first_trip(NodeContext& node, const Array& most, const Items& initial) {
  Emitter& emitter = node.emitter();
  const Array yes = emitter.full(DataType::boolean, {}, 1);
  const ItemTrip first = run_trip(node, emitter.iota({}, 0), yes, initial);
  auto results = loop_items(most - 1, first.goes_on, first.carried, [&](const Array& trip, const Items& carried) {
    return run_trip(node, trip + 1, yes, carried);
  });
  if (!results) {
    emitter.specialize_on(most);
    fail(Code::unsupported, Remedy{"give it its final rank before the loop"},
         "the body changes the rank of a carried value after the first trip too");
  }
  for (size_t i = 0; i < first.slices.size(); ++i) {
    Array& later = (*results)[initial.size() + i].tensor;
    later = concat({unsqueeze(first.slices[i], 0), later}, 0);
  }
  return *std::move(results);
}

/// What a loop that makes no trip stacks, for a slice like this one.
Type type_of_no_slices(const Array& slice) {
  Type type = {slice.type(), {0}};
  for (const Expr& dim : slice.shape()) type.shape.emplace_back(dim.constant().value_or(0));
  return type;
}

Outputs emit_loop(NodeContext& node, const Array& most, const Array& enters, const Items& initial) {
  Emitter& emitter = node.emitter();
  const Array yes = emitter.full(DataType::boolean, {}, 1);
  std::vector<Type> unstacked;
  const auto body = [&](const Array& trip, const Items& carried) {
    ItemTrip results = run_trip(node, trip, yes, carried);
    unstacked.resize(results.slices.size());
    std::ranges::transform(results.slices, unstacked.begin(), type_of_no_slices);
    return results;
  };
  std::vector<size_t> appended;
  for (size_t i = 0; i < initial.size(); ++i) {
    if ((initial[i].sequence || initial[i].ragged) && only_appends(node.graph("body"), i)) appended.push_back(i);
  }
  if (auto results = loop_items(most, enters, initial, body, appended)) return *std::move(results);
  const auto side = [&](bool is_entered) {
    if (is_entered) return peel_first_trip(node, most, initial);
    Items results = initial;
    for (const Type& type : unstacked) results.emplace_back(emitter.full(type.element, type.shape, 0));
    return results;
  };
  return choose_side(node, emitter.simplified(enters & (most > 0)), side,
                     "a carried value's rank depends on whether there is a trip");
}

Outputs import_loop(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array most = node.has_input(0) ? cast(sole_element(node.input(0)), DataType::int64)
                                       : emitter.full(DataType::int64, {}, highest_of(DataType::int64));
  const Array enters = node.has_input(1) ? truth_value(node.input(1)) : emitter.full(DataType::boolean, {}, 1);
  const Items initial(node.items().begin() + std::min<int64_t>(2, std::ssize(node.items())), node.items().end());
  const auto limit = emitter.find_constant(most);
  if (limit && !std::ranges::all_of(initial, [](const Item& item) { return static_cast<bool>(item.tensor); })) {
    if (auto results = unroll_loop(node, element_at(*limit, 0).integer(), enters, initial)) return *std::move(results);
  }
  try {
    return emit_loop(node, most, enters, initial);
  } catch (const Error& error) {
    // The trip's number may decide the body's structure.
    if (error.code() != Code::unsupported) throw;
    const auto trips = limit ? element_at(*limit, 0).integer() : assume_value(most, "the number of trips");
    auto results = trips ? unroll_loop(node, *trips, enters, initial) : std::nullopt;
    if (!results) throw;
    return *std::move(results);
  }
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
      {"If", 1, import_if, "The branches may differ in shape; in rank too, unless data decides an output's rank."},
      {"Loop", 1, import_loop,
       "Carried tensors may change shape on any trip, and rank on the first; on later ones too, if the input shapes "
       "decide the number of trips."},
      {"Scan", 8, import_scan, "Without the `sequence_lens` of opset 8."},
  };
  return {"Control flow", table};
}

}  // namespace ingot::frontend
