#pragma once

#include "backends/cuda/tensor_core/kernel_config.h"

// Steps made by hand, so that a test decides their strides.

namespace ingot::test {

/// A step with random operands, and values for its sizes.
struct SampleStep {
  Step step;
  Sizes sizes;
  std::vector<Tensor> buffers = {};
  bool allow_tf32 = false;

  StepOptions options() const { return {sizes, allow_tf32}; }

  /// A view on a new buffer that is just large enough. Without strides it is dense.
  View add_input(DataType type, const Dims& shape, Dims strides = {}, bool is_constant = false);
  /// The buffer starts as NaN, so that a stray write shows.
  View add_output(DataType type, const Dims& shape, Dims strides = {});
};

struct MatMulSpec {
  Expr batches = 1, m, n, k;
  Epilogue epilogue = {};
  DataType type = DataType::float16;
  bool has_weights = true;  ///< Otherwise b is an input for each batch, with stride 1 along the columns.
  bool transposes_a = false;
  Sizes sizes = {};
};

struct ConvSpec {
  Dims input;  ///< [N, space..., C]
  int64_t filters = 0;
  Shape window;
  int64_t stride = 1, dilation = 1;
  Shape pads_begin = {}, pads_end = {};  ///< By default, half the window.
  int64_t groups = 1;
  bool transposed = false;
  Epilogue epilogue = {};
  DataType type = DataType::float16;
  int64_t other_channels = 0;  ///< In the wider tensors of which the input and the result are parts.
  Sizes sizes = {};
};

struct AttentionSpec {
  Expr batches = 1;
  int64_t heads = 1, kv_heads = 1;
  Expr queries, keys;
  int64_t head_dim = 64, v_head_dim = 64;
  bool causal = false;
  enum class Bias { none, key_mask, full } bias = Bias::none;
  int64_t bias_period = 1;  ///< Of a full bias.
  DataType type = DataType::float16;
  DataType bias_type = DataType::float16;
  float mask_limit = 0;
  Sizes sizes = {};
};

SampleStep sample(const MatMulSpec& spec);
SampleStep sample(const ConvSpec& spec);
/// The heads of a token lie side by side, as they do after a projection.
SampleStep sample(const AttentionSpec& spec);

/// Makes a sample with a bias into a quantized one. Its operands take the type `operand`.
SampleStep quantized(SampleStep sample, DataType operand, DataType result, DataType residual = DataType::float16);

/// Lets tensor cores round: to TF32, or the sums of FP8.
SampleStep rounding(SampleStep sample);

/// Sizes 0, 1, ... with these values.
Sizes sizes_of(const Shape& values);

/// For attention, a recurrent layer or a GEMM, whichever the step is.
cuda::KernelConfigs configs_of(const SampleStep& sample, const Target& target);

/// The whole buffer of the last output.
Tensor reference_output(const SampleStep& sample);

struct TacticTrial {
  SampleStep sample;
  std::vector<std::string> tactics;  ///< Without "ingot/".
};

/// The recipes of all the trials' tactics, in order.
std::vector<cuda::Recipe> recipes_of(const std::vector<TacticTrial>& trials);

/// Runs each tactic on the host shim, and compares the whole buffer of the last output with the reference's.
void expect_tactics_match_reference(const std::vector<TacticTrial>& trials);

}  // namespace ingot::test
