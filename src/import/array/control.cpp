#include "import/array/control.h"

#include <algorithm>

#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

constexpr int64_t most_unrolled_trips = 16;
constexpr int64_t typical_trips = 16;

/// Whether `dim` uses only sizes from outside a subgraph, whose own are numbered from `first_inner`.
bool is_outer(const Expr& dim, int first_inner) {
  bool outer = true;
  for_each_variable(dim, [&](const Atom& size) { outer = outer && size.id < first_inner; });
  return outer;
}

/// Creates the sizes that an If or a Loop defines, for dimensions that are known only inside its subgraph.
struct DefinedSizes {
  Emitter& emitter;
  std::vector<Expr> sizes = {};

  Expr define(Range range, int64_t typical) {
    range = {std::clamp<int64_t>(range.min, 0, any_size.max - 1), std::min(range.max, any_size.max)};
    return sizes.emplace_back(emitter.new_size(range, typical));
  }
  Expr define_like(const Expr& dim) { return define(any_size, evaluate(dim, emitter.typical_sizes())); }
};

/// A subgraph under construction.
struct Subgraph {
  GraphFrame frame;
  Values results;

  void emit(Emitter& emitter, const std::function<Arrays()>& work) {
    emitter.within(frame, [&] {
      for (const Array& result : work()) results.push_back(result.value());
    });
  }

  std::shared_ptr<const Graph> finish() {
    for (size_t i = 0; i < results.size(); ++i) frame.builder.output(fmt::format("result{}", i), results[i]);
    return std::make_shared<const Graph>(frame.builder.finish());
  }
};

Arrays emit_control_flow(Op op, const Arrays& arguments, std::vector<Type> types, DefinedSizes definitions) {
  Emitter& emitter = definitions.emitter;
  Values inputs;
  for (const Array& argument : arguments) inputs.push_back(argument.value());
  Arrays results;
  for (const Value value :
       emitter.builder().control_flow(std::move(op), inputs, std::move(types), std::move(definitions.sizes))) {
    results.push_back(emitter.wrap(value));
  }
  return results;
}

Arrays appended(Arrays front, const Arrays& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// Fails each run in which the condition is not `truth`.
void require_truth(const Array& condition, bool truth, const Error& otherwise) {
  Emitter& emitter = condition.emitter();
  const Expr value = emitter.read_count(cast(condition, DataType::int64), 1);
  emitter.builder().require(truth ? value - 1 : -value,
                            fmt::format("the run takes a branch that cannot work: {}", otherwise.what()));
}

Type merged_type(const Type& a, const Type& b, int first_inner, DefinedSizes& definitions) {
  if (a.element != b.element)
    fail_validation("one branch gives {}, the other {}", to_string(a.element), to_string(b.element));
  Type merged = a;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] == b.shape[axis] && is_outer(a.shape[axis], first_inner)) continue;
    const Range x = a.shape[axis].range(), y = b.shape[axis].range();
    merged.shape[axis] =
        definitions.define({std::min(x.min, y.min), std::max(x.max, y.max)},
                           evaluate(max(a.shape[axis], b.shape[axis]), definitions.emitter.typical_sizes()));
  }
  return merged;
}

/// Which dimensions of each carried array change from trip to trip.
using Changing = std::vector<std::vector<bool>>;

/// Marks the dimensions that the body changed. Returns true at the fixed point, when there was nothing new to mark.
bool is_fixed_point(const Arrays& carried, const Values& results, Changing& changing) {
  bool settled = true;
  for (size_t i = 0; i < carried.size(); ++i) {
    const Value next = results[1 + i];
    if (next.element() != carried[i].type()) fail_validation("the body changes the type of carried value {}", i);
    if (next.rank() != carried[i].rank()) {
      fail(Code::unsupported, Remedy{"give it its final rank before the loop"},
           "the body changes the rank of carried value {} from {} to {}", i, carried[i].rank(), next.rank());
    }
    for (int axis = 0; axis < next.rank(); ++axis) {
      if (changing[i][axis] || next.shape()[axis] == carried[i].dim(axis)) continue;
      changing[i][axis] = true;
      settled = false;
    }
  }
  return settled;
}

/// The type with a new size for each changing dimension.
Type carried_type(const Array& initial, const std::vector<bool>& changing, DefinedSizes& definitions) {
  Type type = {initial.type(), initial.shape()};
  for (int axis = 0; axis < initial.rank(); ++axis) {
    if (changing[axis]) type.shape[axis] = definitions.define_like(max(initial.dim(axis), 1));
  }
  return type;
}

struct BodyTraits {
  bool always_goes_on = false;
  int64_t part_count = 0;
};

BodyTraits emit_body(Emitter& emitter, Subgraph& subgraph, const Arrays& carried, const Changing& changing,
                     const LoopBody& body) {
  BodyTraits traits;
  subgraph.emit(emitter, [&] {
    Builder& builder = emitter.builder();
    subgraph.frame.trip = emitter.wrap(builder.input("trip", {DataType::int64, {}}));
    builder.input("goes_on", {DataType::boolean, {}});
    DefinedSizes rebound{emitter};
    Arrays state;
    for (size_t i = 0; i < carried.size(); ++i) {
      const Type type = carried_type(carried[i], changing[i], rebound);
      state.push_back(emitter.wrap(builder.input(fmt::format("carried{}", i), type)));
    }
    const Trip trip = body(subgraph.frame.trip, state);
    const Array goes_on = trip.goes_on ? trip.goes_on : emitter.full(DataType::boolean, {}, 1);
    traits = {emitter.find_truth(goes_on) == true, std::ssize(trip.parts)};
    return appended(appended(appended({goes_on}, trip.carried), trip.slices), trip.parts);
  });
  return traits;
}

}  // namespace

std::optional<Arrays> branch(const Array& condition, const std::function<Arrays(bool)>& side) {
  Emitter& emitter = condition.emitter();
  if (const auto truth = emitter.find_truth(condition)) return side(*truth);
  const int first_inner = emitter.size_count();
  Subgraph then, otherwise;
  const auto share_captures = [&](Subgraph& from, Subgraph& to) {
    emitter.within(to.frame, [&] {
      for (const Array& outer : from.frame.captured) emitter.local(outer);
    });
  };
  for (const bool truth : {true, false}) {
    Subgraph& subgraph = truth ? then : otherwise;
    subgraph.frame.condition = condition;
    subgraph.frame.truth = truth;
    try {
      subgraph.emit(emitter, [&] { return side(truth); });
    } catch (const Error& error) {
      if (error.code() != Code::invalid_model) throw;
      require_truth(condition, !truth, error);
      return side(!truth);
    }
    share_captures(subgraph, truth ? otherwise : then);
  }
  if (!std::ranges::equal(then.results, otherwise.results, {}, &Value::rank, &Value::rank)) return std::nullopt;

  DefinedSizes definitions{emitter};
  std::vector<Type> types;
  for (size_t i = 0; i < then.results.size(); ++i) {
    types.push_back(merged_type(then.results[i].type(), otherwise.results[i].type(), first_inner, definitions));
  }
  return emit_control_flow(op::If{then.finish(), otherwise.finish()}, appended({condition}, then.frame.captured), types,
                           definitions);
}

LoopResults loop(const Array& most, const Array& enters, const Arrays& carried, const LoopBody& body) {
  Emitter& emitter = most.emitter();
  const int first_inner = emitter.size_count();
  Changing changing;
  for (const Array& initial : carried) changing.emplace_back(initial.rank());
  std::optional<Subgraph> subgraph;
  BodyTraits traits;
  do {
    traits = emit_body(emitter, subgraph.emplace(), carried, changing, body);
  } while (!is_fixed_point(carried, subgraph->results, changing));

  DefinedSizes definitions{emitter};
  std::vector<Type> types;
  for (size_t i = 0; i < carried.size(); ++i) types.push_back(carried_type(carried[i], changing[i], definitions));
  std::optional<Expr> trips;
  const auto limit = emitter.find_integers(most);
  if (limit && traits.always_goes_on && emitter.find_truth(enters) == true) trips = max(limit->front(), 0);
  for (size_t i = 1 + carried.size(); i < subgraph->results.size(); ++i) {
    const Value result = subgraph->results[i];
    const bool is_part = i + traits.part_count >= subgraph->results.size();
    if (!is_part && !trips) trips = definitions.define(any_size, typical_trips);
    const Expr rows = is_part ? definitions.define_like(result.shape()[0] * typical_trips) : *trips;
    Type& type = types.emplace_back(Type{result.element(), {rows}});
    for (const Expr& dim : dims_between(result.shape(), is_part ? 1 : 0, result.rank())) {
      type.shape.push_back(is_outer(dim, first_inner) ? dim : definitions.define_like(dim));
    }
  }
  const Arrays arguments = appended(appended({most, enters}, carried), subgraph->frame.captured);
  const Arrays results =
      emit_control_flow(op::Loop{subgraph->finish(), static_cast<int>(carried.size())}, arguments, types, definitions);
  const auto first_stacked = results.begin() + std::ssize(carried), first_part = results.end() - traits.part_count;
  return {{results.begin(), first_stacked}, {first_stacked, first_part}, {first_part, results.end()}};
}

LoopResults repeat(Emitter& emitter, const Expr& count, const Arrays& carried, const LoopBody& body) {
  if (!count.is_constant() || count.offset() < 1 || count.offset() > most_unrolled_trips) {
    return loop(emitter.iota({}, count), emitter.full(DataType::boolean, {}, 1), carried, body);
  }
  Arrays state = carried;
  std::vector<Arrays> slices;
  for (int64_t number = 0; number < count.offset(); ++number) {
    Trip trip = body(emitter.iota({}, number), state);
    state = std::move(trip.carried);
    slices.push_back(std::move(trip.slices));
  }
  return {state, stack_trips(slices)};
}

Arrays stack_trips(const std::vector<Arrays>& slices_by_trip) {
  Arrays stacked;
  for (size_t i = 0; !slices_by_trip.empty() && i < slices_by_trip[0].size(); ++i) {
    Arrays slices;
    for (const Arrays& trip : slices_by_trip) slices.push_back(trip[i]);
    stacked.push_back(stack(slices, 0));
  }
  return stacked;
}

}  // namespace ingot::frontend
