#include "backends/cuda/libraries/library.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/driver/release.h"
#include "base/data_type.h"
#include "base/error.h"

namespace ingot::cuda {

std::optional<Error> failure_to_start(const Library& library, const Gpu& gpu) {
  const ContextScope scope(gpu.context());
  try {
    library.start(gpu);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != Code::device_unavailable) throw;
    return error;
  }
}

void refuse_to_start(std::string_view title, const LibraryInfo& info, std::string_view status) {
  fail(Code::device_unavailable,
       Remedy{fmt::format("install the {} for this GPU and CUDA {}: {}", title, library_release(), library_remedy())},
       "{} {} at {} loads, but cannot start ({})", title, info.version, info.path, status);
}

int64_t byte_alignment(const View& view, const Sizes& sizes) {
  return std::gcd(evaluate(view.offset, sizes) * static_cast<int64_t>(size_of(view.element)), int64_t{16});
}

bool is_at_typical_sizes(const Step& step, const StepOptions& options, const Sizes& sizes) {
  const auto same = [&](const Expr& e) {
    return is_known(e, options.typical_sizes) && evaluate(e, options.typical_sizes) == evaluate(e, sizes);
  };
  const auto view_is_same = [&](const View& view) {
    return same(view.offset) && std::ranges::all_of(view.shape, same) && std::ranges::all_of(view.strides, same);
  };
  return std::ranges::all_of(step.inputs, view_is_same) && std::ranges::all_of(step.outputs, view_is_same);
}

Expr pixel_pitch(const View& view) {
  for (size_t axis = view.shape.size() - 1; axis-- > 0;) {
    if (view.shape[axis] != 1) return view.strides[axis];
  }
  return view.shape.back();
}

}  // namespace ingot::cuda
