#include <algorithm>

#include "base/data_type.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "precision/passes.h"

// An int32 MatMul has no fast kernel, and the INT8 ones need constant weights. But a float32 GEMM multiplies small
// integers exactly, also where it rounds its operands to TF32.

namespace ingot::passes {
namespace {

constexpr int64_t largest_operand = 255;
constexpr int64_t largest_float_k = (1 << 24) / (largest_operand * largest_operand);

/// Bounds on the elements of an int32 tensor that is stored, or widened from 8 bits.
std::optional<Range> stored_range(Value x) {
  if (x.is(Function::cast) && is_integer(x.input(0).element()) && size_of(x.input(0).element()) == 1) {
    return Range{lowest_of(x.input(0).element()).integer(), highest_of(x.input(0).element()).integer()};
  }
  const auto* constant = x.as<op::Constant>();
  if (constant == nullptr || constant->value.element_count() == 0) return std::nullopt;
  const auto [least, most] =
      std::ranges::minmax(std::span(constant->value.data<int32_t>(), constant->value.element_count()));
  return Range{least, most};
}

/// Whether it is such a tensor, perhaps less its zero points, and none of its elements is too large.
bool is_small(Value operand) {
  const ElementRef x = ElementRef::of(operand).at_source();
  const bool is_centered = x.value.is(Function::sub);
  const auto codes = stored_range(is_centered ? x.argument(0).value : x.value);
  const auto zero_points = is_centered ? stored_range(x.argument(1).value) : Range{0, 0};
  return codes && zero_points &&
         std::max(codes->max - zero_points->min, zero_points->max - codes->min) <= largest_operand;
}

/// A small operand as float32. If it is quantised only to lose its zero point again, it never becomes an integer.
Value as_floats(Rewriter& rewriter, Value operand, const Uses& uses) {
  Builder& builder = rewriter.builder();
  const ElementRef x = ElementRef::of(operand).at_source();
  const auto real = [&](const ElementRef& element) {
    const Value whole = builder.cast(rewriter[element.value], DataType::float32);
    return builder.reindex(whole, operand.shape(), {element.position});
  };
  const auto before_cast = [](const ElementRef& e) { return e.value.is(Function::cast) ? e.argument(0) : e; };
  if (!x.value.is(Function::sub)) return builder.cast(rewriter[operand], DataType::float32);
  const ElementRef codes = before_cast(x.argument(0)), zero_point = before_cast(x.argument(1));
  const bool cancels = codes.value.as<op::Quantize>() != nullptr && uses.sole_reader(codes.value) != nullptr &&
                       zero_point.value.rank() == 0 && codes.argument(2).value == zero_point.value;
  if (!cancels) return builder.map(Function::sub, {real(codes), real(zero_point)});
  const auto limit = [&](Scalar code) {
    const Value zero = builder.cast(rewriter[zero_point.value], DataType::float32);
    return builder.broadcast(builder.map(Function::sub, {builder.full(zero.type(), code.real()), zero}),
                             operand.shape());
  };
  const Value steps =
      builder.map(Function::round, {builder.map(Function::div, {real(codes.argument(0)), real(codes.argument(1))})});
  const DataType type = codes.value.element();
  return builder.map(Function::min,
                     {builder.map(Function::max, {steps, limit(lowest_of(type))}), limit(highest_of(type))});
}

/// Whether the sums are rounded to float32 anyway.
bool is_only_cast(Value sums, const Uses& uses) {
  const Node* reader = uses.sole_reader(sums);
  return reader != nullptr && reader->outputs.size() == 1 && reader->output().is(Function::cast) &&
         reader->output().element() == DataType::float32;
}

}  // namespace

Graph multiply_in_floats(const Graph& graph) {
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const Value sums = old.is(Function::cast) && is_only_cast(old.input(0), graph.uses()) ? old.input(0) : old;
    const auto* matmul = sums.as<op::MatMul>();
    if (matmul == nullptr || sums.element() != DataType::int32 || matmul->epilogue != Epilogue()) return {};
    if (sums == old &&
        (is_only_cast(sums, graph.uses()) || !proves_at_most(sums.input(0).shape().back(), largest_float_k)))
      return {};
    if (!is_small(sums.input(0)) || !is_small(sums.input(1))) return {};
    Builder& builder = rewriter.builder();
    add_origin(builder, sums);
    const auto operand = [&](int side) { return as_floats(rewriter, sums.input(side), graph.uses()); };
    return builder.cast(builder.matmul({operand(0), operand(1)}), old.element());
  });
}

}  // namespace ingot::passes
