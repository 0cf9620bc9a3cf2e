#pragma once

#include "import/import.h"
#include "inspect/description.h"

namespace ingot {

/// One reason for which a model does not import.
struct Obstacle {
  std::string cause;
  std::string remedy;
  std::string place;                 ///< Where it is no node of the main graph.
  std::vector<NodeName> nodes = {};  ///< All that share it.
};

struct ImportSurvey {
  std::vector<Obstacle> obstacles;
  int64_t nodes = 0;
  /// The nodes that follow an obstacle. Their operators are known, but their attributes and types were not tried.
  int64_t untried_nodes = 0;
};

/// Goes on where an import stops at its first error.
ImportSurvey survey_import(onnx::Model model, ImportOptions options);

}  // namespace ingot
