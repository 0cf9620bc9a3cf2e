#include "kernel/body.h"
#include "kernel/walk.h"

namespace ingot::kernel {
namespace {

void drop_unused_instructions(Kernel& kernel) {
  std::vector<bool> is_used(kernel.body.size());
  for (auto r = static_cast<Register>(kernel.body.size()) - 1; r >= 0; --r) {
    const auto& what = kernel.body[r].what;
    // A Subscript can raise a fault even if nothing reads it.
    if (std::holds_alternative<Store>(what) || std::holds_alternative<Subscript>(what)) is_used[r] = true;
    if (!is_used[r]) continue;
    for (const Register operand : operands_of(kernel.body[r])) is_used[operand] = true;
  }
  if (std::ranges::count(is_used, false) == 0) return;

  std::vector<Instruction> kept;
  std::vector<Register> renamed(kernel.body.size());
  for (size_t r = 0; r < kernel.body.size(); ++r) {
    if (!is_used[r]) continue;
    renamed[r] = static_cast<Register>(kept.size());
    rename_operands(kept.emplace_back(std::move(kernel.body[r])), renamed);
  }
  kernel.body = std::move(kept);
}

/// Removes `axis`, and multiplies the next one's extent by its own. The extent must be 1, or else the two axes must be
/// of one sort. Does nothing unless every expression depends on them only through their joint index.
bool absorb_axis(Kernel& kernel, int axis) {
  const Dims old_extents = extents_of(kernel);
  const Position old_indices = identity_position(old_extents);
  const bool is_unit = old_extents[axis] == Expr(1);

  Dims extents = old_extents;
  Position new_from_old = old_indices;
  if (!is_unit) {
    extents[axis + 1] = old_extents[axis] * old_extents[axis + 1];
    new_from_old[axis + 1] = old_indices[axis] * old_extents[axis + 1] + old_indices[axis + 1];
  }
  extents.erase(extents.begin() + axis);
  new_from_old.erase(new_from_old.begin() + axis);
  Position old_from_new = identity_position(extents);
  old_from_new.insert(old_from_new.begin() + axis, 0);

  std::vector<Instruction> body = kernel.body;
  for (Instruction& instruction : body) {
    bool is_same = true;
    for_each_expression(instruction, [&](Expr& e) {
      const Expr guess = at_position(e, old_from_new);
      is_same = is_same && (is_unit || at_position(guess, new_from_old) == e);
      e = guess;
    });
    if (!is_same) return false;
  }
  const auto first_column = extents.begin() + kernel.rows.size() - (axis < kernel.rows.size() ? 1 : 0);
  kernel = {{extents.begin(), first_column}, {first_column, extents.end()}, std::move(body)};
  return true;
}

}  // namespace

Kernel simplify(const Kernel& kernel) {
  Kernel result = kernel;
  for (Instruction& instruction : result.body) {
    if (auto* load = std::get_if<Load>(&instruction.what)) std::erase_if(load->guards, proves_non_negative);
  }
  drop_unused_instructions(result);

  for (int axis = static_cast<int>(extents_of(result).size()) - 1; axis >= 0; --axis) {
    if (extents_of(result)[axis] == Expr(1)) absorb_axis(result, axis);
  }
  for (int axis = static_cast<int>(extents_of(result).size()) - 2; axis >= 0; --axis) {
    if (axis + 1 != result.rows.size()) absorb_axis(result, axis);
  }
  return result;
}

}  // namespace ingot::kernel
