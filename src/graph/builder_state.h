#pragma once

#include <set>

#include "base/error.h"
#include "base/hash_index.h"
#include "graph/builder.h"

// What the builder's source files share.

namespace ingot {

struct Builder::State {
  Graph graph;
  Origin origin;
  HashIndex<const Node> nodes_by_hash;
  std::set<Expr, FormLess> checked_conditions;

  const Node& append(Node node);
  /// An equal node if there is one, else a new one.
  const Node& share(Op op, Values inputs, std::vector<Type> outputs);
  Value add(Op op, Values inputs, Type type) {
    return share(std::move(op), std::move(inputs), {std::move(type)}).output();
  }

  template <typename... Args>
  [[noreturn]] void fail_validation(fmt::format_string<Args...> format, Args&&... arguments) const {
    throw Error(Code::invalid_model, fmt::vformat(format, fmt::make_format_args(arguments...)), origin.text());
  }
  void expect_axis(Value x, int axis) const;
  void expect_element(Value x, DataType element, std::string_view role) const;
  void expect_float(Value x, std::string_view role) const;
  void expect_rank(Value x, int rank, std::string_view role) const;
  void expect_scalar(Value x, DataType element, std::string_view role) const;
  void expect_inputs(const Values& inputs, int count, std::string_view kind) const;
  void expect_reducible(Value x, Reduction reduction) const;
  /// Checks the types of a MatMul's or a Conv's inputs, and gives that of its result.
  DataType contraction_result_type(const Values& inputs, const Epilogue& epilogue, std::string_view kind) const;
  Axes sorted_axes(Value x, Axes axes) const;
};

/// The simpler of two sizes that must be equal. If they are not, the error says `problem` and shows both operands.
Expr common_size(Builder& builder, const Expr& a, const Expr& b, std::string_view problem, Value first, Value second);

/// `x` with other expressions for the same shape. The caller has required the sizes to be equal.
Value with_equal_shape(Builder& builder, Value x, const Dims& shape);

/// Requires equal shapes, gives all values the same expressions for them, and returns those. Values of rank 0 are
/// broadcast.
Dims unify_shapes(Builder& builder, Values& values);

}  // namespace ingot
