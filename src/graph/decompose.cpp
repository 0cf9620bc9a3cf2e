#include "graph/decompose.h"

#include <limits>

#include "base/data_type.h"
#include "graph/inspect.h"

namespace ingot {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Arithmetic in which the second operand, a number or a row's statistic, is broadcast to the first.
class Formula {
 public:
  explicit Formula(Builder& builder) : builder_(builder) {}

  Value promoted(Value x) const { return is_half(x.element()) ? builder_.cast(x, DataType::float32) : x; }
  Value number(Value like, double value) const { return builder_.full(like.type(), value); }

  Value operator()(Function function, Value x) const { return builder_.map(function, {x}); }
  Value operator()(Function function, Value x, double y) const { return builder_.map(function, {x, number(x, y)}); }
  Value operator()(Function function, Value x, Value y) const {
    return builder_.map(function, {x, builder_.broadcast(y, x.shape())});
  }

  /// One division a row, instead of one an element.
  Value divided(Value x, Value row_total) const {
    return (*this)(Function::mul, x, (*this)(Function::div, number(row_total, 1), row_total));
  }

  Value replaced(Value x, double old_value, double new_value) const {
    return builder_.map(Function::select, {(*this)(Function::equal, x, old_value), number(x, new_value), x});
  }

  Value mean(Value x, const Axes& axes) const {
    Expr count = 1;
    for (const int axis : axes) count = count * x.shape()[axis];
    const Value sum = builder_.reduce(x, Reduction::sum, axes);
    return (*this)(Function::div, sum, builder_.iota({x.element(), {}}, count));
  }

 private:
  Builder& builder_;
};

/// Keys or values with one head for each query head.
Value repeat_heads(Builder& builder, Value x, const Expr& heads) {
  if (x.shape()[1] == heads) return x;
  Dims shape = x.shape();
  shape[1] = heads;
  Position source = identity_position(shape);
  source[1] = floor_div(source[1], floor_div(heads, x.shape()[1]));
  return builder.reindex(x, shape, {source});
}

Value repeat_batches(Builder& builder, Value bias, const Dims& shape) {
  Position source = identity_position(shape);
  if (bias.shape()[0] != shape[0]) source[0] = mod(source[0], bias.shape()[0]);
  return builder.reindex(bias, shape, {source});
}

/// `function` of `x` and a zero point, unless that is 0.
Value shifted(Builder& builder, Function function, Value x, Value zero_point) {
  const auto uniform = uniform_value(zero_point);
  if (uniform && uniform->real() == 0) return x;
  return builder.map(function, {x, uniform ? builder.full(x.type(), *uniform) : builder.cast(zero_point, x.element())});
}

}  // namespace

Value decompose(Builder& builder, const op::Softmax& softmax, Value x) {
  const Formula f(builder);
  const Value promoted = f.promoted(x);
  const Value powers =
      f(Function::exp, f(Function::sub, promoted, builder.reduce(promoted, Reduction::max, {softmax.axis})));
  return builder.cast(f.divided(powers, builder.reduce(powers, Reduction::sum, {softmax.axis})), x.element());
}

Value decompose(Builder& builder, const op::Normalize& normalize, Value x) {
  const Formula f(builder);
  Value promoted = f.promoted(x);
  if (normalize.centered) promoted = f(Function::sub, promoted, f.mean(promoted, normalize.axes));
  const Value variance = f.mean(f(Function::mul, promoted, promoted), normalize.axes);
  const Value scale = f(Function::rsqrt, f(Function::add, variance, normalize.epsilon));
  return builder.cast(f(Function::mul, promoted, scale), x.element());
}

Value decompose(Builder& builder, const Activation& activation, Value x) {
  const Formula f(builder);
  const auto clip = [&](Value y, double low, double high) { return f(Function::min, f(Function::max, y, low), high); };
  switch (activation.kind) {
    case Activation::Kind::none: return x;
    case Activation::Kind::relu: return f(Function::relu, x);
    case Activation::Kind::leaky_relu:
      return builder.map(Function::select, {f(Function::less, x, 0), f(Function::mul, x, activation.alpha), x});
    case Activation::Kind::clip: return clip(x, activation.alpha, activation.beta);
    case Activation::Kind::sigmoid: return f(Function::sigmoid, x);
    case Activation::Kind::tanh: return f(Function::tanh, x);
    case Activation::Kind::silu: return f(Function::mul, x, f(Function::sigmoid, x));
    case Activation::Kind::hard_swish:
      return f(Function::mul, x, clip(f(Function::add, f(Function::mul, x, 1.0 / 6), 0.5), 0, 1));
    case Activation::Kind::gelu: return f(Function::gelu, x);
    case Activation::Kind::gelu_tanh: return f(Function::gelu_tanh, x);
  }
  fail(Code::internal, "{} is not an activation", static_cast<int>(activation.kind));
}

Value decompose(Builder& builder, const op::Quantize& /*quantize*/, const Values& inputs) {
  const Formula f(builder);
  const DataType type = inputs[2].element();
  const Value scaled = f(Function::div, builder.cast(inputs[0], DataType::float32), inputs[1]);
  if (is_float(type)) return builder.cast(shifted(builder, Function::add, scaled, inputs[2]), type);
  // float32 cannot represent the limits of 32-bit integers.
  const Value whole =
      builder.cast(f(Function::round, scaled), size_of(type) < 4 ? DataType::float32 : DataType::float64);
  const Value moved = shifted(builder, Function::add, whole, inputs[2]);
  return builder.cast(f(Function::min, f(Function::max, moved, lowest_of(type).real()), highest_of(type).real()), type);
}

Value decompose(Builder& builder, const op::Dequantize& /*dequantize*/, const Values& inputs) {
  const Value scaled = shifted(builder, Function::sub, builder.cast(inputs[0], DataType::float32), inputs[2]);
  return builder.map(Function::mul, {scaled, inputs[1]});
}

Value decompose(Builder& builder, const op::Unpack& unpack, const Values& inputs) {
  const Formula f(builder);
  const int per_byte = 8 / unpack.bits;
  const Dims shape = {inputs[0].shape()[0], inputs[0].shape()[1] * per_byte};
  const Position at = identity_position(shape);
  const auto spread = [&](Value x, int64_t run) { return builder.reindex(x, shape, {{at[0], floor_div(at[1], run)}}); };
  const auto real = [&](Value x) { return builder.cast(x, DataType::float32); };
  Value codes = spread(inputs[0], per_byte);
  if (per_byte == 2) {
    codes = f(Function::shift_right, codes, builder.iota(codes.type(), mod(at[1], 2) * 4));
    codes = f(Function::bit_and, codes, 15);
  }
  const Value values = is_float(inputs[2].element())
                           ? builder.gather(inputs[2], {builder.cast(codes, DataType::int64)}, {0, Expr::datum(0, 16)})
                           : f(Function::sub, real(codes), real(spread(inputs[2], unpack.block)));
  return f(Function::mul, values, spread(inputs[1], unpack.block));
}

Value decompose(Builder& builder, const op::Attention& attention, const Values& inputs) {
  const Formula f(builder);
  const Expr& heads = inputs[0].shape()[1];
  const Value keys = builder.transpose(repeat_heads(builder, f.promoted(inputs[1]), heads), {0, 1, 3, 2});
  Value scores = builder.matmul({f.promoted(inputs[0]), keys});
  const Dims shape = scores.shape();
  if (attention.scale != 1) scores = f(Function::mul, scores, attention.scale);
  if (attention.has_bias) {
    const Value bias = repeat_batches(builder, builder.cast(inputs[3], scores.element()), shape);
    scores = f(Function::add, scores, bias);
    if (attention.has_mask()) {
      scores = builder.map(Function::select, {f(Function::less_equal, bias, attention.mask_limit), bias, scores});
    }
  }
  if (attention.causal) {
    const Position position = identity_position(shape);
    scores = builder.reindex(scores, shape, {position, {position[2] - position[3]}, minus_infinity});
  }

  // A fully masked row has a maximum of -inf and a sum of 0, and must come out as zeros.
  const Value largest = f.replaced(builder.reduce(scores, Reduction::max, {3}), minus_infinity, 0);
  const Value powers = f(Function::exp, f(Function::sub, scores, largest));
  const Value weights = f.divided(powers, f.replaced(builder.reduce(powers, Reduction::sum, {3}), 0, 1));
  const Value result = builder.matmul({weights, repeat_heads(builder, f.promoted(inputs[2]), heads)});
  return builder.cast(result, inputs[0].element());
}

}  // namespace ingot
