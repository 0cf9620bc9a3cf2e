#include <numbers>

#include "base/hash.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// SplitMix64's finaliser, on uint64.
Array scrambled(Array bits) {
  const auto fold = [&](int shift) {
    return apply(Function::bit_xor, {bits, apply(Function::shift_right, {bits, shift})});
  };
  bits = fold(30) * Scalar(0xbf58476d1ce4e5b9);
  bits = fold(27) * Scalar(0x94d049bb133111eb);
  return fold(31);
}

/// Float32 in [0, 1). Each is a hash of the seed, the `stream`, the trips of enclosing loops, and its own offset.
Array uniform_draws(NodeContext& node, const Dims& shape, int stream = 0, std::optional<double> stated = {}) {
  Emitter& emitter = node.emitter();
  if (!stated && node.has("seed")) stated = node.real("seed");
  const uint64_t seed = hash_combine(stated ? std::bit_cast<uint64_t>(*stated) : emitter.next_seed(), stream);
  const auto advanced = [](const Array& state, const Array& steps) {
    return scrambled(state + cast(steps, DataType::uint64) * Scalar(0x9e3779b97f4a7c15));
  };
  Array state = emitter.full(DataType::uint64, {}, seed);
  for (const GraphFrame* frame = &emitter.frame(); frame != nullptr; frame = frame->parent) {
    if (frame->trip) state = advanced(state, frame->trip);
  }
  const Array bits = advanced(state, emitter.iota(shape, flatten(identity_position(shape), shape)));
  return cast(apply(Function::shift_right, {bits, 40}), DataType::float32) * 0x1p-24;
}

Array random_uniform(NodeContext& node, const Dims& shape, DataType type) {
  const double low = node.real("low", 0), high = node.real("high", 1);
  return cast(uniform_draws(node, shape) * (high - low) + low, node.data_type("dtype", type));
}

/// By the Box-Muller transform.
Array random_normal(NodeContext& node, const Dims& shape, DataType type) {
  const Array radius = apply(Function::sqrt, -2 * apply(Function::log, 1 - uniform_draws(node, shape)));
  const Array normal = radius * apply(Function::cos, uniform_draws(node, shape, 1) * (2 * std::numbers::pi));
  return cast(normal * node.real("scale", 1) + node.real("mean", 0), node.data_type("dtype", type));
}

using Distribution = Array (*)(NodeContext&, const Dims&, DataType);

template <Distribution draw>
Outputs draw_by_shape(NodeContext& node) {
  const Shape shape = node.integers("shape");
  for (const int64_t size : shape) node.emitter().require_at_most(0, size, "a size is negative");
  return draw(node, to_dims(shape), DataType::float32);
}

template <Distribution draw>
Outputs draw_like(NodeContext& node) {
  return draw(node, node.input(0).shape(), node.input(0).type());
}

Outputs import_bernoulli(NodeContext& node) {
  const Array p = node.input(0);
  return cast(uniform_draws(node, p.shape()) < cast(p, DataType::float32), node.data_type("dtype", p.type()));
}

Outputs import_multinomial(NodeContext& node) {
  const Array bounds = cumulative(softmax(cast(node.input_of_rank(0, 2), DataType::float32), 1), {.axis = 1});
  const int64_t samples = node.integer("sample_size", 1);
  if (samples < 0) fail_validation("the sample size is negative");
  const Array draws =
      uniform_draws(node, {bounds.dim(0), samples, 1}) * placed_at(pick(bounds, 1, bounds.dim(1) - 1), 0, 3);
  const Array passed = pick(sum(cast(unsqueeze(bounds, 1) <= draws, DataType::int64), {2}), 2, 0);
  return cast(minimum(passed, bounds.dim(1) - 1), node.data_type("dtype", DataType::int32));
}

Outputs import_dropout(NodeContext& node) {
  const Array x = node.input(0);
  if (!node.has_input(2) || node.constant_scalar(2).integer() == 0) {
    return {x, node.emitter().full(node.opset() < 10 ? x.type() : DataType::boolean, x.shape(), 1)};
  }
  const Array ratio = node.has_input(1) ? cast(sole_element(node.input(1)), DataType::float32)
                                        : node.emitter().full(DataType::float32, {}, 0.5);
  const auto seed = node.has("seed") ? std::optional<double>(node.integer("seed")) : std::nullopt;
  const Array kept = uniform_draws(node, x.shape(), 0, seed) >= ratio;
  return {where(kept, x / cast(1 - ratio, x.type()), 0), kept};
}

}  // namespace

Family random_operators() {
  static constexpr Operator table[] = {
      {"Bernoulli", 15, import_bernoulli},
      {"Dropout", 1, import_dropout, "Draws only if `training_mode` is true."},
      {"Multinomial", 7, import_multinomial},
      {"RandomNormal", 1, draw_by_shape<random_normal>},
      {"RandomNormalLike", 1, draw_like<random_normal>},
      {"RandomUniform", 1, draw_by_shape<random_uniform>},
      {"RandomUniformLike", 1, draw_like<random_uniform>},
  };
  return {"Random draws", table};
}

}  // namespace ingot::frontend
