#pragma once

#include <algorithm>

#include "kernel/kernel.h"

// Visitors over the parts of an instruction, which they may change unless it is const.

namespace ingot::kernel {

template <typename AnyInstruction, typename Visitor>
void for_each_expression(AnyInstruction& instruction, Visitor visit) {
  if (auto* load = std::get_if<Load>(&instruction.what)) {
    visit(load->offset);
    std::ranges::for_each(load->guards, visit);
  } else if (auto* compute = std::get_if<Compute>(&instruction.what)) {
    visit(compute->value);
  } else if (auto* test = std::get_if<Test>(&instruction.what)) {
    std::ranges::for_each(test->conditions, visit);
  } else if (auto* subscript = std::get_if<Subscript>(&instruction.what)) {
    visit(subscript->extent);
    std::ranges::for_each(subscript->guards, visit);
  } else if (auto* store = std::get_if<Store>(&instruction.what)) {
    visit(store->offset);
  }
}

/// Leaves out the registers that expressions use as subscripts; see `operands_of`.
template <typename AnyInstruction, typename Visitor>
void for_each_register(AnyInstruction& instruction, Visitor visit) {
  if (auto* apply = std::get_if<Apply>(&instruction.what)) {
    std::ranges::for_each(apply->arguments, visit);
  } else if (auto* subscript = std::get_if<Subscript>(&instruction.what)) {
    visit(subscript->value);
  } else if (auto* fold = std::get_if<Fold>(&instruction.what)) {
    visit(fold->value);
  } else if (auto* store = std::get_if<Store>(&instruction.what)) {
    visit(store->value);
  }
}

/// The extents of the rows, then those of the columns.
inline Dims extents_of(const Kernel& kernel) {
  Dims extents = kernel.rows;
  extents.insert(extents.end(), kernel.columns.begin(), kernel.columns.end());
  return extents;
}

}  // namespace ingot::kernel
