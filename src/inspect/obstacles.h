#pragma once

#include "import/import.h"
#include "inspect/description.h"

namespace ingot {

/// One reason for which a model does not import.
struct Obstacle {
  std::string cause;
  std::string remedy;
  std::string place;                 ///< Set if the cause is not in a node of the main graph.
  std::vector<NodeName> nodes = {};  ///< All that share it.
};

struct ImportSurvey {
  std::vector<Obstacle> obstacles;
  int64_t nodes = 0;
  /// The nodes downstream of an obstacle. Their operators are supported, but their attributes and types were not
  /// checked.
  int64_t untried_nodes = 0;
};

/// Finds every reason that the model does not import, whereas `import_model` stops at the first.
ImportSurvey survey_import(onnx::Model model, ImportOptions options);

}  // namespace ingot
