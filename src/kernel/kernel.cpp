#include "kernel/kernel.h"

#include <algorithm>

#include "kernel/walk.h"

namespace ingot::kernel {

std::vector<Register> operands_of(const Instruction& instruction) {
  std::vector<Register> operands;
  for_each_register(instruction, [&](Register operand) { operands.push_back(operand); });
  for_each_expression(instruction, [&](const Expr& e) {
    for_each_variable(e, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::datum && std::ranges::count(operands, atom.id) == 0) operands.push_back(atom.id);
    });
  });
  return operands;
}

std::vector<bool> varies_by_column(const Kernel& kernel) {
  std::vector<bool> varies;
  for (const Instruction& instruction : kernel.body) {
    bool differs = std::ranges::any_of(operands_of(instruction), [&](Register operand) { return varies[operand]; });
    for_each_expression(instruction, [&](const Expr& e) {
      for_each_variable(e, [&](const Atom& atom) {
        differs = differs || (atom.kind == Atom::Kind::index && atom.id >= kernel.rows.size());
      });
    });
    varies.push_back(differs && !std::holds_alternative<Fold>(instruction.what));
  }
  return varies;
}

Kernel map_expressions(const Kernel& kernel, const std::function<Expr(const Expr&)>& rewrite) {
  Kernel result = kernel;
  for (Expr& extent : result.rows) extent = rewrite(extent);
  for (Expr& extent : result.columns) extent = rewrite(extent);
  for (Instruction& instruction : result.body) for_each_expression(instruction, [&](Expr& e) { e = rewrite(e); });
  return result;
}

}  // namespace ingot::kernel
