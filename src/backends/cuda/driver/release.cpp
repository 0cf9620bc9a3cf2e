#include "backends/cuda/driver/release.h"

#include <algorithm>

#include "backends/cuda/driver/driver.h"
#include "backends/cuda/driver/emulation.h"
#include "backends/cuda/driver/shared_library.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

constexpr int newest_release = 13;

int newest_release_that_runs() {
  try {
    return driver().version / 1000;
  } catch (const Error&) {
    return newest_release;  // Compiling needs no driver.
  }
}

bool has_nvrtc(int release) {
  try {
    return !SharedLibrary(fmt::format("libnvrtc.so.{}", release), {}).path().empty();
  } catch (const Error&) {
    return false;
  }
}

bool some_gpu_needs_cuda_12() {
  try {
    if (const auto emulated = emulated_architecture()) return emulated->number < oldest_architecture_of_cuda_13;
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      CUdevice device = 0;
      check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
      if (architecture_of(device) < oldest_architecture_of_cuda_13) return true;
    }
  } catch (const Error&) {
    return false;  // Opening the GPU reports it.
  }
  return false;
}

int choose_release() {
  const int preferred = some_gpu_needs_cuda_12() ? oldest_release : CUDA_VERSION / 1000;
  const int limit = newest_release_that_runs();
  for (const int release : {preferred, newest_release, oldest_release}) {
    if (release <= limit && has_nvrtc(release)) return release;
  }
  return std::min(preferred, limit);
}

}  // namespace

int library_release() {
  static const int release = choose_release();
  return release;
}

std::string library_remedy(int release) {
  return fmt::format(
      "in a checkout, run `pip install '.[cuda{}]'` for the Python package or `make CUDA=wheels`; or name "
      "the library's folder in INGOT_CUDA_LIBRARY_PATH",
      release);
}

}  // namespace ingot::cuda
