#include <algorithm>

#include "backends/cpu/interpreter/block_writer.h"
#include "backends/cpu/interpreter/scalar_loops.h"
#include "base/data_type.h"
#include "kernel/patterns.h"

namespace ingot::cpu {
namespace {

using kernel::Register;

constexpr DataType index_type = DataType::int64;
constexpr int index_bytes = sizeof(int64_t);

/// Whether the result is a boolean or one of the arguments, whatever type holds them.
bool only_chooses(Function function) {
  using enum Function;
  return function == min || function == max || function == select || function == equal || function == less ||
         function == less_equal;
}

/// The register type in which `function` is applied to elements of `type`.
DataType working_type(Function function, DataType type) {
  return is_8bit_integer(type) && !only_chooses(function) ? DataType::int64 : register_type(type);
}

class Translator {
 public:
  Translator(const kernel::Kernel& kernel, Blocking blocking, const std::vector<bool>& empty_inputs)
      : body_(kernel.body),
        empty_inputs_(empty_inputs),
        along_lanes_(kernel, blocking.lane_axis),
        writer_(std::move(blocking)),
        slots_(body_.size(), no_slot) {}

  /// Each sweep computes the folds that the earlier ones make possible, and stores what it can.
  BlockProgram run() {
    std::vector<int> folds_before(body_.size());
    int last_sweep = 0;
    for (Register r = 0; r < body_.size(); ++r) {
      for (const Register operand : kernel::operands_of(body_[r])) {
        folds_before[r] = std::max(folds_before[r], folds_before[operand] + (is<kernel::Fold>(operand) ? 1 : 0));
      }
      last_sweep = std::max(last_sweep, folds_before[r]);
    }
    for (int sweep = 0; sweep <= last_sweep; ++sweep) {
      std::vector<bool> is_due(body_.size());
      for (Register r = 0; r < body_.size(); ++r) {
        is_due[r] =
            folds_before[r] == sweep && (is<kernel::Fold>(r) || is<kernel::Store>(r) || is<kernel::Subscript>(r));
      }
      translate_sweep(std::move(is_due));
    }
    return writer_.finish();
  }

 private:
  template <typename Kind>
  bool is(Register r) const {
    return std::holds_alternative<Kind>(body_[r].what);
  }

  void translate_sweep(std::vector<bool> is_needed) {
    for (auto r = static_cast<Register>(body_.size()) - 1; r >= 0; --r) {
      if (!is_needed[r]) continue;
      for (const Register operand : kernel::operands_of(body_[r])) {
        if (!writer_.is_current(slots_[operand])) is_needed[operand] = true;
      }
    }
    for (Register r = 0; r < body_.size(); ++r) {
      if (is_needed[r] && !is_on_demand(r)) translate(r);
    }
    writer_.end_sweep();
    // Integer totals are wrapped, or widened, now that they are complete.
    for (Register r = 0; r < body_.size(); ++r) {
      const DataType type = body_[r].type;
      if (!is_needed[r] || !is<kernel::Fold>(r) || is_float(type)) continue;
      const DataType held = total_type(std::get<kernel::Fold>(body_[r].what), type);
      if (held == DataType::float32) continue;
      slots_[r] = is_8bit_integer(held) ? from_stored(slots_[r], type) : wrapped(slots_[r], type);
    }
  }

  /// Translated only if read, since a select can absorb them: a Test as bounds, and a guarded Load as a padded Read.
  bool is_on_demand(Register r) const { return is<kernel::Test>(r) || is<kernel::Load>(r); }

  void translate(Register r) {
    const DataType type = body_[r].type;
    Slot result = quantized(r);
    if (result == no_slot) result = dequantized(r);
    slots_[r] =
        result != no_slot ? result : std::visit([&](const auto& what) { return translate(what, type); }, body_[r].what);
  }

  Slot value_of(Register r) {
    if (is_on_demand(r) && !writer_.is_current(slots_[r])) translate(r);
    return slots_[r];
  }

  // Indices.

  Slot index_of(const Atom& atom) {
    const auto apply = [&](Function function) {
      const Slot left = index_of(atom.left);
      return writer_.apply(function, index_type, left, index_of(atom.right));
    };
    switch (atom.kind) {
      case Atom::Kind::datum: return slots_[atom.id];
      case Atom::Kind::index:
        if (atom.id == writer_.blocking().lane_axis) return ramp({writer_.constant(0, index_type), 1});
        return writer_.add({block::Coordinate{writer_.blocking().axes[atom.id]}, index_bytes});
      case Atom::Kind::floor_div:
        return writer_.map(floor_div_loop(), {index_of(atom.left), index_of(atom.right)}, index_bytes);
      case Atom::Kind::mod: return apply(Function::mod);
      case Atom::Kind::min: return apply(Function::min);
      case Atom::Kind::max: return apply(Function::max);
      case Atom::Kind::size: break;
    }
    fail(Code::internal, "the size {} has no value", atom.name);
  }

  Slot index_of(const Term& term) {
    Slot product = term.coefficient == 1 ? no_slot : writer_.constant(term.coefficient, index_type);
    for (const auto& factor : term.factors) {
      const Slot value = index_of(Expr::sum(0, {{1, {factor}}}));
      product = product == no_slot ? value : writer_.apply(Function::mul, index_type, product, value);
    }
    return product;
  }

  Slot sum_of(const Expr& e) {
    std::vector<Slot> parts;
    if (e.offset() != 0 || e.is_constant()) parts.push_back(writer_.constant(e.offset(), index_type));
    for (const Term& term : e.terms()) parts.push_back(index_of(term));
    // Per-line terms are added first, before the sum becomes per lane.
    std::ranges::stable_partition(parts, [&](Slot part) { return !writer_.is_per_lane(part); });
    Slot sum = parts[0];
    for (size_t i = 1; i < parts.size(); ++i) sum = writer_.apply(Function::add, index_type, sum, parts[i]);
    return sum;
  }

  Slot index_of(const Expr& e) {
    const auto known = indices_.find(e);
    if (known != indices_.end() && writer_.is_current(known->second)) return known->second;
    const Slot slot = e.as_atom() != nullptr                    ? index_of(*e.as_atom())
                      : along_lanes_.stride(e).value_or(0) != 0 ? ramp(linear(e))
                                                                : sum_of(e);
    indices_.insert_or_assign(e, slot);
    return slot;
  }

  Slot ramp(Linear value) { return writer_.add({block::Ramp{value}, index_bytes, true}); }

  bool is_linear(const Expr& e) const { return along_lanes_.stride(e).has_value(); }
  bool are_linear(const std::vector<Expr>& all) const {
    return std::ranges::all_of(all, [&](const Expr& e) { return is_linear(e); });
  }

  Linear linear(const Expr& e) {
    const Blocking& blocking = writer_.blocking();
    const int64_t stride = *along_lanes_.stride(e);
    if (stride == 0) return {index_of(e), 0};
    std::vector<Term> others;
    for (const Term& term : e.terms()) {
      const Atom& first = *term.factors[0];
      if (first.kind != Atom::Kind::index || first.id != blocking.lane_axis) others.push_back(term);
    }
    return {index_of(Expr::sum(e.offset(), std::move(others))), stride};
  }

  Bounds bounds_of(const std::vector<Expr>& conditions) {
    Bounds bounds;
    for (const Expr& condition : conditions) {
      if (!proves_non_negative(condition)) bounds.push_back(linear(condition));
    }
    return bounds;
  }

  static bool cut_lines(const Bounds& bounds) {
    return std::ranges::any_of(bounds, [](const Linear& bound) { return bound.stride != 0; });
  }

  Slot choose(const std::vector<Expr>& conditions, Slot inside, Slot outside) {
    Bounds bounds = bounds_of(conditions);
    const bool per_lane = cut_lines(bounds) || writer_.is_per_lane(inside) || writer_.is_per_lane(outside);
    const block::Choose choice = {std::move(bounds), writer_.broadcast(inside, per_lane),
                                  writer_.broadcast(outside, per_lane)};
    return writer_.add({choice, writer_.element_bytes(inside), per_lane});
  }

  Slot mask_of(const std::vector<Expr>& conditions) {
    if (conditions.empty()) return no_slot;
    const Slot zero = writer_.constant(0, index_type);
    if (are_linear(conditions)) return choose(conditions, writer_.constant(1, index_type), zero);
    Slot least = index_of(conditions[0]);
    for (size_t i = 1; i < conditions.size(); ++i) {
      least = writer_.apply(Function::min, index_type, least, index_of(conditions[i]));
    }
    return writer_.apply(Function::less_equal, index_type, zero, least);
  }

  // Types.

  Slot from_stored(Slot stored, DataType type) {
    const DataType held = register_type(type);
    if (held == type) return stored;
    const Slot widened = writer_.map(widening_loop(type), {stored}, size_of(held));
    if (type != DataType::boolean) stored_forms_[widened] = {stored, type};
    return widened;
  }

  Slot to_stored(Slot held, DataType type) {
    if (const auto known = stored_forms_.find(held); known != stored_forms_.end() && known->second.type == type) {
      return known->second.slot;
    }
    return register_type(type) == type ? held : writer_.map(narrowing_loop(type), {held}, size_of(type));
  }

  Slot rounded(Slot held, DataType type) { return from_stored(to_stored(held, type), type); }

  /// From the register type in which integers are computed.
  Slot wrapped(Slot whole, DataType type) {
    return is_8bit_integer(type) ? from_stored(writer_.map(low_byte_loop(), {whole}, 1), type) : rounded(whole, type);
  }

  Slot converted(Slot value, DataType held, DataType wanted) {
    return held == wanted ? value : writer_.map(conversion_loop(held, wanted), {value}, size_of(wanted));
  }

  Slot cast(Slot value, DataType from, DataType to) {
    const DataType held = register_type(from);
    if (to == DataType::boolean) return writer_.map(conversion_loop(held, to), {value}, index_bytes);
    if (is_8bit_integer(to) && held != DataType::float32) return wrapped(converted(value, held, index_type), to);
    return rounded(converted(value, held, register_type(to)), to);
  }

  // A Quantize or a Dequantize in one loop. The operations that it stands for are dropped if nothing else needs them.

  Slot with_quant_params(Loop loop, Slot value, double scale, double zero_point, size_t bytes) {
    const auto number = [&](double real) { return writer_.constant(real, DataType::float32); };
    return writer_.map(loop, {value, number(scale), number(zero_point)}, bytes);
  }

  Slot quantized(Register r) {
    const auto saturation = kernel::as_saturation(body_, r);
    if (!saturation) return no_slot;
    const DataType type = body_[r].type;
    const auto [real, scale] = kernel::peel(body_, saturation->unrounded, Function::div, 1);
    return from_stored(
        with_quant_params(vector_loops().quantizing_loop(type), value_of(real), scale, saturation->zero_point, 1),
        type);
  }

  Slot dequantized(Register r) {
    const auto [steps, scale] = kernel::peel(body_, r, Function::mul, 1);
    if (steps == r || body_[r].type != DataType::float32) return no_slot;
    const auto [widened, zero_point] = kernel::peel(body_, steps, Function::sub, 0);
    const auto known = stored_forms_.find(value_of(widened));
    if (known == stored_forms_.end() || !is_8bit_integer(known->second.type)) return no_slot;
    return with_quant_params(vector_loops().dequantizing_loop(known->second.type), known->second.slot, scale,
                             zero_point, sizeof(float));
  }

  // Instructions.

  bool is_readable_by_lines(const kernel::Load& load) const {
    return !empty_inputs_[load.input] && is_linear(load.offset) && are_linear(load.guards);
  }

  Slot read_lines(const kernel::Load& load, DataType type, Scalar outside) {
    const block::Read read = {load.input, linear(load.offset), bounds_of(load.guards), block::Fill::of(outside, type)};
    const bool per_lane = read.offset.stride != 0 || cut_lines(read.bounds);
    return from_stored(writer_.add({read, static_cast<int>(size_of(type)), per_lane}), type);
  }

  Slot select_by_bounds(const std::vector<Expr>& conditions, Register then, Register otherwise, DataType type) {
    const auto* load = std::get_if<kernel::Load>(&body_[then].what);
    const auto* fill = std::get_if<kernel::Literal>(&body_[otherwise].what);
    const bool pads = load != nullptr && fill != nullptr && load->guards == conditions;
    if (pads && is_readable_by_lines(*load) &&
        fill->value.as(type).as(register_type(type)) == fill->value.as(register_type(type))) {
      return read_lines(*load, type, fill->value);
    }
    const Slot inside = value_of(then);
    return choose(conditions, inside, value_of(otherwise));
  }

  Slot translate(const kernel::Load& load, DataType type) {
    if (is_readable_by_lines(load)) return read_lines(load, type, 0);
    if (empty_inputs_[load.input]) return writer_.constant(0, register_type(type));
    const auto bytes = static_cast<int>(size_of(type));
    const Slot offsets = writer_.broadcast(index_of(load.offset));
    const block::Gather gather = {load.input, offsets, writer_.broadcast(mask_of(load.guards))};
    return from_stored(writer_.add({gather, bytes, true}), type);
  }

  Slot translate(const kernel::Literal& literal, DataType type) {
    if (is_8bit_integer(type)) return from_stored(writer_.constant(literal.value, type), type);
    return writer_.constant(is_short_float(type) ? literal.value : literal.value.as(type), register_type(type));
  }

  Slot translate(const kernel::Compute& compute, DataType type) {
    return cast(index_of(compute.value), index_type, is_short_float(type) ? DataType::float32 : type);
  }

  Slot translate(const kernel::Test& test, DataType /*type*/) {
    return test.conditions.empty() ? writer_.constant(1, index_type) : mask_of(test.conditions);
  }

  Slot translate(const kernel::Apply& apply, DataType type) {
    const auto* test = std::get_if<kernel::Test>(&body_[apply.arguments[0]].what);
    if (apply.function == Function::select && test != nullptr && are_linear(test->conditions)) {
      return select_by_bounds(test->conditions, apply.arguments[1], apply.arguments[2], type);
    }
    std::vector<Slot> arguments;
    for (const Register argument : apply.arguments) arguments.push_back(value_of(argument));
    const DataType from = body_[apply.arguments.back()].type;
    if (apply.checks_overflow) {
      writer_.add({block::CheckOverflow{arguments[0]}, sizeof(float), writer_.is_per_lane(arguments[0])});
    }
    if (apply.function == Function::cast) return cast(arguments[0], from, type);
    if (apply.function == Function::bitcast) return from_stored(to_stored(arguments[0], from), type);
    if (apply.function == Function::bit_not && type == DataType::boolean) {
      return writer_.apply(Function::bit_xor, index_type, arguments[0], writer_.constant(1, index_type));
    }
    if (const Loop on_8bit = vector_loops().int8_map_loop(apply.function, from)) {
      return from_stored(writer_.map(on_8bit, {to_stored(arguments[0], from), to_stored(arguments[1], from)}, 1), type);
    }
    const DataType working = working_type(apply.function, from);
    const Loop loop = function_loop(apply.function, working);
    if (only_chooses(apply.function)) return writer_.map(loop, arguments, size_of(register_type(type)));
    for (Slot& argument : arguments) argument = converted(argument, register_type(from), working);
    const Slot result = writer_.map(loop, arguments, size_of(working));
    return is_integer(type) ? wrapped(result, type) : result;
  }

  Slot translate(const kernel::Subscript& subscript, DataType /*type*/) {
    const Slot value = value_of(subscript.value);
    const Slot extent = index_of(subscript.extent);
    const Slot mask = mask_of(subscript.guards);
    const bool per_lane = writer_.is_per_lane(value) || writer_.is_per_lane(extent) || writer_.is_per_lane(mask);
    const block::CheckRange check = {writer_.broadcast(value, per_lane), writer_.broadcast(extent, per_lane),
                                     writer_.broadcast(mask, per_lane)};
    return writer_.add({check, index_bytes, per_lane});
  }

  /// A pool compares 8-bit integers without widening them.
  DataType total_type(const kernel::Fold& fold, DataType type) const {
    const Function function = function_of(fold.reduction);
    const bool pools_8bit = is_8bit_integer(type) && only_chooses(function) && !writer_.blocking().lanes_are_columns();
    return pools_8bit ? type : working_type(function, type);
  }

  Slot translate(const kernel::Fold& fold, DataType type) {
    const DataType held = total_type(fold, type);
    Slot value = value_of(fold.value);
    value = is_8bit_integer(held) ? to_stored(value, type) : converted(value, register_type(type), held);
    if (writer_.blocking().lanes_are_columns()) {
      const block::Reduce reduce = {line_reducer(fold.reduction, held), writer_.broadcast(value)};
      value = writer_.add({reduce, writer_.element_bytes(value)});
    }
    return writer_.accumulate(fold.reduction, held, value,
                              is_float(type) ? identity_of(fold.reduction, held) : identity_of(fold.reduction, type));
  }

  Slot translate(const kernel::Store& store, DataType type) {
    const Slot value = to_stored(value_of(store.value), type);
    const int bytes = writer_.element_bytes(value);
    if (!is_linear(store.offset)) {
      const Slot offsets = writer_.broadcast(index_of(store.offset));
      return writer_.add({block::Scatter{store.output, offsets, writer_.broadcast(value)}, bytes, true});
    }
    const Linear offset = linear(store.offset);
    const bool per_lane = offset.stride != 0 || writer_.is_per_lane(value);
    return writer_.add({block::Write{store.output, offset, writer_.broadcast(value, per_lane)}, bytes, per_lane});
  }

  struct Stored {
    Slot slot = no_slot;
    DataType type = DataType::uint8;
  };

  const std::vector<kernel::Instruction>& body_;
  const std::vector<bool>& empty_inputs_;
  AxisDependence along_lanes_;
  BlockWriter writer_;
  std::vector<Slot> slots_;
  std::map<Slot, Stored> stored_forms_;  ///< What each widened slot was widened from.
  std::map<Expr, Slot, FormLess> indices_;
};

}  // namespace

BlockProgram translate(const kernel::Kernel& kernel, Blocking blocking, const std::vector<bool>& empty_inputs) {
  return Translator(kernel, std::move(blocking), empty_inputs).run();
}

}  // namespace ingot::cpu
