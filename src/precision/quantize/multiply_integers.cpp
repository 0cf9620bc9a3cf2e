#include <algorithm>

#include "base/data_type.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/passes.h"

// With a = x - z along a row and b = w + c down a column, the sum of a b is that of x w, plus c times the sum of x,
// less z times the sum of b. Only the first term is a GEMM, and its operands are 8-bit.

namespace ingot::passes {
namespace {

/// An INT8 GEMM returns float32, which is exact up to this K.
constexpr int64_t largest_exact_k = (1 << 24) / (255 * 128);

struct Int8Rows {
  Value quantized;
  Value zero_points;  ///< One for each row, if any.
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
  return Int8Rows{spread(x), is_centered ? builder.slice(spread(whole.argument(1)), last, 0, 1) : Value()};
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

Value exact_matmul(Builder& builder, Value x, const Tensor& weights) {
  const int64_t k = weights.shape()[0], count = weights.shape()[1];
  const auto repeated = [&](float number) {
    return builder.constant(Tensor::from({count}, std::vector(count, number)));
  };
  const Value quant_params = builder.constant(Tensor::from<float>({Epilogue::quant_param_count}, {1, 0, 1, 0}));
  const int64_t stride = largest_exact_k / 64 * 64;
  Value total;
  for (int64_t first = 0; first < k; first += stride) {
    const int64_t length = std::min(stride, k - first);
    const Values inputs = {builder.slice(x, x.rank() - 1, first, length),
                           builder.slice(builder.constant(weights), 0, first, length), repeated(0), repeated(1),
                           quant_params};
    const Value part = builder.cast(builder.matmul(inputs, {{.has_bias = true, .quantized = true}}), DataType::int32);
    total = total ? builder.map(Function::add, {total, part}) : part;
  }
  return total;
}

Value multiply_in_int8(Rewriter& rewriter, Value old) {
  const auto* matmul = old.as<op::MatMul>();
  if (matmul == nullptr || old.element() != DataType::int32 || matmul->epilogue != Epilogue()) return {};
  const auto* b = old.input(1).as<op::Constant>();
  if (b == nullptr || old.input(1).rank() != 2 || b->value.element_count() == 0) return {};
  const auto rows = as_int8_rows(rewriter, old.input(0));
  const auto columns = rows ? as_int8_columns(b->value) : std::nullopt;
  if (!rows || !columns) return {};

  Builder& builder = rewriter.builder();
  const auto outer_product = [&](Value by_row, const std::vector<int32_t>& by_column) {
    const Value line = builder.constant(Tensor::from({std::ssize(by_column)}, by_column));
    return builder.map(Function::mul, {builder.broadcast(by_row, old.shape()), builder.broadcast(line, old.shape())});
  };
  Value y = exact_matmul(builder, rows->quantized, columns->quantized);
  if (std::ranges::any_of(columns->offsets, [](int32_t offset) { return offset != 0; })) {
    const Value sums = builder.reduce(builder.cast(rows->quantized, DataType::int32), Reduction::sum, {old.rank() - 1});
    y = builder.map(Function::add, {y, outer_product(sums, columns->offsets)});
  }
  return rows->zero_points ? builder.map(Function::sub, {y, outer_product(rows->zero_points, columns->sums)}) : y;
}

}  // namespace

Graph multiply_integers(const Graph& graph) {
  return replace_values(graph, multiply_in_int8);
}

}  // namespace ingot::passes
