#pragma once

#include "base/reporter.h"
#include "import/import.h"
#include "plan/backend.h"
#include "precision/ranges.h"

namespace ingot {

bool has_fp8(const Target& target);

/// fp32 where 16 bits would only slow the target down.
Precision precision_on(const Target& target, Precision asked, const Reporter& reporter);

/// What decides the precision of each of the model's nodes on that target.
passes::LayerSettings layer_settings_for(const onnx::Model& model, const BuildOptions& options,
                                         const calibration::Ranges& ranges, const Target& target);

/// Optimises, lowers, chooses tactics and compiles their code.
/// Tuning happens in a worker, on `options.device`, which is set and matches `target`. With a time limit of 0 no
/// device is needed. Steps that an `earlier` plan of the same graph has too keep their tactics and their code.
Plan compile(Imported model, const BuildOptions& options, const Target& target, const Reporter& reporter,
             passes::LayerSettings layers = {}, const Plan* earlier = nullptr);

}  // namespace ingot
