#pragma once

#include "import/node_context.h"

// What the models of the domain ai.onnx.ml share.

namespace ingot::frontend {

constexpr int latest_ml_opset = 5;

/// A vector in the graph.
template <typename T>
Array constant_vector(const NodeContext& node, const std::vector<T>& values) {
  return node.emitter().constant(Tensor::from({std::ssize(values)}, values));
}

/// The first input as [samples, features]. A vector is one sample.
Array sample_rows(const NodeContext& node);

std::string_view stated_transform(const NodeContext& node);
/// Applies a `post_transform` to scores [samples, targets].
Array transformed_scores(const Array& scores, std::string_view transform);

/// The int64 labels in the attribute of that name.
Array class_labels(const NodeContext& node, const std::string& name);
/// The label of the first greatest score in each row.
Array best_labels(const Array& labels, const Array& scores);

}  // namespace ingot::frontend
