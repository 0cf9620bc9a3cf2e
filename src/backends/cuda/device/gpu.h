#pragma once

#include <map>
#include <mutex>

#include "backends/cuda/driver/resources.h"
#include "plan/plan.h"

namespace ingot::cuda {

/// One GPU and a context on it, which the host's own CUDA calls share. Created once per context, and never destroyed.
class Gpu {
 public:
  /// In the current context if that is on this GPU, and otherwise in the primary one.
  /// Throws `device_unavailable` if there is no such GPU, or it is too old.
  static Gpu& open(int ordinal);

  int ordinal() const { return ordinal_; }
  /// In exclusive-process mode only one process may have a context. So there the primary one lasts only while something
  /// uses it, and a tuning worker can have the GPU in between.
  CudaContext context() const;
  bool is_exclusive() const { return is_exclusive_; }
  /// Without the libraries.
  const Target& hardware() const { return hardware_; }
  size_t cache_bytes() const { return cache_bytes_; }

  /// Equal cubins share a module while anyone holds it.
  std::shared_ptr<const Owned<CUmodule>> load_module(const Bytes& cubin);

 private:
  /// Takes the primary context if `own` is null.
  Gpu(int ordinal, CUcontext own);

  int ordinal_;
  Target hardware_;
  size_t cache_bytes_ = 0;
  bool is_exclusive_;
  CudaContext context_;  // Null if it is leased for each use.
  std::mutex modules_mutex_;
  std::map<std::string, std::weak_ptr<const Owned<CUmodule>>> modules_;
};

int gpu_count();
/// Reads a GPU's properties without starting a context on it. Throws as `Gpu::open` does.
Target describe_gpu(int ordinal);
size_t gpu_memory_bytes(int ordinal);
/// Whether its compute mode is exclusive-process.
bool is_exclusive(int ordinal);
/// Whether this process has opened such a GPU.
bool uses_exclusive_gpu();

}  // namespace ingot::cuda
