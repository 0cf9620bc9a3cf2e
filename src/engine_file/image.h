#pragma once

#include "network/model.h"
#include "plan/plan.h"
#include "plugin/definition.h"
#include "precision/ranges.h"

namespace ingot {

struct Blob {
  Bytes bytes;
  uint64_t checksum = 0;
};

/// What an engine file holds, in memory. Its blobs share the weights that they were made from, or the file's bytes.
struct EngineImage {
  BuildOptions options;  ///< Only those that shape the plan: no device, no timing cache and no callbacks.
  Target target;         ///< Of a GPU's optional libraries, it lists only those that the plan uses.
  uint32_t plan_version = 0;
  /// The source is compiled with these and no others: a plugin may stand in for a function or an operator.
  std::vector<PluginName> plugins = {};
  Blob source;             ///< An ONNX model whose large tensors name a blob of the pool.
  Blob plan;               ///< Empty where the plan depends on the values of inputs.
  std::vector<Blob> pool;  ///< Weights and code, each once.
  Bytes mapping = {};      ///< What the blobs are slices of, if they are on disk; see spill.h.
};

EngineImage pack_engine(const onnx::Model& model, const BuildOptions& options, const Target& target, const Plan* plan,
                        const calibration::Ranges& ranges = {});
calibration::Ranges unpack_ranges(const EngineImage& image);
onnx::Model unpack_source(const EngineImage& image);
/// Only for an image of this release's plan version.
Plan unpack_plan(const EngineImage& image);

/// Why the image's plan cannot run on `target`; empty if it can.
std::string why_unfit(const EngineImage& image, const Target& target);

}  // namespace ingot
