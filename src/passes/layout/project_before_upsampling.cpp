#include <algorithm>
#include <map>
#include <utility>

#include "base/shape.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

// A 1x1 Conv mixes channels, and a Resize mixes pixels, so they commute. The necks of detectors and segmenters upsample
// first, and then pay for the Conv at the larger size.

namespace ingot::passes {
namespace {

/// Bicubic resizing along three axes is this deep.
constexpr int deepest_resampling = 18;
/// With fewer, the extra pass over the result costs more than the smaller GEMM saves.
constexpr int64_t fewest_channels = 64;

int64_t count_of(Value value) {
  return product(value.shape()).offset();
}

bool keeps_channels(Value value) {
  const op::Reindex* reindex = as_unguarded(value);
  if (reindex == nullptr || reindex->source.empty() || !static_shape(value.input(0).shape())) return false;
  const int last = value.rank() - 1;
  const Position& source = reindex->source;
  return value.input(0).shape().back() == value.shape().back() &&
         source.back() == Expr::index(last, value.shape().back()) &&
         std::none_of(source.begin(), source.end() - 1, [&](const Expr& e) { return uses_index(e, last); });
}

/// The inputs in which a node is linear, and treats all channels alike. None for any other node.
Values resampled_inputs(Value value) {
  const auto is_per_pixel = [](Value x) { return !ElementRef::of(x).at_source().varies_along(x.rank() - 1); };
  if (keeps_channels(value)) return {value.input(0)};
  if (value.is(Function::add) || value.is(Function::mul)) {
    const bool left = is_per_pixel(value.input(0)), right = is_per_pixel(value.input(1));
    if (value.is(Function::add) && !left && !right) return value.node().inputs;
    if (value.is(Function::mul) && left != right) return {value.input(left ? 1 : 0)};
  }
  return {};
}

/// Finds the one smaller value that all of `value` is resampled from, and what lies between.
class Upsampling {
 public:
  explicit Upsampling(Value value) : result_(value) { is_found_ = trace(value, 0) && source_; }

  bool is_found() const { return is_found_; }

  /// The result, had its source been multiplied by `matrix` first.
  Value projected(Rewriter& rewriter, Value matrix) const {
    std::map<int, Value> done = {{source_.id(), rewriter.builder().matmul({rewriter[source_], matrix})}};
    return rebuild(rewriter, result_, done);
  }

 private:
  bool trace(Value value, int depth) {
    if (std::ranges::count(visited_, value) > 0) return true;
    visited_.push_back(value);
    const Values inputs = resampled_inputs(value);
    // Sums of a few terms at the small size, such as residuals, are not part of the resampling.
    const bool is_small = 4 * count_of(value) <= count_of(result_);
    if (is_small && value.rank() >= 2 && (inputs.empty() || !reaches_smaller(value, depth))) {
      return !std::exchange(source_, value);
    }
    return depth < deepest_resampling && !inputs.empty() &&
           std::ranges::all_of(inputs, [&](Value input) { return trace(input, depth + 1); });
  }

  /// Whether `value` is itself enlarged from something.
  static bool reaches_smaller(Value value, int depth) {
    Value source = value;
    for (Values inputs; depth++ < deepest_resampling && !(inputs = resampled_inputs(source)).empty();) {
      if (source.as<op::Reindex>()) return count_of(inputs[0]) < count_of(value);
      source = inputs[0];
    }
    return false;
  }

  Value rebuild(Rewriter& rewriter, Value old, std::map<int, Value>& done) const {
    if (const auto known = done.find(old.id()); known != done.end()) return known->second;
    Builder& builder = rewriter.builder();
    Values inputs;
    for (const Value input : resampled_inputs(old)) inputs.push_back(rebuild(rewriter, input, done));
    Dims shape = old.shape();
    shape.back() = inputs[0].shape().back();
    if (const op::Reindex* reindex = as_unguarded(old)) {
      Position source = reindex->source;
      source.back() = identity_position(shape).back();
      return done[old.id()] = builder.reindex(inputs[0], shape, {source});
    }
    if (inputs.size() == 1) {
      const ElementRef weight = ElementRef::of(old.input(old.input(0) == resampled_inputs(old)[0] ? 1 : 0)).at_source();
      inputs.push_back(builder.reindex(rewriter[weight.value], shape, {weight.position}));
    }
    return done[old.id()] = builder.map(old.as<op::Map>()->function, inputs);
  }

  Value result_;
  Value source_;
  Values visited_;
  bool is_found_ = false;
};

bool is_projection(Value value, const ValueSet& constants) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || conv->epilogue.quantized) return false;
  const auto weights = static_shape(value.input(1).shape()), x = static_shape(value.input(0).shape());
  const auto is_zero = [](const Expr& pad) { return pad == 0; };
  return weights && x && element_count(*weights) == weights->front() * weights->back() && element_count(*x) > 0 &&
         std::ranges::all_of(conv->pads_begin, is_zero) && std::ranges::all_of(conv->pads_end, is_zero) &&
         element_count(conv->strides) == 1 && value.element() == DataType::float32 &&
         constants.contains(value.input(1)) && conv->epilogue.residual != Epilogue::Residual::after_activation;
}

Value project_first(Rewriter& rewriter, Value old) {
  const Value x = old.input(0);
  const int last = x.rank() - 1;
  const auto* concat = x.as<op::Concat>();
  const Values parts = concat != nullptr && concat->axis == last ? x.node().inputs : Values{x};
  const auto is_worthwhile = [&](Value part) {
    const int64_t channels = part.shape().back().offset();
    return channels >= fewest_channels && 2 * channels >= old.shape().back().offset() && Upsampling(part).is_found();
  };
  // The Conv stays for the other parts, and adds the projections as its residual.
  if (std::ranges::none_of(parts, is_worthwhile) || std::ranges::all_of(parts, is_worthwhile)) return {};

  Builder& builder = rewriter.builder();
  Contraction layer = *Contraction::of(rewriter, old);
  Values kept, kept_weights;
  Expr start = 0;
  for (const Value part : parts) {
    const Expr& channels = part.shape().back();
    const Value weights = builder.slice(layer.weights, last, std::exchange(start, start + channels), channels);
    if (!is_worthwhile(part)) {
      kept.push_back(rewriter[part]);
      kept_weights.push_back(weights);
      continue;
    }
    const Value matrix = builder.transpose(builder.reshape(weights, {old.shape().back(), channels}), {1, 0});
    const Value term = Upsampling(part).projected(rewriter, matrix);
    layer.residual = layer.residual ? builder.map(Function::add, {layer.residual, term}) : term;
  }
  layer.x = kept.size() == 1 ? kept[0] : builder.concat(kept, last);
  layer.weights = kept.size() == 1 ? kept_weights[0] : builder.concat(kept_weights, last);
  layer.epilogue().residual = Epilogue::Residual::before_activation;
  return layer.build(builder);
}

}  // namespace

Graph project_before_upsampling(const Graph& graph) {
  const ValueSet constants = constant_values(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) {
    return is_projection(old, constants) ? project_first(rewriter, old) : Value();
  });
}

}  // namespace ingot::passes
