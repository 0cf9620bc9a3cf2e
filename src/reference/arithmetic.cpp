#include "reference/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/data_type.h"
#include "reference/evaluate.h"

namespace ingot::reference {
namespace {

double gelu_by_tanh(double x) {
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + std::tanh(slope * (x + 0.044715 * x * x * x)));
}

/// Turns the remainder of a truncating division into that of a flooring one.
template <typename T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

/// `T` is int64_t or uint64_t. What can overflow is done on the bits, where it wraps.
template <typename T>
uint64_t apply_to_words(Function function, T a, T b, uint64_t width) {
  const auto a_bits = static_cast<uint64_t>(a);
  const auto b_bits = static_cast<uint64_t>(b);
  const auto is_negative = [](T x) { return std::is_signed_v<T> && static_cast<int64_t>(x) < 0; };
  const auto is_minus_one = [](T x) { return std::is_signed_v<T> && x == static_cast<T>(-1); };
  switch (function) {
    case Function::neg: return -a_bits;
    case Function::abs: return is_negative(a) ? -a_bits : a_bits;
    case Function::sign: return is_negative(a) ? ~uint64_t{0} : static_cast<uint64_t>(a != 0);
    case Function::relu: return is_negative(a) ? 0 : a_bits;
    case Function::add: return a_bits + b_bits;
    case Function::sub: return a_bits - b_bits;
    case Function::mul: return a_bits * b_bits;
    case Function::div:
      if (b == 0) return 0;
      return is_minus_one(b) ? -a_bits : a / b;
    case Function::mod: return b == 0 || is_minus_one(b) ? 0 : with_sign_of_divisor<T>(a % b, b);
    case Function::fmod: return b == 0 || is_minus_one(b) ? 0 : a % b;
    case Function::pow: return is_negative(b) && a != 1 && !is_minus_one(a) ? 0 : wrapping_power(a_bits, b_bits);
    case Function::min: return std::min(a, b);
    case Function::max: return std::max(a, b);
    case Function::bit_not: return ~a_bits;
    case Function::bit_and: return a_bits & b_bits;
    case Function::bit_or: return a_bits | b_bits;
    case Function::bit_xor: return a_bits ^ b_bits;
    case Function::shift_left: return b_bits >= width ? 0 : a_bits << b_bits;
    case Function::shift_right:
      if (b_bits >= width) return is_negative(a) ? ~uint64_t{0} : 0;
      return a >> b_bits;
    case Function::equal: return a == b;
    case Function::less: return a < b;
    case Function::less_equal: return a <= b;
    default: fail(Code::internal, "there is no {} of integers", name_of(function));
  }
}

Scalar convert(Scalar x, DataType from, DataType to) {
  if (from == DataType::uint64 && is_float(to)) {
    const auto magnitude = static_cast<uint64_t>(x.integer());
    return to == DataType::float64 ? Scalar(static_cast<double>(magnitude))
                                   : Scalar(static_cast<float>(magnitude)).as(to);
  }
  return x.as(to);
}

}  // namespace

double apply_to_reals(Function function, double a, double b) {
  switch (function) {
    case Function::neg: return -a;
    case Function::abs: return std::abs(a);
    case Function::sign: return std::isnan(a) ? a : (a > 0) - (a < 0);
    case Function::relu: return a < 0 ? 0 : a;
    case Function::add: return a + b;
    case Function::sub: return a - b;
    case Function::mul: return a * b;
    case Function::div: return a / b;
    case Function::mod: return with_sign_of_divisor(std::fmod(a, b), b);
    case Function::fmod: return std::fmod(a, b);
    case Function::pow: return std::pow(a, b);
    case Function::min: return std::isnan(b) || b < a ? b : a;
    case Function::max: return std::isnan(b) || b > a ? b : a;
    case Function::floor: return std::floor(a);
    case Function::ceil: return std::ceil(a);
    case Function::round: return std::nearbyint(a);
    case Function::sqrt: return std::sqrt(a);
    case Function::rsqrt: return 1 / std::sqrt(a);
    case Function::exp: return std::exp(a);
    case Function::expm1: return std::expm1(a);
    case Function::log: return std::log(a);
    case Function::log1p: return std::log1p(a);
    case Function::sin: return std::sin(a);
    case Function::cos: return std::cos(a);
    case Function::tan: return std::tan(a);
    case Function::asin: return std::asin(a);
    case Function::acos: return std::acos(a);
    case Function::atan: return std::atan(a);
    case Function::sinh: return std::sinh(a);
    case Function::cosh: return std::cosh(a);
    case Function::tanh: return std::tanh(a);
    case Function::asinh: return std::asinh(a);
    case Function::acosh: return std::acosh(a);
    case Function::atanh: return std::atanh(a);
    case Function::erf: return std::erf(a);
    case Function::sigmoid: return 1 / (1 + std::exp(-a));
    case Function::gelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case Function::gelu_tanh: return gelu_by_tanh(a);
    case Function::equal: return a == b ? 1 : 0;
    case Function::less: return a < b ? 1 : 0;
    case Function::less_equal: return a <= b ? 1 : 0;
    default: fail(Code::internal, "there is no {} of floats", name_of(function));
  }
}

int64_t apply_to_integers(Function function, int64_t a, int64_t b, DataType type) {
  if (type == DataType::boolean && function == Function::bit_not) return a == 0 ? 1 : 0;
  const uint64_t width = 8 * size_of(type);
  return static_cast<int64_t>(is_unsigned(type) ? apply_to_words<uint64_t>(function, a, b, width)
                                                : apply_to_words<int64_t>(function, a, b, width));
}

Scalar apply(Function function, std::span<const Scalar> arguments, DataType argument, DataType result) {
  ensure(std::ssize(arguments) == arity_of(function), "a function is given all its arguments");
  const Scalar a = arguments.front();
  const Scalar b = arguments.back();
  if (function == Function::select) return (a.real() != 0 ? arguments[1] : arguments[2]).as(result);
  if (function == Function::cast) return convert(a, argument, result);
  if (function == Function::bitcast) {
    alignas(8) std::byte written[8] = {};
    alignas(8) std::byte read[8];
    store_scalar(argument, written, 0, a);
    std::memcpy(read, written, sizeof(read));
    return load_scalar(result, read, 0);
  }
  if (is_float(argument)) return Scalar(apply_to_reals(function, a.real(), b.real())).as(result);
  return Scalar(apply_to_integers(function, a.integer(), b.integer(), argument)).as(result);
}

Scalar combine(Reduction reduction, Scalar total, Scalar element, DataType type) {
  if (is_float(type)) return apply_to_reals(function_of(reduction), total.real(), element.real());
  return apply_to_integers(function_of(reduction), total.integer(), element.integer(), type);
}

double activate(const Activation& activation, double x) {
  const auto clip = [](double y, double low, double high) {
    return apply_to_reals(Function::min, apply_to_reals(Function::max, y, low), high);
  };
  switch (activation.kind) {
    case Activation::Kind::none: return x;
    case Activation::Kind::relu: return apply_to_reals(Function::relu, x);
    case Activation::Kind::leaky_relu: return x < 0 ? x * activation.alpha : x;
    case Activation::Kind::clip: return clip(x, activation.alpha, activation.beta);
    case Activation::Kind::sigmoid: return apply_to_reals(Function::sigmoid, x);
    case Activation::Kind::tanh: return std::tanh(x);
    case Activation::Kind::silu: return x * apply_to_reals(Function::sigmoid, x);
    case Activation::Kind::hard_swish: return x * clip(x / 6 + 0.5, 0, 1);
    case Activation::Kind::gelu: return apply_to_reals(Function::gelu, x);
    case Activation::Kind::gelu_tanh: return gelu_by_tanh(x);
  }
  fail(Code::internal, "{} is not an activation", static_cast<int>(activation.kind));
}

double apply_epilogue(const Epilogue& epilogue, double sum, int64_t column,
                      const std::function<double(int input, int64_t at)>& input) {
  const auto quant_param = [&](Epilogue::QuantParam number) { return input(Epilogue::quant_params_input, number); };
  double residual = epilogue.has_residual() ? input(epilogue.residual_input(), 0) : 0;
  if (epilogue.quantized) {
    sum *= input(Epilogue::scales_input, column);
    residual = (residual - quant_param(Epilogue::residual_zero)) * quant_param(Epilogue::residual_scale);
  }
  if (epilogue.has_bias) sum += input(Epilogue::bias_input, column);
  if (epilogue.residual == Epilogue::Residual::before_activation) sum += residual;
  sum = activate(epilogue.activation, sum);
  if (epilogue.residual == Epilogue::Residual::after_activation) sum += residual;
  if (!epilogue.quantized) return sum;

  sum /= quant_param(Epilogue::result_scale);
  if (is_float(epilogue.result)) return sum + quant_param(Epilogue::result_zero);
  return std::clamp(std::nearbyint(sum) + quant_param(Epilogue::result_zero), lowest_of(epilogue.result).real(),
                    highest_of(epilogue.result).real());
}

void load_reals(const Tensor& tensor, int64_t first, std::span<double> reals) {
  visit_type(tensor.type(), [&]<typename T>(T) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const Stored* element = static_cast<const Stored*>(tensor.raw_data()) + first;
    for (double& real : reals) {
      if constexpr (std::is_arithmetic_v<T>) {
        real = static_cast<double>(static_cast<T>(*element++));
      } else {
        real = static_cast<float>(*element++);
      }
    }
  });
}

void store_reals(Tensor& tensor, int64_t first, std::span<const double> reals) {
  visit_type(tensor.type(), [&]<typename T>(T) {
    T* element = static_cast<T*>(tensor.raw_data()) + first;
    for (const double real : reals) {
      if constexpr (std::is_integral_v<T>) {
        store_scalar(tensor.type(), element++, 0, real);
      } else if constexpr (std::is_floating_point_v<T>) {
        *element++ = static_cast<T>(real);
      } else {
        *element++ = T(static_cast<float>(real));
      }
    }
  });
}

}  // namespace ingot::reference
