#include <cmath>

#include "import/array/control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// Boxes are [..., 4]: two coordinates of one point, then two of another or of a size.
Array box_half(const Array& boxes, int half) {
  return slice(boxes, -1, 2 * half, 2);
}

Array four_wide(const Array& boxes) {
  return conformed(cast(boxes, DataType::float32), with_dim(boxes.shape(), -1, 4), "a box needs four coordinates");
}

Array ordered_corners(const Array& boxes) {
  return concat({minimum(box_half(boxes, 0), box_half(boxes, 1)), maximum(box_half(boxes, 0), box_half(boxes, 1))}, -1);
}

Array corners_around(const Array& centres, const Array& sizes) {
  return concat({centres - sizes / 2, centres + sizes / 2}, -1);
}

/// Along the axis before the coordinates. `indices` has the rank of the boxes, less one.
Array take_boxes(const Array& boxes, const Array& indices) {
  const Dims leading = dims_between(indices.shape(), 0, indices.rank() - 1);
  return take_along(broadcast_to(boxes, joined(leading, {boxes.dim(-2), 4})),
                    broadcast_to(unsqueeze(indices, -1), joined(indices.shape(), {4})), -2);
}

/// Which of the `eligible` [B, C, N] survive, best first, in each image and class. `corners` broadcast to them.
Array survivors(const Array& corners, const Array& eligible, const Array& overlap_limit, const Array& most) {
  Emitter& emitter = corners.emitter();
  const Array boxes = merge_axes(broadcast_to(ordered_corners(corners), joined(eligible.shape(), {4})), 0);
  const Value kept = emitter.builder().non_max_suppression(boxes.value(), merge_axes(eligible, 0).value(),
                                                           overlap_limit.value(), most.value());
  return reshape(emitter.wrap(kept), eligible.shape());
}

Outputs import_non_max_suppression(NodeContext& node) {
  Emitter& emitter = node.emitter();
  Array boxes = four_wide(node.input_of_rank(0, 3));
  if (node.flag("center_point_box")) boxes = corners_around(box_half(boxes, 0), maximum(box_half(boxes, 1), 0));
  const Array scores = conformed(node.input(1), {boxes.dim(0), node.input(1).dim(1), boxes.dim(1)},
                                 "it needs a score for each image, class and box");
  const auto setting = [&](size_t position, DataType type) {
    return node.has_input(position) ? cast(sole_element(node.input(position)), type) : emitter.full(type, {}, 0);
  };
  const TopKResult ranked = top_k(scores, 2, scores.dim(2));
  const Array eligible = node.has_input(4) ? ranked.values > setting(4, scores.type())
                                           : emitter.full(DataType::boolean, scores.shape(), 1);
  const Array kept = true_offsets(survivors(take_boxes(unsqueeze(boxes, 1), ranked.indices), eligible,
                                            setting(3, DataType::float32), setting(2, DataType::int64)));
  const Array group = kept / scores.dim(2);
  return stack({group / scores.dim(1), group % scores.dim(1), take(flattened(ranked.indices), kept, 0)}, 1);
}

/// Boxes [B, K, 4] with their scores, int64 classes, and whether each was kept: [B, K].
struct Detections {
  Array boxes;
  Array scores;
  Array classes;
  Array kept;
};

/// The best `most` of the kept detections, in order. Their shapes do not depend on data.
class BestDetections {
 public:
  BestDetections(const Detections& all, int64_t most)
      : most_(most),
        best_(top_k(where(all.kept, all.scores, -HUGE_VAL), 1, min(all.scores.dim(1), most)).indices),
        kept_(take_along(all.kept, best_, 1)) {}

  Array count() const { return sum(cast(kept_, DataType::int32), {1}); }
  /// Their boxes or other values, from those of all, and then `blank`.
  Array of(const Array& values, int blank, DataType type) const {
    const Array chosen = values.rank() == 3 ? take_boxes(values, best_) : take_along(values, best_, 1);
    const Array shown = where(placed_at(kept_, 0, chosen.rank()), chosen, blank);
    return cast(pad(shown, 1, 0, most_ - best_.dim(1), blank), type);
  }

 private:
  int64_t most_;
  Array best_;
  Array kept_;
};

/// The outputs of TensorRT's plugins.
Outputs best_detections(const Detections& all, int64_t most, DataType type, DataType class_type, int no_class) {
  const BestDetections best(all, most);
  return {best.count(), best.of(all.boxes, 0, type), best.of(all.scores, 0, type),
          best.of(all.classes, no_class, class_type)};
}

/// [B, N, C], which some exporters give a fourth axis.
Array plugin_scores(NodeContext& node) {
  const Array scores = node.input(1).rank() == 4 ? squeeze(node.input(1), {3}) : node.input_of_rank(1, 3);
  return cast(scores, DataType::float32);
}

/// [B, N, C or 1, 4].
Array plugin_boxes(const Array& given) {
  if (given.rank() != 3 && given.rank() != 4) fail_validation("boxes must have rank 3 or 4");
  return four_wide(given.rank() == 3 ? unsqueeze(given, 2) : given);
}

int64_t positive_count(NodeContext& node, const std::string& name) {
  const int64_t count = node.integer(name);
  if (count < 1) fail_validation("{} must be positive", name);
  return count;
}

Array decoded_corners(NodeContext& node) {
  const Array boxes = plugin_boxes(node.input(0));
  const Array anchors = node.has_input(2) ? plugin_boxes(node.input(2)) : Array();
  if (!node.flag("box_coding")) return anchors ? ordered_corners(boxes) + ordered_corners(anchors) : boxes;
  if (!anchors) return corners_around(box_half(boxes, 0), box_half(boxes, 1));
  return corners_around(box_half(boxes, 0) * box_half(anchors, 1) + box_half(anchors, 0),
                        apply(Function::exp, box_half(boxes, 1)) * box_half(anchors, 1));
}

Outputs import_efficient_nms(NodeContext& node) {
  constexpr int64_t most_candidates = 5000;
  Emitter& emitter = node.emitter();
  Array scores = plugin_scores(node);
  const Expr classes = scores.dim(2);
  if (node.flag("score_activation")) scores = apply(Function::sigmoid, scores);
  const Array allowed =
      (scores >= node.real("score_threshold")) & ~equal(indices_along(scores, 2), node.integer("background_class", -1));
  const Array candidates = merge_axes(where(allowed, scores, -HUGE_VAL), 1);
  const TopKResult ranked = top_k(candidates, 1, min(candidates.dim(1), most_candidates));
  const Array every_box = merge_axes(broadcast_to(decoded_corners(node), joined(scores.shape(), {4})), 1);
  Detections found = {take_boxes(every_box, ranked.indices), ranked.values, ranked.indices % classes};

  Array eligible = unsqueeze(found.scores > -HUGE_VAL, 1);
  if (!node.flag("class_agnostic")) {
    eligible = eligible & equal(unsqueeze(found.classes, 1), unsqueeze(emitter.arange(classes), 1));
  }
  const int64_t most = positive_count(node, "max_output_boxes");
  // This plugin also suppresses an overlap that equals the threshold.
  const Array limit = emitter.full(DataType::float32, {}, std::nextafter(node.real("iou_threshold"), 0.0F));
  const Array by_class = survivors(unsqueeze(found.boxes, 1), eligible, limit, emitter.iota({}, most));
  found.kept = pick(reduce(by_class, Reduction::max, {1}), 1, 0);
  return best_detections(found, most, node.input(0).type(), DataType::int32, 0);
}

/// As `survivors`, for pixel boxes whose areas include their far edges while their intersections do not. No set of
/// corners gives that IoU, so a loop keeps one box a trip.
Array survivors_without_caffe_semantics(const Array& corners, const Array& eligible, float overlap_limit,
                                        int64_t most) {
  Emitter& emitter = corners.emitter();
  const auto area = [](const Array& sides) { return pick(sides, -1, 0) * pick(sides, -1, 1); };
  const auto padded_area = [&](const Array& box) { return area(box_half(box, 1) - box_half(box, 0) + 1); };
  const Array boxes = broadcast_to(corners, joined(eligible.shape(), {4}));
  const auto keep_best = [&](const Array&, const Arrays& carried) -> Trip {
    const Array &alive = carried[0], &kept = carried[1];
    const Array first = arg_extreme(cast(alive, DataType::int32), Reduction::max, 2);
    const Array best = take_boxes(boxes, first), is_best = alive & equal(indices_along(alive, 2), first);
    const Array common = area(
        maximum(minimum(box_half(boxes, 1), box_half(best, 1)) - maximum(box_half(boxes, 0), box_half(best, 0)), 0));
    const Array overlaps = common / (padded_area(boxes) + padded_area(best) - common) > overlap_limit;
    return {{alive & ~is_best & ~overlaps, kept | is_best}};
  };
  const Array none = emitter.full(DataType::boolean, eligible.shape(), 0);
  return repeat(emitter, min(eligible.dim(2), most), {eligible, none}, keep_best).carried[1];
}

Array batched_nms_survivors(NodeContext& node, const Array& boxes, const Array& eligible, int64_t most) {
  Emitter& emitter = node.emitter();
  const float limit = node.real("iouThreshold");
  Array measured = boxes;
  if (!node.flag("isNormalized", true)) {
    const Array corners = ordered_corners(boxes);
    if (!node.flag("caffeSemantics", true)) return survivors_without_caffe_semantics(corners, eligible, limit, most);
    // In pixel coordinates a box includes its far edges.
    measured = concat({box_half(corners, 0), box_half(corners, 1) + 1}, -1);
  }
  return survivors(measured, eligible, emitter.full(DataType::float32, {}, limit), emitter.iota({}, most));
}

/// The best boxes of each class, [B, C, K], before suppression.
struct Candidates {
  Array boxes;
  Array scores;
  Array classes;
  Array anchors;
  Array eligible;

  Detections with_survivors(const Array& kept, bool clips) const {
    return {merge_axes(clips ? clamp(boxes, 0, 1) : boxes, 1), merge_axes(scores, 1), merge_axes(classes, 1),
            merge_axes(kept, 1)};
  }
};

Candidates candidates_by_class(NodeContext& node, int64_t most, float threshold, int64_t background) {
  const Array scores = transpose(plugin_scores(node), {0, 2, 1});
  const TopKResult ranked = top_k(scores, 2, min(scores.dim(2), most));
  const Array classes = broadcast_to(indices_along(scores, 1), ranked.values.shape());
  return {take_boxes(transpose(plugin_boxes(node.input(0)), {0, 2, 1, 3}), ranked.indices), ranked.values, classes,
          ranked.indices, (ranked.values > threshold) & ~equal(classes, background)};
}

Outputs import_batched_nms(NodeContext& node) {
  const Candidates all = candidates_by_class(node, positive_count(node, "topK"), node.real("scoreThreshold"),
                                             node.integer("backgroundLabelId", -1));
  const int64_t most = positive_count(node, "keepTopK");
  const Array kept = batched_nms_survivors(node, all.boxes, all.eligible, most);
  return best_detections(all.with_survivors(kept, node.flag("clipBoxes", true)), most, node.input(0).type(),
                         node.input(0).type(), -1);
}

/// Gives boxes with their scores, classes, and indices into the boxes. It adds no pixel to a box's sides, whatever
/// `is_normalized` says.
Outputs import_mmdeploy_batched_nms(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const int64_t top = node.integer("topk", 0), most = positive_count(node, "keep_topk");
  const Candidates all = candidates_by_class(node, top > 0 ? top : any_size.max, node.real("score_threshold"),
                                             node.integer("background_label_id", 0));
  // A box whose corners are the wrong way round overlaps nothing.
  const Array start = box_half(all.boxes, 0), measured = concat({start, maximum(box_half(all.boxes, 1), start)}, -1);
  const Array limit = emitter.full(DataType::float32, {}, node.real("iou_threshold"));
  const Detections found = all.with_survivors(survivors(measured, all.eligible, limit, emitter.iota({}, most)),
                                              node.flag("clip_boxes", true));
  const Array boxes = plugin_boxes(node.input(0));
  const Array indices = merge_axes(minimum(all.classes, boxes.dim(2) - 1) * boxes.dim(1) + all.anchors, 1);
  const BestDetections best(found, most);
  const DataType type = node.input(0).type();
  return {concat({best.of(found.boxes, 0, type), unsqueeze(best.of(found.scores, 0, type), 2)}, 2),
          best.of(found.classes, -1, DataType::int32), best.of(indices, -1, DataType::int32)};
}

}  // namespace

Family detection_operators() {
  static constexpr Operator table[] = {
      {"BatchedNMSDynamic_TRT", any_domain, import_batched_nms, "As BatchedNMS_TRT."},
      {"BatchedNMS_TRT", any_domain, import_batched_nms,
       "TensorRT's plugin, built in. The count has shape [batch, 1]. Waits for the device if `isNormalized` and "
       "`caffeSemantics` are both 0."},
      {"EfficientNMS_TRT", any_domain, import_efficient_nms,
       "TensorRT's plugin, built in. Considers the 5,000 best scores."},
      {"NonMaxSuppression", 10, import_non_max_suppression},
      {"TRTBatchedNMS", any_domain, import_mmdeploy_batched_nms, "mmdeploy's plugin, built in."},
  };
  return {"Detection", table};
}

}  // namespace ingot::frontend
