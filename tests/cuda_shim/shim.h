#pragma once

#include "backends/cuda/generate/recipe.h"
#include "cuda_shim/grid.h"

// Runs the CUDA text of recipes on the host, under AddressSanitizer: one fibre per thread, with real barriers and
// shuffles. device.h lists what kernels and the emulated instructions can call.

namespace ingot::test {

class HostModule;

/// What an H100 is to the compiler, or a GPU like it of another architecture.
Target cuda_target(int architecture = 90);

/// Recipes compiled for the host. A compilation is slow to start, so give it many at once.
/// They share one translation unit, so a source may not define macros for its headers.
class HostRecipes {
 public:
  /// Of a kernel that `KernelWriter` wrote both ways, only the 32-bit one is compiled and run, or only the other.
  explicit HostRecipes(std::vector<cuda::Recipe> recipes, bool prefers_wide = false);

  /// Runs the recipe with that number, and returns 1 after a bad subscript, 2 after an overflow, or else 0.
  /// `buffers` is indexed by `View::buffer`; those of the step's outputs must exist, and are updated.
  ///
  /// Throws if threads deadlock, if the launch is one that CUDA would refuse, or if a kernel never awaits the previous
  /// one. An access that is misaligned, outside a buffer or ahead of that wait ends the test with a report.
  int run(size_t recipe, const Step& step, const Sizes& sizes, std::span<Tensor> buffers,
          SharedFill shared_fill = SharedFill::nan) const;

 private:
  std::vector<cuda::Recipe> recipes_;
  std::shared_ptr<HostModule> module_;
};

}  // namespace ingot::test
