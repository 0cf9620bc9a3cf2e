#pragma once

#include <ingot/error.h>

#include "backends/cuda/device/stream_queue.h"

namespace ingot::cuda {

/// An NVIDIA library that offers tactics for some steps. Its tactics' names start with `name` and a slash.
struct Library {
  const char* name;
  const char* title;
  /// Throws `device_unavailable` where the library is missing.
  const LibraryInfo& (*info)();
  /// Throws `device_unavailable` where it loads but cannot work. The GPU's context must be current.
  void (*start)(const Gpu& gpu);

  /// The tactic that leaves the choice to the library's heuristics, if the step suits it. Needs no device.
  std::optional<Tactic> (*default_tactic)(const Step& step);
  /// None if the step does not suit it.
  std::vector<Tactic> (*candidates)(StreamQueue& queue, const Step& step, const StepOptions& options);
  /// The part of the epilogue that `step.tactic` leaves to a kernel of ours. Needs no device.
  Epilogue (*remaining_epilogue)(const Step& step);
  std::unique_ptr<Routine> (*load)(const Step& step, const StepOptions& options);
};

/// GEMMs, and 1x1 convolutions. Of a quantized one it leaves the sums in the workspace; see `quantized_sums_recipe`.
extern const Library cublaslt_library;
/// Convolutions and attention.
extern const Library cudnn_library;

/// A library's plans and descriptors must not be shared between threads, so all of them live in the launch.
template <typename LibraryLaunch>
class LibraryRoutine final : public Routine {
 public:
  LibraryRoutine(Step step, StepOptions options) : step_(std::move(step)), options_(std::move(options)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<LibraryLaunch>(static_cast<StreamQueue&>(queue), step_, options_, sizes);
  }

 private:
  Step step_;
  StepOptions options_;
};

/// Why the library cannot be used on the GPU; nothing if it can.
std::optional<Error> failure_to_start(const Library& library, const Gpu& gpu);
[[noreturn]] void refuse_to_start(std::string_view title, const LibraryInfo& info, std::string_view status);

/// What the address of the view's first element is a multiple of, up to 16 bytes.
int64_t byte_alignment(const View& view, const Sizes& sizes);
/// Whether the step's operands have the shapes that it was tuned for.
bool is_at_typical_sizes(const Step& step, const StepOptions& options, const Sizes& sizes);
/// For a channels-last view: the elements from one position to the next.
Expr pixel_pitch(const View& view);

}  // namespace ingot::cuda
