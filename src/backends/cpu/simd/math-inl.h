// Elementary functions of vectors, good to a few units in the last place. NaN gives NaN. The polynomials are minimax
// fits. Included after vectors-inl.h, once for each instruction set, so it has no guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE::math {

constexpr float log2_of_e = 1.44269504F;
constexpr float root_of_2 = 1.41421356F;
/// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
constexpr float rounder = 0x1.8p23F;

template <typename... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

// These two keep a NaN in x. Highway's Min and Max do so on x86 for their second operand, and nowhere else for sure.
HWY_INLINE Vector at_least(Vector x, Vector bound) {
  return HWY_ARCH_X86 && lanes > 1 ? hn::Max(bound, x) : hn::IfThenElse(x < bound, bound, x);
}

HWY_INLINE Vector at_most(Vector x, Vector bound) {
  return HWY_ARCH_X86 && lanes > 1 ? hn::Min(bound, x) : hn::IfThenElse(x > bound, bound, x);
}

HWY_INLINE Vector max(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}

HWY_INLINE Vector min(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

/// 2^n for `rounder + n`, where n is in [-126, 127]. -127 gives 0.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Words(), rounded) + hn::Set(Words(), 127)));
}

/// e^x / 2^n, for the n nearest to x / ln 2.
HWY_INLINE Vector exp_mantissa(Vector x, Vector n) {
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  return polynomial(r, 1, 1, 0.49999994F, 0.166665211F, 0.0416683964F, 0.00836872309F, 0.00138138968F);
}

HWY_INLINE Vector exp(Vector x) {
  x = at_most(at_least(x, splat(-105)), splat(89));
  const Vector n = hn::MulAdd(x, splat(log2_of_e), splat(rounder)) - splat(rounder);
#if HWY_TARGET == HWY_AVX3
  return Vector{_mm512_scalef_ps(exp_mantissa(x, n).raw, n.raw)};
#else
  // Two factors reach the subnormals and infinity, which one cannot.
  const Vector half = hn::MulAdd(n, splat(0.5F), splat(rounder));
  const Vector rest = n - (half - splat(rounder)) + splat(rounder);
  return exp_mantissa(x, n) * power_of_two(half) * power_of_two(rest);
#endif
}

/// For x <= 0. Results below 2^-126.5 become 0.
HWY_INLINE Vector exp_of_negative(Vector x) {
  x = at_least(x, splat(-88));
  const Vector rounded = hn::MulAdd(x, splat(log2_of_e), splat(rounder));
  return exp_mantissa(x, rounded - splat(rounder)) * power_of_two(rounded);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x > splat(0), splat(1), small) / (splat(1) + small);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = x * x;
  const Vector series = polynomial(square, -0.333332837F, 0.133314908F, -0.0537434965F, 0.0206505768F, -0.00571703399F);
  const Vector small = exp_of_negative(size * splat(-2));
  const Vector far = (splat(1) - small) / (splat(1) + small);
  return hn::CopySign(hn::IfThenElse(size < splat(0.625F), hn::MulAdd(series * square, size, size), far), x);
}

/// erfc(t / sqrt 2) for t >= 0, to within 2e-7. It is 0 from where it would vanish beside 1.
HWY_INLINE Vector normal_tails(Vector t) {
  const Vector exponent = t * polynomial(t, -1.15110946F, -0.459161311F, -0.0526632108F, 0.00733137876F,
                                         -0.000356616802F, -9.11801835e-05F, 1.88773865e-05F, -1.10602298e-06F);
  const Vector rounded = exponent + splat(rounder);
  const Vector mantissa = polynomial(exponent - (rounded - splat(rounder)), 1, 0.693147004F, 0.240222424F,
                                     0.0555073507F, 0.00967152137F, 0.00132642547F);
  return hn::IfThenZeroElse(t > splat(6.5F), mantissa * power_of_two(rounded));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near = size * polynomial(x * x, 1.12837911F, -0.3761262F, 0.112833932F, -0.0268354341F, 0.00511598215F,
                                        -0.000676109688F);
  const Vector far = splat(1) - normal_tails(size * splat(root_of_2));
  return hn::CopySign(hn::IfThenElse(size < splat(0.75F), near, far), x);
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = splat(0.5F) * normal_tails(hn::Abs(x));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  return x * sigmoid(x * polynomial(x * x, 1.59576912F, 0.0713548163F));
}

template <Activation::Kind kind>
HWY_INLINE Vector activate(Vector x, const Activation& how) {
  using Kind = Activation::Kind;
  switch (kind) {
    case Kind::none: break;
    case Kind::relu: return at_least(x, splat(0));
    case Kind::leaky_relu: return hn::IfThenElse(x < splat(0), x * splat(how.alpha), x);
    case Kind::clip: return at_most(at_least(x, splat(how.alpha)), splat(how.beta));
    case Kind::sigmoid: return sigmoid(x);
    case Kind::tanh: return tanh(x);
    case Kind::silu: return x * sigmoid(x);
    case Kind::hard_swish: return x * at_most(at_least(polynomial(x, 0.5F, 1.0F / 6), splat(0)), splat(1));
    case Kind::gelu: return gelu(x);
    case Kind::gelu_tanh: return gelu_tanh(x);
  }
  return x;
}

}  // namespace ingot::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();
