#pragma once

// Comes before every kernel that the shim compiles, and stands in for what NVRTC provides.
// It includes no header, since kernels are compiled while tests run.

namespace shim {

struct Dim3 {
  unsigned x = 1, y = 1, z = 1;
};

/// The TMA descriptor, as the emulation reads it. Axes run from the innermost; elements have 16 bits.
struct alignas(64) TensorMap {
  const char* address;
  long long byte_strides[5];  ///< The first is 2.
  unsigned shape[5];
  unsigned box[5];
  unsigned steps[5];
  short lower_corner[3];
  short upper_corner[3];
  unsigned char rank;
  unsigned char swizzle_bytes;
  bool is_im2col;
  bool counts_floats;  ///< In a kernel's innermost coordinate, as for TF32.
};

static_assert(sizeof(TensorMap) == 128);

/// The running thread, and what it can ask of the scheduler.
struct Runtime {
  Dim3 thread_index, block_index, block_size, grid_size;
  int cluster_rank = 0;
  char* const* shared = nullptr;  ///< The dynamic shared memory of each block of the cluster.

  const void* (*exchange)(int threads, const void* mine, int bytes) = nullptr;
  void (*barrier)(int id, int threads, bool waits) = nullptr;
  void (*cluster_barrier)() = nullptr;
  void (*yield)() = nullptr;
  void (*await_previous_kernel)() = nullptr;
  void (*fail)(const char* message) = nullptr;
  float (*float_from_half)(unsigned short bits) = nullptr;
  unsigned short (*half_from_float)(float value) = nullptr;
};

/// A kernel, called as the driver calls one: with the address of each argument.
struct Entry {
  void (*call)(void* const* arguments);
  const int* parameter_bytes;  ///< Ends with 0.
};

#ifdef INGOT_HOST

inline const Runtime* runtime;

inline int lane() {
  return runtime->thread_index.x % 32;
}

/// Waits for the `threads` (32 or 128) of this warp or warpgroup, and returns what each of them passed.
/// The result lasts until this thread's next exchange of that width. Threads that have returned are not waited for.
template <int threads, typename T>
const T* exchange(const T& mine) {
  return static_cast<const T*>(runtime->exchange(threads, &mine, sizeof(T)));
}

/// `bar.sync` and `bar.arrive`, for ids 1 to 15.
inline void barrier_sync(int id, int threads) {
  runtime->barrier(id, threads, true);
}
inline void barrier_arrive(int id, int threads) {
  runtime->barrier(id, threads, false);
}

/// The blocks of a cluster run together, and must use dynamic shared memory only.
inline void cluster_sync() {
  runtime->cluster_barrier();
}
inline int cluster_rank() {
  return runtime->cluster_rank;
}

/// Lets the other threads run; call it in a loop that polls. A loop that nothing ends fails the launch.
inline void yield() {
  runtime->yield();
}

/// Fails the launch, and does not return.
inline void fail(const char* message) {
  runtime->fail(message);
}

inline void* dynamic_shared() {
  return runtime->shared[cluster_rank()];
}
inline unsigned shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - runtime->shared[cluster_rank()] + 1024;
}
/// The inverse of `shared_address`, in the given block of the cluster.
inline char* shared_pointer(unsigned address, int rank = cluster_rank()) {
  return runtime->shared[rank] + address - 1024;
}

inline void await_previous_kernel() {
  runtime->await_previous_kernel();
}
inline float float_from_half(unsigned short bits) {
  return runtime->float_from_half(bits);
}
inline unsigned short half_from_float(float value) {
  return runtime->half_from_float(value);
}

template <auto kernel, typename = decltype(kernel)>
struct Caller;

template <auto kernel, typename... Parameters>
struct Caller<kernel, void (*)(Parameters...)> {
  template <typename... Values>
  struct InOrder {  // Braces evaluate from left to right, which a call does not.
    InOrder(const Values&... values) { kernel(values...); }
  };
  static void call(void* const* arguments) { InOrder<Parameters...>{*static_cast<Parameters*>(*arguments++)...}; }
  static constexpr int parameter_bytes[] = {sizeof(Parameters)..., 0};
  static constexpr Entry entry = {call, parameter_bytes};
};

#endif

}  // namespace shim

#ifdef INGOT_HOST

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (shim::runtime->thread_index)
#define blockIdx (shim::runtime->block_index)
#define blockDim (shim::runtime->block_size)
#define gridDim (shim::runtime->grid_size)
#define memcpy __builtin_memcpy

inline void __syncthreads() {
  shim::runtime->barrier(0, 0, true);
}
inline int __ffs(unsigned bits) {
  return __builtin_ffs(static_cast<int>(bits));
}

inline void __syncwarp() {
  shim::exchange<32>(char{});
}
inline void __threadfence() {}

// Threads take turns, so every step is atomic.
template <typename T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address += value;
  return old;
}

template <typename T>
T atomicMax(T* address, T value) {
  const T old = *address;
  if (value > old) *address = value;
  return old;
}

#define INGOT_UNARY(name)                  \
  extern "C" float name##f(float) throw(); \
  extern "C" double name(double) throw();
#define INGOT_BINARY(name)                        \
  extern "C" float name##f(float, float) throw(); \
  extern "C" double name(double, double) throw();
// clang-format off
INGOT_UNARY(fabs) INGOT_UNARY(floor) INGOT_UNARY(ceil) INGOT_UNARY(rint) INGOT_UNARY(sqrt) INGOT_UNARY(exp)
INGOT_UNARY(exp2) INGOT_UNARY(expm1) INGOT_UNARY(log) INGOT_UNARY(log2) INGOT_UNARY(log1p) INGOT_UNARY(sin)
INGOT_UNARY(cos) INGOT_UNARY(tan) INGOT_UNARY(asin) INGOT_UNARY(acos) INGOT_UNARY(atan) INGOT_UNARY(sinh)
INGOT_UNARY(cosh) INGOT_UNARY(tanh) INGOT_UNARY(asinh) INGOT_UNARY(acosh) INGOT_UNARY(atanh) INGOT_UNARY(erf)
INGOT_UNARY(erfc) INGOT_BINARY(pow) INGOT_BINARY(fmod) INGOT_BINARY(fmin) INGOT_BINARY(fmax) INGOT_BINARY(copysign)
extern "C" float fmaf(float, float, float) throw();
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
// clang-format on

#endif
