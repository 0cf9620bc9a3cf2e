#pragma once

#include <random>

#include "graph/builder.h"
#include "support/random_graph.h"

namespace ingot::test {

/// No size that an input binds is larger.
constexpr int64_t largest_random_size = 5;

/// The implementation of `random_graph`. Each operation returns a new value, or its argument if it does not apply.
class GraphMaker {
 public:
  GraphMaker(uint64_t seed, const RandomGraphOptions& options) : options_(options), random_(seed) {}

  Graph make();
  double tolerance() const { return tolerance_; }

 private:
  struct Item {
    Value value;
    double bound = 1;       ///< About the largest magnitude of a float.
    bool is_exact = false;  ///< Whether every implementation gives the same bits.

    const Dims& shape() const { return value.shape(); }
    Item moved(Value result) const { return {result, bound, is_exact}; }
  };

  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  bool one_in(int64_t odds) { return between(1, odds) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  int any_axis(const Item& x) { return static_cast<int>(between(0, x.value.rank() - 1)); }
  Axes some_axes(const Item& x);
  Axes shuffled_axes(int rank);

  Expr random_extent();
  static int64_t most_elements_in(const Dims& shape);
  /// A new input or constant, broadcast along the axes that it cannot have, and perhaps others.
  Item fresh(const Type& type, bool may_repeat = true);
  /// An earlier value of that type, if there is one.
  Item partner(const Type& type);
  Value number(const Item& like, Scalar value) { return builder_.full(like.value.type(), value); }
  Value subscripts(const Dims& shape, const Expr& extent);
  Item as_float(const Item& x);
  Item moderated(const Item& x);
  /// `x` with that many axes, by merging or adding leading ones.
  Item with_rank(const Item& x, int rank);
  Item any_operation(const Item& x);

  // random_elements.cpp
  Item unary(const Item& x);
  Item binary(const Item& x);
  Item choice(const Item& x);
  Item conversion(const Item& x);
  Item reduction(const Item& x);
  Item statistic(const Item& x);
  Item softmax(const Item& x);
  Item normalization(const Item& x);
  Item handwritten(const Item& x);
  Item control_flow(const Item& x);

  // random_movement.cpp
  Item transpose(const Item& x);
  Item reshape(const Item& x);
  Item slice(const Item& x);
  Item pad(const Item& x);
  Item repeat(const Item& x);
  Item roll(const Item& x);
  Item concat(const Item& x);
  Item gather(const Item& x);
  Item pool(const Item& x);

  // random_contractions.cpp
  Epilogue random_epilogue(Values& inputs, const Type& result);
  Item contraction_operand(const Item& x, int rank);
  Item matmul(const Item& x);
  Item conv(const Item& x);
  Item attention(const Item& x);

  RandomGraphOptions options_;
  std::mt19937_64 random_;
  Builder builder_;
  std::vector<Item> items_;
  Dims input_sizes_;
  DataType float_type_ = DataType::float32;
  int next_size_ = 2;
  int input_count_ = 0;
  double tolerance_ = 2e-4;
};

}  // namespace ingot::test
