#include <algorithm>

#include "backends/cpu/interpreter/index_writer.h"
#include "backends/cpu/interpreter/scalar_loops.h"
#include "backends/cpu/simd/elements.h"
#include "base/data_type.h"
#include "kernel/indexing.h"
#include "kernel/patterns.h"

namespace ingot::cpu {
namespace {

using kernel::Register;

constexpr Form by_lane = {.by_lane = true};

/// Whether the result is a boolean or one of the arguments, whatever type holds them.
bool only_chooses(Function function) {
  using enum Function;
  return function == min || function == max || function == select || function == equal || function == less ||
         function == less_equal;
}

/// The register type in which `function` is applied to elements of `type`.
DataType working_type(Function function, DataType type) {
  return is_8bit_integer(type) && !only_chooses(function) ? DataType::int32 : register_type(type);
}

class Translator {
 public:
  Translator(const kernel::Kernel& kernel, Blocking blocking, const std::vector<bool>& empty_inputs)
      : body_(kernel.body),
        empty_inputs_(empty_inputs),
        writer_(std::move(blocking)),
        slots_(body_.size(), no_slot),
        indices_(kernel, writer_, slots_) {}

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
    // With its offset known first, a value can be computed where it is stored.
    for (Register r = 0; r < body_.size(); ++r) {
      const auto* store = is_needed[r] ? std::get_if<kernel::Store>(&body_[r].what) : nullptr;
      if (store != nullptr && !kernel::uses_data(store->offset) && indices_.is_linear(store->offset))
        indices_.linear(store->offset);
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

  // Types.

  Slot from_stored(Slot stored, DataType type) {
    const DataType held = register_type(type);
    // Users' booleans may hold more than 0 and 1.
    if (type == DataType::boolean) return writer_.map(conversion_loop(type, type), {stored}, 1);
    if (held == type) return stored;
    const Slot widened = writer_.map(widening_loop(type), {stored}, size_of(held));
    stored_forms_[widened] = {stored, type};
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
    if (!is_8bit_integer(type)) return rounded(whole, type);
    return from_stored(converted(whole, DataType::int32, DataType::uint8), type);
  }

  Slot converted(Slot value, DataType held, DataType wanted) {
    return held == wanted ? value : writer_.map(conversion_loop(held, wanted), {value}, size_of(wanted));
  }

  Slot cast(Slot value, DataType from, DataType to) {
    const DataType held = register_type(from);
    if (to == DataType::boolean) return converted(value, held, to);
    if (is_8bit_integer(to) && held != DataType::float32) return wrapped(converted(value, held, DataType::int32), to);
    return rounded(converted(value, held, register_type(to)), to);
  }

  // A Quantize or a Dequantize in one loop. The operations that it stands for are dropped if nothing else needs them.

  Slot with_quant_params(Loop loop, Slot value, double scale, double zero_point, size_t bytes) {
    const auto number = [&](double real) { return writer_.constant(real, DataType::float32); };
    return writer_.add(block::Map{loop, {value, number(scale), number(zero_point)}}, bytes);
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
    return !empty_inputs_[load.input] && indices_.is_linear(load.offset) && indices_.are_linear(load.guards);
  }

  Slot read_lines(const kernel::Load& load, DataType type, Scalar outside) {
    const block::Read read = {load.input, indices_.linear(load.offset), indices_.bounds_of(load.guards),
                              block::Fill::of(outside, type)};
    return from_stored(writer_.add(read, size_of(type), {.by_lane = read.offset.stride != 0 || cut_lines(read.bounds)}),
                       type);
  }

  Slot select_by_bounds(const std::vector<Expr>& conditions, Register then, Register otherwise, DataType type) {
    const auto* load = std::get_if<kernel::Load>(&body_[then].what);
    const auto* fill = std::get_if<kernel::Literal>(&body_[otherwise].what);
    const bool pads = load != nullptr && fill != nullptr && load->guards == conditions;
    if (pads && is_readable_by_lines(*load) &&
        fill->value.as(type).as(register_type(type)) == fill->value.as(register_type(type))) {
      return read_lines(*load, type, fill->value);
    }
    const Slot inside = value_of(then), outside = value_of(otherwise);
    if (!is_8bit_integer(type)) return indices_.choose(conditions, inside, outside);
    return from_stored(indices_.choose(conditions, to_stored(inside, type), to_stored(outside, type)), type);
  }

  Slot translate(const kernel::Load& load, DataType type) {
    if (is_readable_by_lines(load)) return read_lines(load, type, 0);
    if (empty_inputs_[load.input]) return writer_.constant(0, register_type(type));
    return from_stored(writer_.add(indices_.gather(load), size_of(type)), type);
  }

  Slot translate(const kernel::Literal& literal, DataType type) {
    if (is_8bit_integer(type)) return from_stored(writer_.constant(literal.value, type), type);
    return writer_.constant(is_short_float(type) ? literal.value : literal.value.as(type), register_type(type));
  }

  Slot translate(const kernel::Compute& compute, DataType type) {
    return cast(indices_.value_of(compute.value), DataType::int64, is_short_float(type) ? DataType::float32 : type);
  }

  Slot translate(const kernel::Test& test, DataType /*type*/) {
    return test.conditions.empty() ? writer_.constant(1, DataType::boolean) : indices_.mask_of(test.conditions);
  }

  Slot translate(const kernel::Apply& apply, DataType type) {
    const auto* test = std::get_if<kernel::Test>(&body_[apply.arguments[0]].what);
    if (apply.function == Function::select && test != nullptr && indices_.are_linear(test->conditions)) {
      return select_by_bounds(test->conditions, apply.arguments[1], apply.arguments[2], type);
    }
    std::vector<Slot> arguments;
    for (const Register argument : apply.arguments) arguments.push_back(value_of(argument));
    const DataType from = body_[apply.arguments.back()].type;
    if (apply.checks_overflow) writer_.add(block::CheckOverflow{arguments[0]}, sizeof(float));
    if (apply.function == Function::cast) return cast(arguments[0], from, type);
    if (apply.function == Function::bitcast) return from_stored(to_stored(arguments[0], from), type);
    if (apply.function == Function::bit_not && type == DataType::boolean) {
      return writer_.apply(Function::bit_xor, type, {arguments[0], writer_.constant(1, type)});
    }
    if (is_8bit_integer(from) && element_loops().function_loop(apply.function, from) != nullptr) {
      for (size_t i = apply.function == Function::select ? 1 : 0; i < arguments.size(); ++i) {
        arguments[i] = to_stored(arguments[i], from);
      }
      const Slot result = writer_.apply(apply.function, from, arguments);
      return type == DataType::boolean ? result : from_stored(result, type);
    }
    const DataType working = working_type(apply.function, from);
    if (only_chooses(apply.function)) return writer_.apply(apply.function, working, arguments);
    for (Slot& argument : arguments) argument = converted(argument, register_type(from), working);
    const Slot result = writer_.apply(apply.function, working, arguments);
    return is_integer(type) ? wrapped(result, type) : result;
  }

  Slot translate(const kernel::Subscript& subscript, DataType /*type*/) {
    const auto [value, extent, mask] = writer_.conformed(
        {value_of(subscript.value), indices_.value_of(subscript.extent), indices_.mask_of(subscript.guards)});
    return writer_.add(block::CheckRange{value, extent, mask}, sizeof(int64_t));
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
      const block::Reduce reduce = {line_reducer(fold.reduction, held), writer_.broadcast(value, by_lane)};
      value = writer_.add(reduce, writer_.element_bytes(value));
    }
    return writer_.accumulate(fold.reduction, held, value,
                              is_float(type) ? identity_of(fold.reduction, held) : identity_of(fold.reduction, type));
  }

  Slot translate(const kernel::Store& store, DataType type) {
    const Slot value = to_stored(value_of(store.value), type);
    const int bytes = writer_.element_bytes(value);
    if (!indices_.is_linear(store.offset)) {
      const Slot offsets = writer_.broadcast(indices_.value_of(store.offset), by_lane);
      return writer_.add(block::Scatter{store.output, offsets, writer_.broadcast(value, by_lane)}, bytes);
    }
    const Linear offset = indices_.linear(store.offset);
    return writer_.add(block::Write{store.output, offset, value}, bytes, {.by_lane = offset.stride != 0});
  }

  struct Stored {
    Slot slot = no_slot;
    DataType type = DataType::uint8;
  };

  const std::vector<kernel::Instruction>& body_;
  const std::vector<bool>& empty_inputs_;
  BlockWriter writer_;
  std::vector<Slot> slots_;
  IndexWriter indices_;
  std::map<Slot, Stored> stored_forms_;  ///< What each widened slot was widened from.
};

}  // namespace

BlockProgram translate(const kernel::Kernel& kernel, Blocking blocking, const std::vector<bool>& empty_inputs) {
  return Translator(kernel, std::move(blocking), empty_inputs).run();
}

}  // namespace ingot::cpu
