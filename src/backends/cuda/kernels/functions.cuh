#pragma once

#include "fast_math.cuh"

// The scalar functions of graph/function.h, by the same names, on the types that registers have.

template <typename T>
constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <typename T>
constexpr bool is_signed = T(-1) < T(0);

namespace fn {

/// The type in which arithmetic on `T` wraps.
template <typename T>
using Wrapping = Choose<is_real<T>, T, Choose<sizeof(T) == 8, u64, u32>>;

#define INGOT_FROM_LIBM(name, libm)    \
  INGOT_DEVICE float name(float x) {   \
    return ::libm##f(x);               \
  }                                    \
  INGOT_DEVICE double name(double x) { \
    return ::libm(x);                  \
  }

INGOT_FROM_LIBM(abs, fabs)
INGOT_FROM_LIBM(floor, floor)
INGOT_FROM_LIBM(ceil, ceil)
INGOT_FROM_LIBM(round, rint)
INGOT_FROM_LIBM(sqrt, sqrt)
INGOT_FROM_LIBM(rsqrt, rsqrt)
INGOT_FROM_LIBM(exp, exp)
INGOT_FROM_LIBM(expm1, expm1)
INGOT_FROM_LIBM(log, log)
INGOT_FROM_LIBM(log1p, log1p)
INGOT_FROM_LIBM(sin, sin)
INGOT_FROM_LIBM(cos, cos)
INGOT_FROM_LIBM(tan, tan)
INGOT_FROM_LIBM(asin, asin)
INGOT_FROM_LIBM(acos, acos)
INGOT_FROM_LIBM(atan, atan)
INGOT_FROM_LIBM(sinh, sinh)
INGOT_FROM_LIBM(cosh, cosh)
INGOT_FROM_LIBM(tanh, tanh)
INGOT_FROM_LIBM(asinh, asinh)
INGOT_FROM_LIBM(acosh, acosh)
INGOT_FROM_LIBM(atanh, atanh)
INGOT_FROM_LIBM(erf, erf)
#undef INGOT_FROM_LIBM

template <typename T>
INGOT_DEVICE T neg(T x) {
  return T(-Wrapping<T>(x));
}

template <typename T>
INGOT_DEVICE T abs(T x) {
  return x < 0 ? neg(x) : x;
}

template <typename T>
INGOT_DEVICE T sign(T x) {
  return x != x ? x : T((x > 0) - (x < 0));
}

template <typename T>
INGOT_DEVICE T add(T a, T b) {
  return T(Wrapping<T>(a) + Wrapping<T>(b));
}

template <typename T>
INGOT_DEVICE T sub(T a, T b) {
  return T(Wrapping<T>(a) - Wrapping<T>(b));
}

template <typename T>
INGOT_DEVICE T mul(T a, T b) {
  return T(Wrapping<T>(a) * Wrapping<T>(b));
}

template <typename T>
INGOT_DEVICE T div(T a, T b) {
  if constexpr (!is_real<T>) {
    if (b == 0) return 0;
    if (is_signed<T> && b == T(-1)) return neg(a);
  }
  return T(a / b);
}

template <typename T>
INGOT_DEVICE T fmod(T a, T b) {
  if constexpr (is_same<T, float>) {
    return ::fmodf(a, b);
  } else if constexpr (is_same<T, double>) {
    return ::fmod(a, b);
  } else {
    return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
  }
}

template <typename T>
INGOT_DEVICE T mod(T a, T b) {
  const T remainder = fn::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? add(remainder, b) : remainder;
}

template <typename T>
INGOT_DEVICE T pow(T base, T exponent) {
  if constexpr (is_same<T, float>) {
    return ::powf(base, exponent);
  } else if constexpr (is_same<T, double>) {
    return ::pow(base, exponent);
  } else {
    if (exponent < 0 && base != 1 && base != T(-1)) return 0;
    T power = 1;
    for (Unsigned<T> bits = exponent; bits != 0; bits /= 2, base = mul(base, base)) {
      if (bits % 2 == 1) power = mul(power, base);
    }
    return power;
  }
}

template <typename T>
INGOT_DEVICE T min(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_same<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return b != b || b < a ? b : a;
}

template <typename T>
INGOT_DEVICE T max(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_same<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return b != b || b > a ? b : a;
}

template <typename T>
INGOT_DEVICE T relu(T x) {
  return x < 0 ? T(0) : x;
}

template <typename T>
INGOT_DEVICE T sigmoid(T x) {
  return 1 / (1 + fn::exp(-x));
}

INGOT_DEVICE float gelu(float x) {
  return 0.5F * x * (1 + ::erff(x * 0.70710678F));
}

INGOT_DEVICE double gelu(double x) {
  return 0.5 * x * ::erfc(x * -0.70710678118654752);
}

/// The tanh form of GELU is x times the sigmoid of this.
template <typename T>
INGOT_DEVICE T gelu_logit(T x) {
  return x * (T(1.5957691216057308) + T(0.071354816272600248) * x * x);
}

template <typename T>
INGOT_DEVICE T gelu_tanh(T x) {
  return x * sigmoid(gelu_logit(x));
}

template <typename T>
INGOT_DEVICE T bit_not(T x) {
  if constexpr (is_same<T, bool>) {
    return !x;
  } else {
    return T(~x);
  }
}

template <typename T>
INGOT_DEVICE T bit_and(T a, T b) {
  return T(a & b);
}

template <typename T>
INGOT_DEVICE T bit_or(T a, T b) {
  return T(a | b);
}

template <typename T>
INGOT_DEVICE T bit_xor(T a, T b) {
  return T(a ^ b);
}

template <typename T>
INGOT_DEVICE T shift_left(T x, T count) {
  return Unsigned<T>(count) >= 8 * sizeof(T) ? T(0) : T(Wrapping<T>(x) << count);
}

template <typename T>
INGOT_DEVICE T shift_right(T x, T count) {
  return Unsigned<T>(count) >= 8 * sizeof(T) ? T(x < 0 ? -1 : 0) : T(x >> count);
}

template <typename T>
INGOT_DEVICE bool equal(T a, T b) {
  return a == b;
}

template <typename T>
INGOT_DEVICE bool less(T a, T b) {
  return a < b;
}

template <typename T>
INGOT_DEVICE bool less_equal(T a, T b) {
  return a <= b;
}

template <typename T>
INGOT_DEVICE T select(bool condition, T then, T otherwise) {
  return condition ? then : otherwise;
}

/// `To` is an element type. A float becomes an integer by saturating to 64 bits and then wrapping.
template <typename To, typename From>
INGOT_DEVICE Widened<To> cast(From x) {
  if constexpr (is_same<To, b8>) {
    return x != 0;
  } else if constexpr (is_short_float<To>) {
    return widen(narrow<To>(float(x)));
  } else if constexpr (is_real<From> && !is_real<To>) {
    if (is_same<To, u64> && x >= From(0x1p63) && x < From(0x1p64)) return To(u64(x));
    if (x >= From(0x1p63)) return To(~0ULL >> 1);
    if (x <= From(-0x1p63)) return To(1ULL << 63);
    return x != x ? To(0) : To(i64(x));
  } else {
    return To(x);
  }
}

/// Both are element types.
template <typename To, typename From>
INGOT_DEVICE Widened<To> bitcast(Widened<From> x) {
  return widen(bit_cast<To>(narrow<From>(x)));
}

}  // namespace fn

/// Approximations within about 1e-6, for results stored in 16 bits or fewer, where the exact forms would make the
/// kernel compute-bound.
namespace fast {

INGOT_DEVICE float exp(float x) {
  return fast_exp2(log2_e * x);
}

/// For a positive constant divisor: multiplies by the reciprocal and refines once, without a branch.
INGOT_DEVICE float div(float a, float b) {
  const float reciprocal = 1 / b;
  const float quotient = a * reciprocal;
  return ::fabsf(quotient) < 0x1p127F ? ::fmaf(-::fmaf(quotient, b, -a), reciprocal, quotient) : quotient;
}

INGOT_DEVICE float sigmoid(float x) {
  return fast_sigmoid(x);
}

INGOT_DEVICE float gelu(float x) {
  return fast_gelu(x);
}

INGOT_DEVICE float gelu_tanh(float x) {
  return x * fast_sigmoid(fn::gelu_logit(x));
}

}  // namespace fast

// The reductions, as template arguments. They have the names of `Reduction` in the graph.

struct Sum {
  template <typename T>
  static INGOT_DEVICE T combine(T a, T b) {
    return fn::add(a, b);
  }
};

struct Product {
  template <typename T>
  static INGOT_DEVICE T combine(T a, T b) {
    return fn::mul(a, b);
  }
};

struct Min {
  template <typename T>
  static INGOT_DEVICE T combine(T a, T b) {
    return fn::min(a, b);
  }
};

struct Max {
  template <typename T>
  static INGOT_DEVICE T combine(T a, T b) {
    return fn::max(a, b);
  }
};
