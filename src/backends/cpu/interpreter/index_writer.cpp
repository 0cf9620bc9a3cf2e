#include "backends/cpu/interpreter/index_writer.h"

#include <algorithm>

#include "backends/cpu/interpreter/scalar_loops.h"
#include "base/error.h"

namespace ingot::cpu {
namespace {

constexpr DataType index_type = DataType::int64;
constexpr size_t index_bytes = sizeof(int64_t);

}  // namespace

IndexWriter::IndexWriter(const kernel::Kernel& kernel, BlockWriter& writer, const std::vector<Slot>& registers)
    : writer_(writer), registers_(registers), along_lanes_(kernel, {writer.blocking().lane_axis}) {}

Slot IndexWriter::apply(Function function, Slot a, Slot b) {
  return writer_.apply(function, index_type, {a, b});
}

Slot IndexWriter::ramp(Linear value) {
  return writer_.add(block::Ramp{value}, index_bytes, {.by_lane = true});
}

Slot IndexWriter::value_of(const Atom& atom) {
  const auto combine = [&](Function function) {
    const Slot left = value_of(atom.left);
    return apply(function, left, value_of(atom.right));
  };
  switch (atom.kind) {
    case Atom::Kind::datum: return registers_[atom.id];
    case Atom::Kind::index: {
      if (atom.id == writer_.blocking().lane_axis) return ramp({writer_.constant(0, index_type), 1});
      const Blocking::Axis& axis = writer_.blocking().axes[atom.id];
      return writer_.add(block::Coordinate{axis}, index_bytes, {.by_line = !axis.is_column});
    }
    case Atom::Kind::floor_div:
      return writer_.map(floor_div_loop(), {value_of(atom.left), value_of(atom.right)}, index_bytes);
    case Atom::Kind::mod: return combine(Function::mod);
    case Atom::Kind::min: return combine(Function::min);
    case Atom::Kind::max: return combine(Function::max);
    case Atom::Kind::size: break;
  }
  fail(Code::internal, "the size {} has no value", atom.name);
}

Slot IndexWriter::value_of(const Term& term) {
  Slot product = term.coefficient == 1 ? no_slot : writer_.constant(term.coefficient, index_type);
  for (const auto& factor : term.factors) {
    const Slot value = value_of(Expr::sum(0, {{1, {factor}}}));
    product = product == no_slot ? value : apply(Function::mul, product, value);
  }
  return product;
}

Slot IndexWriter::sum_of(const Expr& e) {
  if (e.offset() == 0 && e.terms().size() == 1) return value_of(e.terms()[0]);
  std::vector<Slot> parts;
  if (e.offset() != 0 || e.is_constant()) parts.push_back(writer_.constant(e.offset(), index_type));
  for (const Term& term : e.terms()) parts.push_back(value_of(Expr::sum(0, {term})));
  // The terms with the fewest elements are added first.
  std::ranges::stable_sort(parts, {}, [&](Slot part) { return writer_.form_of(part); });
  Slot sum = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) sum = apply(Function::add, sum, parts[i]);
  return sum;
}

Slot IndexWriter::value_of(const Expr& e) {
  const auto known = known_.find(e);
  if (known != known_.end() && writer_.is_current(known->second)) return known->second;
  const Slot slot = e.as_atom() != nullptr                    ? value_of(*e.as_atom())
                    : along_lanes_.stride(e).value_or(0) != 0 ? ramp(linear(e))
                                                              : sum_of(e);
  known_.insert_or_assign(e, slot);
  return slot;
}

bool IndexWriter::are_linear(const std::vector<Expr>& all) const {
  return std::ranges::all_of(all, [&](const Expr& e) { return is_linear(e); });
}

Linear IndexWriter::linear(const Expr& e) {
  return {value_of(along_lanes_.fixed_part(e)), *along_lanes_.stride(e)};
}

Bounds IndexWriter::bounds_of(const std::vector<Expr>& conditions) {
  Bounds bounds;
  for (const Expr& condition : conditions) {
    if (!proves_non_negative(condition)) bounds.push_back(linear(condition));
  }
  return bounds;
}

Slot IndexWriter::choose(const std::vector<Expr>& conditions, Slot inside, Slot outside) {
  const Bounds bounds = bounds_of(conditions);
  return writer_.add(block::Choose{bounds, inside, outside}, writer_.element_bytes(inside),
                     {.by_lane = cut_lines(bounds)});
}

Slot IndexWriter::mask_of(const std::vector<Expr>& conditions) {
  if (conditions.empty()) return no_slot;
  if (are_linear(conditions)) {
    return choose(conditions, writer_.constant(1, DataType::boolean), writer_.constant(0, DataType::boolean));
  }
  Slot all = no_slot;
  for (const Expr& condition : conditions) {
    const Slot holds = apply(Function::less_equal, writer_.constant(0, index_type), value_of(condition));
    all = all == no_slot ? holds : writer_.apply(Function::bit_and, DataType::boolean, {all, holds});
  }
  return all;
}

block::Gather IndexWriter::gather(const kernel::Load& load) {
  const Expr base = along_lanes_.fixed_part(load.offset);
  constexpr Form lanes = {.by_lane = true};
  return {load.input, value_of(base), writer_.broadcast(value_of(load.offset - base), lanes),
          writer_.broadcast(mask_of(load.guards), lanes)};
}

bool cut_lines(const Bounds& bounds) {
  return std::ranges::any_of(bounds, [](const Linear& bound) { return bound.stride != 0; });
}

}  // namespace ingot::cpu
