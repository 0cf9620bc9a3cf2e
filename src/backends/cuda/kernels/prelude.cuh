#pragma once

// What every kernel of ours includes. NVRTC has no headers, so nothing here comes from the CUDA toolkit. Tests compile
// kernels as host C++ with INGOT_HOST defined, so all inline PTX has a host emulation.

#define INGOT_DEVICE __device__ __forceinline__

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// Floats of 16 and 8 bits are storage only: arithmetic is in float.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
/// E4M3, which has no infinity.
struct f8 {
  u8 bits;
};
/// A boolean in memory, where a caller's bytes may hold more than 0 and 1.
struct b8 {
  u8 bits;
};

template <typename A, typename B>
constexpr bool is_same = false;
template <typename T>
constexpr bool is_same<T, T> = true;
template <typename T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <typename T>
constexpr bool is_short_float = is_half<T> || is_same<T, f8>;

template <bool condition, typename Then, typename Otherwise>
struct Choice {
  using Type = Then;
};
template <typename Then, typename Otherwise>
struct Choice<false, Then, Otherwise> {
  using Type = Otherwise;
};
template <bool condition, typename Then, typename Otherwise>
using Choose = typename Choice<condition, Then, Otherwise>::Type;

/// The unsigned type as wide as `T`.
template <typename T>
using Unsigned = Choose<sizeof(T) == 8, u64, Choose<sizeof(T) == 4, u32, Choose<sizeof(T) == 2, u16, u8>>>;
/// What a register holds for an element of type `T`.
template <typename T>
using Widened = Choose<is_short_float<T>, float, Choose<is_same<T, b8>, bool, T>>;

template <typename To, typename From>
INGOT_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Conversions. They round to nearest even; those to f8 saturate, and keep NaN.

/// Two f8, `low` at the lower address.
INGOT_DEVICE u16 pack_f8(float low, float high) {
#if __CUDA_ARCH__ >= 890
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto code = [](float value) {
    const u32 magnitude = bit_cast<u32>(value) & 0x7fffffff;
    const u32 normal = (magnitude - 0x3c000000 + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
    const u32 subnormal = bit_cast<u32>(bit_cast<float>(magnitude) + 0x1p14F) & 0xf;
    const u32 finite = magnitude < 0x3c800000 ? subnormal : normal < 0x7e ? normal : 0x7e;
    return (value != value ? 0x7f : finite) | (bit_cast<u32>(value) >> 24 & 0x80);
  };
  return u16(code(low) | code(high) << 8);
#endif
}

/// The nearest i8 or u8; NaN gives 0.
template <typename T>
INGOT_DEVICE T saturate(float value) {
#ifdef INGOT_HOST
  constexpr float low = is_same<T, i8> ? -128 : 0;
  return value != value ? T(0) : T(rintf(value < low ? low : value > low + 255 ? low + 255 : value));
#else
  i32 whole;
  if constexpr (is_same<T, i8>) {
    asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(whole) : "f"(value));
  } else {
    asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(whole) : "f"(value));
  }
  return T(whole);
#endif
}

template <typename T>
INGOT_DEVICE Widened<T> widen(T element) {
  if constexpr (is_same<T, f16>) {
#ifdef INGOT_HOST
    return shim::float_from_half(element.bits);
#else
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
#endif
  } else if constexpr (is_same<T, bf16>) {
    return bit_cast<float>(u32(element.bits) << 16);
  } else if constexpr (is_same<T, f8>) {
#if __CUDA_ARCH__ >= 890
    u32 halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(element.bits)));
    return widen(f16{u16(halves)});
#else
    // Read as an f16, the shifted bits give 1/256 of the value, subnormals included.
    const u32 magnitude = element.bits & 0x7f;
    return 256 * widen(f16{u16((element.bits & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7))});
#endif
  } else if constexpr (is_same<T, b8>) {
    return element.bits != 0;
  } else {
    return element;
  }
}

template <typename T>
INGOT_DEVICE T narrow(Widened<T> value) {
  if constexpr (is_same<T, f16>) {
#ifdef INGOT_HOST
    return {shim::half_from_float(value)};
#else
    f16 element;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(element.bits) : "f"(value));
    return element;
#endif
  } else if constexpr (is_same<T, bf16>) {
#if __CUDA_ARCH__ >= 800
    bf16 element;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(element.bits) : "f"(value));
    return element;
#else
    const u32 word = bit_cast<u32>(value);
    return {u16((value != value ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16)};
#endif
  } else if constexpr (is_same<T, f8>) {
    return {u8(pack_f8(value, 0))};
  } else {
    return T{value};
  }
}

/// Two 16-bit floats in a word, `low` at the lower address.
template <typename T>
INGOT_DEVICE u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 word;
  if constexpr (is_same<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return narrow<T>(low).bits | u32(narrow<T>(high).bits) << 16;
#endif
}

// Vector accesses. `N` is a power of two, and the address a multiple of the vector's size or of 16 bytes.

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T lanes[N];

  INGOT_DEVICE T& operator[](int lane) { return lanes[lane]; }
  INGOT_DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

/// `N` elements of type `T` as whole words, which the compiler moves with the widest instructions.
template <typename T, int N>
using Words = Choose<(sizeof(T) < 4 && sizeof(T) * N >= 4), Vector<u32, (sizeof(T) * N + 3) / 4>, Vector<T, N>>;

template <int N, typename T>
INGOT_DEVICE Vector<T, N> load(const T* address) {
  const Words<T, N> words = *reinterpret_cast<const Words<T, N>*>(address);
  return bit_cast<Vector<T, N>>(words);
}

template <typename T, int N>
INGOT_DEVICE void store(T* address, const Vector<T, N>& elements) {
  *reinterpret_cast<Words<T, N>*>(address) = bit_cast<Words<T, N>>(elements);
}

template <typename T, int N>
INGOT_DEVICE Vector<T, N> narrow(const Widened<T> (&values)[N]) {
  if constexpr (is_half<T> && N > 1) {
    Vector<u32, N / 2> words;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) words[i] = pack<T>(values[2 * i], values[2 * i + 1]);
    return bit_cast<Vector<T, N>>(words);
  } else if constexpr (is_same<T, f8> && N > 1) {
    Vector<u16, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = pack_f8(values[2 * i], values[2 * i + 1]);
    return bit_cast<Vector<T, N>>(pairs);
  } else {
    Vector<T, N> elements;
#pragma unroll
    for (int i = 0; i < N; ++i) elements[i] = narrow<T>(values[i]);
    return elements;
  }
}

INGOT_DEVICE void prefetch(const void* address) {
#ifndef INGOT_HOST
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

// Index arithmetic. A divisor is never negative, and is zero only where the result is not used.

template <typename A, typename B>
INGOT_DEVICE auto least(A a, B b) {
  return a < b ? a : b;
}

/// The piece of work, of `count`, that comes at `index` in the kernel's direction.
INGOT_DEVICE int in_direction(int backwards, int index, int count) {
  return backwards != 0 ? count - 1 - index : index;
}

template <typename A, typename B>
INGOT_DEVICE auto most(A a, B b) {
  return a < b ? b : a;
}

/// For a dividend that is not negative, where unsigned division is the cheaper one.
template <typename A, typename B>
INGOT_DEVICE auto udiv(A a, B b) {
  using T = decltype(a + b);
#ifdef INGOT_HOST
  if (b == 0) return T(-1);
#endif
  return T(Unsigned<T>(a) / Unsigned<T>(b));
}

template <typename A, typename B>
INGOT_DEVICE auto umod(A a, B b) {
  using T = decltype(a + b);
#ifdef INGOT_HOST
  if (b == 0) return T(-1);
#endif
  return T(Unsigned<T>(a) % Unsigned<T>(b));
}

template <typename A, typename B>
INGOT_DEVICE auto floor_div(A a, B b) {
  const A flip = a < 0 ? -1 : 0;
  return udiv(a ^ flip, b) ^ flip;
}

template <typename A, typename B>
INGOT_DEVICE auto floor_mod(A a, B b) {
  return a - floor_div(a, b) * b;
}

// Shuffles, of any scalar. Every thread of the warp that has not returned takes part.

template <typename T>
INGOT_DEVICE T shuffle(T value, int lane) {
#ifdef INGOT_HOST
  return shim::exchange<32>(value)[lane % 32];
#else
  if constexpr (sizeof(T) < 4) {
    return T(__shfl_sync(~0U, int(value), lane));
  } else {
    return __shfl_sync(~0U, value, lane);
  }
#endif
}

template <typename T>
INGOT_DEVICE T shuffle_xor(T value, int mask) {
#ifdef INGOT_HOST
  return shuffle(value, shim::lane() ^ mask);
#else
  if constexpr (sizeof(T) < 4) {
    return T(__shfl_xor_sync(~0U, int(value), mask));
  } else {
    return __shfl_xor_sync(~0U, value, mask);
  }
#endif
}

// Programmatic dependent launch (PDL). Do not read what the previous kernel wrote through a `const __restrict__`
// pointer: the compiler assumes that such memory is constant, and may move the read above the wait.

/// Returns once the previous kernel has finished and its writes can be seen.
INGOT_DEVICE void await_previous_kernel() {
#ifdef INGOT_HOST
  shim::await_previous_kernel();
#elif __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, and run up to its wait, once every block has called this or ended.
INGOT_DEVICE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The block's dynamic shared memory. It is aligned to 1024 bytes in a kernel that has no static shared memory.
template <typename T = u8>
INGOT_DEVICE T* dynamic_shared() {
#ifdef INGOT_HOST
  return static_cast<T*>(shim::dynamic_shared());
#else
  extern __shared__ __align__(1024) u8 dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
#endif
}

/// The 32-bit shared-space address that PTX instructions take.
INGOT_DEVICE u32 shared_address(const void* pointer) {
#ifdef INGOT_HOST
  return shim::shared_address(pointer);
#else
  return u32(__cvta_generic_to_shared(pointer));
#endif
}

/// The parameter for a `TensorMap` argument: `const __grid_constant__ TensorMap map`.
#ifdef INGOT_HOST
using TensorMap = shim::TensorMap;
#else
struct alignas(64) TensorMap {
  u64 opaque[16];
};
#endif
