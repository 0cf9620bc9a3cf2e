#include "backends/cpu/interpreter/unroll.h"

#include <map>

#include "base/data_type.h"
#include "base/shape.h"
#include "kernel/body.h"
#include "kernel/walk.h"

namespace ingot::cpu {
namespace {

using kernel::Register;

class Unroller {
 public:
  explicit Unroller(const kernel::Kernel& kernel) : kernel_(kernel), varies_(kernel::varies_by_column(kernel)) {
    const Shape extents = *static_shape(kernel.columns);
    Shape column(extents.size());
    do {
      Position& position = positions_.emplace_back(identity_position(kernel.rows));
      position.insert(position.end(), column.begin(), column.end());
    } while (advance(std::span(column), extents));
  }

  kernel::Kernel run() {
    for (Register r = 0; r < kernel_.body.size(); ++r) {
      const auto& what = kernel_.body[r].what;
      if (!std::holds_alternative<kernel::Store>(what) && !std::holds_alternative<kernel::Subscript>(what)) continue;
      for (size_t column = 0; column < positions_.size(); ++column) copy_of(r, column);
    }
    return {kernel_.rows, {}, body_.finish()};
  }

 private:
  /// Made when first needed, so that a Fold has few values waiting.
  Register copy_of(Register r, size_t column) {
    const std::pair key(r, varies_[r] ? column : 0);
    if (const auto known = copies_.find(key); known != copies_.end()) return known->second;
    kernel::Instruction instruction = kernel_.body[r];
    if (const auto* fold = std::get_if<kernel::Fold>(&instruction.what)) {
      Register total = copy_of(fold->value, 0);
      for (size_t next = 1; next < positions_.size(); ++next) {
        total = body_.add(
            {kernel::Apply{function_of(fold->reduction), {total, copy_of(fold->value, next)}}, instruction.type});
      }
      return copies_[key] = total;
    }
    std::vector<Register> renamed(r);
    for (const Register operand : kernel::operands_of(instruction)) renamed[operand] = copy_of(operand, column);
    kernel::for_each_expression(instruction, [&](Expr& e) { e = at_position(e, positions_[key.second]); });
    kernel::rename_operands(instruction, renamed);
    if (auto* test = std::get_if<kernel::Test>(&instruction.what)) std::erase_if(test->conditions, proves_non_negative);
    return copies_[key] = body_.add(std::move(instruction));
  }

  const kernel::Kernel& kernel_;
  std::vector<bool> varies_;
  std::vector<Position> positions_;
  kernel::Body body_;
  std::map<std::pair<Register, size_t>, Register> copies_;
};

}  // namespace

kernel::Kernel unroll_few_columns(const kernel::Kernel& kernel) {
  constexpr int64_t most_columns = 9, most_instructions = 100;
  const int64_t columns = *product(kernel.columns).constant();
  const auto folds_integers = [](const kernel::Instruction& instruction) {
    return std::holds_alternative<kernel::Fold>(instruction.what) && !is_float(instruction.type);
  };
  const bool suits = columns > 1 && columns <= most_columns && columns * std::ssize(kernel.body) <= most_instructions;
  return suits && std::ranges::none_of(kernel.body, folds_integers) ? Unroller(kernel).run() : kernel;
}

}  // namespace ingot::cpu
