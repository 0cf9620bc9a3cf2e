#pragma once

#include <gtest/gtest.h>

#include "compile/optimize.h"
#include "graph/text/text.h"

namespace ingot::test {

/// Seeded tensors for a graph's inputs, with 3 for every size.
std::vector<Tensor> sample_inputs(const Graph& graph);

/// Optimises the graph in `text`, and expects it to give what it gave before, on `inputs` or else on random ones.
Graph optimized(std::string_view text, const passes::Options& options = {}, std::vector<Tensor> inputs = {});

/// The kinds of the nodes that do work at run time, in order: "conv transpose". Inputs, constants, reshapes and
/// broadcasts do none.
std::string work_in(const Graph& graph);

/// The first node of a kind.
const Node& node_of(const Graph& graph, std::string_view kind);

template <typename Kind>
const Kind& attributes_of(const Graph& graph) {
  return std::get<Kind>(node_of(graph, name_of(Op(Kind{}))).op);
}

}  // namespace ingot::test
