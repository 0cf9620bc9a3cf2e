#pragma once

#include <span>

#include "network/model.h"

namespace ingot::frontend {

/// `"encoder/proj" (MatMul)`. A node with no name goes by its first output. For a node within a function, `call` is
/// the model's node that leads there.
std::string node_label(const onnx::Node& node, const onnx::Node* call = nullptr);
/// What stands between the two in such a label.
constexpr std::string_view within_call = ", in its function at node ";

/// The node's inputs, and the outer names that its subgraphs read.
std::vector<std::string_view> names_read(const onnx::Node& node);

std::vector<std::string> names_of(const std::vector<onnx::ValueInfo>& values);

/// The nodes that `outputs` need, each after those that it reads, and otherwise in the order given.
/// Throws for a cycle, and for a name that two nodes produce.
std::vector<const onnx::Node*> topological_order(const std::vector<onnx::Node>& nodes,
                                                 std::span<const std::string> outputs);

}  // namespace ingot::frontend
