#include "backends/cuda/driver/driver.h"

#include "backends/cuda/driver/release.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

std::string describe_result(const Driver& table, CUresult result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  table.cuGetErrorName(result, &name);
  table.cuGetErrorString(result, &meaning);
  if (name == nullptr || meaning == nullptr) return fmt::format("CUDA error {}", static_cast<int>(result));
  return fmt::format("{} ({})", meaning, name);
}

/// Errors after which CUDA refuses all further work in the process.
bool is_fatal(CUresult result) {
  for (const int code : {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}) {
    if (result == code) return true;
  }
  return false;
}

Driver start_driver() {
  const Remedy remedy{fmt::format("install an NVIDIA driver for CUDA {} or later", oldest_release)};
  const SharedLibrary library("libcuda.so.1", remedy.text + "; in a container, pass the GPU in");
  Driver table;
  table.path = library.path();
  INGOT_BIND_FUNCTION(cuDriverGetVersion)
  table.cuDriverGetVersion(&table.version);
  if (table.version / 1000 < oldest_release) {
    fail(Code::device_unavailable, remedy, "the driver is for CUDA {}", table.version / 1000);
  }
  INGOT_DRIVER_FUNCTIONS(INGOT_BIND_FUNCTION)
  if (const CUresult result = table.cuInit(0); result != CUDA_SUCCESS) {
    fail(Code::device_unavailable, Remedy{"check nvidia-smi and CUDA_VISIBLE_DEVICES"}, "CUDA does not start: {}",
         describe_result(table, result));
  }
  return table;
}

}  // namespace

const Driver& driver() {
  static const Driver* const table = new Driver(start_driver());
  return *table;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const std::string cause = fmt::format("cannot {}: {}", action, describe_result(driver(), result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(Code::out_of_memory, Remedy{"free some GPU memory, or use smaller shapes or fp16"}, "{}", cause);
  }
  if (result == CUDA_ERROR_DEINITIALIZED) fail(Code::shutting_down, "{}", cause);
  if (is_fatal(result)) {
    fail(Code::device_failure, Remedy{"the GPU is lost to this process, so restart it"}, "{}", cause);
  }
  fail(Code::device_failure, "{}", cause);
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "read the GPU's properties");
  return value;
}

int architecture_of(CUdevice device) {
  return attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

}  // namespace ingot::cuda
