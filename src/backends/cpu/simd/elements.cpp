// Most of these loops mix widths, so they are left to the compiler, which vectorises them for each instruction set.

#include "backends/cpu/simd/elements.h"

#include <cmath>
#include <utility>

#include "backends/cpu/simd/targets.h"
#include "base/half.h"
#include "base/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elements.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/transpose-inl.h"

#include "backends/cpu/simd/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

template <Function function, typename T>
HWY_INLINE auto apply(T a, T b) {
  using enum Function;
  if constexpr (function == equal || function == less || function == less_equal) {
    return static_cast<uint8_t>(function == equal ? a == b : function == less ? a < b : a <= b);
  } else if constexpr (function == min || function == max) {
    return function == min ? std::min(a, b) : std::max(a, b);
  } else if constexpr (function == shift_left || function == shift_right) {
    const int shift = std::min<int>(static_cast<uint8_t>(b), 8);
    return static_cast<T>(function == shift_left ? a << shift : a >> shift);
  } else {
    static_assert(std::is_unsigned_v<T>, "these must wrap");
    return static_cast<T>(function == add       ? a + b
                          : function == sub     ? a - b
                          : function == mul     ? a * b
                          : function == bit_and ? a & b
                          : function == bit_or  ? a | b
                                                : a ^ b);
  }
}

template <Function function, typename T>
void map_pairs(void* out, const void* const* in, int64_t count) {
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  auto* result = static_cast<decltype(apply<function>(*a, *b))*>(out);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) result[i] = apply<function>(a[i], b[i]);
}

template <typename T>
void select_each(void* out, const void* const* in, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  const auto* then = static_cast<const T*>(in[1]);
  const auto* otherwise = static_cast<const T*>(in[2]);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T a = then[i];
    const T b = otherwise[i];
    static_cast<T*>(out)[i] = condition[i] != 0 ? a : b;
  }
}

template <typename T>
Loop comparison_loop(Function function) {
  using enum Function;
  switch (function) {
    case equal: return map_pairs<equal, T>;
    case less: return map_pairs<less, T>;
    case less_equal: return map_pairs<less_equal, T>;
    case select: return select_each<T>;
    default: return nullptr;
  }
}

template <typename T>
Loop integer_loop(Function function) {
  using enum Function;
  using Bits = std::make_unsigned_t<T>;
  switch (function) {
    case add: return map_pairs<add, Bits>;
    case sub: return map_pairs<sub, Bits>;
    case mul: return map_pairs<mul, Bits>;
    case bit_and: return map_pairs<bit_and, Bits>;
    case bit_or: return map_pairs<bit_or, Bits>;
    case bit_xor: return map_pairs<bit_xor, Bits>;
    case min: return map_pairs<min, T>;
    case max: return map_pairs<max, T>;
    default: break;
  }
  if constexpr (sizeof(T) == 1) {
    if (function == shift_left) return map_pairs<shift_left, Bits>;
    if (function == shift_right) return map_pairs<shift_right, T>;
  }
  return comparison_loop<T>(function);
}

Loop function_loop(Function function, DataType type) {
  switch (type) {
    case DataType::boolean:
    case DataType::uint8: return integer_loop<uint8_t>(function);
    case DataType::int8: return integer_loop<int8_t>(function);
    case DataType::int32: return integer_loop<int32_t>(function);
    case DataType::int64: return integer_loop<int64_t>(function);
    case DataType::float32: return comparison_loop<float>(function);
    default: return nullptr;
  }
}

template <typename From, typename To>
void convert(void* out, const void* const* in, int64_t count) {
  const auto* from = static_cast<const From*>(in[0]);
  auto* to = static_cast<std::conditional_t<std::is_same_v<To, bool>, uint8_t, To>*>(out);
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    int misfits = 0;
    for (int64_t i = 0; i < count; ++i) misfits |= static_cast<int>(!(std::abs(from[i]) < 0x1p31F));
    if (HWY_UNLIKELY(misfits != 0)) {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(Scalar(from[i]).integer());
      return;
    }
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

template <typename From>
Loop conversion_from(DataType to) {
  switch (to) {
    case DataType::boolean: return convert<From, bool>;
    case DataType::int32: return convert<From, int32_t>;
    case DataType::int64: return convert<From, int64_t>;
    case DataType::float32: return convert<From, float>;
    default: return nullptr;
  }
}

Loop conversion_loop(DataType from, DataType to) {
  switch (from) {
    case DataType::boolean: return conversion_from<uint8_t>(to);
    case DataType::int32: return to == DataType::uint8 ? convert<int32_t, uint8_t> : conversion_from<int32_t>(to);
    case DataType::int64: return conversion_from<int64_t>(to);
    case DataType::float32: return to == DataType::float64 ? convert<float, double> : conversion_from<float>(to);
    case DataType::float64: return to == DataType::float32 ? convert<double, float> : nullptr;
    default: return nullptr;
  }
}

template <Function function, typename T>
void reduce_lines(void* out, const void* in, int64_t lines, int64_t width) {
  for (int64_t line = 0; line < lines; ++line) {
    const T* elements = static_cast<const T*>(in) + line * width;
    T total = function == Function::add ? 0 : elements[0];
    for (int64_t i = 0; i < width; ++i) total = apply<function>(total, elements[i]);
    static_cast<T*>(out)[line] = total;
  }
}

template <typename T>
LineReducer reducer_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return reduce_lines<Function::add, std::make_unsigned_t<T>>;
    case Reduction::min: return reduce_lines<Function::min, T>;
    case Reduction::max: return reduce_lines<Function::max, T>;
    case Reduction::product: break;
  }
  return nullptr;
}

LineReducer reducer(Reduction reduction, DataType type) {
  if (type == DataType::boolean) return reducer_of<uint8_t>(reduction);
  if (type == DataType::int32) return reducer_of<int32_t>(reduction);
  return type == DataType::int64 ? reducer_of<int64_t>(reduction) : nullptr;
}

void ramp(uint64_t* out, uint64_t start, uint64_t stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i, start += stride) out[i] = start;
}

bool check_range(void* out, const void* const* in, int64_t count) {
  const auto* __restrict values = static_cast<const uint64_t*>(in[0]);
  const auto* __restrict extents = static_cast<const uint64_t*>(in[1]);
  const auto* mask = static_cast<const uint8_t*>(in[2]);
  auto* __restrict result = static_cast<uint64_t*>(out);
  uint64_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t fits = values[i] < extents[i] ? ~uint64_t{0} : 0;
    result[i] = values[i] & fits;
    misfits |= ~fits;
  }
  for (int64_t i = 0; misfits != 0 && i < count; ++i) {
    if (values[i] >= extents[i] && (mask == nullptr || mask[i] != 0)) return true;
  }
  return false;
}

bool overflows_half(const float* values, int64_t count) {
  int found = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float magnitude = std::abs(values[i]);
    found |= static_cast<int>(magnitude >= half_overflow) & static_cast<int>(magnitude < HUGE_VALF);
  }
  return found != 0;
}

}  // namespace

ElementLoops make_element_loops() {
  return {function_loop, conversion_loop, reducer,       moves::copy, moves::gather_loop, moves::gather_lines,
          ramp,          check_range,     overflows_half};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_element_loops);

const ElementLoops& element_loops() {
  static const ElementLoops loops = HWY_DYNAMIC_DISPATCH(make_element_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
