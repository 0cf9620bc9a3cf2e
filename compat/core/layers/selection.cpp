// Layers that pick elements by indices or by their values.

#include <algorithm>
#include <limits>

#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

/// Each item of the first axis has indices of its own.
Name gather_per_item(Writer& w, const Name& data, const Name& indices, int64_t axis) {
  const Name first = w.integers({0});
  if (w.type(indices).shape[0] == Expr(1)) return w("Gather", {data, w("Squeeze", {indices, first})}, {{"axis", axis}});
  const int64_t index_rank = w.rank(indices) - 1, rank = w.rank(data) - 1 + index_rank;
  if (w.type(data).shape[0] == Expr(1)) {
    const Name y = w("Gather", {w("Squeeze", {data, first}), indices}, {{"axis", axis - 1}});
    return w.transposed(y, axes_moving(rank, axis - 1, 0));
  }
  const Name y = w(
      "GatherND", {w.transposed(data, axes_moving(w.rank(data), axis, 1)), w("Unsqueeze", {indices, w.integers({-1})})},
      {{"batch_dims", number(1)}});
  Shape order = axes_from(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 1 + index_rank, order.begin() + index_rank + axis);
  return w.transposed(y, order);
}

/// Drops all but the highest scores of each image.
Name highest_scores(Writer& w, const Name& scores, int64_t limit) {
  const Type type = w.type(scores);
  if ((type.shape[1] * type.shape[2]).constant().value_or(INT64_MAX) <= limit) return scores;
  const Name flat = w.reshaped(scores, {0, -1});
  const Name count = w("Min", {w.sizes(flat, 1, 2), w.integers({limit})});
  const Name least = w("ReduceMin", {w.several(2, "TopK", {flat, count})[0], w.integers({1})});
  return w("Where", {w("Less", {scores, w.reshaped(least, {-1, 1, 1})}),
                     w.scalar(-std::numeric_limits<double>::infinity(), type.element), scores});
}

/// ONNX shares boxes among classes, so each class of each image passes for an image with one class.
Name with_boxes_for_each_class(Writer& w, const Name& boxes, const Name& scores, const auto& suppress) {
  const auto merged = [&](const Name& x, const Names& last) {
    return w("Reshape", {x, w("Concat", {w.integers({-1}), last[0], last[1]}, {{"axis", number(0)}})});
  };
  const Name count = w.sizes(boxes, 1, 2), classes = w.sizes(scores, 1, 2);
  const Name rows = suppress(merged(w.transposed(boxes, {0, 2, 1, 3}), {count, w.integers({4})}),
                             merged(scores, {w.integers({1}), count}));
  const auto column = [&](int64_t at) { return w("Gather", {rows, w.integers({at})}, {{"axis", number(1)}}); };
  return w("Concat", {w("Div", {column(0), classes}), w("Mod", {column(0), classes}), column(2)},
           {{"axis", number(1)}});
}

}  // namespace

Name write_gather(Writer& w) {
  const Layer& layer = w.layer();
  const Name data = w.input(0), indices = w.cast(w.input(1), DataType::int64);
  const int64_t shared_axes = layer.integer("num_elementwise_dims") + w.batch_axes();
  const auto mode = layer.choice<nv::GatherMode>("mode");
  if (mode != nv::GatherMode::kDEFAULT) expect_explicit_batch(w);
  if (mode == nv::GatherMode::kND) return w("GatherND", {data, indices}, {{"batch_dims", shared_axes}});
  const int64_t axis = w.axis(layer.integer("axis"), data);
  if (mode == nv::GatherMode::kELEMENT) return w("GatherElements", {data, indices}, {{"axis", axis}});
  if (shared_axes == 0) return w("Gather", {data, indices}, {{"axis", axis}});
  if (shared_axes != 1 || axis == 0 || w.rank(indices) == 0) {
    refuse("its element-wise axes do not fit", "use at most one, before the axis that it gathers on");
  }
  return gather_per_item(w, data, indices, axis);
}

Names write_top_k(Writer& w) {
  const Layer& layer = w.layer();
  const Name x = w.input(0);
  const Shape axes = w.axes_of_mask(layer.integer("axes"), x);
  if (axes.size() != 1) refuse("it has several axes", "set one bit");
  const Names found =
      w.several(2, "TopK", {x, layer.has_input(1) ? w.vector_input(1) : w.integers({layer.integer("k")})},
                {{"axis", axes[0]}, {"largest", number(chosen(w, "op", {true, false}))}});
  return {found[0], w("Cast", {found[1]}, {{"to", number(chosen_type(w, "indices_type"))}})};
}

Names write_nms(Writer& w) {
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  Name boxes = w.cast(w.input(0), DataType::float32);
  const Name given = w.cast(w.input(1), DataType::float32);
  if (w.rank(given) != 3) refuse("its scores have not 3 axes", "give batch, boxes and classes");
  if (w.rank(boxes) == 4 && w.size(boxes, 2) == 1) boxes = w("Squeeze", {boxes, w.integers({2})});
  const Name scores = w.transposed(highest_scores(w, given, layer.integer("topk_box_limit")), {0, 2, 1});
  const auto threshold = [&](size_t input) {
    return w.reshaped(
        layer.has_input(input) ? w.cast(w.input(input), DataType::float32) : w.scalar(0, DataType::float32), {1});
  };
  const auto suppress = [&](const Name& own_boxes, const Name& own_scores) {
    return w("NonMaxSuppression", {own_boxes, own_scores, w.vector_input(2), threshold(3), threshold(4)},
             {{"center_point_box", layer.integer("bounding_box_format")}});
  };
  Name rows = w.rank(boxes) == 4 ? with_boxes_for_each_class(w, boxes, scores, suppress) : suppress(boxes, scores);
  // ONNX orders an image's rows by class, and TensorRT by score. TopK keeps the order of equals.
  const Name count = w.sizes(rows, 0, 1);
  const auto sort_by = [&](const Name& keys, bool descends) {
    rows = w("Gather", {rows, w.several(2, "TopK", {keys, count}, {{"largest", number(descends)}})[1]});
  };
  sort_by(w("GatherND", {scores, rows}), true);
  sort_by(w("Gather", {rows, w.scalar(0, DataType::int64)}, {{"axis", number(1)}}), false);
  return {w.cast(rows, chosen_type(w, "indices_type")), w.cast(w.reshaped(count, {}), DataType::int32)};
}

/// ONNX has no assertion, but a reshape of one element to none fails. That node's name holds the message.
Name asserted(Writer& w, const Name& value) {
  const std::string& message = w.layer().setting<std::string>("message");
  const Name flags = w.reshaped(w.cast(w.input(0), DataType::int64), {-1});
  const Name holds = w("ReduceMin", {flags});
  if (const std::optional<Shape> known = w.known(holds)) {
    if (known->front() == 0) refuse("the assertion fails: " + message, "");
    return value;
  }
  const Name one = w("Reshape", {w.integers({1}), holds}, {{"allowzero", number(1)}});
  w.frame().graph->model.graph.nodes.back().name += ": " + message;
  return w("Reshape", {value, w("Mul", {w.sizes(value, 0, w.rank(value)), w.reshaped(one, {1})})},
           {{"allowzero", number(1)}});
}

}  // namespace ingot::compat
