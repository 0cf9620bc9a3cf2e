#pragma once

#include <ingot/options.h>

#include <map>

#include "expr/sizes.h"
#include "graph/graph.h"
#include "network/model.h"

namespace ingot {

struct ImportOptions {
  std::map<std::string, ShapeRange> shapes = {};
  std::map<std::string, DataType> io_types = {};
  /// Inputs to treat as constants. They stay inputs of the graph, unread.
  std::map<std::string, Tensor> known_inputs = {};
  /// Whether an output that is no tensor is left out of the graph, and not an error.
  bool skips_other_outputs = false;
  std::vector<Plugin> plugins = {};
};

ImportOptions import_options_of(const BuildOptions& options);

struct Imported {
  /// Its inputs are the model's that have no initializer, and its outputs the model's, both in order.
  Graph graph;
  /// A value to tune for, for every size in the graph and its subgraphs: stated, or assumed.
  Sizes typical_sizes;
};

/// The graph's structure depends on the values of these inputs: import again with them in `known_inputs`.
struct NeedsInputValues {
  std::vector<std::string> names;
};

/// Lists all unsupported operators in one error.
std::variant<Imported, NeedsInputValues> import_model(const onnx::Model& model, const ImportOptions& options = {});

}  // namespace ingot
