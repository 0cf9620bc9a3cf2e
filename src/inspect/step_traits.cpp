#include "inspect/step_traits.h"

#include <algorithm>
#include <charconv>

#include "base/data_type.h"
#include "base/text.h"
#include "import/order.h"
#include "plan/joint.h"

namespace ingot {
namespace {

bool is_matmul_conv_or_attention(const Step& step) {
  return epilogue_in(step.work) != nullptr || std::holds_alternative<op::Attention>(step.work);
}

std::string short_name(DataType type) {
  if (type == DataType::bfloat16) return "bf16";
  return is_float(type) ? fmt::format("fp{}", 8 * size_of(type)) : to_string(type);
}

/// Indices and masks say nothing about precision, so they count last.
DataType narrowest_type(const Step& step) {
  std::vector<DataType> types;
  for (const View& view : step.outputs) types.push_back(view.element);
  for (const View& view : step.inputs) {
    if (!view.is_constant || types.empty()) types.push_back(view.element);
  }
  if (types.empty()) return DataType::float32;
  return std::ranges::min(types, {}, [](DataType type) {
    const bool holds_values = is_float(type) || (is_integer(type) && size_of(type) == 1);
    return std::pair(!holds_values, size_of(type));
  });
}

bool is_dense(const View& view) {
  const Dims dense = dense_strides(view.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] != Expr(1) && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

const char* matrix_order(const View& view) {
  return view.strides.back() == Expr(1) || view.shape.back() == Expr(1) ? "row-major" : "column-major";
}

/// Undoes `quote` up to an unescaped `end`, which it takes off `text` too.
std::string take_unquoted(std::string_view& text, char end) {
  std::string plain;
  while (!text.empty() && text[0] != end) {
    auto byte = static_cast<uint8_t>(text[0]);
    size_t length = 1;
    if (text.starts_with("\\x") && text.size() >= 4) {
      length = 4;
      std::from_chars(text.data() + 2, text.data() + length, byte, 16);
    } else if (text[0] == '\\' && text.size() >= 2) {
      length = 2;
      byte = text[1];
    }
    plain += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  text.remove_prefix(text.empty() ? 0 : 1);
  return plain;
}

}  // namespace

std::string precision_of(const Step& step, const Plan& plan) {
  if (std::holds_alternative<Joint>(step.work)) return precision_of(parts_of(step)[0], plan);
  if (!is_matmul_conv_or_attention(step)) return short_name(narrowest_type(step));
  const DataType type = step.inputs[0].element;
  const bool is_tf32 =
      type == DataType::float32 && allows_tf32(step, plan.options) && plan.target.kind == Device::Kind::cuda;
  return is_tf32 ? "tf32" : type == DataType::uint8 ? "int8" : short_name(type);
}

std::string layout_of(const Step& step) {
  if (std::holds_alternative<Joint>(step.work)) return layout_of(parts_of(step)[0]);
  if (std::holds_alternative<op::MatMul>(step.work)) {
    return fmt::format("{} by {}", matrix_order(step.inputs[0]), matrix_order(step.inputs[1]));
  }
  if (std::holds_alternative<op::Conv>(step.work)) {
    const size_t rank = step.inputs[0].shape.size();
    return rank == 3 ? "NWC" : rank == 4 ? "NHWC" : rank == 5 ? "NDHWC" : "channels last";
  }
  const bool are_dense = std::ranges::all_of(step.inputs, is_dense) && std::ranges::all_of(step.outputs, is_dense);
  return are_dense ? "row-major" : "strided";
}

std::string layout_of(const View& view) {
  const auto text = [](const Expr& e) { return to_string(e); };
  const std::string strides = is_dense(view) ? "dense" : "strides " + join(view.strides, ", ", text);
  return view.offset == Expr(0) ? strides : strides + " from " + text(view.offset);
}

NodeName parse_node_label(std::string_view label) {
  if (const size_t call_end = label.rfind(frontend::within_call); call_end != std::string_view::npos) {
    label.remove_prefix(call_end + frontend::within_call.size());
  }
  if (!label.starts_with('"') || !label.ends_with(')')) return {std::string(label), ""};
  label = label.substr(1, label.size() - 2);
  std::string name = take_unquoted(label, '"');
  if (label.starts_with(" (")) label.remove_prefix(2);
  return {std::move(name), take_unquoted(label, '"')};
}

}  // namespace ingot
