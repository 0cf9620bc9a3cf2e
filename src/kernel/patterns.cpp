#include "kernel/patterns.h"

#include <limits>

namespace ingot::kernel {

const Apply* as_apply(std::span<const Instruction> body, Register r, Function function) {
  const auto* apply = std::get_if<Apply>(&body[r].what);
  return apply != nullptr && apply->function == function ? apply : nullptr;
}

std::optional<double> as_number(std::span<const Instruction> body, Register r) {
  const auto* literal = std::get_if<Literal>(&body[r].what);
  return literal != nullptr ? std::optional(literal->value.real()) : std::nullopt;
}

WithNumber peel(std::span<const Instruction> body, Register r, Function function, double neutral) {
  const Apply* apply = as_apply(body, r, function);
  const auto number = apply != nullptr ? as_number(body, apply->arguments[1]) : std::nullopt;
  return number ? WithNumber{apply->arguments[0], *number} : WithNumber{r, neutral};
}

std::optional<Saturation> as_saturation(std::span<const Instruction> body, Register r) {
  const DataType type = body[r].type;
  const Apply* cast = as_apply(body, r, Function::cast);
  if (cast == nullptr || (type != DataType::int8 && type != DataType::uint8)) return {};
  constexpr double unbounded = std::numeric_limits<double>::infinity();
  const WithNumber upper = peel(body, cast->arguments[0], Function::min, unbounded);
  const WithNumber lower = peel(body, upper.value, Function::max, -unbounded);
  if (upper.number != highest_of(type).real() || lower.number != lowest_of(type).real()) return {};

  const auto [whole, zero_point] = peel(body, lower.value, Function::add, 0);
  const Apply* round = as_apply(body, whole, Function::round);
  if (round == nullptr || body[whole].type != DataType::float32) return {};
  if (Scalar(zero_point).as(type).real() != zero_point) return {};
  return Saturation{round->arguments[0], lower.value, zero_point};
}

bool picks_a_literal(std::span<const Instruction> body) {
  auto last = static_cast<Register>(body.size()) - 1;
  while (const Apply* cast = as_apply(body, last, Function::cast)) last = cast->arguments[0];
  const Apply* select = as_apply(body, last, Function::select);
  return select != nullptr && (as_number(body, select->arguments[1]) || as_number(body, select->arguments[2]));
}

}  // namespace ingot::kernel
