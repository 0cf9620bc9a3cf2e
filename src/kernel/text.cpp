#include "base/text.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "kernel/kernel.h"

namespace ingot::kernel {
namespace {

std::string expressions_text(const std::vector<Expr>& expressions) {
  return join(expressions, ", ", [](const Expr& e) { return ingot::to_string(e); });
}

std::string conditions_text(const std::vector<Expr>& conditions) {
  return join(conditions, " and ", [](const Expr& e) { return ingot::to_string(e) + " >= 0"; });
}

std::string guards_text(const std::vector<Expr>& guards) {
  return guards.empty() ? "" : " if " + conditions_text(guards);
}

std::string register_text(Register r) {
  return fmt::format("r{}", r);
}

std::string instruction_text(const Instruction& instruction, Register r) {
  const auto defines = [&](const std::string& value) {
    return fmt::format("r{}: {} = {}", r, ingot::to_string(instruction.type), value);
  };
  return std::visit(
      Overloaded{
          [&](const Load& load) {
            return defines(
                fmt::format("in{}[{}]{}", load.input, ingot::to_string(load.offset), guards_text(load.guards)));
          },
          [&](const Literal& literal) { return defines(ingot::to_string(literal.value)); },
          [&](const Compute& compute) { return defines(ingot::to_string(compute.value)); },
          [&](const Test& test) { return defines(conditions_text(test.conditions)); },
          [&](const Apply& apply) {
            return defines(fmt::format("{}{}({})", apply.checks_overflow ? "checked " : "", name_of(apply.function),
                                       join(apply.arguments, ", ", register_text)));
          },
          [&](const Subscript& subscript) {
            return fmt::format("d{} = r{} below {}{}", r, subscript.value, ingot::to_string(subscript.extent),
                               guards_text(subscript.guards));
          },
          [&](const Fold& fold) { return defines(fmt::format("fold {}(r{})", name_of(fold.reduction), fold.value)); },
          [&](const Store& store) {
            return fmt::format("out{}[{}] = r{}", store.output, ingot::to_string(store.offset), store.value);
          },
      },
      instruction.what);
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("rows [{}]", expressions_text(kernel.rows));
  if (!kernel.columns.empty()) text += fmt::format(" columns [{}]", expressions_text(kernel.columns));
  text += '\n';
  for (Register r = 0; r < kernel.body.size(); ++r) text += "  " + instruction_text(kernel.body[r], r) + '\n';
  return text;
}

}  // namespace ingot::kernel
