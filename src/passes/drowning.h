#pragma once

#include "passes/critic.h"

namespace ingot::passes {

/// Training sizes a bias to the signal that it meets. So where data drowns the biases of layer after layer, the model
/// is not made for such data, and what does not fit along those layers does not count. Removes that from the review,
/// and says whether a heavy node was among it.
bool excuse_drowned(const Graph& graph, const Review& standard, Review& review);

}  // namespace ingot::passes
