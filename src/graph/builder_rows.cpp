// The builder's nodes that work along axes.

#include <algorithm>

#include "graph/builder_state.h"

namespace ingot {

Value Builder::reduce(Value x, Reduction reduction, Axes axes) {
  state_->expect_reducible(x, reduction);
  axes = state_->sorted_axes(x, std::move(axes));
  Type type = x.type();
  for (const int axis : axes) type.shape[axis] = 1;
  if (type == x.type()) return x;
  return state_->add(op::Reduce{reduction, std::move(axes)}, {x}, std::move(type));
}

Value Builder::softmax(Value x, int axis) {
  state_->expect_float(x, "the input of a softmax");
  state_->expect_axis(x, axis);
  return state_->add(op::Softmax{axis}, {x}, x.type());
}

Value Builder::normalize(Value x, op::Normalize how) {
  state_->expect_float(x, "the input of a normalisation");
  how.axes = state_->sorted_axes(x, std::move(how.axes));
  return state_->add(std::move(how), {x}, x.type());
}

Value Builder::scan(Value x, op::Scan how) {
  state_->expect_reducible(x, how.reduction);
  state_->expect_axis(x, how.axis);
  return state_->add(how, {x}, x.type());
}

Values Builder::top_k(Value x, op::TopK how) {
  state_->expect_axis(x, how.axis);
  const Expr& length = x.shape()[how.axis];
  require(how.k, "k is {}, and must not be negative", {how.k});
  require(length - how.k, "k is {}, but the axis has only {} elements", {how.k, length});
  Dims shape = x.shape();
  shape[how.axis] = how.k;
  const Node& node = state_->share(std::move(how), {x}, {{x.element(), shape}, {DataType::int64, shape}});
  return {node.output(0), node.output(1)};
}

Value Builder::non_max_suppression(Value boxes, Value eligible, Value overlap_limit, Value most) {
  state_->expect_element(boxes, DataType::float32, "the boxes");
  state_->expect_rank(boxes, 3, "the boxes");
  state_->expect_element(eligible, DataType::boolean, "the mask of eligible boxes");
  state_->expect_rank(eligible, 2, "the mask of eligible boxes");
  state_->expect_scalar(overlap_limit, DataType::float32, "the overlap limit");
  state_->expect_scalar(most, DataType::int64, "the number of boxes to keep");

  const Expr groups = common_size(*this, boxes.shape()[0], eligible.shape()[0], "group counts differ", boxes, eligible);
  const Expr count = common_size(*this, boxes.shape()[1], eligible.shape()[1], "box counts differ", boxes, eligible);
  require_equal(boxes.shape()[2], 4, "a box has {} coordinates instead of {}");
  boxes = with_equal_shape(*this, boxes, {groups, count, 4});
  eligible = with_equal_shape(*this, eligible, {groups, count});
  return state_->add(op::NonMaxSuppression{}, {boxes, eligible, overlap_limit, most}, eligible.type());
}

}  // namespace ingot
