#pragma once

#include "graph/graph.h"

namespace ingot {

/// Makes a graph, working out each result's type. A shape or type error throws `invalid_model`, with the shapes.
///
/// It keeps the graph canonical as it goes: equal nodes are shared, a Reindex of a Reindex or of an Iota is composed
/// (unless their fills differ), a Reindex or cast that changes nothing is dropped, and a Map whose inputs are all
/// broadcast along an axis is computed before the broadcast. So a result may be of another kind than was asked for.
/// Axes are never negative here.
class Builder {
 public:
  Builder();
  Builder(Builder&&) noexcept;
  ~Builder();

  /// What new nodes and checks are attributed to.
  void set_origin(Origin origin);
  const Origin& origin() const;

  Value input(std::string name, Type type);
  void output(std::string name, Value value);
  /// Drops dead nodes. The builder and its values are invalid afterwards.
  Graph finish();

  /// Fails now if `condition >= 0` never holds, and at run time unless it always does.
  void require(const Expr& condition, std::string message, std::vector<Expr> shown = {});
  /// As `require`; the message's two "{}" stand for `a` and `b`. Returns the simpler of the two.
  Expr require_equal(const Expr& a, const Expr& b, std::string message);

  Value constant(Tensor value);
  /// A broadcast scalar.
  Value full(const Type& type, Scalar value);
  Value iota(Type type, Expr value);

  /// The inputs have equal shapes, but for any of rank 0, which is broadcast.
  Value map(Function function, Values inputs);
  Value cast(Value x, DataType to, bool checks_overflow = false);
  Value bitcast(Value x, DataType to);
  /// The caller guarantees equal byte counts.
  Value reinterpret(Value x, Type type);
  /// A scale or zero point of rank 0 is broadcast.
  Value quantize(Value x, Value scale, Value zero_point);
  Value dequantize(Value x, Value scale, Value zero_point);

  /// The expressions are over `identity_position(shape)`.
  Value reindex(Value x, Dims shape, op::Reindex how);
  /// The caller guarantees equal element counts.
  Value reshape(Value x, Dims shape);
  /// The result's axis k is x's axis `order[k]`.
  Value transpose(Value x, const Axes& order);
  /// Aligned at the last axis; each of x's sizes is the constant 1, or is taken to be the target's.
  Value broadcast(Value x, Dims shape);
  Value slice(Value x, int axis, const Expr& start, const Expr& count, int64_t step = 1);
  Value concat(Values parts, int axis);
  Value gather(Value data, Values subscripts, Position source);
  Value reduce(Value x, Reduction reduction, Axes axes);

  Value matmul(Values inputs, op::MatMul how = {});
  Value conv(Values inputs, op::Conv how);
  Value attention(Values inputs, op::Attention how);
  Value recurrent(Values inputs, op::Recurrent how);
  Value unpack(Values inputs, op::Unpack how);
  Value linear(Values inputs, op::Linear how);
  /// The result, then the two caches.
  Values cached_attention(Values inputs, op::CachedAttention how);
  Value softmax(Value x, int axis);
  Value normalize(Value x, op::Normalize how);

  Value scatter(Value data, Value updates, Values subscripts, op::Scatter how);
  Value scan(Value x, op::Scan how);
  /// Values, then positions.
  Values top_k(Value x, op::TopK how);
  Value non_max_suppression(Value boxes, Value eligible, Value overlap_limit, Value most);

  /// Makes `size`, a fresh variable, stand for the scalar's value. A value outside the size's range fails the run.
  void read_size(Value scalar, Expr size);
  Values plugin(op::Plugin how, Values inputs, std::vector<Type> outputs);
  /// An If or a Loop.
  Values control_flow(Op op, Values inputs, std::vector<Type> outputs, std::vector<Expr> defines);

  /// Adds a node like `node`, from any graph, on other inputs of the same shapes. Element types follow the inputs,
  /// but a cast keeps its target.
  Values copy(const Node& node, Values inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot
