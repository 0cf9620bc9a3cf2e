#pragma once

#include <cstdio>

#include "layer.h"
#include "layer_enums.h"

// The class of each layer. compat/core/network/settings.cpp has the defaults of their settings.

namespace nvinfer1 {

namespace detail {

class WindowLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, StrideNd, "stride_nd")
  INGOT_SETTING(Dims, PaddingNd, "padding_nd")
  INGOT_SETTING(Dims, PrePadding, "pre_padding")
  INGOT_SETTING(Dims, PostPadding, "post_padding")
  INGOT_SETTING(PaddingMode, PaddingMode, "padding_mode")
#if INGOT_UNTIL(8)
  INGOT_SETTING(DimsHW, Stride, "stride_nd")
  INGOT_SETTING(DimsHW, Padding, "padding_nd")
#endif
};

/// Inputs 1 and 2 may give the kernel and the bias.
class FilterLayer : public WindowLayer {
 public:
  INGOT_SETTING(Extent, NbOutputMaps, "num_output_maps")
  INGOT_SETTING(Extent, NbGroups, "num_groups")
  INGOT_SETTING(Dims, KernelSizeNd, "kernel_size_nd")
  INGOT_SETTING(Dims, DilationNd, "dilation_nd")
  INGOT_SETTING(Weights, KernelWeights, "kernel")
  INGOT_SETTING(Weights, BiasWeights, "bias")
#if INGOT_UNTIL(8)
  INGOT_SETTING(DimsHW, KernelSize, "kernel_size_nd")
  INGOT_SETTING(DimsHW, Dilation, "dilation_nd")
#endif
};

/// Input 2 may give the zero point.
class QuantizationLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, "axis")
  INGOT_SETTING(DataType, ToType, "to_type")
  INGOT_SETTING(Dims, BlockShape, "block_shape")
};

#if INGOT_UNTIL(8)
/// The name of the setting that holds one gate's weights.
struct GateKey {
  GateKey(bool isBias, int32_t layer, RNNGateType gate, bool isW) {
    std::snprintf(text, sizeof(text), "gate %d %s%s of layer %d", static_cast<int>(gate), isW ? "W" : "R",
                  isBias ? "b" : "", layer);
  }
  char text[48] = {};
};
#endif

}  // namespace detail

class IConvolutionLayer : public detail::FilterLayer {};

class IDeconvolutionLayer : public detail::FilterLayer {};

class IPoolingLayer : public detail::WindowLayer {
 public:
  INGOT_SETTING(PoolingType, PoolingType, "type")
  INGOT_SETTING(Dims, WindowSizeNd, "window_size_nd")
  INGOT_SETTING(float, BlendFactor, "blend_factor")
  INGOT_SETTING(bool, AverageCountExcludesPadding, "average_count_excludes_padding")
#if INGOT_UNTIL(8)
  INGOT_SETTING(DimsHW, WindowSize, "window_size_nd")
#endif
};

#if INGOT_UNTIL(8)
class IFullyConnectedLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, NbOutputChannels, "num_output_channels")
  INGOT_SETTING(Weights, KernelWeights, "kernel")
  INGOT_SETTING(Weights, BiasWeights, "bias")
};

class IRNNv2Layer : public ILayer {
 public:
  INGOT_SETTING(int32_t, LayerCount, "num_layers")
  INGOT_SETTING(int32_t, HiddenSize, "hidden_size")
  INGOT_SETTING(int32_t, MaxSeqLength, "max_seq_length")
  INGOT_SETTING(RNNOperation, Operation, "op")
  INGOT_SETTING(RNNInputMode, InputMode, "input_mode")
  INGOT_SETTING(RNNDirection, Direction, "direction")
  int32_t getDataLength() const noexcept {
    const Dims dims = getInput(0)->getDimensions();
    return dims.nbDims > 0 ? dims.d[dims.nbDims - 1] : -1;
  }
  void setHiddenState(ITensor& state) noexcept { setInput(1, state); }
  ITensor* getHiddenState() const noexcept { return getInput(1); }
  void setCellState(ITensor& state) noexcept { setInput(2, state); }
  ITensor* getCellState() const noexcept { return getInput(2); }
  void setSequenceLengths(ITensor& lengths) noexcept { setInput(3, lengths); }
  ITensor* getSequenceLengths() const noexcept { return getInput(3); }

  /// With two directions, each counts as a layer.
  void setWeightsForGate(int32_t layer, RNNGateType gate, bool isW, Weights weights) noexcept {
    assign(detail::GateKey(false, layer, gate, isW).text, weights);
  }
  Weights getWeightsForGate(int32_t layer, RNNGateType gate, bool isW) const noexcept {
    return fetch<Weights>(detail::GateKey(false, layer, gate, isW).text);
  }
  void setBiasForGate(int32_t layer, RNNGateType gate, bool isW, Weights bias) noexcept {
    assign(detail::GateKey(true, layer, gate, isW).text, bias);
  }
  Weights getBiasForGate(int32_t layer, RNNGateType gate, bool isW) const noexcept {
    return fetch<Weights>(detail::GateKey(true, layer, gate, isW).text);
  }
};
#endif

class IActivationLayer : public ILayer {
 public:
  INGOT_SETTING(ActivationType, ActivationType, "type")
  INGOT_SETTING(float, Alpha, "alpha")
  INGOT_SETTING(float, Beta, "beta")
};

class ILRNLayer : public ILayer {
 public:
  INGOT_SETTING(detail::Extent, WindowSize, "window_size")
  INGOT_SETTING(float, Alpha, "alpha")
  INGOT_SETTING(float, Beta, "beta")
  INGOT_SETTING(float, K, "k")
};

class IScaleLayer : public ILayer {
 public:
  INGOT_SETTING(ScaleMode, Mode, "mode")
  INGOT_SETTING(Weights, Shift, "shift")
  INGOT_SETTING(Weights, Scale, "scale")
  INGOT_SETTING(Weights, Power, "power")
  INGOT_SETTING(int32_t, ChannelAxis, "channel_axis")
};

class ISoftMaxLayer : public ILayer {
 public:
  INGOT_SETTING(uint32_t, Axes, "axes")
};

class IConcatenationLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, "axis")
};

class IElementWiseLayer : public ILayer {
 public:
  INGOT_SETTING(ElementWiseOperation, Operation, "op")
};

class IUnaryLayer : public ILayer {
 public:
  INGOT_SETTING(UnaryOperation, Operation, "op")
};

class IGatherLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, GatherAxis, "axis")
  INGOT_SETTING(int32_t, NbElementWiseDims, "num_elementwise_dims")
  INGOT_SETTING(GatherMode, Mode, "mode")
};

class IScatterLayer : public ILayer {
 public:
  INGOT_SETTING(ScatterMode, Mode, "mode")
  INGOT_SETTING(int32_t, Axis, "axis")
};

class IReduceLayer : public ILayer {
 public:
  INGOT_SETTING(ReduceOperation, Operation, "op")
  INGOT_SETTING(uint32_t, ReduceAxes, "axes")
  INGOT_SETTING(bool, KeepDimensions, "keep_dims")
};

class IPaddingLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, PrePaddingNd, "pre_padding_nd")
  INGOT_SETTING(Dims, PostPaddingNd, "post_padding_nd")
#if INGOT_UNTIL(8)
  INGOT_SETTING(DimsHW, PrePadding, "pre_padding_nd")
  INGOT_SETTING(DimsHW, PostPadding, "post_padding_nd")
#endif
};

/// Input 1 may give the shape.
class IShuffleLayer : public ILayer {
 public:
  INGOT_SETTING(Permutation, FirstTranspose, "first_transpose")
  INGOT_SETTING(Dims, ReshapeDimensions, "reshape_dims")
  INGOT_SETTING(Permutation, SecondTranspose, "second_transpose")
  INGOT_SETTING(bool, ZeroIsPlaceholder, "zero_is_placeholder")
};

/// Inputs 1 to 5 may give the start, the size, the stride, the fill value and the axes.
class ISliceLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, Start, "start")
  INGOT_SETTING(Dims, Size, "shape")
  INGOT_SETTING(Dims, Stride, "stride")
  INGOT_SETTING(SampleMode, Mode, "mode")
  INGOT_SETTING(Dims, Axes, "axes")
};

/// Input 1 may give k.
class ITopKLayer : public ILayer {
 public:
  INGOT_SETTING(TopKOperation, Operation, "op")
  INGOT_SETTING(int32_t, K, "k")
  INGOT_SETTING(uint32_t, ReduceAxes, "axes")
  INGOT_SETTING(DataType, IndicesType, "indices_type")
};

class IMatrixMultiplyLayer : public ILayer {
 public:
  bool setOperation(int32_t index, MatrixOperation op) noexcept { return assign(index == 0 ? "op0" : "op1", op); }
  MatrixOperation getOperation(int32_t index) const noexcept {
    return fetch<MatrixOperation>(index == 0 ? "op0" : "op1");
  }
#if INGOT_UNTIL(7)
  void setTranspose(int32_t index, bool transposes) noexcept {
    setOperation(index, transposes ? MatrixOperation::kTRANSPOSE : MatrixOperation::kNONE);
  }
  bool getTranspose(int32_t index) const noexcept { return getOperation(index) == MatrixOperation::kTRANSPOSE; }
#endif
};

class IConstantLayer : public ILayer {
 public:
  INGOT_SETTING(Weights, Weights, "weights")
  INGOT_SETTING(Dims, Dimensions, "shape")
};

class ICastLayer : public ILayer {
 public:
  INGOT_SETTING(DataType, ToType, "to_type")
};

class INonZeroLayer : public ILayer {
 public:
  INGOT_SETTING(DataType, IndicesType, "indices_type")
};

/// Input 1 may give the shape.
class IResizeLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, OutputDimensions, "shape")
  INGOT_SETTING(InterpolationMode, ResizeMode, "resize_mode")
  INGOT_SETTING(ResizeCoordinateTransformation, CoordinateTransformation, "coordinate_transformation")
  INGOT_SETTING(ResizeSelector, SelectorForSinglePixel, "selector_for_single_pixel")
  INGOT_SETTING(ResizeRoundMode, NearestRounding, "nearest_rounding")
  INGOT_SETTING(float, CubicCoeff, "cubic_coeff")
  INGOT_SETTING(bool, ExcludeOutside, "exclude_outside")
  bool setScales(const float* scales, int32_t count) noexcept {
    return assign("scales", Weights{DataType::kFLOAT, scales, count});
  }
  int32_t getScales(int32_t size, float* scales) const noexcept {
    const Weights held = fetch<Weights>("scales");
    for (int32_t at = 0; at < size && at < held.count; ++at) scales[at] = static_cast<const float*>(held.values)[at];
    return held.count == 0 || (scales != nullptr && size < held.count) ? -1 : static_cast<int32_t>(held.count);
  }
#if INGOT_UNTIL(8)
  void setAlignCorners(bool aligns) noexcept {
    using To = ResizeCoordinateTransformation;
    setCoordinateTransformation(aligns ? To::kALIGN_CORNERS : To::kASYMMETRIC);
  }
  bool getAlignCorners() const noexcept {
    return getCoordinateTransformation() == ResizeCoordinateTransformation::kALIGN_CORNERS;
  }
#endif
};

/// Inputs 0 to 2 may give the shape, alpha and beta.
class IFillLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, Dimensions, "shape")
  INGOT_SETTING(FillOperation, Operation, "operation")
  INGOT_SETTING(double, Alpha, "alpha")
  INGOT_SETTING(double, Beta, "beta")
  INGOT_SETTING(int64_t, AlphaInt64, "alpha_int64")
  INGOT_SETTING(int64_t, BetaInt64, "beta_int64")
  INGOT_SETTING(DataType, ToType, "to_type")
};

class IQuantizeLayer : public detail::QuantizationLayer {};

class IDequantizeLayer : public detail::QuantizationLayer {};

/// Gives the quantised tensor and each block's scale. Input 1 may give a scale for those scales.
class IDynamicQuantizeLayer : public detail::QuantizationLayer {
 public:
  INGOT_SETTING(int32_t, BlockSize, "block_size")
  INGOT_SETTING(DataType, ScaleType, "scale_type")
};

class IAssertionLayer : public ILayer {
 public:
  INGOT_SETTING(const char*, Message, "message")
};

class IEinsumLayer : public ILayer {
 public:
  INGOT_SETTING(const char*, Equation, "equation")
};

class IOneHotLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, "axis")
};

class IGridSampleLayer : public ILayer {
 public:
  INGOT_SETTING(InterpolationMode, InterpolationMode, "interpolation_mode")
  INGOT_SETTING(bool, AlignCorners, "align_corners")
  INGOT_SETTING(SampleMode, SampleMode, "sample_mode")
};

/// Inputs 3 and 4 may give the thresholds for the IoU and the score.
class INMSLayer : public ILayer {
 public:
  INGOT_SETTING(BoundingBoxFormat, BoundingBoxFormat, "bounding_box_format")
  INGOT_SETTING(int32_t, TopKBoxLimit, "topk_box_limit")
  INGOT_SETTING(DataType, IndicesType, "indices_type")
};

class IReverseSequenceLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, BatchAxis, "batch_axis")
  INGOT_SETTING(int32_t, SequenceAxis, "sequence_axis")
};

/// Its statistics are always in FP32.
class INormalizationLayer : public ILayer {
 public:
  INGOT_SETTING(float, Epsilon, "epsilon")
  INGOT_SETTING(uint32_t, Axes, "axes")
  INGOT_SETTING(detail::Extent, NbGroups, "num_groups")
  INGOT_SETTING(DataType, ComputePrecision, "compute_precision")
};

class ICumulativeLayer : public ILayer {
 public:
  INGOT_SETTING(CumulativeOperation, Operation, "op")
  INGOT_SETTING(bool, Exclusive, "exclusive")
  INGOT_SETTING(bool, Reverse, "reverse")
};

class IRaggedSoftMaxLayer : public ILayer {};
class IIdentityLayer : public ILayer {};
class IShapeLayer : public ILayer {};
class IParametricReLULayer : public ILayer {};
class ISelectLayer : public ILayer {};
class ISqueezeLayer : public ILayer {};
class IUnsqueezeLayer : public ILayer {};

#if INGOT_UNTIL(7)
class IPluginLayer : public ILayer {
 public:
  IPlugin& getPlugin() noexcept { return *static_cast<IPlugin*>(record_->pluginObject()); }
};
#endif

class IPluginV2Layer : public ILayer {
 public:
  IPluginV2& getPlugin() noexcept { return *static_cast<IPluginV2*>(record_->pluginObject()); }
};

class IPluginV3Layer : public ILayer {
 public:
  IPluginV3& getPlugin() noexcept { return *static_cast<IPluginV3*>(record_->pluginObject()); }
};

/// As in TensorRT, the scores are not scaled.
class IAttention : public ILayer {
 public:
  INGOT_SETTING(AttentionNormalizationOp, NormalizationOperation, "norm_op")
  INGOT_SETTING(CausalMaskKind, CausalKind, "causal_kind")
  INGOT_SETTING(bool, Decomposable, "decomposable")
  bool setCausal(bool causal) noexcept {
    return setCausalKind(causal ? CausalMaskKind::kUPPER_LEFT : CausalMaskKind::kNONE);
  }
  bool getCausal() const noexcept { return getCausalKind() != CausalMaskKind::kNONE; }
  bool setMask(ITensor& mask) noexcept { return setInput(3, mask); }
  ITensor* getMask() const noexcept { return getInput(3); }
  bool setKeyValueLengths(ITensor* lengths) noexcept { return record_->setInput(4, lengths); }
  ITensor* getKeyValueLengths() const noexcept { return getInput(4); }
};

/// Input 3 may give the positions.
class IRotaryEmbeddingLayer : public ILayer {
 public:
  INGOT_SETTING(bool, Interleaved, "interleaved")
  INGOT_SETTING(int32_t, RotaryEmbeddingDim, "rotary_embedding_dim")
};

/// It computes all experts, and keeps the chosen ones' results.
class IMoELayer : public ILayer {
 public:
  INGOT_SETTING(MoEActType, ActivationType, "activation_type")
  INGOT_SETTING(float, SwigluParamLimit, "swiglu_param_limit")
  INGOT_SETTING(float, SwigluParamAlpha, "swiglu_param_alpha")
  INGOT_SETTING(float, SwigluParamBeta, "swiglu_param_beta")
  void setSwigluParams(float limit, float alpha, float beta) noexcept {
    setSwigluParamLimit(limit);
    setSwigluParamAlpha(alpha);
    setSwigluParamBeta(beta);
  }
  void setGatedWeights(ITensor& gate, ITensor& up, ITensor& down, MoEActType activation) noexcept {
    setThree(3, gate, up, down);
    setActivationType(activation);
  }
  void setGatedBiases(ITensor& gate, ITensor& up, ITensor& down) noexcept { setThree(6, gate, up, down); }

 private:
  void setThree(int32_t first, ITensor& gate, ITensor& up, ITensor& down) noexcept {
    setInput(first, gate);
    setInput(first + 1, up);
    setInput(first + 2, down);
  }
};

class IKVCacheUpdateLayer : public ILayer {
 public:
  INGOT_SETTING(KVCacheMode, CacheMode, "cache_mode")
};

}  // namespace nvinfer1
