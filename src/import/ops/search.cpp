#include <algorithm>

#include "import/array/control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_top_k(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), -1);
  const Expr k = node.opset() < 10 ? Expr(node.integer("k")) : node.size(1);
  node.emitter().require_at_most(0, k, "k is negative");
  node.emitter().require_at_most(k, x.dim(axis), "k exceeds the length of the axis");
  const TopKResult best = top_k(x, axis, k, node.flag("largest", true));
  return {best.values, best.indices};
}

Outputs import_non_zero(NodeContext& node) {
  const Array x = node.input(0);
  const Array offsets = true_offsets(cast(x, DataType::boolean));
  if (x.rank() == 0) return node.emitter().full(DataType::int64, {0, offsets.dim(0)}, 0);
  const Dims strides = dense_strides(x.shape());
  Arrays coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Array quotient = strides[axis] == 1 ? offsets : offsets / strides[axis];
    coordinates.push_back(axis == 0 ? quotient : quotient % x.dim(axis));
  }
  return stack(coordinates, 0);
}

Outputs import_compress(NodeContext& node) {
  const Array x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  return take(x, true_offsets(node.input_of_rank(1, 1)), node.axis(x.rank(), 0));
}

/// The order that sorts a matrix's rows, by one stable sort a column.
Array lexicographic_order(const Array& rows) {
  Emitter& emitter = rows.emitter();
  const auto by_column = [&](const Array& trip, const Arrays& order) -> Trip {
    const Array keys = take(take(flip(rows, 1), trip, 1), order[0], 0);
    return {{take(order[0], top_k(keys, 0, rows.dim(0), false).indices, 0)}};
  };
  return repeat(emitter, rows.dim(1), {emitter.arange(rows.dim(0))}, by_column).carried[0];
}

Outputs import_unique(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = node.has("axis") ? node.input(0) : flattened(node.input(0));
  const int axis = node.axis(x.rank(), 0);
  const Expr& count = x.dim(axis);
  const Array rows = reshape(move_axis(x, axis, 0), {count, product(with_dim(x.shape(), axis, 1))});
  const auto zeros = [&](const Expr& length) { return emitter.full(DataType::int64, {length}, 0); };

  const Array order = lexicographic_order(rows);
  const Array sorted = take(rows, order, 0);
  const Array differs = pick(reduce(~equal(sorted, pad(sorted, 0, 1, -1)), Reduction::max, {1}), 1, 0);
  const Array opens_group = differs | equal(emitter.arange(count), 0);
  Array firsts = take(order, true_offsets(opens_group), 0);
  Array groups = put_along(zeros(count), order, cumulative(cast(opens_group, DataType::int64), {}) - 1, 0);
  const Expr distinct = firsts.dim(0);
  if (!node.flag("sorted", true)) {
    const TopKResult by_occurrence = top_k(firsts, 0, distinct, false);
    firsts = by_occurrence.values;
    groups = take(put_along(zeros(distinct), by_occurrence.indices, emitter.arange(distinct), 0), groups, 0);
  }
  return {take(x, firsts, axis), firsts, groups,
          put_along(zeros(distinct), groups, zeros(count) + 1, 0, Reduction::sum)};
}

/// How often each row of `grams` [G, n] occurs in each row of `tokens` [B, C], with its items `gap` apart: [B, G].
Array count_ngrams(const Array& tokens, const Array& grams, int64_t gap) {
  const Dims shape = {tokens.dim(0), 1, max(tokens.dim(1) - (grams.dim(1) - 1) * gap, 0), grams.dim(1)};
  if (shape[2] == 0) return tokens.emitter().full(DataType::float32, {tokens.dim(0), grams.dim(0)}, 0);
  const Position at = identity_position(shape);
  const Array runs = reindex(tokens, shape, {{at[0], at[2] + at[3] * gap}});
  const Array matches = reduce(equal(runs, unsqueeze(grams, 1)), Reduction::min, {3});
  return squeeze(sum(cast(matches, DataType::float32), {2}), {2, 3});
}

Outputs import_tf_idf(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array x = cast(node.input(0), DataType::int64);
  if (x.rank() != 1 && x.rank() != 2) fail_validation("its input must have rank 1 or 2");
  const Array tokens = placed_at(x, 2 - x.rank(), 2);
  const Shape pool = node.integers("pool_int64s"), places = node.integers("ngram_indexes");
  Shape starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (places.empty() || starts[0] != 0 || !std::ranges::is_sorted(starts)) fail_validation("its pool is not in order");
  const int64_t most_skips =
      std::min(node.integer("max_skip_count"), std::min<int64_t>(tokens.dim(1).range().max, 1024));

  Arrays counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t grams = (starts[n] - starts[n - 1]) / n;
    Array& count = counts.emplace_back(emitter.full(DataType::float32, {tokens.dim(0), grams}, 0));
    if (grams == 0 || n < node.integer("min_gram_length") || n > node.integer("max_gram_length")) continue;
    const Shape items(pool.begin() + starts[n - 1], pool.begin() + starts[n - 1] + grams * n);
    for (int64_t skip = 0; skip <= (n == 1 ? 0 : most_skips); ++skip) {
      count = count + count_ngrams(tokens, emitter.constant(Tensor::from({grams, n}, items)), skip + 1);
    }
  }
  Array scores = concat(counts, 1);
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") scores = minimum(scores, 1);
  const std::vector<float> weights = node.reals("weights", std::vector<float>());
  if (mode != "TF" && !weights.empty())
    scores = scores * emitter.constant(Tensor::from({std::ssize(weights)}, weights));
  const Array empty = emitter.full(DataType::float32, {tokens.dim(0), Expr(std::ranges::max(places)) + 1}, 0);
  const Array targets = broadcast_to(emitter.integers(to_dims(places)), scores.shape());
  const Array result = put_along(empty, targets, scores, 1, Reduction::sum);
  return x.rank() == 1 ? pick(result, 0, 0) : result;
}

}  // namespace

Family search_operators() {
  static constexpr Operator table[] = {
      {"Compress", 9, import_compress},
      {"NonZero", 9, import_non_zero},
      {"TfIdfVectorizer", 9, import_tf_idf, "Integer tokens only. Time grows with the pool's size."},
      {"TopK", 1, import_top_k, "Always sorted; ties go lowest index first."},
      {"Unique", 11, import_unique},
  };
  return {"Sorting and searching", table};
}

}  // namespace ingot::frontend
