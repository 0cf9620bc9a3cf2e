#include "import/array/heads.h"

#include "import/array/emitter.h"

namespace ingot::frontend {

Array split_heads(const Array& x, const Expr& heads) {
  return transpose(split_axis(x, 2, heads), {0, 2, 1, 3});
}

Array join_heads(const Array& x) {
  return merge_axes(transpose(x, {0, 2, 1, 3}), 2);
}

Array repeat_heads(const Array& x, const Expr& heads) {
  const Expr copies = floor_div(heads, x.dim(1));
  x.emitter().require_equal(copies * x.dim(1), heads, "the key heads do not divide the query heads");
  const Array spread = unsqueeze(x, 2);
  return merge_axes(broadcast_to(spread, with_dim(spread.shape(), 2, copies)), 1);
}

Array rotate_heads(const Array& x, const Array& cos, const Array& sin, const Expr& half, bool interleaved) {
  x.emitter().require_at_most(half * 2, x.dim(3), "it turns more elements than a head has");
  const Dims pairs = with_dim(x.shape(), 3, half);
  const Array c = broadcast_to(unsqueeze(cos, -3), pairs), s = broadcast_to(unsqueeze(sin, -3), pairs);
  const Array a = slice(x, 3, 0, half, interleaved ? 2 : 1),
              b = slice(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Arrays rotated = {a * c - b * s, a * s + b * c};
  const Array front = interleaved ? merge_axes(stack(rotated, 4), 3) : concat(rotated, 3);
  return concat({front, slice(x, 3, half * 2, x.dim(3) - half * 2)}, 3);
}

Array rotate_at(const Array& x, const Array& positions, const Array& cos, const Array& sin, bool interleaved) {
  const auto looked_up = [&](const Array& table) {
    return take(conformed(table, {cos.dim(0), cos.dim(1)}, "the sines and cosines must be matrices of one shape"),
                cast(positions, DataType::int64), 0);
  };
  return rotate_heads(x, looked_up(cos), looked_up(sin), cos.dim(1), interleaved);
}

bool suits_cached_attention(const Array& q, const Array& k, const Array& v) {
  constexpr int64_t largest_head = 512;
  return (q.type() == DataType::float32 || is_half(q.type())) && k.type() == q.type() && v.type() == q.type() &&
         static_shape({q.dim(1), k.dim(1), q.dim(3)}) && v.dim(3) == q.dim(3) && proves_at_most(q.dim(3), largest_head);
}

Arrays cached_attention(const Arrays& operands, const op::CachedAttention& how) {
  Emitter& emitter = operands[0].emitter();
  Values inputs;
  for (const Array& operand : operands) inputs.push_back(operand.value());
  const Values results = emitter.builder().cached_attention(inputs, how);
  return {transpose(emitter.wrap(results[0]), {0, 2, 1, 3}), emitter.wrap(results[1]), emitter.wrap(results[2])};
}

}  // namespace ingot::frontend
