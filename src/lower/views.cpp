#include "lower/views.h"

#include <algorithm>

#include "base/data_type.h"

namespace ingot::lowering {
namespace {

/// Gives each axis of size 1 the stride that it would have in dense memory, for libraries that look at it anyway.
View with_plain_unit_strides(View view) {
  Expr span = 1;
  for (int axis = static_cast<int>(view.shape.size()) - 1; axis >= 0; --axis) {
    if (view.shape[axis] == Expr(1)) view.strides[axis] = span;
    const Expr reach = view.strides[axis] * view.shape[axis];
    if (reach != Expr(0) && !proves_less(reach, span)) span = reach;
  }
  return view;
}

/// Makes one axis of the first `count`.
std::optional<View> with_leading_axes_merged(View view, int count) {
  Expr extent = 1;
  Expr stride = 0;
  for (int axis = count - 1; axis >= 0; --axis) {
    if (view.shape[axis] == Expr(1)) continue;
    if (extent == Expr(1)) stride = view.strides[axis];
    if (view.strides[axis] != stride * extent) return std::nullopt;
    extent = extent * view.shape[axis];
  }
  view.shape.erase(view.shape.begin(), view.shape.begin() + count);
  view.strides.erase(view.strides.begin(), view.strides.begin() + count);
  view.shape.insert(view.shape.begin(), extent);
  view.strides.insert(view.strides.begin(), stride);
  return with_plain_unit_strides(std::move(view));
}

/// Whether the matrices of a [B, M, N] view run along `inner`, in lines that do not overlap.
bool runs_along(const View& view, int inner) {
  const int outer = 3 - inner;
  return view.strides[inner] == Expr(1) &&
         (view.shape[outer] == Expr(1) || proves_at_most(view.shape[inner], view.strides[outer]));
}

std::optional<View> matrix_view(const Node& node, int slot, const View& strided) {
  auto view = with_leading_axes_merged(strided, static_cast<int>(strided.shape.size()) - 2);
  if (!view) return std::nullopt;
  if (slot == 1 && strided.shape.size() == 2) {
    const Dims& result = node.outputs[0].shape;
    view->shape[0] = product(std::span(result).first(result.size() - 2));
    if (view->shape[0] != Expr(1)) view->strides[0] = 0;
  }
  const bool may_be_transposed = slot == 0 || slot == 1;
  return runs_along(*view, 2) || (may_be_transposed && runs_along(*view, 1)) ? view : std::nullopt;
}

bool is_channel_range(const View& view) {
  const auto pixels = with_leading_axes_merged(view, static_cast<int>(view.shape.size()) - 1);
  return pixels && pixels->strides[1] == Expr(1) && pixels->strides[0].is_constant() &&
         proves_at_most(pixels->shape[1], pixels->strides[0]);
}

std::optional<View> strided_view(const Type& type, const Expr& offset) {
  const auto strided = as_strided(offset, static_cast<int>(type.shape.size()));
  if (!strided || !proves_non_negative(strided->offset) ||
      !std::ranges::all_of(strided->strides, proves_non_negative)) {
    return std::nullopt;
  }
  return with_plain_unit_strides({0, type.element, type.shape, strided->strides, strided->offset});
}

}  // namespace

bool is_heavy(const Node& node) {
  const Epilogue* epilogue = epilogue_in(node.op);
  if (epilogue == nullptr && !std::holds_alternative<op::Attention>(node.op)) return false;
  if (epilogue != nullptr && epilogue->quantized) return true;
  return node.outputs[0].element == DataType::float32 || is_half(node.outputs[0].element);
}

View dense_view(int buffer, const Type& type) {
  return {buffer, type.element, type.shape, dense_strides(type.shape)};
}

std::optional<View> view_for(const Node& node, int slot, Value owner, const Expr& offset) {
  const Type& type = slot == result_slot ? node.outputs[0] : node.inputs[slot].type();
  const bool is_whole =
      product(type.shape) == product(owner.shape()) && offset == flatten(identity_position(type.shape), type.shape);
  if (const auto* cached = std::get_if<op::CachedAttention>(&node.op); cached != nullptr && !is_whole) {
    const bool is_dense = slot == result_slot || (slot >= cached->key_cache && slot <= cached->ends);
    const std::optional<View> view = is_dense ? std::nullopt : strided_view(type, offset);
    return view && (slot == cached->bias_input() || view->strides.back() == Expr(1)) ? view : std::nullopt;
  }
  if (!is_whole && !is_heavy(node)) return std::nullopt;
  auto view = is_whole ? dense_view(0, type) : strided_view(type, offset);
  if (!view) return std::nullopt;

  if (const auto* matmul = std::get_if<op::MatMul>(&node.op)) {
    if (!matmul->epilogue.is_vector_input(slot)) return matrix_view(node, slot, *view);
  }
  if (is_whole) return view;
  if (const auto* conv = std::get_if<op::Conv>(&node.op)) {
    const bool is_image = slot == result_slot || slot == 0 || slot == conv->epilogue.residual_input();
    return is_image && is_channel_range(*view) ? view : std::nullopt;
  }
  const bool is_bias = slot == 3;
  const bool fits = std::holds_alternative<op::Attention>(node.op) && (is_bias || view->strides.back() == Expr(1));
  return fits ? view : std::nullopt;
}

void merge_batches(Step& step) {
  View& b = step.inputs[1];
  if (b.shape[0] == Expr(1) || b.strides[0] != Expr(0)) return;

  std::vector<View*> views = {step.inputs.data(), step.outputs.data()};
  const Epilogue& epilogue = std::get<op::MatMul>(step.work).epilogue;
  if (epilogue.has_residual()) views.push_back(&step.inputs[epilogue.residual_input()]);
  std::vector<View> merged;
  for (const View* view : views) {
    auto tall = with_leading_axes_merged(*view, 2);
    if (tall) tall = with_leading_axes_merged(*tall, 0);
    if (!tall || !runs_along(*tall, 2)) return;
    merged.push_back(*tall);
  }
  for (size_t i = 0; i < views.size(); ++i) *views[i] = merged[i];
  b.shape[0] = 1;
  b.strides[0] = b.shape[1] * b.shape[2];
}

}  // namespace ingot::lowering
