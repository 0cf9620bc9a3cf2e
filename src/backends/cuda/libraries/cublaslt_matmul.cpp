#include "backends/cuda/libraries/cublaslt_matmul.h"

#include <bit>
#include <numeric>

#include "backends/cuda/libraries/library.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

/// NVIDIA's advice for Hopper; more brings nothing.
constexpr uint64_t ample_workspace = uint64_t{32} << 20;

cudaDataType_t lt_type(DataType type) {
  switch (type) {
    case DataType::float16: return CUDA_R_16F;
    case DataType::bfloat16: return CUDA_R_16BF;
    case DataType::float8e4m3fn: return CUDA_R_8F_E4M3;
    case DataType::int8: return CUDA_R_8I;
    case DataType::int32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

cublasLtEpilogue_t lt_epilogue(const Epilogue& epilogue) {
  switch (epilogue.activation.kind) {
    case Activation::Kind::relu: return epilogue.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::Kind::gelu_tanh: return epilogue.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return epilogue.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

}  // namespace

EpilogueSplit split_for_cublaslt(const Epilogue& epilogue) {
  using Kind = Activation::Kind;
  EpilogueSplit split{epilogue, {}};
  const Kind kind = epilogue.activation.kind;
  // Its GELU is the tanh approximation, which must not stand in for the exact one.
  if (kind != Kind::none && kind != Kind::relu && kind != Kind::gelu_tanh) {
    std::swap(split.fused.activation, split.rest.activation);
  }
  if (kind != Kind::none && epilogue.residual == Epilogue::Residual::after_activation) {
    std::swap(split.fused.residual, split.rest.residual);
  }
  return split;
}

LtMatmul::Matrix::Matrix(const View& view, const Sizes& sizes)
    : layout(nullptr, cublaslt().cublasLtMatrixLayoutDestroy) {
  const Shape shape = evaluate(view.shape, sizes);
  const Shape strides = evaluate(view.strides, sizes);
  // Seen column-major, a view with stride 1 along its last axis is its own transpose already.
  const bool last_is_dense = shape[2] == 1 || strides[2] == 1;
  operation = last_is_dense ? CUBLAS_OP_N : CUBLAS_OP_T;
  const int inner = last_is_dense ? 2 : 1;
  const int outer = last_is_dense ? 1 : 2;
  const int64_t pitch = shape[outer] > 1 ? strides[outer] : std::max<int64_t>(shape[inner], 1);

  cublasLtMatrixLayout_t created = nullptr;
  check(cublaslt().cublasLtMatrixLayoutCreate(&created, lt_type(view.element), shape[inner], shape[outer], pitch),
        "describe a matrix");
  layout.reset(created);
  const auto width = static_cast<int64_t>(size_of(view.element));
  alignment = std::gcd(byte_alignment(view, sizes), pitch * width);
  if (shape[0] == 1) return;

  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check(cublaslt().cublasLtMatrixLayoutSetAttribute(created, attribute, &value, sizeof(value)), "describe a batch");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(shape[0]));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, strides[0]);
  alignment = std::gcd(int64_t{alignment}, strides[0] * width);
}

template <typename T>
void LtMatmul::set(cublasLtMatmulDescAttributes_t attribute, T value) {
  check(
      cublaslt().cublasLtMatmulDescSetAttribute(matmul_.get(), attribute, static_cast<const void*>(&value), sizeof(T)),
      "describe a GEMM");
}

LtMatmul::LtMatmul(const Gpu& gpu, const Step& step, const StepOptions& options, const Sizes& sizes)
    : handle_(cublaslt_handle(gpu)),
      fused_(split_for_cublaslt(epilogue_of(step)).fused),
      sums_integers_(step.outputs[0].element == DataType::int32),
      residual_input_(epilogue_of(step).residual_input()),
      workspace_limit_(std::min<uint64_t>(options.workspace_limit, ample_workspace)),
      a_(step.inputs[0], sizes),
      b_(step.inputs[1], sizes),
      residual_(fused_.has_residual() ? step.inputs[residual_input_] : step.outputs[0], sizes),
      result_(step.outputs[0], sizes),
      matmul_(nullptr, cublaslt().cublasLtMatmulDescDestroy) {
  const bool use_tf32 = allows_tf32(step, options) && step.inputs[0].element == DataType::float32;
  cublasLtMatmulDesc_t created = nullptr;
  const cublasComputeType_t math = sums_integers_ ? CUBLAS_COMPUTE_32I
                                   : use_tf32     ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
  check(cublaslt().cublasLtMatmulDescCreate(&created, math, sums_integers_ ? CUDA_R_32I : CUDA_R_32F),
        "describe a GEMM");
  matmul_.reset(created);
  set(CUBLASLT_MATMUL_DESC_TRANSA, b_.operation);
  set(CUBLASLT_MATMUL_DESC_TRANSB, a_.operation);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, lt_epilogue(fused_));
  if (fused_.has_bias) {
    // The heuristics take the bias's alignment from its address, so they get one that is aligned alike.
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 4096 + byte_alignment(step.inputs[Epilogue::bias_input], sizes));
  }
}

std::vector<cublasLtMatmulHeuristicResult_t> LtMatmul::suggest(int limit) const {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublaslt().cublasLtMatmulPreferenceCreate(&created), "list algorithms");
  const Descriptor<cublasLtMatmulPreference_t> preference(created, cublaslt().cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublaslt().cublasLtMatmulPreferenceSetAttribute(created, attribute, &value, sizeof(value)),
          "list algorithms");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit_);
  // The other schemes keep partial sums in the output's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b_.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a_.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, residual_.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);

  std::vector<cublasLtMatmulHeuristicResult_t> results(limit);
  int found = 0;
  const cublasStatus_t status = cublaslt().cublasLtMatmulAlgoGetHeuristic(
      handle_, matmul_.get(), b_.layout.get(), a_.layout.get(), residual_.layout.get(), result_.layout.get(), created,
      limit, results.data(), &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "list algorithms");
  results.resize(found);
  std::erase_if(results, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
  return results;
}

size_t LtMatmul::workspace_bytes(const cublasLtMatmulAlgo_t& algorithm) const {
  cublasLtMatmulHeuristicResult_t result = {};
  check(cublaslt().cublasLtMatmulAlgoCheck(handle_, matmul_.get(), b_.layout.get(), a_.layout.get(),
                                           residual_.layout.get(), result_.layout.get(), &algorithm, &result),
        "use the algorithm");
  return result.workspaceSize;
}

void LtMatmul::run(const cublasLtMatmulAlgo_t& algorithm, size_t workspace_bytes, const Operands& operands,
                   CUstream stream) {
  if (fused_.has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.inputs[Epilogue::bias_input]);
  const float alpha = sums_integers_ ? std::bit_cast<float>(int32_t{1}) : 1;
  const float beta = fused_.has_residual() ? 1 : 0;
  const void* residual = fused_.has_residual() ? operands.inputs[residual_input_] : operands.outputs[0];
  check(
      cublaslt().cublasLtMatmul(handle_, matmul_.get(), &alpha, operands.inputs[1], b_.layout.get(), operands.inputs[0],
                                a_.layout.get(), &beta, residual, residual_.layout.get(), operands.outputs[0],
                                result_.layout.get(), &algorithm, operands.workspace, workspace_bytes, stream),
      "multiply");
}

}  // namespace ingot::cuda
