#include <algorithm>
#include <limits>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "precision/passes.h"

// With a = x - z along a row and b = w + c down a column, the sum of a b is that of x w, plus c times the sum of x,
// less z times the sum of b. Only the first term is a GEMM, and its operands are 8-bit.

namespace ingot::passes {
namespace {

/// An INT8 GEMM returns float32, which is exact up to this sum. Its int32 accumulators hold any sum up to this K.
constexpr int64_t largest_exact_sum = 1 << 24;
constexpr int64_t largest_k = std::numeric_limits<int32_t>::max() / (255 * 128);

struct Int8Rows {
  Value quantized;
  Value zero_points;  ///< If any: a scalar, or one for each row.
};

std::optional<Int8Rows> as_int8_rows(Rewriter& rewriter, Value a) {
  const int last = a.rank() - 1;
  const ElementRef whole = ElementRef::of(a).at_source();
  const bool is_centered = whole.value.is(Function::sub);
  const ElementRef widened = is_centered ? whole.argument(0) : whole;
  if (!widened.value.is(Function::cast) || (is_centered && whole.argument(1).varies_along(last))) return {};
  const ElementRef x = widened.argument(0);
  if (x.value.element() != DataType::int8 && x.value.element() != DataType::uint8) return {};

  Builder& builder = rewriter.builder();
  const auto spread = [&](const ElementRef& e) { return builder.reindex(rewriter[e.value], a.shape(), {e.position}); };
  if (!is_centered) return Int8Rows{spread(x), {}};
  const ElementRef zero = whole.argument(1);
  return Int8Rows{spread(x), zero.value.rank() == 0 ? rewriter[zero.value] : builder.slice(spread(zero), last, 0, 1)};
}

struct Int8Columns {
  Tensor quantized;
  std::vector<int32_t> offsets;
  std::vector<int32_t> sums;
};

std::optional<Int8Columns> as_int8_columns(const Tensor& b) {
  const int64_t k = b.shape()[0], count = b.shape()[1];
  const auto* numbers = b.data<int32_t>();
  std::vector<int32_t> least(count, 255), most(count, -255);
  Int8Columns columns = {Tensor(DataType::int8, b.shape()), std::vector<int32_t>(count), std::vector<int32_t>(count)};
  for (int64_t at = 0; at < k * count; ++at) {
    if (numbers[at] < -255 || numbers[at] > 255) return {};
    least[at % count] = std::min(least[at % count], numbers[at]);
    most[at % count] = std::max(most[at % count], numbers[at]);
    columns.sums[at % count] = static_cast<int32_t>(int64_t{columns.sums[at % count]} + numbers[at]);
  }
  for (int64_t column = 0; column < count; ++column) {
    if (most[column] - least[column] > 255) return {};
    columns.offsets[column] = std::clamp(0, most[column] - 127, least[column] + 128);
  }
  auto* quantized = columns.quantized.data<int8_t>();
  for (int64_t at = 0; at < k * count; ++at)
    quantized[at] = static_cast<int8_t>(numbers[at] - columns.offsets[at % count]);
  return columns;
}

/// The end of the longest run of K from `first` over which no column's sum can be too large to be exact.
int64_t end_of_exact_run(const Tensor& weights, int64_t first) {
  const int64_t k = weights.shape()[0], count = weights.shape()[1];
  // The positive weights and the negative ones, since either kind may meet only zeros.
  std::vector<int32_t> magnitudes(2 * count);
  for (int64_t row = first; row < k; ++row) {
    const int8_t* line = weights.data<int8_t>() + row * count;
    for (int64_t column = 0; column < count; ++column) {
      int32_t& magnitude = magnitudes[2 * column + (line[column] < 0 ? 1 : 0)];
      magnitude += std::abs(line[column]);
      if (magnitude > largest_exact_sum / 255) return row / 64 * 64;
    }
  }
  return k;
}

Value int8_matmul(Builder& builder, Value x, Value weights, Value bias, Value scales) {
  const Value quant_params = builder.constant(Tensor::from<float>({Epilogue::quant_param_count}, {1, 0, 1, 0}));
  return builder.matmul({x, weights, bias, scales, quant_params}, {{.has_bias = true, .quantized = true}});
}

Value repeated(Builder& builder, int64_t count, float number) {
  return builder.constant(Tensor::from({count}, std::vector(count, number)));
}

/// An int32 MatMul with its operands in 8 bits.
struct IntegerMatMul {
  Int8Rows rows;
  Int8Columns columns;
  Dims shape;

  static std::optional<IntegerMatMul> of(Rewriter& rewriter, Value old) {
    const auto* matmul = old.as<op::MatMul>();
    if (matmul == nullptr || old.element() != DataType::int32 || matmul->epilogue != Epilogue()) return {};
    const auto* b = old.input(1).as<op::Constant>();
    if (b == nullptr || old.input(1).rank() != 2 || b->value.element_count() == 0) return {};
    const auto rows = as_int8_rows(rewriter, old.input(0));
    auto columns = rows ? as_int8_columns(b->value) : std::nullopt;
    if (!rows || !columns) return {};
    return IntegerMatMul{*rows, *std::move(columns), old.shape()};
  }

  int64_t k() const { return columns.quantized.shape()[0]; }
  int64_t count() const { return columns.quantized.shape()[1]; }

  Value in_int32(Builder& builder) const {
    Value total;
    for (int64_t first = 0, end = 0; first < k(); first = end) {
      end = end_of_exact_run(columns.quantized, first);
      const Value sums =
          int8_matmul(builder, builder.slice(rows.quantized, rows.quantized.rank() - 1, first, end - first),
                      builder.slice(builder.constant(columns.quantized), 0, first, end - first),
                      repeated(builder, count(), 0), repeated(builder, count(), 1));
      const Value part = builder.cast(sums, DataType::int32);
      total = total ? builder.map(Function::add, {total, part}) : part;
    }
    return corrected(builder, total, rows.zero_points);
  }

  /// Rounded as float32 arithmetic is, in one GEMM. A scalar zero point becomes its bias.
  Value in_float32(Builder& builder) const {
    const bool is_scalar = rows.zero_points && rows.zero_points.rank() == 0;
    Value bias = repeated(builder, count(), 0);
    if (is_scalar) {
      const Value zero_point = builder.map(Function::neg, {builder.cast(rows.zero_points, DataType::float32)});
      bias = outer_product(builder, zero_point, columns.sums, {count()});
    }
    const Value sums =
        int8_matmul(builder, rows.quantized, builder.constant(columns.quantized), bias, repeated(builder, count(), 1));
    return corrected(builder, sums, is_scalar ? Value() : rows.zero_points);
  }

 private:
  static Value outer_product(Builder& builder, Value by_row, const std::vector<int32_t>& by_column, const Dims& shape) {
    const Value line =
        builder.cast(builder.constant(Tensor::from({std::ssize(by_column)}, by_column)), by_row.element());
    return builder.map(Function::mul, {builder.broadcast(by_row, shape), builder.broadcast(line, shape)});
  }

  Value corrected(Builder& builder, Value y, Value zero_points) const {
    if (std::ranges::any_of(columns.offsets, [](int32_t offset) { return offset != 0; })) {
      const Value sums = builder.reduce(builder.cast(rows.quantized, y.element()), Reduction::sum, {y.rank() - 1});
      y = builder.map(Function::add, {y, outer_product(builder, sums, columns.offsets, shape)});
    }
    if (!zero_points) return y;
    return builder.map(Function::sub,
                       {y, outer_product(builder, builder.cast(zero_points, y.element()), columns.sums, shape)});
  }
};

/// Whether the sums are only cast to float32 and scaled, as in dynamic quantisation.
bool is_dequantized(Value sums, const Uses& uses) {
  const auto only_reader = [&](Value value, Function function) {
    const Node* reader = uses.sole_reader(value);
    return reader != nullptr && reader->outputs.size() == 1 && reader->output().is(function) ? reader->output()
                                                                                             : Value();
  };
  if (!sums.as<op::MatMul>() || sums.element() != DataType::int32) return false;
  const Value real = only_reader(sums, Function::cast);
  return real && real.element() == DataType::float32 && only_reader(real, Function::mul) &&
         proves_at_most(sums.input(0).shape().back(), largest_k);
}

/// `old` as a vector along its last axis, if it varies along no other.
Value as_channel_vector(Rewriter& rewriter, Value old) {
  const ElementRef element = ElementRef::of(old).at_source();
  for (int axis = 0; axis + 1 < old.rank(); ++axis) {
    if (element.varies_along(axis)) return {};
  }
  Position first_row(old.rank());
  first_row.back() = Expr::index(0, old.shape().back());
  Position source;
  for (const Expr& coordinate : element.position) source.push_back(at_position(coordinate, first_row));
  return rewriter.builder().reindex(rewriter[element.value], {old.shape().back()}, {source});
}

class IntegerMultiplier {
 public:
  explicit IntegerMultiplier(const Graph& graph) : uses_(graph.uses()), layers_(graph) {}

  bool has_dequantized() const { return has_dequantized_; }

  Value rewrite(Rewriter& rewriter, Value old) {
    if (old.is(Function::mul) || old.is(Function::add)) return fold_into_layer(rewriter, old);
    const bool dequantizes = old.is(Function::cast) && is_dequantized(old.input(0), uses_);
    if (is_dequantized(old, uses_)) return {};
    const Value sums = dequantizes ? old.input(0) : old;
    const std::optional<IntegerMatMul> matmul = IntegerMatMul::of(rewriter, sums);
    if (!matmul) return {};
    Builder& builder = rewriter.builder();
    if (!dequantizes) return matmul->in_int32(builder);
    builder.set_origin(sums.node().origin.merged(old.node().origin));
    has_dequantized_ = true;
    const Value y = matmul->in_float32(builder);
    if (y.as<op::MatMul>()) layers_.insert(old);
    return y;
  }

 private:
  /// A scale or a shift of each channel, though only the run may know it, goes into the layer's vectors.
  Value fold_into_layer(Rewriter& rewriter, Value old) {
    const int side = layers_.contains(old.input(0)) ? 0 : 1;
    if (!layers_.contains(old.input(side)) || uses_.sole_reader(old.input(side)) == nullptr) return {};
    const Value vector = as_channel_vector(rewriter, old.input(1 - side));
    if (!vector) return {};
    Builder& builder = rewriter.builder();
    const Value before = rewriter[old.input(side)];
    builder.set_origin(before.node().origin.merged(old.node().origin));
    Contraction layer = *Contraction::of(before);
    layer.bias = builder.map(old.as<op::Map>()->function, {layer.bias, vector});
    if (old.is(Function::mul)) layer.scales = builder.map(Function::mul, {layer.scales, vector});
    layers_.insert(old);
    return layer.build(builder);
  }

  const Uses& uses_;
  ValueSet layers_;  // What has become a quantised MatMul with a float32 result.
  bool has_dequantized_ = false;
};

}  // namespace

Graph multiply_integers(const Graph& graph) {
  IntegerMultiplier multiplier(graph);
  Graph result =
      replace_values(graph, [&](Rewriter& rewriter, Value old) { return multiplier.rewrite(rewriter, old); });
  return multiplier.has_dequantized() ? fuse_epilogues(result) : result;
}

}  // namespace ingot::passes
