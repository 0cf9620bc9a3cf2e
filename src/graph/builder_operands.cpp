// What the builder expects of operands, and how it brings their shapes into line.

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "graph/builder_state.h"
#include "graph/domain.h"

namespace ingot {

void Builder::State::expect_axis(Value x, int axis) const {
  if (axis < 0 || axis >= x.rank()) fail_validation("{} has no axis {}", to_string(x.type()), axis);
}

void Builder::State::expect_element(Value x, DataType element, std::string_view role) const {
  if (x.element() != element)
    fail_validation("{} must be {}, but is {}", role, to_string(element), to_string(x.type()));
}

void Builder::State::expect_float(Value x, std::string_view role) const {
  if (!is_float(x.element())) fail_validation("{} must hold floats, but is {}", role, to_string(x.type()));
}

void Builder::State::expect_rank(Value x, int rank, std::string_view role) const {
  if (x.rank() != rank) fail_validation("{} must have rank {}, but is {}", role, rank, to_string(x.type()));
}

void Builder::State::expect_scalar(Value x, DataType element, std::string_view role) const {
  expect_element(x, element, role);
  expect_rank(x, 0, role);
}

void Builder::State::expect_inputs(const Values& inputs, int count, std::string_view kind) const {
  if (std::ssize(inputs) != count) fail_validation("this {} takes {} inputs, not {}", kind, count, inputs.size());
}

void Builder::State::expect_reducible(Value x, Reduction reduction) const {
  if (!is_defined_for(function_of(reduction), x.element())) {
    fail_validation("there is no {} of {}", name_of(reduction), to_string(x.type()));
  }
}

Axes Builder::State::sorted_axes(Value x, Axes axes) const {
  for (const int axis : axes) expect_axis(x, axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Expr common_size(Builder& builder, const Expr& a, const Expr& b, std::string_view problem, Value first, Value second) {
  if (a == b) return a;
  return builder.require_equal(a, b,
                               fmt::format("{}: {{}} and {{}}, in shapes {} and {}", problem, shape_text(first.shape()),
                                           shape_text(second.shape())));
}

Value with_equal_shape(Builder& builder, Value x, const Dims& shape) {
  return x.shape() == shape ? x : builder.reindex(x, shape, {identity_position(shape)});
}

Dims unify_shapes(Builder& builder, Values& values) {
  const Value widest = *std::ranges::max_element(values, {}, &Value::rank);
  Dims shape = widest.shape();
  for (const Value value : values) {
    if (value.rank() != 0 && value.rank() != widest.rank()) {
      throw Error(
          Code::invalid_model,
          fmt::format("ranks differ: the shapes are {} and {}", shape_text(widest.shape()), shape_text(value.shape())),
          builder.origin().text());
    }
    for (int axis = 0; axis < value.rank(); ++axis) {
      shape[axis] = common_size(builder, shape[axis], value.shape()[axis], "sizes differ", widest, value);
    }
  }
  for (Value& value : values) {
    value = value.rank() == 0 ? builder.broadcast(value, shape) : with_equal_shape(builder, value, shape);
  }
  return shape;
}

}  // namespace ingot
