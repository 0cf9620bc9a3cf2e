#include "generate/causal_window.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "expr/sizes.h"
#include "passes/extract.h"
#include "reference/evaluate.h"

namespace ingot::generation {
namespace {

/// With scores of 0, each query gives the mean of the values that it sees. A value is its key's position, then a hash.
class MaskProbe {
 public:
  MaskProbe(const Graph& graph, const Node& attention, const Expr& past) {
    const Dims& q = attention.inputs[0].shape();
    Builder builder;
    builder.input("sizes", {DataType::uint8, {q[0], q[2], past}});
    const Dims keys = {q[0], 1, past + q[2], 1};
    // Its own size, since the dimension of an input cannot be a sum.
    const Value table = builder.input("values", {DataType::float32, {Expr::size(unused_id(graph), "keys"), 2}});
    const Dims values = {keys[0], 1, keys[2], 2};
    const Position at = identity_position(values);
    Values inputs = {builder.full({DataType::float32, {q[0], q[1], q[2], 1}}, 0),
                     builder.full({DataType::float32, keys}, 0), builder.reindex(table, values, {{at[2], at[3]}})};
    Values known;
    for (const Value bias : std::span(attention.inputs).subspan(3)) {
      inputs.push_back(builder.cast(passes::copy_with_sources(builder, graph, bias, known), DataType::float32));
    }
    builder.output("means", builder.copy(attention, inputs)[0]);
    graph_ = builder.finish();
    batch_ = std::min<int64_t>(q[0].range().max, 2);
  }

  bool depends_on_data() const { return graph_.inputs().size() > 2; }

  /// [batch, heads, tokens, 2].
  Tensor means(int64_t past, int64_t tokens) const {
    Tensor values(DataType::float32, {past + tokens, 2});
    for (int64_t key = 0; key < past + tokens; ++key) {
      values.data<float>()[2 * key] = static_cast<float>(key);
      values.data<float>()[2 * key + 1] = noise(key);
    }
    return reference::evaluate(graph_, std::vector{Tensor(DataType::uint8, {batch_, tokens, past}), values})[0];
  }

  bool has_window(int64_t window, int64_t past, int64_t tokens) const {
    const Tensor got = means(past, tokens);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t end = past + token + 1, first = window > 0 ? std::max<int64_t>(end - window, 0) : 0;
      double sum = 0;
      for (int64_t key = first; key < end; ++key) sum += noise(key);
      const auto count = static_cast<double>(end - first);
      // One key more or fewer changes the sum by about 1.
      const auto is_near = [&](float mean) { return std::abs(mean * count - sum) <= 1e-5 * (1 + std::abs(sum)); };
      for (int64_t row = token; 2 * row < got.element_count(); row += tokens) {
        if (!is_near(got.data<float>()[2 * row + 1])) return false;
      }
    }
    return true;
  }

 private:
  static float noise(int64_t key) {
    return static_cast<float>(hash_combine(1, hash_combine(0, key)) >> 40) * 0x1p-23F - 1;
  }

  static int unused_id(const Graph& graph) {
    int id = 0;
    for (const Value input : graph.inputs()) {
      for_each_variable(product(input.shape()), [&](const Atom& size) { id = std::max(id, size.id + 1); });
    }
    return id;
  }

  Graph graph_;
  int64_t batch_ = 1;
};

}  // namespace

std::optional<int64_t> find_causal_window(const Graph& graph, const Node& attention, const Expr& past,
                                          int64_t capacity) {
  const MaskProbe probe(graph, attention, past);
  if (probe.depends_on_data()) return std::nullopt;
  try {
    const double mean_position = probe.means(capacity - 1, 1).data<float>()[0];
    if (!(mean_position >= 0 && mean_position < static_cast<double>(capacity))) return std::nullopt;
    const int64_t first = std::llround(2 * mean_position) - (capacity - 1), window = first > 0 ? capacity - first : 0;
    const int64_t most_tokens = attention.inputs[0].shape()[2].range().max, few = std::min<int64_t>(most_tokens, 3);
    const std::pair<int64_t, int64_t> trials[] = {
        {0, std::min<int64_t>(most_tokens, 40)}, {1, 1}, {window - 1, few}, {capacity / 3, few}, {capacity - few, few}};
    const auto holds = [&](const auto& trial) {
      return probe.has_window(window, std::clamp<int64_t>(trial.first, 0, capacity - trial.second), trial.second);
    };
    return std::ranges::all_of(trials, holds) ? std::optional(window) : std::nullopt;
  } catch (const Error& error) {
    if (error.code() == Code::cancelled) throw;
    return std::nullopt;  // The mask needs other sizes, or cannot be so long.
  }
}

}  // namespace ingot::generation
