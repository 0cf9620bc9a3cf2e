#include "support/decoding_samples.h"

#include <random>

#include <algorithm>
#include <cmath>
#include "base/data_type.h"
#include "base/shape.h"
#include "expr/sizes.h"
#include "graph/builder.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

double decoding_tolerance(DataType type) {
  return type == DataType::float16 ? 3e-3 : type == DataType::bfloat16 ? 2e-2 : 2e-5;
}

Tensor random_bytes(DataType type, const Shape& shape, int mask) {
  Tensor bytes(type, shape);
  std::mt19937 random(mask);
  std::generate_n(static_cast<uint8_t*>(bytes.raw_data()), bytes.byte_count(), [&] { return random() & mask; });
  return bytes;
}

/// Random inputs at those sizes, but for the int64 ones, which are given in order.
std::vector<Tensor> inputs_at(const Graph& graph, const Shape& values, const std::vector<Shape>& lengths = {}) {
  Sizes sizes;
  for (int id = 0; id < std::ssize(values); ++id) sizes.set(id, values[id]);
  std::vector<Tensor> inputs;
  for (size_t given = 0; const Value input : graph.inputs()) {
    const Shape shape = evaluate(input.shape(), sizes);
    inputs.push_back(input.element() == DataType::int64 ? Tensor::from(shape, lengths[given++])
                                                        : random_tensor(input.element(), shape, input.id() + 1));
  }
  return inputs;
}

DecodingSample linear_sample(const op::Linear& how, DataType input, DataType code, int64_t k, int64_t n,
                             const Shape& rows, bool has_codebook = false) {
  const DataType type = how.epilogue.result;
  const Expr m = Expr::size(0, "m", {1, std::ranges::max(rows) + 1});
  Builder builder;
  Values inputs = {builder.input("x", {input, {m, k}})};
  const auto add_constant = [&](const Tensor& value) { inputs.push_back(builder.constant(value)); };
  if (how.is_packed()) {
    const Shape blocks = {n, round_up(ceil_div(k, how.packing.block), op::Unpack::blocks_multiple)};
    // Without one bit of the exponent, no FP8 code is NaN or large.
    add_constant(random_bytes(code, {n, k * how.packing.bits / 8}, is_float(code) ? 0xbf : 0xff));
    add_constant(random_tensor(DataType::float32, blocks, 1));
    add_constant(has_codebook
                     ? random_tensor(DataType::float32, {1, 16}, 2)
                     : random_bytes(DataType::uint8, blocks, is_float(code) ? 0 : (1 << how.packing.bits) - 1));
  } else {
    add_constant(random_tensor(type, {n, k}, 1));
  }
  for (int vector = how.gain_input(); vector < how.residual_input(); ++vector) {
    add_constant(random_tensor(DataType::float32, {vector < how.bias_input() ? k : n}, vector));
  }
  if (how.epilogue.has_residual()) inputs.push_back(builder.input("residual", {type, {m, n}}));
  builder.output("y", builder.linear(inputs, how));
  DecodingSample sample = {fmt::format("{} by {} bits, {}x{}", to_string(type), how.packing.bits, k, n),
                           builder.finish(),
                           {},
                           decoding_tolerance(type)};
  for (const int64_t count : rows) sample.runs.push_back(inputs_at(sample.graph, {count}));
  return sample;
}

DecodingSample attention_sample(const op::CachedAttention& how, DataType type, DataType cached, const Shape& heads) {
  const int64_t count = heads[0], groups = heads[1], size = heads[2], capacity = 210;
  const Expr b = Expr::size(0, "b", {1, 2}), s = Expr::size(1, "s", {1, capacity});
  Builder builder;
  // The heads lie side by side, as they do after a projection.
  const Value all = builder.transpose(builder.input("qkv", {type, {b, s, count + 2 * groups, size}}), {0, 2, 1, 3});
  Values inputs = {builder.slice(all, 1, 0, count), builder.slice(all, 1, count, groups),
                   builder.slice(all, 1, count + groups, groups)};
  for (const char* name : {"keys", "values"})
    inputs.push_back(builder.input(name, {cached, {b, groups, capacity, size}}));
  for (const char* name : {"starts", "ends"}) inputs.push_back(builder.input(name, {DataType::int64, {b}}));
  for (const char* name : {"cos", "sin"}) {
    if (how.rotates) inputs.push_back(builder.input(name, {DataType::float32, {b, s, heads[3]}}));
  }
  if (how.has_bias) {
    const Value bias = builder.input("bias", {DataType::float32, {b, 1, s, capacity}});
    const Value hides = builder.map(Function::less, {bias, builder.full(bias.type(), -0.5)});
    inputs.push_back(builder.broadcast(
        builder.map(Function::select, {hides, builder.full(bias.type(), -HUGE_VAL), bias}), {b, count, s, capacity}));
  }
  for (const Value result : builder.cached_attention(inputs, how))
    builder.output(fmt::format("y{}", result.slot()), result);
  const Graph graph = builder.finish();
  return {fmt::format("{} heads {}", to_string(type), shape_text(heads)),
          graph,
          {inputs_at(graph, {2, 1}, {{0, 209}, {1, 210}}), inputs_at(graph, {1, 37}, {{70}, {107}}),
           inputs_at(graph, {2, 3}, {{0, 999}, {2, -1}})},
          std::max(decoding_tolerance(type), decoding_tolerance(cached))};
}

}  // namespace

std::vector<DecodingSample> linear_samples(bool with_float_weights) {
  using enum DataType;
  const Activation silu = {Activation::Kind::silu};
  const auto added = Epilogue::Residual::before_activation;
  std::vector<DecodingSample> samples = {
      linear_sample({.packing = {4, 32},
                     .normalizes = true,
                     .epsilon = 1e-5F,
                     .has_gain = true,
                     .epilogue = {.activation = silu, .result = float16, .checks_overflow = true},
                     .gated = true},
                    float16, uint8, 288, 2 * 75, {1, 3, 20}),
      linear_sample({.packing = {4, 16}, .epilogue = {.has_bias = true, .residual = added, .result = bfloat16}},
                    bfloat16, uint8, 2336, 19, {1}),
      linear_sample({.packing = {8, 512},
                     .normalizes = true,
                     .centered = true,
                     .epsilon = 1e-5F,
                     .has_gain = true,
                     .has_shift = true,
                     .epilogue = {.has_bias = true, .activation = silu, .result = float32},
                     .gated = true,
                     .gate_is_last = true},
                    float32, uint8, 608, 2 * 70, {1, 7}),
      linear_sample({.packing = {8, 64}, .normalizes = true, .epilogue = {.result = float16}}, float32, float8e4m3fn,
                    160, 21, {1, 5}),
      linear_sample({.packing = {4, 64}, .epilogue = {.result = float16}}, float16, uint8, 96, 18, {1, 5}, true),
      // Its warps refill their stages; see `cp_async_once`.
      linear_sample({.packing = {4, 32}, .epilogue = {.result = float16}}, float16, uint8, 12288, 16, {1}),
  };
  if (with_float_weights) {
    samples.push_back(
        linear_sample({.epilogue = {.residual = added, .result = float16}}, float16, float16, 2592, 83, {1, 16}));
    samples.push_back(linear_sample({.normalizes = true, .has_gain = true, .epilogue = {.result = bfloat16}}, bfloat16,
                                    bfloat16, 416, 150, {1, 9}));
  }
  return samples;
}

std::vector<DecodingSample> cached_attention_samples() {
  using enum DataType;
  return {
      attention_sample({.scale = 0.5F, .rotates = true}, float16, float16, {4, 2, 32, 32}),
      attention_sample({.scale = 2,
                        .softcap = 3,
                        .window = 70,
                        .counts_from_end = true,
                        .rotates = true,
                        .interleaved = true,
                        .has_bias = true},
                       bfloat16, bfloat16, {3, 1, 16, 8}),
      attention_sample({.scale = 0.5F, .causal = false, .has_bias = true}, float32, float32, {5, 1, 70}),
  };
}

}  // namespace ingot::test
