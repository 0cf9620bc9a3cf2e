#include <cmath>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// `operand`, reshaped to `shape`, as a vector along the last axis, if it varies along no other.
Value as_channel_vector(Builder& builder, Value operand, const Dims& shape) {
  const ElementRef element = ElementRef::reshaped(operand, shape).at_source();
  const int last = static_cast<int>(shape.size()) - 1;
  for (int axis = 0; axis < last; ++axis) {
    if (element.varies_along(axis)) return {};
  }
  Position channel(shape.size());
  channel.back() = Expr::index(0, shape.back());
  return builder.reindex(element.value, {shape.back()}, {at_position(element.position, channel)});
}

/// Whether scaling each term of a sum by `factors` is as good as scaling the sum. An infinite one would give NaN.
bool distributes(Value factors, Function function) {
  const Value source = before_movement(factors);
  const auto* constant = source.as<op::Constant>();
  if (constant == nullptr || (source != factors && !as_unguarded(factors))) return false;
  for (int64_t position = 0; position < constant->value.element_count(); ++position) {
    const double factor = element_at(constant->value, position).real();
    if (!(std::abs(function == Function::div ? 1 / factor : factor) < 1e12)) return false;
  }
  return true;
}

class ScaleFolder {
 public:
  explicit ScaleFolder(const Graph& graph)
      : uses_(graph.uses()), constants_(constant_values(graph)), products_(graph), has_constant_weights_(graph) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    if (const std::optional<Contraction> product = Contraction::of(old)) {
      if (product->is_linear() && is_kernel_float(old.element())) products_.insert(old);
      if (constants_.contains(product->weights)) has_constant_weights_.insert(old);
      return {};
    }
    const bool commutes = old.is(Function::add) || old.is(Function::mul);
    if (!commutes && !old.is(Function::sub) && !old.is(Function::div)) return {};
    for (int side = 0; side < (commutes ? 2 : 1); ++side) {
      const Value earlier = owned_before_reshape(old.input(side), uses_);
      if (!earlier || !products_.contains(earlier) || old.input(0) == old.input(1)) continue;
      if (const Value folded = fold(rewriter, old, earlier, old.input(1 - side))) {
        products_.insert(old);
        if (has_constant_weights_.contains(earlier)) has_constant_weights_.insert(old);
        return folded;
      }
    }
    return {};
  }

 private:
  Value fold(Rewriter& rewriter, Value old, Value earlier, Value operand) const {
    if (!constants_.contains(operand) && !operand.as<op::Reindex>()) return {};  // It is no broadcast.
    Builder& builder = rewriter.builder();
    const Value sum = before_reshape(rewriter[earlier]);
    std::optional<Contraction> product = Contraction::of(sum);
    if (!product) return {};
    // In a result of one row, a residual looks like a bias.
    if (!constants_.contains(before_movement(operand)) && ingot::product(sum.shape()) == sum.shape().back()) return {};
    Value vector = as_channel_vector(builder, rewriter[operand], sum.shape());
    if (!vector) return {};
    if (product->scales) vector = builder.cast(vector, DataType::float32);

    const Function function = old.as<op::Map>()->function;
    if (function == Function::mul || function == Function::div) {
      // 16-bit weights would be rounded a second time.
      if (!has_constant_weights_.contains(earlier) || old.element() != DataType::float32) return {};
      if ((!product->conv() && product->weights.rank() != 2) || !distributes(vector, function)) return {};
      Value& scaled = product->scales ? product->scales : product->weights;
      const Expr channel = identity_position(scaled.shape())[product->scales ? 0 : product->channel_axis()];
      scaled = builder.map(function, {scaled, builder.reindex(vector, scaled.shape(), {{channel}})});
    }
    if (product->bias) {
      product->bias = builder.map(function, {product->bias, vector});
    } else if (function == Function::add || function == Function::sub) {
      product->bias = function == Function::add ? vector : builder.map(Function::neg, {vector});
    }
    add_origin(builder, sum);
    return builder.reshape(product->build(builder), old.shape());
  }

  const Uses& uses_;
  ValueSet constants_;
  ValueSet products_;  // What became a product, or a reshape of one, that can take more.
  ValueSet has_constant_weights_;
};

}  // namespace

Graph fold_scales(const Graph& graph) {
  ScaleFolder folder(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return folder.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
