#include "backends/cpu/simd/loops.h"

#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/simd/targets.h"
#include "base/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/loops.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

#include "backends/cpu/simd/8bit-inl.h"
#include "backends/cpu/simd/math-inl.h"

#include "backends/cpu/simd/library_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
/// Independent computations that it takes to keep the arithmetic units busy.
constexpr int chains = 4;

/// A function of one or two vectors.
template <Function function>
HWY_INLINE Vector compute(Vector a, Vector b) {
  switch (function) {
    case Function::neg: return hn::Neg(a);
    case Function::abs: return hn::Abs(a);
    case Function::relu: return math::at_least(a, splat(0));
    case Function::add: return a + b;
    case Function::sub: return a - b;
    case Function::mul: return a * b;
    case Function::div: return a / b;
    case Function::min: return math::min(a, b);
    case Function::max: return math::max(a, b);
    case Function::floor: return hn::Floor(a);
    case Function::ceil: return hn::Ceil(a);
    case Function::round: return hn::Round(a);
    case Function::sqrt: return hn::Sqrt(a);
    case Function::rsqrt: return splat(1) / hn::Sqrt(a);
    case Function::exp: return math::exp(a);
    case Function::tanh: return math::tanh(a);
    case Function::erf: return math::erf(a);
    case Function::sigmoid: return math::sigmoid(a);
    case Function::gelu: return math::gelu(a);
    case Function::gelu_tanh: return math::gelu_tanh(a);
    case Function::sign: return hn::IfThenElse(hn::Abs(a) > splat(0), hn::CopySign(splat(1), a), a);
    case Function::log: return math::log(a);
    case Function::log1p: return math::log1p(a);
    case Function::expm1: return math::expm1(a);
    case Function::sin: return math::sin(a);
    case Function::cos: return math::cos(a);
    case Function::atan: return math::atan(a);
    default: return a;
  }
}

template <Function function, int arity>
void map_floats(void* out, const void* const* in, int64_t count) {
  auto* result = static_cast<float*>(out);
  const auto* a = static_cast<const float*>(in[0]);
  const auto* b = static_cast<const float*>(in[arity - 1]);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) store(compute<function>(load(a + i), load(b + i)), result + i);
  if (i < count) store(compute<function>(load(a + i, count - i), load(b + i, count - i)), result + i, count - i);
}

template <Function function, int position>
void map_with_scalar(Rows<float> out, Rows<const float> many, Rows<const float> scalars, int64_t lines, int64_t width) {
  if (scalars.stride == 0 && out.stride == width && many.stride == width) width *= std::exchange(lines, 1);
  for (int64_t line = 0; line < lines; ++line) {
    const Vector one = splat(*scalars[line]);
    const float* from = many[line];
    float* to = out[line];
    const auto map = [&](int64_t i, int64_t present) HWY_ATTR {
      const Vector x = load(from + i, present);
      store(position == 0 ? compute<function>(one, x) : compute<function>(x, one), to + i, present);
    };
    for_each_vector(width, map);
  }
}

template <int position>
ScalarLoop scalar_float_loop_at(Function function) {
  using enum Function;
  switch (function) {
    case add: return map_with_scalar<add, position>;
    case sub: return map_with_scalar<sub, position>;
    case mul: return map_with_scalar<mul, position>;
    case div: return map_with_scalar<div, position>;
    case min: return map_with_scalar<min, position>;
    case max: return map_with_scalar<max, position>;
    default: return nullptr;
  }
}

ScalarLoop scalar_float_loop(Function function, int position) {
  return position == 0 ? scalar_float_loop_at<0>(function) : scalar_float_loop_at<1>(function);
}

void add_doubles(void* out, const void* const* in, int64_t count) {
  const auto* a = static_cast<const double*>(in[0]);
  const auto* b = static_cast<const double*>(in[1]);
  for (int64_t i = 0; i < count; ++i) static_cast<double*>(out)[i] = a[i] + b[i];
}

Loop float_loop(Function function) {
  using enum Function;
  switch (function) {
    case neg: return map_floats<neg, 1>;
    case abs: return map_floats<abs, 1>;
    case relu: return map_floats<relu, 1>;
    case add: return map_floats<add, 2>;
    case sub: return map_floats<sub, 2>;
    case mul: return map_floats<mul, 2>;
    case div: return map_floats<div, 2>;
    case min: return map_floats<min, 2>;
    case max: return map_floats<max, 2>;
    // Highway emulates rounding on the baseline, and not exactly.
    case floor: return lanes >= 8 ? map_floats<floor, 1> : nullptr;
    case ceil: return lanes >= 8 ? map_floats<ceil, 1> : nullptr;
    case round: return lanes >= 8 ? map_floats<round, 1> : nullptr;
    case sqrt: return map_floats<sqrt, 1>;
    case rsqrt: return map_floats<rsqrt, 1>;
    case exp: return map_floats<exp, 1>;
    case tanh: return map_floats<tanh, 1>;
    case erf: return map_floats<erf, 1>;
    case sigmoid: return map_floats<sigmoid, 1>;
    case gelu: return map_floats<gelu, 1>;
    case gelu_tanh: return map_floats<gelu_tanh, 1>;
    case sign: return map_floats<sign, 1>;
    case log: return map_floats<log, 1>;
    case log1p: return map_floats<log1p, 1>;
    case expm1: return map_floats<expm1, 1>;
    case sin: return map_floats<sin, 1>;
    case cos: return map_floats<cos, 1>;
    case atan: return map_floats<atan, 1>;
    default: return nullptr;
  }
}

template <Function function>
HWY_INLINE float across_lanes(Vector x) {
  if (function == Function::add) return hn::GetLane(hn::SumOfLanes(Floats(), x));
  if (!hn::AllFalse(Floats(), hn::IsNaN(x))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(function == Function::max ? hn::MaxOfLanes(Floats(), x) : hn::MinOfLanes(Floats(), x));
}

template <Function function>
HWY_INLINE float reduce_line(const float* line, int64_t width) {
  const Vector identity = splat(function == Function::add ? 0 : function == Function::max ? -infinity : infinity);
  Vector partial[chains] = {identity, identity, identity, identity};
  int64_t i = 0;
  for (; i + chains * lanes <= width; i += chains * lanes) {
    for (int c = 0; c < chains; ++c) partial[c] = compute<function>(partial[c], load(line + i + c * lanes));
  }
  Vector all = compute<function>(compute<function>(partial[0], partial[1]), compute<function>(partial[2], partial[3]));
  for (; i < width; i += lanes) {
    all = compute<function>(all, first_lanes(load(line + i, width - i), width - i, identity));
  }
  return across_lanes<function>(all);
}

template <Function function>
void reduce_lines(void* out, const void* in, int64_t lines, int64_t width) {
  for (int64_t line = 0; line < lines; ++line) {
    static_cast<float*>(out)[line] = reduce_line<function>(static_cast<const float*>(in) + line * width, width);
  }
}

LineReducer float_reducer(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return reduce_lines<Function::add>;
    case Reduction::min: return reduce_lines<Function::min>;
    case Reduction::max: return reduce_lines<Function::max>;
    case Reduction::product: break;
  }
  return nullptr;
}

/// Finishes `group` vectors together, so that they share the branches and hide each other's latency. They lie side by
/// side, or one above the other if `is_column`. Each has `count` lanes.
template <Activation::Kind kind, int group, bool is_column>
HWY_INLINE void finish_group(Rows<const float> accumulators, const Destination& to, int64_t row, int64_t column,
                             int64_t count) {
  const Epilogue& epilogue = *to.epilogue;
  const auto at = [&](auto rows, int g) { return is_column ? rows[row + g] + column : rows[row] + column + g * lanes; };
  Vector x[group];
  const auto add = [&](Rows<const float> terms) HWY_ATTR {
    for (int g = 0; g < group; ++g) x[g] += load_masked(at(terms, g), count);
  };
  for (int g = 0; g < group; ++g) x[g] = load_masked(at(accumulators, g), count);
  if (to.bias != nullptr) add({to.bias, 0});
  if (epilogue.residual == Epilogue::Residual::before_activation) add(to.residual);
#pragma GCC unroll 4
  for (int g = 0; g < group; ++g) x[g] = math::activate<kind>(x[g], epilogue.activation);
  if (epilogue.residual == Epilogue::Residual::after_activation) add(to.residual);
  for (int g = 0; g < group; ++g) store(x[g], at(to.result, g), count);
}

template <Activation::Kind kind>
void finish_with(Rows<const float> accumulators, int64_t rows, int64_t columns, const Destination& destination) {
  // Copies, which the stores cannot alias.
  const Epilogue epilogue = *destination.epilogue;
  const Destination to = {destination.result, &epilogue, destination.bias, destination.residual};
  const int64_t wide = columns / (chains * lanes) * (chains * lanes);
  for (int64_t row = 0; row < rows && wide > 0; ++row) {
    for (int64_t i = 0; i < wide; i += chains * lanes)
      finish_group<kind, chains, false>(accumulators, to, row, i, lanes);
  }
  for (int64_t i = wide; i < columns; i += lanes) {
    int64_t row = 0;
    for (; row + chains <= rows; row += chains) finish_group<kind, chains, true>(accumulators, to, row, i, columns - i);
    for (; row < rows; ++row) finish_group<kind, 1, true>(accumulators, to, row, i, columns - i);
  }
}

void finish(Rows<const float> accumulators, int64_t rows, int64_t columns, const Destination& to) {
  using enum Activation::Kind;
  switch (to.epilogue->activation.kind) {
    case none: return finish_with<none>(accumulators, rows, columns, to);
    case relu: return finish_with<relu>(accumulators, rows, columns, to);
    case leaky_relu: return finish_with<leaky_relu>(accumulators, rows, columns, to);
    case clip: return finish_with<clip>(accumulators, rows, columns, to);
    case sigmoid: return finish_with<sigmoid>(accumulators, rows, columns, to);
    case tanh: return finish_with<tanh>(accumulators, rows, columns, to);
    case silu: return finish_with<silu>(accumulators, rows, columns, to);
    case hard_swish: return finish_with<hard_swish>(accumulators, rows, columns, to);
    case gelu: return finish_with<gelu>(accumulators, rows, columns, to);
    case gelu_tanh: return finish_with<gelu_tanh>(accumulators, rows, columns, to);
  }
}

/// Several rows side by side: each pass ends in a reduction, which one short row would spend most of its time on.
template <int rows>
HWY_INLINE void softmax_rows(Rows<float> scores, int64_t count, const op::Attention how, Rows<const float> bias) {
  Vector highest[rows];
  Vector sums[rows];
  for (int r = 0; r < rows; ++r) highest[r] = splat(-infinity);
  for (int64_t i = 0; i < count; i += lanes) {
    for (int r = 0; r < rows; ++r) {
      const Vector added = bias.data != nullptr ? load(bias[r] + i, count - i) : splat(0);
      Vector score = hn::MulAdd(load(scores[r] + i), splat(how.scale), added);
      if (how.has_mask()) score = hn::IfThenElse(added <= splat(how.mask_limit), added, score);
      score = first_lanes(score, count - i, splat(-infinity));
      store(score, scores[r] + i);
      highest[r] = hn::Max(highest[r], score);
    }
  }
  // A NaN that the maximum misses still reaches the sum.
  for (int r = 0; r < rows; ++r) {
    highest[r] = hn::Max(hn::MaxOfLanes(Floats(), highest[r]), splat(std::numeric_limits<float>::lowest()));
    sums[r] = splat(0);
  }
  for (int64_t i = 0; i < count; i += lanes) {
    Vector weights[rows];
#pragma GCC unroll 4
    for (int r = 0; r < rows; ++r) weights[r] = math::exp_of_negative(load(scores[r] + i) - highest[r]);
    for (int r = 0; r < rows; ++r) {
      store(weights[r], scores[r] + i);
      sums[r] += weights[r];
    }
  }
  // The highest score has the weight 1, so only a row that is all masked sums to less.
  for (int r = 0; r < rows; ++r) sums[r] = splat(1) / math::at_least(hn::SumOfLanes(Floats(), sums[r]), splat(1));
  for (int64_t i = 0; i < count; i += lanes) {
    for (int r = 0; r < rows; ++r) store(load(scores[r] + i) * sums[r], scores[r] + i);
  }
}

void softmax(Rows<float> scores, int64_t rows, int64_t count, const op::Attention& how, Rows<const float> bias) {
  int64_t row = 0;
  for (; row + chains <= rows; row += chains) softmax_rows<chains>(scores.from(row, 0), count, how, bias.from(row, 0));
  for (; row < rows; ++row) softmax_rows<1>(scores.from(row, 0), count, how, bias.from(row, 0));
}

}  // namespace

VectorLoops make_vector_loops() {
  return {hwy::TargetName(HWY_TARGET),
          float_loop,
          scalar_float_loop,
          float_reducer,
          widening_loop,
          narrowing_loop,
          quantizing_loop,
          dequantizing_loop,
          add_doubles,
          finish,
          softmax};
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

HWY_EXPORT(make_vector_loops);

const VectorLoops& vector_loops() {
  static const VectorLoops loops = HWY_DYNAMIC_DISPATCH(make_vector_loops)();
  return loops;
}

}  // namespace ingot::cpu
#endif
