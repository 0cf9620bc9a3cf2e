#include "backends/cpu/interpreter/block_writer.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/interpreter/scalar_loops.h"
#include "base/data_type.h"

namespace ingot::cpu {
namespace {

/// Longer sums and products of floats are kept in doubles.
constexpr int64_t longest_float_fold = 64;

}  // namespace

BlockWriter::BlockWriter(Blocking blocking) {
  program_.blocking = std::move(blocking);
}

bool BlockWriter::is_current(Slot slot) const {
  return slot != no_slot && (slots_[slot].sweep == no_sweep || slots_[slot].sweep == sweep_);
}

Slot BlockWriter::append(std::vector<Operation>& list, Operation operation, int sweep) {
  operation.result = static_cast<Slot>(slots_.size());
  slots_.push_back({operation.element_bytes, operation.is_per_lane, sweep});
  return list.emplace_back(std::move(operation)).result;
}

Slot BlockWriter::add(Operation operation) {
  const auto* coordinate = std::get_if<block::Coordinate>(&operation.what);
  const bool reads_lanes = operation.is_per_lane || std::holds_alternative<block::Reduce>(operation.what);
  const bool changes = (coordinate != nullptr && coordinate->axis.is_column) ||
                       (reads_lanes && blocking().lanes_are_columns()) ||
                       std::ranges::any_of(arguments_of(operation), [&](Slot s) { return slots_[s].sweep == sweep_; });
  if (changes && blocking().sweep_steps() > 1) return append(during_, std::move(operation), sweep_);
  return append(before_, std::move(operation));
}

Slot BlockWriter::constant_bits(uint64_t bits, int element_bytes, bool is_per_lane) {
  const auto [entry, is_new] = constants_.try_emplace({bits, element_bytes, is_per_lane});
  if (is_new) {
    entry->second = append(program_.constants, {block::Fill{bits}, element_bytes, is_per_lane});
    slots_.back().bits = bits;
  }
  return entry->second;
}

Slot BlockWriter::constant(Scalar value, DataType type) {
  return constant_bits(block::Fill::of(value, type).bits, static_cast<int>(size_of(type)), false);
}

Slot BlockWriter::broadcast(Slot slot, bool wanted) {
  if (slot == no_slot || !wanted || is_per_lane(slot)) return slot;
  const SlotFacts facts = slots_[slot];
  if (facts.bits) return constant_bits(*facts.bits, facts.element_bytes, true);
  if (is_current(facts.per_lane_copy)) return facts.per_lane_copy;
  const Slot copy = add({block::Broadcast{slot}, facts.element_bytes, true});
  slots_[slot].per_lane_copy = copy;
  return copy;
}

Slot BlockWriter::map(Loop loop, std::vector<Slot> arguments, size_t element_bytes) {
  const bool per_lane = std::ranges::any_of(arguments, [&](Slot slot) { return is_per_lane(slot); });
  block::Map map = {loop};
  std::ranges::transform(arguments, map.arguments.begin(), [&](Slot slot) { return broadcast(slot, per_lane); });
  return add({map, static_cast<int>(element_bytes), per_lane});
}

Slot BlockWriter::apply(Function function, DataType type, Slot a, Slot b) {
  return map(function_loop(function, type), {a, b}, size_of(type));
}

Slot BlockWriter::accumulate(Reduction reduction, DataType type, Slot value, Scalar start) {
  if (blocking().sweep_steps() == 1) return value;
  const bool rounds = type == DataType::float32 && (reduction == Reduction::sum || reduction == Reduction::product);
  const DataType total_type = rounds && blocking().sweep_steps() > longest_float_fold ? DataType::float64 : type;
  if (total_type != type) value = map(conversion_loop(type, total_type), {value}, size_of(total_type));

  const int bytes = element_bytes(value);
  const bool per_lane = is_per_lane(value);
  const Slot total = append(before_, {block::Fill::of(start, total_type), bytes, per_lane});
  const Loop combine = function_loop(function_of(reduction), total_type);
  during_.push_back({block::Map{combine, {total, value, no_slot}}, bytes, per_lane, total});
  if (total_type == type) return total;
  const block::Map round = {conversion_loop(total_type, type), {total, no_slot, no_slot}};
  return append(after_, {round, static_cast<int>(size_of(type)), per_lane});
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
  allocate_slots(program_, static_cast<int>(slots_.size()));
  return std::move(program_);
}

}  // namespace ingot::cpu
