#include "generate/sampler.h"

#include <cmath>

#include "base/shape.h"
#include "graph/builder.h"

// Sampling takes the largest of the logits plus Gumbel noise, which needs no sum or scan over the vocabulary.

namespace ingot::generation {
namespace {

class SamplerWriter {
 public:
  Graph write(const SamplerKind& kind, const Type& type, int64_t capacity) {
    const Dims rows = {type.shape[0]};
    Value scores = builder_.cast(builder_.input("logits", type), DataType::float32);
    const Value ends = builder_.input("ends", {DataType::int64, rows});
    const Value seeds = builder_.input("seeds", {DataType::uint64, rows});
    const Value settings = builder_.input("settings", {DataType::float32, {2}});
    const auto setting = [&](int number) { return builder_.reindex(settings, scores.shape(), {{number}}); };
    Value ids = builder_.iota({DataType::int64, type.shape}, Expr::index(1, type.shape[1]));
    if (!kind.is_greedy) {
      if (kind.top_k > 0 || kind.has_top_p) {
        const Values likeliest = builder_.top_k(scores, {kind.top_k > 0 ? kind.top_k : type.shape[1], 1});
        scores = likeliest[0];
        ids = likeliest[1];
      }
      scores = apply(Function::mul, scores, setting(0));
      if (kind.has_top_p) {
        const Value likelier = builder_.scan(builder_.softmax(scores, 1), {.axis = 1, .exclusive = true});
        scores = builder_.map(Function::select,
                              {apply(Function::less_equal, setting(1), likelier), like(scores, -HUGE_VAL), scores});
      }
      scores = apply(Function::add, scores, gumbel_noise(seeds, ends, ids));
    }
    const Value tokens = best_of(scores, builder_.cast(ids, DataType::float32));
    builder_.output("tokens", tokens);
    builder_.output("history", builder_.cast(tokens, DataType::int32));
    builder_.output("held", apply(Function::min, ends, like(ends, capacity - 1)));
    return builder_.finish();
  }

 private:
  Value like(Value other, Scalar number) { return builder_.full(other.type(), number); }
  Value apply(Function function, Value a, Value b) { return builder_.map(function, {a, b}); }

  /// SplitMix64's finaliser.
  Value mixed(Value x) {
    for (const auto& [shift, factor] : {std::pair<int, uint64_t>{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}}) {
      x = apply(Function::mul, apply(Function::bit_xor, x, apply(Function::shift_right, x, like(x, shift))),
                like(x, factor));
    }
    return x;
  }

  Value gumbel_noise(Value seeds, Value ends, Value ids) {
    const auto stream = [&](Value seed, Value counter) {
      const Value step = builder_.cast(counter, DataType::uint64);
      return mixed(apply(Function::add, seed, apply(Function::mul, step, like(step, uint64_t{0x9e3779b97f4a7c15}))));
    };
    const Value draw = builder_.reindex(stream(seeds, ends), ids.shape(), {{Expr::index(0, ids.shape()[0])}});
    // With 23 bits, the middle of each step is a float below 1.
    Value x = builder_.cast(apply(Function::shift_right, stream(draw, ids), like(draw, 41)), DataType::float32);
    x = apply(Function::mul, apply(Function::add, x, like(x, 0.5)), like(x, 0x1p-23));
    for (int round = 0; round < 2; ++round) x = builder_.map(Function::neg, {builder_.map(Function::log, {x})});
    return x;
  }

  /// The highest score along the last axis, and the lowest id that has it. Both keep that axis.
  std::pair<Value, Value> highest(Value scores, Value ids) {
    const Axes last = {scores.rank() - 1};
    const Value top = builder_.reduce(scores, Reduction::max, last);
    const Value is_top = apply(Function::equal, scores, builder_.broadcast(top, scores.shape()));
    return {top,
            builder_.reduce(builder_.map(Function::select, {is_top, ids, like(ids, HUGE_VAL)}), Reduction::min, last)};
  }

  /// In two rounds, so that all of a GPU takes part in the first.
  Value best_of(Value scores, Value ids) {
    constexpr int64_t run = 1024;
    const Expr batch = scores.shape()[0];
    if (const int64_t count = scores.shape()[1].offset(); count > run) {
      const Dims runs = {batch, ceil_div(count, run), run};
      const Position at = identity_position(runs);
      const Position source = {at[0], at[1] * run + at[2]};
      const op::Reindex split = {source, {count - 1 - source[1]}, -HUGE_VAL};
      std::tie(scores, ids) = highest(builder_.reindex(scores, runs, split), builder_.reindex(ids, runs, split));
      for (Value* part : {&scores, &ids}) *part = builder_.reshape(*part, {batch, runs[1]});
    }
    const Value id = builder_.reshape(highest(scores, ids).second, {batch});
    const Value exists = apply(Function::less, builder_.map(Function::abs, {id}), like(id, HUGE_VAL));
    return builder_.cast(builder_.map(Function::select, {exists, id, like(id, -1)}), DataType::int64);
  }

  Builder builder_;
};

}  // namespace

Graph make_sampler(const SamplerKind& kind, const Type& logits, int64_t capacity) {
  return SamplerWriter().write(kind, logits, capacity);
}

}  // namespace ingot::generation
