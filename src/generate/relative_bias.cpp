#include "generate/relative_bias.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "passes/extract.h"
#include "reference/evaluate.h"

namespace ingot::generation {

std::optional<Tensor> find_relative_bias(const Graph& graph, const Node& attention, const Expr& past,
                                         int64_t capacity) {
  const auto& how = std::get<op::Attention>(attention.op);
  const Dims& q = attention.inputs[0].shape();
  if (!how.has_bias || how.causal || q[2] != 1) return std::nullopt;
  Builder builder;
  builder.input("sizes", {DataType::uint8, {q[0], past}});
  Values known;
  const Value bias = passes::copy_with_sources(builder, graph, attention.inputs[3], known);
  builder.output("by_distance", builder.slice(builder.cast(bias, DataType::float32), 3, past, past + 1, -1));
  const Graph probe = builder.finish();
  if (probe.inputs().size() > 1) return std::nullopt;

  const int64_t batch = std::min<int64_t>(q[0].range().max, 2), heads = q[1].offset();
  Tensor table(DataType::float32, {heads, capacity});
  float* rows = table.data<float>();
  try {
    // The longest length fills the table, and the others must agree with it.
    for (const int64_t keys : {capacity, capacity - 1, capacity / 3 + 1, int64_t{2}, int64_t{1}}) {
      const Tensor got = reference::evaluate(probe, std::vector{Tensor(DataType::uint8, {batch, keys - 1})})[0];
      if (keys == capacity) std::copy_n(got.data<float>(), heads * capacity, rows);
      for (int64_t row = 0; row * keys < got.element_count(); ++row) {
        const float* from = got.data<float>() + row * keys;
        if (!std::equal(from, from + keys, rows + row % heads * capacity)) return std::nullopt;
      }
    }
  } catch (const Error& error) {
    if (error.code() == Code::cancelled) throw;
    return std::nullopt;  // The bias needs other sizes, or cannot be so long.
  }
  const auto is_masked = [&](float term) { return how.has_mask() && term <= how.mask_limit; };
  for (int64_t head = 0; head < heads; ++head) {
    // Beside a key that is seen, any mask is as good as -inf.
    if (is_masked(rows[head * capacity])) return std::nullopt;
  }
  std::replace_if(rows, rows + heads * capacity, is_masked, -HUGE_VALF);
  return table;
}

}  // namespace ingot::generation
