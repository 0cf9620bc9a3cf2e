#include "backends/cuda/driver/release.h"

#include <algorithm>

#include "backends/cuda/driver/driver.h"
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

int choose_release() {
  constexpr int of_headers = CUDA_VERSION / 1000;
  const int limit = newest_release_that_runs();
  for (const int release : {of_headers, newest_release, oldest_release}) {
    if (release <= limit && has_nvrtc(release)) return release;
  }
  return std::min(of_headers, limit);
}

}  // namespace

int library_release() {
  static const int release = choose_release();
  return release;
}

std::string library_remedy() {
  return fmt::format(
      "in a checkout, run `pip install '.[cuda{}]'` for the Python package or `make CUDA=wheels`; or name "
      "the library's folder in INGOT_CUDA_LIBRARY_PATH",
      library_release());
}

}  // namespace ingot::cuda
