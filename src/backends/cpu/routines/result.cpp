#include "backends/cpu/routines/result.h"

#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

/// The distance between neighbouring pixels of a channels-last view.
int64_t pixel_stride(const View& view, const Sizes& sizes) {
  const Shape shape = evaluate(view.shape, sizes);
  for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; --axis) {
    if (shape[axis] > 1) return evaluate(view.strides[axis], sizes);
  }
  return shape.back();
}

}  // namespace

ResultMatrices::ResultMatrices(const Step& step, const Sizes& sizes) {
  const Shape shape = evaluate(step.outputs[0].shape, sizes);
  const auto* conv = std::get_if<op::Conv>(&step.work);
  epilogue_ = conv != nullptr ? conv->epilogue : std::get<op::MatMul>(step.work).epilogue;
  is_conv_ = conv != nullptr;
  batches_ = conv != nullptr ? conv->groups : shape[0];
  rows_ = conv != nullptr ? element_count(shape) / shape.back() : shape[1];
  columns_ = conv != nullptr ? shape.back() / conv->groups : shape[2];

  const auto strides_of = [&](const View& view) -> Strides {
    if (conv != nullptr) return {columns_, pixel_stride(view, sizes)};
    return {evaluate(view.strides[0], sizes), evaluate(view.strides[1], sizes)};
  };
  result_ = strides_of(step.outputs[0]);
  result_type_ = step.outputs[0].element;
  bias_ = {conv != nullptr ? columns_ : 0, 0};
  if (!epilogue_.has_residual()) return;
  const View& residual = step.inputs[epilogue_.residual_input()];
  residual_ = strides_of(residual);
  residual_type_ = residual.element;
}

ResultMatrices ResultMatrices::with_groups_joined() const {
  ResultMatrices joined = *this;
  if (is_conv_) {
    joined.columns_ = columns_ * batches_;
    joined.batches_ = 1;
  }
  return joined;
}

Destination ResultMatrices::destination(const Operands& operands, int64_t batch) const {
  const auto input = [&](int number) { return static_cast<const float*>(operands.inputs[number]); };
  Destination to = {{static_cast<float*>(operands.outputs[0]) + batch * result_.batch, result_.row}, &epilogue_};
  if (epilogue_.has_bias) to.bias = input(Epilogue::bias_input) + batch * bias_.batch;
  if (epilogue_.has_residual()) {
    to.residual = {input(epilogue_.residual_input()) + batch * residual_.batch, residual_.row};
  }
  return to;
}

QuantizedDestination ResultMatrices::quantized_destination(const Operands& operands, int64_t batch) const {
  const auto floats = [&](int number) { return static_cast<const float*>(operands.inputs[number]); };
  const auto rows = [&]<typename Byte>(Byte* data, Strides strides, DataType type) {
    return TypedRows<Byte>{data, strides.row, type, static_cast<int64_t>(size_of(type))}.from(0, batch * strides.batch);
  };
  const void* residual = epilogue_.has_residual() ? operands.inputs[epilogue_.residual_input()] : nullptr;
  return {rows(static_cast<uint8_t*>(operands.outputs[0]), result_, result_type_),
          &epilogue_,
          epilogue_.has_bias ? floats(Epilogue::bias_input) + batch * bias_.batch : nullptr,
          epilogue_.quantized ? floats(Epilogue::scales_input) + batch * bias_.batch : nullptr,
          epilogue_.quantized ? floats(Epilogue::quant_params_input) : nullptr,
          rows(static_cast<const uint8_t*>(residual), residual_, residual_type_)};
}

}  // namespace ingot::cpu
