#pragma once

#include <span>

#include "kernel/kernel.h"

// Instruction sequences that a back end can replace by one operation.

namespace ingot::kernel {

const Apply* as_apply(std::span<const Instruction> body, Register r, Function function);
std::optional<double> as_number(std::span<const Instruction> body, Register r);

/// The arguments of `function(value, number)`, where the number is a literal.
struct WithNumber {
  Register value = 0;
  double number = 0;
};

/// Matches `r` as `function(value, number)`. Where that fails, it gives `r` and `neutral`.
WithNumber peel(std::span<const Instruction> body, Register r, Function function, double neutral);

/// The end of a Quantize to int8 or uint8: a float32 is rounded, moved by a zero point, clamped and cast.
struct Saturation {
  Register unrounded = 0;
  Register unclamped = 0;
  double zero_point = 0;  ///< One of the result's type.
};

std::optional<Saturation> as_saturation(std::span<const Instruction> body, Register r);

/// Whether the last register is a choice, of which one side is a literal. So is a mask.
bool picks_a_literal(std::span<const Instruction> body);

}  // namespace ingot::kernel
