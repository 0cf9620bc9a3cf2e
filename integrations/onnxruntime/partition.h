#pragma once

#include <ingot/options.h>

#include "integrations/onnxruntime/ort_api.h"

namespace ingot::ort {

/// The groups of nodes that become one engine each, with no path that leaves a group and comes back to it. Ingot's
/// importer decides which nodes it takes, and the log says why each of the others is left out.
std::vector<std::vector<Ort::ConstNode>> partition(const Ort::ConstGraph& graph, const Logger& log);

}  // namespace ingot::ort
