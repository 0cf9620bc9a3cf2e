#include "plugin/shape_call.h"

#include <algorithm>

#include "base/characters.h"
#include "base/error.h"
#include "base/text.h"
#include "plugin/attributes.h"

namespace ingot {

template <auto method, typename Result, typename... Args>
Result ShapeCall::callback(IngotShapeCall* call, Args... arguments) noexcept {
  auto& self = static_cast<ShapeCall&>(*call);
  try {
    return (self.*method)(arguments...);
  } catch (...) {
    if (!self.error_) self.error_ = std::current_exception();
    return Result();
  }
}

ShapeCall::ShapeCall(std::span<const Type> inputs, std::string label) : IngotShapeCall(), label_(std::move(label)) {
  for (const Type& input : inputs) {
    std::vector<IngotSize>& shape = input_shapes_.emplace_back();
    for (const Expr& size : input.shape) shape.push_back(keep(size));
    input_types_.push_back({static_cast<int32_t>(input.element), static_cast<int32_t>(shape.size()), shape.data()});
  }
  this->inputs = input_types_.data();
  input_count = static_cast<int32_t>(input_types_.size());
  constant = callback<&ShapeCall::on_constant>;
  combine = callback<&ShapeCall::on_combine>;
  is_constant = callback<&ShapeCall::on_is_constant>;
  require_at_most = callback<&ShapeCall::on_require_at_most>;
  add_output = callback<&ShapeCall::on_add_output>;
}

PluginShapes ShapeCall::finish() {
  try {
    if (error_) std::rethrow_exception(error_);
    if (result_.outputs.empty()) fail(Code::plugin, "it gave none");
  } catch (const Error& error) {
    fail(Code::plugin, "{} failed to give its outputs' shapes: {}", label_, error.cause());
  }
  return std::move(result_);
}

IngotSize ShapeCall::keep(Expr size) {
  sizes_.push_back(std::move(size));
  return static_cast<IngotSize>(sizes_.size() - 1);
}

Expr ShapeCall::size_at(IngotSize handle) const {
  if (handle < 0 || handle >= std::ssize(sizes_)) fail(Code::plugin, "{} is no size of this call", handle);
  return sizes_[handle];
}

IngotSize ShapeCall::on_combine(int32_t operation, IngotSize first, IngotSize second) {
  const Expr a = size_at(first);
  const Expr b = size_at(second);
  switch (operation) {
    case INGOT_SIZE_ADD: return keep(a + b);
    case INGOT_SIZE_SUBTRACT: return keep(a - b);
    case INGOT_SIZE_MULTIPLY: return keep(a * b);
    case INGOT_SIZE_MIN: return keep(min(a, b));
    case INGOT_SIZE_MAX: return keep(max(a, b));
    case INGOT_SIZE_DIVIDE:
      result_.checks.push_back({b - 1, label_ + " divides a size by {}", {b}});
      return keep(floor_div(a, max(b, 1)));
    default: fail(Code::plugin, "{} is no operation on sizes", operation);
  }
}

int32_t ShapeCall::on_is_constant(IngotSize size, int64_t* value) const {
  const std::optional<int64_t> number = size_at(size).constant();
  if (number) *value = *number;
  return number ? 1 : 0;
}

void ShapeCall::on_require_at_most(IngotSize first, IngotSize second, const char* message) {
  const Expr a = size_at(first);
  const Expr b = size_at(second);
  std::string text = printable(message != nullptr ? message : "its inputs' sizes do not fit");
  std::ranges::replace(text, '{', '(');  // Braces would stand for sizes.
  std::ranges::replace(text, '}', ')');
  result_.checks.push_back({b - a, label_ + ": " + text + " ({} against {})", {a, b}});
}

void ShapeCall::on_add_output(const IngotType* type) {
  const std::optional<DataType> element = plugin_data_type(type->type);
  if (!element) fail(Code::plugin, "{} is no type that an output can have", type->type);
  if (type->rank < 0) fail(Code::plugin, "an output has rank {}", type->rank);
  Type output = {*element, {}};
  for (int32_t axis = 0; axis < type->rank; ++axis) {
    const Expr& size = output.shape.emplace_back(size_at(type->shape[axis]));
    result_.checks.push_back({size, label_ + " gives an output the size {}", {size}});
  }
  result_.outputs.push_back(std::move(output));
}

}  // namespace ingot
