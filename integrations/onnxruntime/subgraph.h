#pragma once

#include <ingot/network.h>

#include "integrations/onnxruntime/ort_api.h"
#include "network/model.h"

// Some of the nodes of ONNX Runtime's graph, as an ONNX model.

namespace ingot::ort {

/// The node's inputs, and the outer values that its subgraphs read.
std::vector<Ort::ConstValueInfo> values_read(const Ort::ConstNode& node);
std::vector<Ort::ConstValueInfo> values_written(const Ort::ConstNode& node);

bool is_tensor(const Ort::ConstValueInfo& value);
/// Whether an engine can take it as an input: a tensor of known rank, and of a type that Ingot has.
bool can_be_input(const Ort::ConstValueInfo& value);
bool can_be_output(const Ort::ConstValueInfo& value);

/// Throws for a node with an attribute or a constant that Ingot cannot hold, such as a tensor of strings.
onnx::Node to_onnx(const Ort::ConstNode& node);

/// The nodes are in topological order. Whatever else they read is a constant or an input. The constants point into
/// ONNX Runtime's memory, which lasts as long as `graph`.
onnx::Model to_onnx(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes,
                    const std::vector<std::string>& outputs);

/// The model without its constants, which `Network::add_constant` can add: one ONNX message holds only 2 GB.
Network network_without_constants(onnx::Model model);

}  // namespace ingot::ort
