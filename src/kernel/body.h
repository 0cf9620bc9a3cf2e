#pragma once

#include "graph/ops.h"
#include "kernel/kernel.h"

namespace ingot::kernel {

/// Replaces each register `r` that an instruction reads by `renamed[r]`, subscripts in its expressions included.
void rename_operands(Instruction& instruction, const std::vector<Register>& renamed);

/// Collects a kernel's instructions, sharing equal ones.
class Body {
 public:
  Register add(Instruction instruction);
  Register literal(Scalar value, DataType type);
  /// The result has the type of the last argument, or is boolean for a comparison.
  Register apply(Function function, std::vector<Register> arguments);
  /// `then` where every condition is at least 0.
  Register choose(std::vector<Expr> conditions, Register then, Register otherwise);
  Register activate(const Activation& activation, Register x);

  const Instruction& operator[](Register r) const { return instructions_[r]; }
  std::vector<Instruction> finish() { return std::move(instructions_); }

 private:
  std::vector<Instruction> instructions_;
};

}  // namespace ingot::kernel
