#pragma once

#include <cublasLt.h>

#include "backends/cuda/device/gpu.h"

namespace ingot::cuda {

#define INGOT_CUBLASLT_FUNCTIONS(X)       \
  X(cublasLtGetVersion)                   \
  X(cublasLtGetStatusName)                \
  X(cublasLtCreate)                       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)     \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmulAlgoCheck)              \
  X(cublasLtMatmulAlgoConfigGetAttribute) \
  X(cublasLtMatmul)

struct CublasLt {
  INGOT_CUBLASLT_FUNCTIONS(INGOT_DECLARE_FUNCTION)
  LibraryInfo info;
};

/// Throws `device_unavailable` where the library is missing.
const CublasLt& cublaslt();

/// One a GPU, for all threads. It is never destroyed, since that would synchronise the whole device.
/// The GPU's context must be current.
cublasLtHandle_t cublaslt_handle(const Gpu& gpu);

void check(cublasStatus_t status, const char* action);

}  // namespace ingot::cuda
