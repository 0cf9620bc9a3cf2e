#pragma once

#include "kernel/layouts.h"

namespace ingot::lowering {

/// For each node: how many before it define sizes. A step may only touch a buffer whose shape is known by then.
std::vector<int> size_epochs(const Graph& graph);

/// Lets heavy steps write where their readers want the result: into a Concat, or in the order of a later transpose.
kernel::Layouts choose_layouts(const Graph& graph, const Uses& uses);

}  // namespace ingot::lowering
