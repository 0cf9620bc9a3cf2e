#pragma once

#include "backends/cuda/libraries/cublaslt_api.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// An epilogue as the part that cuBLASLt does, and the rest.
struct EpilogueSplit {
  Epilogue fused;
  Epilogue rest;
};
EpilogueSplit split_for_cublaslt(const Epilogue& epilogue);

/// A MatMul step at known sizes, in cuBLASLt's terms. That is column-major, so it computes the transpose, b' a'.
/// Running it sets the bias's address in its descriptor, so contexts do not share one.
class LtMatmul {
 public:
  LtMatmul(const Gpu& gpu, const Step& step, const StepOptions& options, const Sizes& sizes);

  /// The library's best guesses, first to last.
  std::vector<cublasLtMatmulHeuristicResult_t> suggest(int limit) const;
  /// Throws `unsupported` if the algorithm does not suit.
  size_t workspace_bytes(const cublasLtMatmulAlgo_t& algorithm) const;
  void run(const cublasLtMatmulAlgo_t& algorithm, size_t workspace_bytes, const Operands& operands, CUstream stream);

 private:
  template <typename Handle>
  using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Matrix {
    Matrix(const View& view, const Sizes& sizes);

    Descriptor<cublasLtMatrixLayout_t> layout;
    cublasOperation_t operation = CUBLAS_OP_N;
    uint32_t alignment = 0;
  };

  template <typename T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value);

  cublasLtHandle_t handle_;
  Epilogue fused_;
  bool sums_integers_;
  int residual_input_;
  uint64_t workspace_limit_;
  Matrix a_;
  Matrix b_;
  Matrix residual_;
  Matrix result_;
  Descriptor<cublasLtMatmulDesc_t> matmul_;
};

}  // namespace ingot::cuda
