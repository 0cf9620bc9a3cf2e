#pragma once

#include <variant>

#include "expr/dims.h"
#include "graph/function.h"

// The kernel IR: one fused loop nest, which CUDA prints as source and the CPU interprets.

namespace ingot::kernel {

/// An instruction's index in the body, which also names its result.
using Register = int;

/// Element `offset` of one of the step's inputs. Where a guard is negative, nothing is read and the result is 0.
struct Load {
  int input = 0;
  Expr offset;
  std::vector<Expr> guards = {};
  bool operator==(const Load&) const = default;
};

struct Literal {
  Scalar value;
  bool operator==(const Literal&) const = default;
};

/// The value of an expression, converted to the instruction's type.
struct Compute {
  Expr value;
  bool operator==(const Compute&) const = default;
};

/// Whether every condition is at least 0.
struct Test {
  std::vector<Expr> conditions;
  bool operator==(const Test&) const = default;
};

struct Apply {
  Function function = Function::add;
  std::vector<Register> arguments;
  bool checks_overflow = false;  ///< See `op::Map`.
  bool operator==(const Apply&) const = default;
};

/// Lets later expressions use an int64 register, as the datum whose id is this instruction's register.
/// A value outside [0, extent) becomes 0, and raises the run's fault if every guard is at least 0.
struct Subscript {
  Register value = 0;
  Expr extent;
  std::vector<Expr> guards = {};
  bool operator==(const Subscript&) const = default;
};

/// Combines a register over all columns of the row.
struct Fold {
  Reduction reduction = Reduction::sum;
  Register value = 0;
  bool operator==(const Fold&) const = default;
};

/// Writes element `offset` of one of the step's outputs: once a row, unless the offset or the value varies by column.
/// No element is written twice.
struct Store {
  int output = 0;
  Expr offset;
  Register value = 0;
  bool operator==(const Store&) const = default;
};

/// The type is the result's; for a Load or a Store it is the operand's, and a stored register has that type too.
/// Registers of 16-bit float types hold a float32, which only `cast`, `bitcast` and Store round.
struct Instruction {
  std::variant<Load, Literal, Compute, Test, Apply, Subscript, Fold, Store> what;
  DataType type = DataType::float32;
  bool operator==(const Instruction&) const = default;
};

/// The body runs for each position in `rows` and `columns`, whose axes are numbered in that order. Rows are
/// independent. Only a kernel with a Fold has columns; one with several, such as a softmax, makes several passes
/// over the row. Neighbouring axes are merged where every expression allows it, and there may be none at all.
struct Kernel {
  Dims rows;
  Dims columns;
  std::vector<Instruction> body;
  bool operator==(const Kernel&) const = default;
};

/// The registers that an instruction reads, including those that its expressions use as subscripts.
std::vector<Register> operands_of(const Instruction& instruction);
/// For each instruction: whether its result, or what it stores, differs between the columns of a row.
std::vector<bool> varies_by_column(const Kernel& kernel);
/// The kernel with `rewrite` applied to every expression in it, its extents included.
Kernel map_expressions(const Kernel& kernel, const std::function<Expr(const Expr&)>& rewrite);
/// Merges neighbouring axes where the expressions allow it, and drops axes of size 1 and unused instructions.
Kernel simplify(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace ingot::kernel
