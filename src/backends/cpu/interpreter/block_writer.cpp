#include "backends/cpu/interpreter/block_writer.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/interpreter/scalar_loops.h"
#include "base/data_type.h"

namespace ingot::cpu {
namespace {

/// Longer sums and products of floats are kept in doubles.
constexpr int64_t longest_float_fold = 64;

template <typename Kind>
bool is_a(const Operation& operation) {
  return std::holds_alternative<Kind>(operation.what);
}

}  // namespace

BlockWriter::BlockWriter(Blocking blocking) {
  program_.blocking = std::move(blocking);
}

bool BlockWriter::is_current(Slot slot) const {
  return slot != no_slot && (slots_[slot].sweep == no_sweep || slots_[slot].sweep == sweep_);
}

Slot BlockWriter::append(std::vector<Operation>& list, Operation operation) {
  operation.result = static_cast<Slot>(slots_.size());
  slots_.push_back(
      {operation.element_bytes, operation.form, &list == &during_ ? sweep_ : no_sweep, &list == &program_.invariants});
  return list.emplace_back(std::move(operation)).result;
}

bool BlockWriter::is_invariant(const Operation& operation) const {
  const std::vector<Slot> arguments = arguments_of(operation);
  if (!std::ranges::all_of(arguments, [&](Slot slot) { return slots_[slot].is_invariant; })) return false;
  if (is_a<block::Coordinate>(operation) || is_a<block::Reduce>(operation) || is_a<block::Write>(operation) ||
      is_a<block::Scatter>(operation)) {
    return false;
  }
  // Blocks may differ in their lanes. What repeats one element suits them all.
  return !operation.form.by_lane || blocking().lane_blocks() == 1 || is_a<block::Broadcast>(operation);
}

Slot BlockWriter::add(Operation::Kind what, size_t element_bytes, Form form) {
  Operation operation = {std::move(what), static_cast<int>(element_bytes), form};
  const std::vector<Slot> arguments = arguments_of(operation);
  for (const Slot slot : arguments) operation.form = operation.form | form_of(slot);
  const bool reads_lanes = operation.form.by_lane;
  if (is_a<block::Reduce>(operation)) operation.form.by_lane = false;
  operation.mixes_forms = std::ranges::any_of(
      arguments, [&](Slot slot) { return form_of(slot) != operation.form && form_of(slot) != Form(); });
  if (is_invariant(operation)) return append(program_.invariants, std::move(operation));

  const auto* coordinate = std::get_if<block::Coordinate>(&operation.what);
  const bool changes = (coordinate != nullptr && coordinate->axis.is_column) ||
                       (reads_lanes && blocking().lanes_are_columns()) ||
                       std::ranges::any_of(arguments, [&](Slot slot) { return slots_[slot].sweep == sweep_; });
  return append(changes && blocking().sweep_steps() > 1 ? during_ : before_, std::move(operation));
}

Slot BlockWriter::constant(Scalar value, DataType type) {
  const block::Fill fill = block::Fill::of(value, type);
  const auto [entry, is_new] = constants_.try_emplace({fill.bits, size_of(type)});
  if (is_new) entry->second = add(fill, size_of(type));
  return entry->second;
}

Slot BlockWriter::broadcast(Slot slot, Form form) {
  form = form | form_of(slot);
  if (slot == no_slot || form == form_of(slot)) return slot;
  Slot& copy = broadcasts_.try_emplace({slot, form}, no_slot).first->second;
  if (!is_current(copy)) copy = add(block::Broadcast{slot}, element_bytes(slot), form);
  return copy;
}

/// A loop can read a long line again for each line of its result.
Slot BlockWriter::conformed(Slot slot, Form form) {
  const bool is_one_line = form_of(slot) == Form{.by_lane = true};
  return is_one_line && blocking().has_long_lines() ? slot : broadcast(slot, form);
}

std::array<Slot, 3> BlockWriter::conformed(std::array<Slot, 3> arguments) {
  const Form form = form_of(arguments[0]) | form_of(arguments[1]) | form_of(arguments[2]);
  for (Slot& argument : arguments) argument = conformed(argument, form);
  return arguments;
}

Slot BlockWriter::map(Loop loop, std::vector<Slot> arguments, size_t element_bytes) {
  arguments.resize(3, no_slot);
  return add(block::Map{loop, conformed({arguments[0], arguments[1], arguments[2]})}, element_bytes);
}

Slot BlockWriter::apply(Function function, DataType type, std::vector<Slot> arguments) {
  const bool compares = function == Function::equal || function == Function::less || function == Function::less_equal;
  const size_t bytes = compares ? 1 : size_of(type);
  if (type == DataType::float32 && arguments.size() == 2) {
    const Form form = form_of(arguments[0]) | form_of(arguments[1]);
    for (const int scalar : {1, 0}) {
      const ScalarLoop loop = vector_loops().scalar_float_loop(function, scalar);
      const Slot scalars = arguments[scalar];
      // Lines shorter than a vector are better run together.
      const bool suits = !form_of(scalars).by_lane && (!form_of(scalars).by_line || blocking().block_lanes >= 8);
      if (loop != nullptr && form.by_lane && suits)
        return add(block::ScalarMap{loop, arguments[1 - scalar], scalars}, bytes);
    }
  }
  return map(function_loop(function, type), std::move(arguments), bytes);
}

Slot BlockWriter::accumulate(Reduction reduction, DataType type, Slot value, Scalar start) {
  if (blocking().sweep_steps() == 1) return value;
  const bool rounds = type == DataType::float32 && (reduction == Reduction::sum || reduction == Reduction::product);
  const DataType total_type = rounds && blocking().sweep_steps() > longest_float_fold ? DataType::float64 : type;
  if (total_type != type) value = map(conversion_loop(type, total_type), {value}, size_of(total_type));

  const int bytes = element_bytes(value);
  const Form form = form_of(value);
  const Slot total = append(before_, {block::Fill::of(start, total_type), bytes, form});
  const Loop combine = function_loop(function_of(reduction), total_type);
  during_.push_back({block::Map{combine, {total, value, no_slot}}, bytes, form, total});
  if (total_type == type) return total;
  const block::Map round = {conversion_loop(total_type, type), {total, no_slot, no_slot}};
  return append(after_, {round, static_cast<int>(size_of(type)), form});
}

void BlockWriter::end_sweep() {
  if (!before_.empty()) program_.phases.push_back({std::exchange(before_, {}), false});
  if (!during_.empty()) program_.phases.push_back({std::exchange(during_, {}), true});
  before_.swap(after_);
  ++sweep_;
}

BlockProgram BlockWriter::finish() {
  end_sweep();
  drop_unused(program_, static_cast<int>(slots_.size()));
  place_results(program_, static_cast<int>(slots_.size()));
  allocate_slots(program_, static_cast<int>(slots_.size()));
  return std::move(program_);
}

}  // namespace ingot::cpu
