#pragma once

#include "base/reporter.h"
#include "import/import.h"
#include "plan/backend.h"

namespace ingot {

/// Optimises, lowers, chooses tactics and compiles their code.
/// Tuning happens in a worker, on `options.device`, which is set and matches `target`. With a time limit of 0 no
/// device is needed.
Plan compile(Imported model, const BuildOptions& options, const Target& target, const Reporter& reporter);

}  // namespace ingot
