// A short DFT is a MatMul with the DFT matrix. A long one is split into short ones by Cooley-Tukey, and one whose
// length has a large prime factor, or is not known, is first made a convolution by Bluestein's algorithm.

#include "import/array/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/array/control.h"
#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// Up to this length one GEMM beats several passes over memory.
constexpr int64_t longest_direct = 1024;
constexpr int64_t preferred_radix = 64;
/// Four stages of this radix cover twice the largest size.
constexpr int64_t largest_radix = 256;

struct Complex {
  Array real;
  Array imaginary = {};  ///< Absent where it is 0.
};

template <typename Transform>
Complex each_part(const Complex& z, const Transform& transform) {
  return {transform(z.real), z.imaginary ? transform(z.imaginary) : Array()};
}

/// `b` has both parts.
template <typename Product>
Complex complex_product(const Complex& a, const Complex& b, const Product& times) {
  const Complex of_real = {times(a.real, b.real), times(a.real, b.imaginary)};
  if (!a.imaginary) return of_real;
  return {of_real.real - times(a.imaginary, b.imaginary), of_real.imaginary + times(a.imaginary, b.real)};
}

Complex multiply(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](const Array& x, const Array& y) { return x * y; });
}

/// exp(sign 2 pi i powers / order). The powers are reduced as integers, so large ones lose no accuracy.
Complex roots_of_unity(const Array& powers, const Expr& order, int sign, DataType type) {
  const Array phases = powers % order;
  const Array angles = cast(phases, DataType::float64) * (sign * 2 * std::numbers::pi) / order;
  // These must be exactly 0, or the rounding of pi would give a real bin a phase.
  const Array sine = where(equal(phases * 2 % order, 0), 0, apply(Function::sin, angles));
  return {cast(apply(Function::cos, angles), type), cast(sine, type)};
}

/// The first rows and columns of the DFT matrix of that order.
Complex dft_matrix(const Array& like, const Expr& rows, const Expr& columns, const Expr& order, int sign) {
  Emitter& emitter = like.emitter();
  return roots_of_unity(unsqueeze(emitter.arange(rows), 1) * emitter.arange(columns), order, sign, like.type());
}

Complex resized(const Complex& z, const Expr& length) {
  return each_part(z, [&](const Array& x) {
    const Dims shape = with_dim(x.shape(), -1, length);
    const Position at = identity_position(shape);
    return reindex(x, shape, {at, {x.dim(-1) - 1 - at.back()}, 0});
  });
}

// Each of these transforms the last axis, which is at most `length` long, and gives the first `bins` bins.

Complex direct(const Complex& z, const Expr& length, const Expr& bins, int sign) {
  return complex_product(z, dft_matrix(z.real, z.real.dim(-1), bins, length, sign), matmul);
}

/// The length is the product of the radices, and all bins are given.
Complex cooley_tukey(const Complex& z, std::span<const Expr> radices, int sign) {
  const Expr &radix = radices[0], rest = product(radices.subspan(1));
  if (radices.size() == 1) return direct(z, radix, radix, sign);
  const Dims outer = dims_between(z.real.shape(), 0, z.real.rank() - 1);
  const auto swapped = [](const Array& x) { return move_axis(x, -1, -2); };
  const Complex columns =
      each_part(z, [&](const Array& x) { return swapped(reshape(x, joined(outer, {radix, rest}))); });
  const Complex twiddles = dft_matrix(z.real, radix, rest, radix * rest, sign);
  const Complex rows = multiply(each_part(direct(columns, radix, radix, sign), swapped), twiddles);
  return each_part(cooley_tukey(rows, radices.subspan(1), sign),
                   [&](const Array& x) { return reshape(swapped(x), z.real.shape()); });
}

/// Radices whose product is `length`, unless it has a large prime factor.
std::optional<Dims> exact_radices(int64_t length) {
  Shape radices;
  for (int64_t divisor = 2; divisor <= largest_radix; ++divisor) {
    for (; length % divisor == 0; length /= divisor) radices.push_back(divisor);
  }
  if (length > 1) return std::nullopt;
  // The largest primes first, each into the smallest radix, in as few radices as keep them small.
  std::ranges::reverse(radices);
  for (size_t count = 2; count < radices.size(); ++count) {
    Shape merged(count, 1);
    for (const int64_t prime : radices) *std::ranges::min_element(merged) *= prime;
    if (std::ranges::max(merged) <= std::max(preferred_radix, radices[0])) return to_dims(merged);
  }
  return to_dims(radices);
}

/// Equal radices whose product is at least `least`.
Dims covering_radices(Emitter& emitter, const Expr& least) {
  const auto typical = static_cast<double>(std::max<int64_t>(evaluate(least, emitter.typical_sizes()), 2));
  const int stages =
      least.is_constant() ? static_cast<int>(std::ceil(std::log(typical) / std::log(preferred_radix))) : 4;
  int64_t radix = 2;
  while (std::pow(radix, stages) < typical) ++radix;
  if (least.is_constant()) return Dims(stages, radix);

  const Array root = apply(Function::sqrt, apply(Function::sqrt, cast(emitter.iota({}, least), DataType::float64)));
  const Expr size = emitter.new_size({2, largest_radix}, radix);
  emitter.builder().read_size(maximum(cast(apply(Function::ceil, root), DataType::int64), 2).value(), size);
  return Dims(stages, size);
}

/// As 2 n k = n^2 + k^2 - (k - n)^2, a DFT is a convolution with a chirp, which may be padded to any length.
Complex bluestein(const Complex& z, const Expr& length, const Expr& bins, int sign) {
  Emitter& emitter = z.real.emitter();
  const Dims radices = covering_radices(emitter, length + bins - 1);
  const Expr padded = product(radices);
  const auto chirp = [&](const Array& n, int direction) {
    return roots_of_unity(n * n, length * 2, direction, z.real.type());
  };
  const Array place = emitter.arange(padded);
  const Array lag = where(place < bins, place, minimum(-place + padded, length));
  const Complex filter =
      each_part(cooley_tukey(chirp(lag, -sign), radices, -1), [&](const Array& x) { return x / padded; });
  const Complex signal = resized(multiply(z, chirp(emitter.arange(z.real.dim(-1)), sign)), padded);
  const Complex convolved = cooley_tukey(multiply(cooley_tukey(signal, radices, -1), filter), radices, 1);
  return multiply(each_part(convolved, [&](const Array& x) { return slice(x, -1, 0, bins); }),
                  chirp(emitter.arange(bins), sign));
}

Complex fast(const Complex& z, const Expr& length, const Expr& bins, int sign) {
  const std::optional<Dims> radices = length.is_constant() ? exact_radices(length.offset()) : std::nullopt;
  Complex spectrum =
      radices ? resized(cooley_tukey(resized(z, length), *radices, sign), bins) : bluestein(z, length, bins, sign);
  // The first and the middle bin of a real signal are exactly real.
  if (!z.imaginary) {
    spectrum.imaginary = where(equal(z.real.emitter().arange(bins) * 2 % length, 0), 0, spectrum.imaginary);
  }
  return spectrum;
}

Complex transform(const Complex& z, const Expr& length, const Expr& bins, int sign) {
  if (proves_at_most(length, longest_direct)) return direct(z, length, bins, sign);
  if (proves_less(longest_direct, length)) return fast(z, length, bins, sign);
  const auto side = [&](bool is_short) -> Arrays {
    // The bounds change nothing in a run, but keep the matrix small when it is tuned at a long length.
    const Complex spectrum =
        is_short
            ? resized(direct(resized(z, min(z.real.dim(-1), longest_direct)), length, min(bins, longest_direct), sign),
                      bins)
            : fast(z, length, bins, sign);
    return {spectrum.real, spectrum.imaginary};
  };
  const Arrays parts = branch(z.real.emitter().iota({}, length) <= longest_direct, side).value();
  return {parts[0], parts[1]};
}

}  // namespace

Array fourier_transform(const Array& signal, const Expr& length, bool inverse, bool onesided) {
  Emitter& emitter = signal.emitter();
  if (signal.dim(-1) != 1 && signal.dim(-1) != 2)
    fail_validation("the last axis must have size 1 (real) or 2 (complex)");
  emitter.require_at_most(1, length, "the transform is empty");
  const Expr half = floor_div(length, 2) + 1;
  const bool to_real = inverse && onesided;
  const Expr inputs = min(signal.dim(-2), to_real ? half : length);
  const auto part = [&](int which) { return slice(pick(signal, -1, which), -1, 0, inputs); };
  Complex z = {part(0), signal.dim(-1) == 2 ? part(1) : Array()};
  if (to_real) {
    // Each bin but the first and the middle one also stands for its conjugate.
    const Array counts = cast(where(equal(emitter.arange(inputs) * 2 % length, 0), 1, 2), signal.type());
    z = each_part(z, [&](const Array& x) { return x * counts; });
  }
  if (inverse) z = each_part(z, [&](const Array& x) { return x / length; });
  const Expr bins = onesided && !inverse ? half : length;
  if (!z.imaginary && !to_real && proves_at_most(length, longest_direct)) {
    // With both parts of a bin in neighbouring columns, one GEMM writes the result.
    const Complex roots = dft_matrix(z.real, inputs, bins, length, inverse ? 1 : -1);
    const Array matrix = reshape(stack({roots.real, roots.imaginary}, -1), {inputs, 2 * bins});
    return reshape(matmul(z.real, matrix), joined(with_dim(z.real.shape(), -1, bins), {2}));
  }
  z = transform(z, length, bins, inverse ? 1 : -1);
  return to_real ? unsqueeze(z.real, -1) : stack({z.real, z.imaginary}, -1);
}

}  // namespace ingot::frontend
