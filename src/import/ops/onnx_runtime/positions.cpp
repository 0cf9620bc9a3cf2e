// ONNX Runtime's position encodings.

#include <algorithm>
#include <cmath>

#include "import/array/heads.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// Checks a rotary operator's attributes, and applies `rotate` to its input as [B, H, S, D].
Array rotate_input(NodeContext& node, const std::function<Array(const Array&)>& rotate) {
  refuse_feature(node.flag("is_packed_batching"), "`is_packed_batching`");
  refuse_feature(node.real("scale", 1) != 1, "a `scale` other than 1");
  const Expr turned = node.input_of_rank(2, 2).dim(1) * 2;
  if (const int64_t named = node.integer("rotary_embedding_dim", 0); named > 0) {
    node.emitter().require_equal(turned, named, "the tables do not fit `rotary_embedding_dim`");
  }
  const bool is_packed = node.input(0).rank() == 3;
  Array x = node.input_of_rank(0, is_packed ? 3 : 4);
  if (is_packed) {
    const int64_t heads = node.integer("num_heads", 0);
    node.emitter().require_at_most(1, turned, "the tables are empty");
    x = split_heads(x, heads > 0 ? Expr(heads) : floor_div(x.dim(2), turned));
  }
  return is_packed ? join_heads(rotate(x)) : rotate(x);
}

Outputs import_contrib_rotary_embedding(NodeContext& node) {
  return rotate_input(node, [&](const Array& x) {
    Array positions = cast(node.input(1), DataType::int64);
    if (positions.rank() < 2) positions = sole_element(positions) + node.emitter().arange(x.dim(2));
    return rotate_at(x, positions, node.input(2), node.input(3), node.flag("interleaved"));
  });
}

/// M-RoPE: each frequency takes its position from one of three streams, for time, height and width.
Outputs import_multimodal_rotary_embedding(NodeContext& node) {
  const Shape sections = node.integers("mrope_section");
  if (sections.size() != 3 || std::ranges::min(sections) < 0 || std::ranges::max(sections) > any_size.max) {
    fail_validation("the attribute \"mrope_section\" must hold 3 counts");
  }
  const Array cos = node.input_of_rank(2, 2), frequency = node.emitter().arange(cos.dim(1)), turn = frequency % 3;
  node.emitter().require_equal(cos.dim(1), sections[0] + sections[1] + sections[2],
                               "the sections do not fit the tables");
  const Array stream = node.numbered_choice("mrope_layout", 2, 0) == 1
                           ? where(frequency < where(equal(turn, 1), sections[1], sections[2]) * 3, turn, 0)
                           : where(frequency < sections[0], 0, where(frequency < sections[0] + sections[1], 1, 2));
  const Array rows = take(move_axis(cast(node.input_of_rank(1, 3), DataType::int64), 0, 2), stream, 2);
  const auto looked_up = [&](const Array& table) {
    return gather(table, rows.shape(), {rows}, {Expr::datum(0, cos.dim(0)), Expr::index(2, cos.dim(1))});
  };
  const Array sin = conformed(node.input(3), cos.shape(), "the sines do not fit the cosines");
  return rotate_input(node, [&](const Array& x) {
    return rotate_heads(x, looked_up(cos), looked_up(sin), cos.dim(1), node.flag("interleaved"));
  });
}

/// T5's buckets: one for each distance in the first half, and logarithmic ones up to `farthest` in the second.
Array distance_buckets(const Array& distance, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  if (exact < 1 || farthest <= exact) fail_validation("{} buckets do not fit a distance of {}", buckets, farthest);
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const Array growth = apply(Function::log, cast(maximum(distance, exact), DataType::float64) / real(exact));
  // Powers of two lie on the edges of buckets, and must not be rounded into the one below.
  const Array steps = growth * (real(buckets - exact) / std::log(real(farthest) / real(exact))) + 1e-9;
  return where(distance < exact, distance, minimum(cast(steps, DataType::int64) + exact, buckets - 1));
}

Outputs import_relative_position_bias(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array table = node.input_of_rank(0, 2);
  const auto buckets = table.dim(0).constant();
  refuse_feature(!buckets, "a dynamic number of buckets");
  const Expr length = emitter.require_equal(node.size(1), node.size(2), "the queries and keys differ in length");
  const Array offset = emitter.arange(length * 2) - length;
  const int64_t farthest = node.integer("max_distance");
  const Array bucket =
      node.flag("is_bidirectional")
          ? distance_buckets(apply(Function::abs, offset), *buckets / 2, farthest) + where(offset > 0, *buckets / 2, 0)
          : distance_buckets(maximum(-offset, 0), *buckets, farthest);
  // The table is declared as [buckets, heads], but ONNX Runtime writes and reads it head by head.
  const Array by_offset = take(reshape(table, {table.dim(1), table.dim(0)}), bucket, 1);
  const Dims shape = {1, table.dim(1), length, length};
  const Position at = identity_position(shape);
  return reindex(by_offset, shape, {{at[1], at[3] - at[2] + length}});
}

Outputs import_gated_relative_position_bias(NodeContext& node) {
  refuse_feature(node.has_input(6), "`token_offset`");
  const Array x = node.input_of_rank(0, 3),
              shift = conformed(node.input(1), {x.dim(2)}, "the bias does not fit the queries");
  const Array q = split_heads(x + shift, node.integer("num_heads"));
  const Array projected = matmul(q, node.input_of_rank(3, 2));
  const Array halves = split_axis(projected + broadcast_to(node.input(4), projected.shape()), 3, 2);
  const Array gates = apply(Function::sigmoid, sum(halves, {4}));
  const Array by_head = conformed(node.input(5), {1, q.dim(1), 1, 1}, "it needs one factor a head");
  const Array bias =
      conformed(node.input(2), {1, q.dim(1), q.dim(2), q.dim(2)}, "the positions do not fit the queries");
  return (pick(gates, 3, 0) * (pick(gates, 3, 1) * by_head - 1) + 2) * bias;
}

}  // namespace

Family onnx_runtime_position_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.GatedRelativePositionBias", only, import_gated_relative_position_bias, "No `token_offset`.",
       only},
      {"com.microsoft.MRotaryEmbedding", only, import_multimodal_rotary_embedding, "As RotaryEmbedding.", only},
      {"com.microsoft.RelativePositionBias", only, import_relative_position_bias, "As many queries as keys.", only},
      {"com.microsoft.RotaryEmbedding", only, import_contrib_rotary_embedding, "No `is_packed_batching` or `scale`.",
       only},
  };
  return {"ONNX Runtime's position encodings", table};
}

}  // namespace ingot::frontend
