#include "faulty/gpu_faults.h"

#include "base/error.h"

#ifdef INGOT_HAS_CUDA
#include "backends/cuda/device/recipe_routine.h"
#include "backends/cuda/device/stream_queue.h"
#include "backends/cuda/driver/nvrtc.h"
#endif

namespace ingot::test {

#ifdef INGOT_HAS_CUDA

namespace {

constexpr const char* faulty_kernels = R"cuda(#include "prelude.cuh"
#ifdef INGOT_HOST
  extern "C" unsigned sleep(unsigned seconds);
#endif

extern "C" __global__ void hang(int seconds) {
  await_previous_kernel();
#ifdef INGOT_HOST
  sleep(seconds);
#else
  u64 start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < seconds * 1000000000ull);
#endif
}

extern "C" __global__ void poison(int address) {
  await_previous_kernel();
#ifdef INGOT_HOST
  shim::fail("it wrote to an illegal address");
#else
  *reinterpret_cast<volatile int*>(static_cast<u64>(address)) = 1;
#endif
}
)cuda";

}  // namespace

std::shared_ptr<void> launch_on_gpu(GpuFault fault, Queue& queue) {
  constexpr int seconds = 9;
  constexpr int unmapped_address = 256;
  cuda::Gpu& gpu = static_cast<cuda::StreamQueue&>(queue).gpu();
  const cuda::KernelCall call = {.entry = fault == GpuFault::hang ? "hang" : "poison",
                                 .threads = 1,
                                 .arguments = {cuda::Integer{fault == GpuFault::hang ? seconds : unmapped_address}}};
  const std::shared_ptr<Routine> routine = cuda::load_recipe(
      gpu, {faulty_kernels, {call}}, cuda::compile_cubin(faulty_kernels, gpu.hardware().architecture));
  routine->prepare(queue, {})->run({});
  return routine;
}

#else

std::shared_ptr<void> launch_on_gpu(GpuFault /*fault*/, Queue& /*queue*/) {
  fail(Code::device_unavailable, "this build has no CUDA back end");
}

#endif

}  // namespace ingot::test
