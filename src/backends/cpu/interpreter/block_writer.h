#pragma once

#include <map>

#include "backends/cpu/interpreter/block_program.h"

namespace ingot::cpu {

/// Collects a BlockProgram, one sweep at a time. An operation whose result is the same on every step of the sweep is
/// placed before it.
class BlockWriter {
 public:
  explicit BlockWriter(Blocking blocking);

  const Blocking& blocking() const { return program_.blocking; }
  bool is_per_lane(Slot slot) const { return slot != no_slot && slots_[slot].is_per_lane; }
  int element_bytes(Slot slot) const { return slots_[slot].element_bytes; }
  /// Whether the slot still holds its value: those that a sweep computes do not outlast it.
  bool is_current(Slot slot) const;

  Slot add(Operation operation);
  Slot constant(Scalar value, DataType type);
  /// `slot`, made per lane if `wanted`.
  Slot broadcast(Slot slot, bool wanted = true);
  Slot map(Loop loop, std::vector<Slot> arguments, size_t element_bytes);
  /// A function on registers of one type, which is also the result's.
  Slot apply(Function function, DataType type, Slot a, Slot b);
  /// Combines `value` over the steps of the sweep. The result can be read once the sweep has ended.
  Slot accumulate(Reduction reduction, DataType type, Slot value, Scalar start);

  void end_sweep();
  BlockProgram finish();

 private:
  static constexpr int no_sweep = -1;

  struct SlotFacts {
    int element_bytes = 0;
    bool is_per_lane = false;
    int sweep = no_sweep;               ///< The sweep that recomputes it on each step.
    std::optional<uint64_t> bits = {};  ///< Of a constant.
    Slot per_lane_copy = no_slot;
  };

  Slot append(std::vector<Operation>& list, Operation operation, int sweep = no_sweep);
  Slot constant_bits(uint64_t bits, int element_bytes, bool is_per_lane);

  BlockProgram program_;
  std::vector<SlotFacts> slots_;
  std::map<std::tuple<uint64_t, int, bool>, Slot> constants_;
  std::vector<Operation> before_;
  std::vector<Operation> during_;
  std::vector<Operation> after_;
  int sweep_ = 0;
};

}  // namespace ingot::cpu
