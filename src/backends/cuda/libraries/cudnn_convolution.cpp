#include "backends/cuda/libraries/cudnn_convolution.h"

#include <algorithm>

#include "backends/cuda/libraries/library.h"

namespace ingot::cuda {
namespace {

/// cuDNN has no 1-D convolution, so a leading axis is added.
Shape with_two_axes(Shape values, int64_t filler) {
  if (values.size() == 1) values.insert(values.begin(), filler);
  return values;
}

class GraphWriter {
 public:
  GraphWriter(const Step& step, const Sizes& sizes)
      : step_(step), sizes_(sizes), conv_(std::get<op::Conv>(step.work)) {}

  CudnnDescriptor write(cudnnHandle_t handle, const Epilogue& epilogue) {
    const bool has_relu = epilogue.activation.kind == Activation::Kind::relu;
    results_left_ = 1 + int{epilogue.has_residual()} + int{epilogue.has_bias} + int{has_relu};
    // The precompiled engines match this order alone.
    CudnnDescriptor value = convolve();
    if (epilogue.has_residual()) value = apply(CUDNN_POINTWISE_ADD, value, input(epilogue.residual_input()));
    if (epilogue.has_bias) value = apply(CUDNN_POINTWISE_ADD, value, bias());
    if (has_relu) value = apply(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt);
    return operation_graph(handle, operations_);
  }

 private:
  /// cuDNN lists axes as N, C, space, whatever the layout.
  CudnnDescriptor tensor(const View& view, int64_t id, bool is_virtual = false) const {
    const Shape shape = evaluate(view.shape, sizes_);
    Shape dims = with_two_axes({shape.begin() + 1, shape.end() - 1}, 1);
    dims.insert(dims.begin(), {shape.front(), shape.back()});
    Shape strides(dims.size(), 1);
    int64_t stride = is_virtual ? shape.back() : evaluate(pixel_pitch(view), sizes_);
    for (size_t axis = dims.size(); axis-- > 2; stride *= dims[axis]) strides[axis] = stride;
    strides[0] = stride;
    return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             is_virtual ? CUDNN_DATA_FLOAT : cudnn_type(view.element))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, is_virtual ? 16 : byte_alignment(view, sizes_))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  CudnnDescriptor input(int position) const { return tensor(step_.inputs[position], position); }

  CudnnDescriptor bias() const {
    View view = step_.inputs[Epilogue::bias_input];
    view.shape.insert(view.shape.begin(), step_.outputs[0].shape.size() - 1, 1);
    return tensor(view, Epilogue::bias_input);
  }

  /// Only the last operation's result reaches memory.
  CudnnDescriptor next_result() {
    --results_left_;
    return tensor(step_.outputs[0], cudnn_result_id + results_left_, results_left_ > 0);
  }

  CudnnDescriptor convolve() {
    const Shape strides = with_two_axes(conv_.strides, 1);
    const CudnnDescriptor geometry =
        CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(strides.size()))
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, with_two_axes(evaluate(conv_.pads_begin, sizes_), 0))
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, with_two_axes(evaluate(conv_.pads_end, sizes_), 0))
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, with_two_axes(conv_.dilations, 1))
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
            .finalize();
    CudnnDescriptor result = next_result();
    operations_.push_back(CudnnDescriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input(0))
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, input(1))
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry)
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                              .finalize());
    return result;
  }

  CudnnDescriptor apply(cudnnPointwiseMode_t mode, const CudnnDescriptor& x, const std::optional<CudnnDescriptor>& b) {
    const CudnnDescriptor function = CudnnDescriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                         .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                                         .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                         .finalize();
    CudnnDescriptor result = next_result();
    CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    if (b) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *b);
    operations_.push_back(operation.finalize());
    return result;
  }

  const Step& step_;
  const Sizes& sizes_;
  const op::Conv& conv_;
  int results_left_ = 0;
  std::vector<CudnnDescriptor> operations_;
};

}  // namespace

bool cudnn_can_fuse(const Epilogue& epilogue) {
  const Activation::Kind kind = epilogue.activation.kind;
  return epilogue.has_bias &&
         (kind == Activation::Kind::none ||
          (kind == Activation::Kind::relu && epilogue.residual != Epilogue::Residual::after_activation));
}

CudnnDescriptor convolution_graph(cudnnHandle_t handle, const Step& step, const Sizes& sizes, bool with_epilogue) {
  return GraphWriter(step, sizes).write(handle, with_epilogue ? epilogue_of(step) : Epilogue{});
}

void run_convolution(StreamQueue& queue, const CudnnDescriptor& plan, std::span<const void* const> inputs, void* result,
                     void* workspace) {
  const int64_t ids[] = {cudnn_result_id, 0, 1, 2, 3};
  const void* addresses[std::size(ids)] = {result};
  std::ranges::copy(inputs, addresses + 1);
  execute(queue, plan, ids, std::span(addresses).first(inputs.size() + 1), workspace);
}

}  // namespace ingot::cuda
