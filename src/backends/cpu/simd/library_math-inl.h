// The rarer elementary functions, from Highway. It covers only a part of each domain, so the C library takes the other
// lanes. Included after math-inl.h, once for each instruction set, so it has no guard.

#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE::math {

HWY_NOINLINE inline void replace_outside(const float* x, float low, float high, float (*exact)(float), float* y) {
  for (int i = 0; i < lanes; ++i) {
    if (!(x[i] >= low && x[i] <= high)) y[i] = exact(x[i]);
  }
}

/// `y` where x is in [low, high], and `exact(x)` elsewhere.
HWY_INLINE Vector within(Vector x, float low, float high, Vector y, float (*exact)(float)) {
  if (HWY_LIKELY(hn::AllTrue(Floats(), hn::And(x >= splat(low), x <= splat(high))))) return y;
  float arguments[lanes];
  float results[lanes];
  store(x, arguments);
  store(y, results);
  replace_outside(arguments, low, high, exact, results);
  return load(results);
}

/// Keeps the lanes that `within` will replace from overflowing an integer on the way.
HWY_INLINE Vector clamped(Vector x, float low, float high) {
  return hn::IfThenElse(hn::And(x >= splat(low), x <= splat(high)), x, splat(1));
}

HWY_INLINE Vector log(Vector x) {
  constexpr float low = std::numeric_limits<float>::min(), high = 0x1p126F;
  return within(x, low, high, hn::Log(Floats(), clamped(x, low, high)), logf);
}

HWY_INLINE Vector log1p(Vector x) {
  constexpr float low = -0.999F, high = 0x1p126F;
  return within(x, low, high, hn::Log1p(Floats(), clamped(x, low, high)), log1pf);
}

HWY_INLINE Vector expm1(Vector x) {
  constexpr float low = -30, high = 80;
  x = at_least(x, splat(low));
  return within(x, low, high, hn::CopySign(hn::Expm1(Floats(), clamped(x, low, high)), x), expm1f);
}

/// Without fused multiply-adds, the reduction of a large angle loses digits.
constexpr float largest_angle = HWY_NATIVE_FMA ? 30'000 : 100;

HWY_INLINE Vector sin(Vector x) {
  return within(x, -largest_angle, largest_angle, hn::Sin(Floats(), clamped(x, -largest_angle, largest_angle)), sinf);
}

HWY_INLINE Vector cos(Vector x) {
  return within(x, -largest_angle, largest_angle, hn::Cos(Floats(), clamped(x, -largest_angle, largest_angle)), cosf);
}

HWY_INLINE Vector atan(Vector x) {
  constexpr float largest = std::numeric_limits<float>::max();
  return within(x, -largest, largest, hn::Atan(Floats(), clamped(x, -largest, largest)), atanf);
}

}  // namespace ingot::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();
