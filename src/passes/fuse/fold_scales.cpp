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

/// Whether scaling the weights by `factors` is equivalent to scaling the result. An infinite factor would give NaN.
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
      : uses_(graph.uses()), constants_(constant_values(graph)), layers_(graph), has_constant_weights_(graph) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    if (const std::optional<Contraction> layer = Contraction::of(old)) {
      if (layer->is_linear() && is_kernel_float(old.element())) layers_.insert(old);
      if (constants_.contains(layer->weights)) has_constant_weights_.insert(old);
      return {};
    }
    const bool commutes = old.is(Function::add) || old.is(Function::mul);
    if (!commutes && !old.is(Function::sub) && !old.is(Function::div)) return {};
    for (int side = 0; side < (commutes ? 2 : 1); ++side) {
      const Value earlier = owned_before_reshape(old.input(side), uses_);
      if (!earlier || !layers_.contains(earlier) || old.input(0) == old.input(1)) continue;
      if (const Value folded = fold(rewriter, old, earlier, old.input(1 - side))) {
        layers_.insert(old);
        if (has_constant_weights_.contains(earlier)) has_constant_weights_.insert(old);
        return folded;
      }
    }
    return {};
  }

 private:
  Value fold(Rewriter& rewriter, Value old, Value earlier, Value operand) const {
    if (!constants_.contains(operand) && !operand.as<op::Reindex>()) return {};  // It is not a broadcast.
    Builder& builder = rewriter.builder();
    const Value sum = before_reshape(rewriter[earlier]);
    std::optional<Contraction> layer = Contraction::of(sum);
    if (!layer) return {};
    // In a result of one row, a residual looks like a bias.
    if (!constants_.contains(before_movement(operand)) && ingot::product(sum.shape()) == sum.shape().back()) return {};
    Value vector = as_channel_vector(builder, rewriter[operand], sum.shape());
    if (!vector) return {};
    if (layer->scales) vector = builder.cast(vector, DataType::float32);

    const Function function = old.as<op::Map>()->function;
    if (function == Function::mul || function == Function::div) {
      // 16-bit weights would be rounded a second time.
      if (!has_constant_weights_.contains(earlier) || old.element() != DataType::float32) return {};
      if ((!layer->conv() && layer->weights.rank() != 2) || !distributes(vector, function)) return {};
      Value& scaled = layer->scales ? layer->scales : layer->weights;
      const Expr channel = identity_position(scaled.shape())[layer->scales ? 0 : layer->channel_axis()];
      scaled = builder.map(function, {scaled, builder.reindex(vector, scaled.shape(), {{channel}})});
    }
    if (layer->bias) {
      layer->bias = builder.map(function, {layer->bias, vector});
    } else if (function == Function::add || function == Function::sub) {
      layer->bias = function == Function::add ? vector : builder.map(Function::neg, {vector});
    }
    add_origin(builder, sum);
    return builder.reshape(layer->build(builder), old.shape());
  }

  const Uses& uses_;
  ValueSet constants_;
  ValueSet layers_;  // Values that became a MatMul or Conv, or a reshape of one, that can absorb more.
  ValueSet has_constant_weights_;
};

}  // namespace

Graph fold_scales(const Graph& graph) {
  ScaleFolder folder(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return folder.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
