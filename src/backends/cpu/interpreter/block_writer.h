#pragma once

#include <map>

#include "backends/cpu/interpreter/block_program.h"

namespace ingot::cpu {

/// Collects a BlockProgram, one sweep at a time. An operation whose result is the same on every step of the sweep is
/// placed before it, and one whose result is the same in every block among the invariants.
class BlockWriter {
 public:
  explicit BlockWriter(Blocking blocking);

  const Blocking& blocking() const { return program_.blocking; }
  Form form_of(Slot slot) const { return slot == no_slot ? Form() : slots_[slot].form; }
  int element_bytes(Slot slot) const { return slots_[slot].element_bytes; }
  /// Whether the slot still holds its value: those that a sweep computes do not outlast it.
  bool is_current(Slot slot) const;

  /// The result varies in the ways that `form` says, and in those that the arguments do.
  Slot add(Operation::Kind what, size_t element_bytes, Form form = {});
  Slot constant(Scalar value, DataType type);
  /// `slot`, with an element for each lane or line that `form` asks for.
  Slot broadcast(Slot slot, Form form);
  /// The arguments in forms that one elementwise loop can read.
  std::array<Slot, 3> conformed(std::array<Slot, 3> arguments);
  Slot map(Loop loop, std::vector<Slot> arguments, size_t element_bytes);
  /// A function on registers of one type.
  Slot apply(Function function, DataType type, std::vector<Slot> arguments);
  /// Combines `value` over the steps of the sweep. The result can be read once the sweep has ended.
  Slot accumulate(Reduction reduction, DataType type, Slot value, Scalar start);

  void end_sweep();
  BlockProgram finish();

 private:
  static constexpr int no_sweep = -1;

  struct SlotFacts {
    int element_bytes = 0;
    Form form;
    int sweep = no_sweep;  ///< The sweep that recomputes it on each step.
    bool is_invariant = false;
  };

  Slot append(std::vector<Operation>& list, Operation operation);
  Slot conformed(Slot slot, Form form);
  bool is_invariant(const Operation& operation) const;

  BlockProgram program_;
  std::vector<SlotFacts> slots_;
  std::map<std::pair<uint64_t, size_t>, Slot> constants_;
  std::map<std::pair<Slot, Form>, Slot> broadcasts_;
  std::vector<Operation> before_;
  std::vector<Operation> during_;
  std::vector<Operation> after_;
  int sweep_ = 0;
};

}  // namespace ingot::cpu
