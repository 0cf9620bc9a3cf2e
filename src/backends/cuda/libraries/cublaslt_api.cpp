#include "backends/cuda/libraries/cublaslt_api.h"

#include "backends/cuda/driver/release.h"
#include "backends/cuda/libraries/library.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

CublasLt open_cublaslt() {
  refuse_if_disabled("cublaslt");
  const SharedLibrary library(fmt::format("libcublasLt.so.{}", library_release()), library_remedy());
  CublasLt table;
  INGOT_CUBLASLT_FUNCTIONS(INGOT_BIND_FUNCTION)
  const size_t version = table.cublasLtGetVersion();
  table.info = {fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100), library.path()};
  return table;
}

}  // namespace

const CublasLt& cublaslt() {
  static const CublasLt* const table = new CublasLt(open_cublaslt());
  return *table;
}

cublasLtHandle_t cublaslt_handle(const Gpu& gpu) {
  static auto* const mutex = new std::mutex;
  static auto* const handles = new std::map<const Gpu*, std::pair<cublasLtHandle_t, CudaContext>>;
  const std::lock_guard lock(*mutex);
  auto& [handle, context] = (*handles)[&gpu];
  if (handle != nullptr) return handle;
  if (const cublasStatus_t status = cublaslt().cublasLtCreate(&handle); status != CUBLAS_STATUS_SUCCESS) {
    handle = nullptr;
    refuse_to_start("cuBLASLt", cublaslt().info, cublaslt().cublasLtGetStatusName(status));
  }
  context = gpu.context();  // It must last as long as the handle.
  return handle;
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const Code code = status == CUBLAS_STATUS_ALLOC_FAILED    ? Code::out_of_memory
                    : status == CUBLAS_STATUS_NOT_SUPPORTED ? Code::unsupported
                                                            : Code::device_failure;
  fail(code, Remedy{"build with --exclude-tactic 'cublaslt/*' to do without it"}, "cuBLASLt cannot {}: {}", action,
       cublaslt().cublasLtGetStatusName(status));
}

}  // namespace ingot::cuda
