#pragma once

#include "base/reporter.h"
#include "import/import.h"
#include "passes/quantization.h"
#include "plan/backend.h"

namespace ingot {

bool has_fp8(const Target& target);

/// What the passes need to know to quantise a model, by options that have been through calibration.
passes::Quantization quantization_for(const onnx::Model& model, const BuildOptions& options, const Target& target);

/// Optimises, lowers, chooses tactics and compiles their code.
/// Tuning happens in a worker, on `options.device`, which is set and matches `target`. With a time limit of 0 no
/// device is needed.
Plan compile(Imported model, const BuildOptions& options, const Target& target, const Reporter& reporter,
             passes::Quantization quantization = {});

}  // namespace ingot
