#pragma once

#include <ingot/export.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <string>
#include <vector>

// A CUDA driver for machines without a GPU, and the controls that a test which links it has.
//
// It is as strict and as late as CUDA may be: device memory is host memory that only kernels and copies can touch,
// and work waits in its stream until something synchronises with it. The kernels of several threads take turns.
// Those from the fake NVRTC run through the shim; real cubins load, and do nothing. Once its exit handler has run, any
// call aborts the process.
//
// FAKE_CUDA_DEVICES (1), FAKE_CUDA_ARCHITECTURE (90) and FAKE_CUDA_VERSION (that of cuda.h) describe the machine.
// FAKE_CUDA_EXCLUSIVE names a lock file, and puts the GPUs in exclusive-process mode. With FAKE_CUDA_KERNEL_LOG, each
// kernel takes half a second, and appends "(" to that file when it starts and ")" when it ends.

namespace ingot::fake_cuda {

/// What the fake NVRTC puts before the source, to make a cubin.
constexpr std::string_view source_marker = "// A cubin for the fake driver.\n";

/// Calls of one function, such as "cuMemAlloc", since the last `reset`; of all functions if the name is empty.
INGOT_API int64_t calls(const std::string& function = {});
/// Kernels that have run since then, in graphs or not.
INGOT_API int64_t kernels_run();
/// The kind of each allocation, stream, event, module and graph that exists.
INGOT_API std::vector<std::string> live_resources();
/// What callers did wrong since the last `reset`. Each is also printed.
INGOT_API std::vector<std::string> misuses();

enum class Failure {
  allocation,   ///< Counts only calls that allocate, and one of them runs out of memory.
  once,         ///< One call fails. A release or a wait still has its effect.
  lose_device,  ///< As after an illegal address: that call and every later one fails.
};

/// Arranges for a failure after `delay` more calls. Entering a context never fails: nothing could be released then.
INGOT_API void inject(Failure failure, int64_t delay);
/// The function that met the failure; empty while none has.
INGOT_API std::string failed_call();
/// Invalidates every capture that begins from now on, as a careless thread of the host might.
INGOT_API void break_captures();

/// Ends all injected failures, and clears the counts and the misuses.
INGOT_API void reset();

}  // namespace ingot::fake_cuda
