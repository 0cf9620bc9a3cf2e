#include "backends/cpu/interpreter/scalar_loops.h"

#include <cmath>

#include "backends/cpu/interpreter/combine.h"
#include "backends/cpu/simd/elements.h"
#include "base/data_type.h"

namespace ingot::cpu {
namespace {

template <typename In, typename Operation>
Loop unary(Operation /*stateless*/) {
  return [](void* out, const void* const* in, int64_t count) {
    const auto* a = static_cast<const In*>(in[0]);
    for (int64_t i = 0; i < count; ++i) static_cast<decltype(Operation()(*a))*>(out)[i] = Operation()(a[i]);
  };
}

template <typename In, typename Operation>
Loop binary(Operation /*stateless*/) {
  return [](void* out, const void* const* in, int64_t count) {
    const auto* a = static_cast<const In*>(in[0]);
    const auto* b = static_cast<const In*>(in[1]);
    for (int64_t i = 0; i < count; ++i) static_cast<decltype(Operation()(*a, *b))*>(out)[i] = Operation()(a[i], b[i]);
  };
}

template <typename Visitor>
auto visit_register_type(DataType type, Visitor visitor) {
  if (type == DataType::float32) return visitor(float{});
  if (type == DataType::float64) return visitor(double{});
  if (type == DataType::int32) return visitor(int32_t{});
  return type == DataType::uint64 ? visitor(uint64_t{}) : visitor(int64_t{});
}

template <typename T>
using Widened = std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) < 4, int32_t, int64_t>, float>;

template <Reduction reduction, typename T>
void reduce_each_line(void* out, const void* in, int64_t lines, int64_t width) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  for (int64_t line = 0; line < lines; ++line) {
    const T* elements = static_cast<const T*>(in) + line * width;
    Total total = elements[0];
    for (int64_t i = 1; i < width; ++i) total = combine<Total>(reduction, total, elements[i]);
    static_cast<T*>(out)[line] = static_cast<T>(total);
  }
}

template <typename T>
void select_each(void* out, const void* const* in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = static_cast<const T*>(in[static_cast<const uint8_t*>(in[0])[i] != 0 ? 1 : 2])[i];
  }
}

template <typename T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && std::less<T>()(remainder, 0) != std::less<T>()(divisor, 0) ? remainder + divisor : remainder;
}

/// As `std::fmod`, which is slow. Doubles hold a small quotient of floats, and its product with one, exactly.
template <typename T>
T real_remainder(T a, T b) {
  const double quotient = static_cast<double>(a) / b;
  if (sizeof(T) > sizeof(float) || !(std::abs(quotient) < 0x1p24) || std::isinf(b)) return std::fmod(a, b);
  return std::copysign(static_cast<T>(a - static_cast<int32_t>(quotient) * static_cast<double>(b)), a);
}

template <typename T>
Loop real_loop(Function function) {
  switch (function) {
    case Function::neg: return unary<T>([](T x) { return -x; });
    case Function::abs: return unary<T>([](T x) { return std::abs(x); });
    case Function::sign: return unary<T>([](T x) -> T { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Function::sub: return binary<T>([](T a, T b) { return a - b; });
    case Function::div: return binary<T>([](T a, T b) { return a / b; });
    case Function::mod: return binary<T>([](T a, T b) { return with_sign_of_divisor(real_remainder(a, b), b); });
    case Function::fmod: return binary<T>([](T a, T b) { return real_remainder(a, b); });
    case Function::pow: return binary<T>([](T a, T b) { return std::pow(a, b); });
    case Function::floor: return unary<T>([](T x) { return std::floor(x); });
    case Function::ceil: return unary<T>([](T x) { return std::ceil(x); });
    case Function::round: return unary<T>([](T x) { return std::nearbyint(x); });
    case Function::sqrt: return unary<T>([](T x) { return std::sqrt(x); });
    case Function::rsqrt: return unary<T>([](T x) { return 1 / std::sqrt(x); });
    case Function::exp: return unary<T>([](T x) { return std::exp(x); });
    case Function::expm1: return unary<T>([](T x) { return std::expm1(x); });
    case Function::log: return unary<T>([](T x) { return std::log(x); });
    case Function::log1p: return unary<T>([](T x) { return std::log1p(x); });
    case Function::sin: return unary<T>([](T x) { return std::sin(x); });
    case Function::cos: return unary<T>([](T x) { return std::cos(x); });
    case Function::tan: return unary<T>([](T x) { return std::tan(x); });
    case Function::asin: return unary<T>([](T x) { return std::asin(x); });
    case Function::acos: return unary<T>([](T x) { return std::acos(x); });
    case Function::atan: return unary<T>([](T x) { return std::atan(x); });
    case Function::sinh: return unary<T>([](T x) { return std::sinh(x); });
    case Function::cosh: return unary<T>([](T x) { return std::cosh(x); });
    case Function::tanh: return unary<T>([](T x) { return std::tanh(x); });
    case Function::asinh: return unary<T>([](T x) { return std::asinh(x); });
    case Function::acosh: return unary<T>([](T x) { return std::acosh(x); });
    case Function::atanh: return unary<T>([](T x) { return std::atanh(x); });
    case Function::erf: return unary<T>([](T x) { return std::erf(x); });
    case Function::sigmoid: return unary<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case Function::gelu: return unary<T>([](T x) -> T { return x * std::erfc(-x * M_SQRT1_2) / 2; });
    case Function::gelu_tanh:
      return unary<T>([](T x) -> T { return x / (1 + std::exp(-M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x))); });
    default: return nullptr;
  }
}

template <typename T>
bool is_negative(T x) {
  return std::less<T>()(x, 0);
}

template <typename T>
T negated(T x) {
  return static_cast<T>(-static_cast<uint64_t>(x));
}

/// Division by -1 is a special case, since the hardware traps on the lowest integer.
template <typename T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

template <typename T>
T truncated_remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <typename T>
T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

template <typename T>
Loop integer_loop(Function function) {
  using Bits = std::make_unsigned_t<T>;
  constexpr Bits width = 8 * sizeof(T);
  switch (function) {
    case Function::neg: return unary<T>([](T x) { return negated(x); });
    case Function::abs: return unary<T>([](T x) { return is_negative(x) ? negated(x) : x; });
    case Function::sign: return unary<T>([](T x) -> T { return is_negative(x) ? -1 : x != 0; });
    case Function::sub: return binary<Bits>([](Bits a, Bits b) { return a - b; });
    case Function::div: return binary<T>([](T a, T b) { return b == 0 ? 0 : is_minus_one(b) ? negated(a) : a / b; });
    case Function::mod: return binary<T>([](T a, T b) { return with_sign_of_divisor(truncated_remainder(a, b), b); });
    case Function::fmod: return binary<T>([](T a, T b) { return truncated_remainder(a, b); });
    case Function::pow: return binary<T>([](T a, T b) { return integer_power(a, b); });
    case Function::bit_not: return unary<Bits>([](Bits x) { return ~x; });
    case Function::bit_and: return binary<Bits>([](Bits a, Bits b) { return a & b; });
    case Function::bit_or: return binary<Bits>([](Bits a, Bits b) { return a | b; });
    case Function::bit_xor: return binary<Bits>([](Bits a, Bits b) { return a ^ b; });
    case Function::shift_left: return binary<Bits>([](Bits a, Bits b) { return b < width ? a << b : 0; });
    case Function::shift_right:
      return binary<T>([](T a, T b) { return static_cast<Bits>(b) < width ? a >> b : a >> (width - 1) >> 1; });
    default: return nullptr;
  }
}

template <typename T>
Loop loop_for(Function function) {
  switch (function) {
    case Function::relu: return unary<T>([](T x) { return is_negative(x) ? 0 : x; });
    case Function::add: return binary<T>([](T a, T b) { return combine(Reduction::sum, a, b); });
    case Function::mul: return binary<T>([](T a, T b) { return combine(Reduction::product, a, b); });
    case Function::min: return binary<T>([](T a, T b) { return combine(Reduction::min, a, b); });
    case Function::max: return binary<T>([](T a, T b) { return combine(Reduction::max, a, b); });
    case Function::equal: return binary<T>([](T a, T b) -> uint8_t { return a == b; });
    case Function::less: return binary<T>([](T a, T b) -> uint8_t { return a < b; });
    case Function::less_equal: return binary<T>([](T a, T b) -> uint8_t { return a <= b; });
    case Function::select: return select_each<T>;
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    return integer_loop<T>(function);
  } else {
    return real_loop<T>(function);
  }
}

/// As `Scalar::as` does it.
template <typename To, typename From>
To converted(From x) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    const bool fits = x > -0x1p63 && x < (std::is_signed_v<To> ? 0x1p63 : 0x1p64);
    if (!fits) return static_cast<To>(Scalar(x).integer());
    if (x < 0 || std::is_signed_v<To>) return static_cast<To>(static_cast<int64_t>(x));
  }
  return static_cast<To>(x);
}

}  // namespace

bool is_8bit_integer(DataType type) {
  return type == DataType::int8 || type == DataType::uint8;
}

DataType register_type(DataType type) {
  using enum DataType;
  if (type == float64 || type == uint64 || type == boolean) return type;
  if (is_float(type) || is_8bit_integer(type)) return float32;
  return type == int64 || type == uint32 ? int64 : int32;
}

Loop widening_loop(DataType type) {
  if (const Loop vector = vector_loops().widening_loop(type)) return vector;
  return visit_type(type, []<typename T>(T) { return unary<T>([](T x) { return static_cast<Widened<T>>(x); }); });
}

Loop narrowing_loop(DataType type) {
  if (const Loop vector = vector_loops().narrowing_loop(type)) return vector;
  return visit_type(type, []<typename T>(T) { return unary<Widened<T>>([](Widened<T> x) { return T(x); }); });
}

Loop conversion_loop(DataType from, DataType to) {
  if (const Loop vector = element_loops().conversion_loop(from, to)) return vector;
  if (from == DataType::boolean) {
    return visit_register_type(to, []<typename To>(To) { return unary<uint8_t>([](uint8_t x) -> To { return x; }); });
  }
  return visit_register_type(from, [to]<typename From>(From) {
    if (to == DataType::boolean) return unary<From>([](From x) -> uint8_t { return x != 0; });
    return visit_register_type(to,
                               []<typename To>(To) { return unary<From>([](From x) { return converted<To>(x); }); });
  });
}

Loop function_loop(Function function, DataType type) {
  if (const Loop vector = element_loops().function_loop(function, type)) return vector;
  ensure(size_of(type) > 1, "every function of bytes has a vector form");
  Loop loop = type == DataType::float32 ? vector_loops().float_loop(function) : nullptr;
  if (type == DataType::float64 && function == Function::add) loop = vector_loops().add_doubles;
  if (loop == nullptr) loop = visit_register_type(type, [=]<typename T>(T) { return loop_for<T>(function); });
  ensure(loop != nullptr, "a function is applied only to the types that it is defined for");
  return loop;
}

LineReducer line_reducer(Reduction reduction, DataType type) {
  const LineReducer vector =
      type == DataType::float32 ? vector_loops().float_reducer(reduction) : element_loops().reducer(reduction, type);
  if (vector != nullptr) return vector;
  return visit_register_type(type, [=]<typename T>(T) -> LineReducer {
    switch (reduction) {
      case Reduction::sum: return reduce_each_line<Reduction::sum, T>;
      case Reduction::product: return reduce_each_line<Reduction::product, T>;
      case Reduction::min: return reduce_each_line<Reduction::min, T>;
      case Reduction::max: break;
    }
    return reduce_each_line<Reduction::max, T>;
  });
}

Loop floor_div_loop() {
  return binary<int64_t>([](int64_t a, int64_t b) -> int64_t { return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0); });
}

}  // namespace ingot::cpu
