// The table of layer types.

#include <algorithm>
#include <climits>
#include <cmath>

#include "compat/core/network/records.h"

namespace ingot::compat {
namespace {
namespace table {

template <typename Face>
nv::ILayer* make() {
  return new Face;
}

using Default = LayerKind::Default;

constexpr Default integer(const char* key, double value = 0) {
  return {key, Default::integer, value};
}
constexpr Default real(const char* key, double value = 0) {
  return {key, Default::real, value};
}
constexpr Default dims(const char* key) {
  return {key, Default::dims};
}
constexpr Default weights(const char* key) {
  return {key, Default::weights};
}

/// An axis or a type whose default depends on the input. A mask of 0 is the same.
constexpr int unset = -1;
constexpr int any = INT_MAX;
constexpr int int32 = static_cast<int>(nv::DataType::kINT32);

// An enumeration starts at its first value unless a number says otherwise.
constexpr Default op = integer("op"), axis = integer("axis"), mode = integer("mode"), axes = integer("axes");
constexpr Default filter[] = {integer("num_output_maps"), integer("num_groups", 1), dims("kernel_size_nd"),
                              dims("stride_nd"),          dims("dilation_nd"),      dims("padding_nd"),
                              dims("pre_padding"),        dims("post_padding"),     integer("padding_mode"),
                              weights("kernel"),          weights("bias")};

using enum nv::LayerType;
using namespace nv;

std::vector<LayerKind> all_kinds() {
  const std::vector<Default> filters(std::begin(filter), std::end(filter));
  const std::vector<Default> quantization = {integer("axis", unset), integer("to_type", unset), dims("block_shape")};
  // clang-format off
  return {
      {kOTHER, "Node", make<IIdentityLayer>, 0, 0, 0},
      {kCONVOLUTION, "Convolution", make<IConvolutionLayer>, 1, 3, 1, filters},
      {kDECONVOLUTION, "Deconvolution", make<IDeconvolutionLayer>, 1, 3, 1, filters},
      {kFULLY_CONNECTED, "Fully Connected", make<IFullyConnectedLayer>, 1, 3, 1,
       {integer("num_output_channels"), weights("kernel"), weights("bias")}},
      {kPOOLING, "Pooling", make<IPoolingLayer>, 1, 1, 1,
       {integer("type"), dims("window_size_nd"), dims("stride_nd"), dims("padding_nd"), dims("pre_padding"),
        dims("post_padding"), integer("padding_mode"), real("blend_factor"),
        integer("average_count_excludes_padding", 1)}},
      {kLRN, "LRN", make<ILRNLayer>, 1, 1, 1, {integer("window_size"), real("alpha"), real("beta"), real("k")}},
      {kCAST, "Cast", make<ICastLayer>, 1, 1, 1, {integer("to_type")}},
      {kIDENTITY, "Identity", make<IIdentityLayer>, 1, 1, 1},
      {kACTIVATION, "Activation", make<IActivationLayer>, 1, 1, 1, {integer("type"), real("alpha"), real("beta")}},
      {kPARAMETRIC_RELU, "Parametric ReLU", make<IParametricReLULayer>, 2, 2, 1},
      {kSCALE, "Scale", make<IScaleLayer>, 1, 1, 1,
       {mode, weights("shift"), weights("scale"), weights("power"), integer("channel_axis", unset)}},
      {kSOFTMAX, "Softmax", make<ISoftMaxLayer>, 1, 1, 1, {axes}},
      {kRAGGED_SOFTMAX, "Ragged Softmax", make<IRaggedSoftMaxLayer>, 2, 2, 1},
      {kNORMALIZATION, "Normalization", make<INormalizationLayer>, 3, 3, 1,
       {real("epsilon", 1e-5), axes, integer("num_groups", 1), integer("compute_precision")}},
      {kELEMENTWISE, "ElementWise", make<IElementWiseLayer>, 2, 2, 1, {op}},
      {kUNARY, "Unary", make<IUnaryLayer>, 1, 1, 1, {op}},
      {kSELECT, "Select", make<ISelectLayer>, 3, 3, 1},
      {kREDUCE, "Reduce", make<IReduceLayer>, 1, 1, 1, {op, axes, integer("keep_dims")}},
      {kCUMULATIVE, "Cumulative", make<ICumulativeLayer>, 2, 2, 1, {op, integer("exclusive"), integer("reverse")}},
      {kMATRIX_MULTIPLY, "Matrix Multiply", make<IMatrixMultiplyLayer>, 2, 2, 1, {integer("op0"), integer("op1")}},
      {kEINSUM, "Einsum", make<IEinsumLayer>, 1, any, 1, {{"equation", Default::text}}},
      {kQUANTIZE, "Quantize", make<IQuantizeLayer>, 2, 3, 1, quantization},
      {kDEQUANTIZE, "Dequantize", make<IDequantizeLayer>, 2, 3, 1, quantization},
      {kDYNAMIC_QUANTIZE, "DynamicQuantize", make<IDynamicQuantizeLayer>, 1, 2, 2,
       {integer("axis", unset), integer("block_size"), dims("block_shape"), integer("to_type"), integer("scale_type")}},
      {kRNN_V2, "RNN", make<IRNNv2Layer>, 1, 4, 3,
       {integer("num_layers"), integer("hidden_size"), integer("max_seq_length"), op, integer("input_mode"),
        integer("direction")}},
      {kMOE, "MoE", make<IMoELayer>, 3, 9, 1,
       {integer("activation_type"), real("swiglu_param_limit", HUGE_VAL), real("swiglu_param_alpha", 1),
        real("swiglu_param_beta")}},

      {kCONSTANT, "Constant", make<IConstantLayer>, 0, 0, 1, {dims("shape"), weights("weights")}},
      {kFILL, "Fill", make<IFillLayer>, 0, 3, 1,
       {dims("shape"), integer("operation"), real("alpha"), real("beta", 1), integer("alpha_int64"),
        integer("beta_int64", 1), integer("to_type", unset)}},
      {kSHAPE, "Shape", make<IShapeLayer>, 1, 1, 1},
      {kCONCATENATION, "Concatenation", make<IConcatenationLayer>, 1, any, 1, {integer("axis", unset)}},
      {kPADDING, "Padding", make<IPaddingLayer>, 1, 1, 1, {dims("pre_padding_nd"), dims("post_padding_nd")}},
      {kSHUFFLE, "Shuffle", make<IShuffleLayer>, 1, 2, 1,
       {dims("first_transpose"), dims("reshape_dims"), dims("second_transpose"), integer("zero_is_placeholder", 1)}},
      {kSQUEEZE, "Squeeze", make<ISqueezeLayer>, 2, 2, 1},
      {kUNSQUEEZE, "Unsqueeze", make<IUnsqueezeLayer>, 2, 2, 1},
      {kSLICE, "Slice", make<ISliceLayer>, 1, 6, 1, {dims("start"), dims("shape"), dims("stride"), dims("axes"), mode}},
      {kRESIZE, "Resize", make<IResizeLayer>, 1, 2, 1,
       {dims("shape"), {"scales", Default::reals}, integer("resize_mode"), integer("coordinate_transformation", 1),
        integer("selector_for_single_pixel"), integer("nearest_rounding", 2), real("cubic_coeff", -0.75),
        integer("exclude_outside")}},
      {kGRID_SAMPLE, "GridSample", make<IGridSampleLayer>, 2, 2, 1,
       {integer("interpolation_mode", 1), integer("align_corners"), integer("sample_mode", 3)}},
      {kREVERSE_SEQUENCE, "ReverseSequence", make<IReverseSequenceLayer>, 2, 2, 1,
       {integer("batch_axis"), integer("sequence_axis", 1)}},

      {kGATHER, "Gather", make<IGatherLayer>, 2, 2, 1, {axis, integer("num_elementwise_dims"), mode}},
      {kSCATTER, "Scatter", make<IScatterLayer>, 3, 3, 1, {mode, axis}},
      {kONE_HOT, "OneHot", make<IOneHotLayer>, 3, 3, 1, {axis}},
      {kTOPK, "TopK", make<ITopKLayer>, 1, 2, 2, {op, integer("k"), axes, integer("indices_type", int32)}},
      {kNON_ZERO, "NonZero", make<INonZeroLayer>, 1, 1, 1, {integer("indices_type", int32)}},
      {kNMS, "NMS", make<INMSLayer>, 3, 5, 2,
       {integer("bounding_box_format"), integer("topk_box_limit", 5000), integer("indices_type", int32)}},
      {kASSERTION, "Assertion", make<IAssertionLayer>, 1, 1, 0, {{"message", Default::text}}},

      {kATTENTION_OUTPUT, "Attention", make<IAttention>, 3, 5, 1,
       {integer("norm_op", 1), integer("causal_kind"), integer("decomposable")}},
      {kROTARY_EMBEDDING, "RotaryEmbedding", make<IRotaryEmbeddingLayer>, 3, 4, 1,
       {integer("interleaved"), integer("rotary_embedding_dim")}},
      {kKVCACHE_UPDATE, "KVCacheUpdate", make<IKVCacheUpdateLayer>, 3, 3, 1, {integer("cache_mode")}},

      {kTRIP_LIMIT, "TripLimit", make<ITripLimitLayer>, 1, 1, 0, {integer("kind")}},
      {kRECURRENCE, "Recurrence", make<IRecurrenceLayer>, 1, 2, 1},
      {kITERATOR, "Iterator", make<IIteratorLayer>, 1, 1, 1, {axis, integer("reverse")}},
      {kLOOP_OUTPUT, "LoopOutput", make<ILoopOutputLayer>, 1, 2, 1, {integer("kind"), axis}},
      {kCONDITION, "Condition", make<IConditionLayer>, 1, 1, 0},
      {kCONDITIONAL_INPUT, "ConditionalInput", make<IIfConditionalInputLayer>, 1, 1, 1},
      {kCONDITIONAL_OUTPUT, "ConditionalOutput", make<IIfConditionalOutputLayer>, 2, 2, 1},

      {kPLUGIN, "Plugin", make<IPluginLayer>, 0, 0, 0},
      {kPLUGIN_V2, "PluginV2", make<IPluginV2Layer>, 0, 0, 0},
      {kPLUGIN_V3, "PluginV3", make<IPluginV3Layer>, 0, 0, 0},
  };
  // clang-format on
}

}  // namespace table
}  // namespace

const LayerKind& kind_of(nv::LayerType type) {
  static const auto* const kinds =
      new std::vector(table::all_kinds());  // Networks may be used while the process exits.
  const auto found = std::ranges::find(*kinds, type, &LayerKind::type);
  if (found == kinds->end()) refuse(std::to_string(static_cast<int>(type)) + " is no LayerType", "use an add function");
  return *found;
}

}  // namespace ingot::compat
