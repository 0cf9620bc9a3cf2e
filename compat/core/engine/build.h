#pragma once

#include "compat/core/engine/engine_set.h"
#include "compat/core/network/source.h"

namespace ingot::compat {

/// The precisions that a build may use besides fp32.
struct AllowedPrecisions {
  bool tf32 = true;
  bool fp16 = false;
  bool bf16 = false;
  bool int8 = false;
  bool fp8 = false;

  /// An engine has one precision, so this is the narrowest.
  Precision narrowest() const;
};

enum class Constraints { none, obey, prefer };

/// What a builder's configuration or a trtexec command line asks for.
struct BuildRequest {
  /// Those that TensorRT has too: the device, the callbacks, the limits, the timing cache and a calibration cache.
  BuildOptions options;
  AllowedPrecisions allowed = {};
  Constraints constraints = Constraints::none;
  std::vector<Profile> profiles = {};
  int max_batch = 1;
  /// Gives the samples or the cache for the model of the first profile. It is called only if they are needed.
  std::function<Calibration(const Source&, const BuildOptions&)> calibrator = {};
  /// Whether inputs and outputs may have types and ranks that the network's release lacks.
  bool takes_any_type = false;
};

/// Whether Q/DQ layers give the network's scales.
bool has_quantizers(const Definition& network);
/// Warns of each setting that it leaves unused.
std::shared_ptr<EngineSet> build_engines(Definition& network, const BuildRequest& request);

/// The layers to keep in higher precision, as glob patterns. A constraint that cannot be met is an error under `obey`,
/// and a warning under `prefer`.
std::vector<std::string> constrained_layers(Definition& network, Constraints constraints, const BuildOptions& options);
void report_unmet(Constraints constraints, const Error& error, const Logger& logger);

}  // namespace ingot::compat
