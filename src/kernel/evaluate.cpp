#include "kernel/evaluate.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/overloaded.h"
#include "base/shape.h"
#include "reference/evaluate.h"

namespace ingot::kernel {
namespace {

DataType register_type(DataType type) {
  return is_short_float(type) ? DataType::float32 : type;
}

/// Runs a row one instruction at a time, keeping each register's value for every column.
class RowEvaluator {
 public:
  RowEvaluator(const Kernel& kernel, const Sizes& sizes, std::span<const Tensor> inputs, std::span<Tensor> outputs)
      : kernel_(kernel),
        sizes_(sizes),
        inputs_(inputs),
        outputs_(outputs),
        columns_(ingot::evaluate(kernel.columns, sizes)),
        column_count_(element_count(columns_)),
        varies_(varies_by_column(kernel)),
        registers_(kernel.body.size()),
        data_(kernel.body.size()) {
    for (const Tensor& output : outputs) is_written_.emplace_back(output.element_count());
  }

  bool faulted() const { return faulted_; }

  void run(const Shape& row) {
    indices_ = row;
    indices_.resize(row.size() + columns_.size());
    subscripts_.clear();
    for (Register r = 0; r < kernel_.body.size(); ++r) {
      registers_[r].resize(varies_[r] ? column_count_ : 1);
      for (int64_t column = 0; column < registers_[r].size(); ++column) {
        for (const Register subscript : subscripts_) {
          if (varies_[r] || !varies_[subscript]) data_[subscript] = read(subscript, column).integer();
        }
        registers_[r][column] = execute(kernel_.body[r], column);
        if (varies_[r]) advance(std::span(indices_).subspan(row.size()), columns_);
      }
      std::fill(indices_.begin() + row.size(), indices_.end(), 0);
      if (std::holds_alternative<Subscript>(kernel_.body[r].what)) subscripts_.push_back(r);
    }
  }

 private:
  Scalar read(Register r, int64_t column) const { return registers_[r][varies_[r] ? column : 0]; }
  DataType type_of(Register r) const { return kernel_.body[r].type; }
  int64_t value_of(const Expr& e) const { return ingot::evaluate(e, sizes_, indices_, data_); }

  bool all_hold(const std::vector<Expr>& conditions) const {
    return std::ranges::all_of(conditions, [&](const Expr& condition) { return value_of(condition) >= 0; });
  }

  int64_t offset_in(const Tensor& operand, DataType type, const Expr& offset) const {
    const int64_t element = value_of(offset);
    ensure(operand.type() == type, "a kernel accesses an operand as its own type");
    if (element < 0 || element >= operand.element_count()) {
      fail(Code::internal, "{} is {}, outside an operand of {} elements, in the kernel with {}",
           ingot::to_string(offset), element, operand.element_count(), to_string(kernel_));
    }
    return element;
  }

  Scalar execute(const Instruction& instruction, int64_t column) {
    const DataType type = instruction.type;
    return std::visit(
        Overloaded{
            [&](const Load& load) { return this->load(load, type); },
            [&](const Literal& literal) { return literal.value.as(register_type(type)); },
            [&](const Compute& compute) { return Scalar(value_of(compute.value)).as(register_type(type)); },
            [&](const Test& test) { return Scalar(all_hold(test.conditions)); },
            [&](const Apply& apply) { return this->apply(apply, type, column); },
            [&](const Subscript& subscript) { return this->subscript(subscript, column); },
            [&](const Fold& fold) { return this->fold(fold, type); },
            [&](const Store& store) { return this->store(store, type, column); },
        },
        instruction.what);
  }

  Scalar load(const Load& load, DataType type) const {
    if (!all_hold(load.guards)) return Scalar(0).as(type);
    const Tensor& input = inputs_[load.input];
    return element_at(input, offset_in(input, type, load.offset));
  }

  Scalar apply(const Apply& apply, DataType type, int64_t column) const {
    std::vector<Scalar> arguments;
    for (const Register argument : apply.arguments) arguments.push_back(read(argument, column));
    const DataType from = type_of(apply.arguments.back());
    if (apply.function == Function::bitcast) {
      arguments[0] = arguments[0].as(from);
      return reference::apply(apply.function, arguments, from, type);
    }
    const DataType to = apply.function == Function::cast ? type : register_type(type);
    return reference::apply(apply.function, arguments, register_type(from), to);
  }

  Scalar subscript(const Subscript& subscript, int64_t column) {
    const int64_t value = read(subscript.value, column).integer();
    if (value >= 0 && value < value_of(subscript.extent)) return value;
    faulted_ = faulted_ || all_hold(subscript.guards);
    return 0;
  }

  Scalar fold(const Fold& fold, DataType type) const {
    const DataType accumulator_type = is_float(type) ? DataType::float64 : type;
    Scalar total = identity_of(fold.reduction, accumulator_type);
    for (int64_t column = 0; column < column_count_; ++column) {
      const Scalar pair[] = {total, read(fold.value, column)};
      total = reference::apply(function_of(fold.reduction), pair, accumulator_type, accumulator_type);
    }
    return total.as(register_type(type));
  }

  Scalar store(const Store& store, DataType type, int64_t column) {
    Tensor& output = outputs_[store.output];
    const int64_t offset = offset_in(output, type, store.offset);
    ensure(type_of(store.value) == type, "a stored register has its operand's type");
    ensure(!is_written_[store.output][offset], "a kernel writes no element twice");
    is_written_[store.output][offset] = true;
    set_element(output, offset, read(store.value, column));
    return {};
  }

  const Kernel& kernel_;
  const Sizes& sizes_;
  std::span<const Tensor> inputs_;
  std::span<Tensor> outputs_;
  Shape columns_;
  int64_t column_count_;
  std::vector<bool> varies_;

  std::vector<std::vector<Scalar>> registers_;
  std::vector<Register> subscripts_;  ///< Those that this row has passed.
  std::vector<int64_t> indices_;
  std::vector<int64_t> data_;
  std::vector<std::vector<bool>> is_written_;
  bool faulted_ = false;
};

}  // namespace

bool evaluate(const Kernel& kernel, const Sizes& sizes, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const Shape rows = ingot::evaluate(kernel.rows, sizes);
  if (element_count(rows) == 0) return true;
  RowEvaluator evaluator(kernel, sizes, inputs, outputs);
  Shape row(rows.size());
  do {
    evaluator.run(row);
  } while (advance(std::span(row), rows));
  return !evaluator.faulted();
}

}  // namespace ingot::kernel
