#pragma once

#include <array>

#include "compat/core/engine/build.h"

namespace ingot::exec {

/// Values by the name of a tensor or a layer. A name may hold a `*`.
template <typename Value>
using Spec = std::vector<std::pair<std::string, Value>>;

enum class Metric { l0, l1, l2, l_inf, cosine };

struct BuildSettings {
  BuildOptions options;  ///< Those that a flag sets directly.
  compat::AllowedPrecisions allowed;
  bool best = false;
  bool strongly_typed = false;
  compat::Constraints constraints = compat::Constraints::none;
  Spec<DataType> layer_precisions;
  Spec<std::vector<DataType>> layer_output_types;  ///< One for each output, or one for all.
  /// The min, opt and max shapes of each profile.
  std::map<int, std::array<Spec<Shape>, 3>> profiles;
  int open_profile = 0;
  int max_batch = 0;
  /// One for each tensor, or one for all. Unset leaves the model's type.
  std::vector<std::optional<DataType>> input_types;
  std::vector<std::optional<DataType>> output_types;
};

struct TimingSettings {
  double warm_up_ms = 200;
  double seconds = 3;
  int64_t iterations = 10;
  double idle_ms = 0;
  int streams = 1;
  bool transfers = true;
  bool overlaps_transfers = true;
};

struct AccuracySettings {
  Spec<std::string> references;
  Metric metric = Metric::l0;
  std::optional<double> threshold;
  double atol = 1e-5;
  double rtol = 1e-5;
};

struct ReportSettings {
  int64_t averaged_runs = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool detailed_layers = false;
  bool dump_output = false;
  bool dump_raw_bindings = false;
  bool dump_profile = false;
  bool dump_layers = false;
  std::string times_path;
  std::string output_path;
  std::string profile_path;
  std::string layers_path;
};

/// A trtexec command line, parsed.
struct Settings {
  std::string onnx_path;
  std::string load_path;
  std::string save_path;
  std::vector<std::string> plugins;
  int device = 0;
  bool skip_inference = false;
  bool verbose = false;
  bool help = false;
  Spec<Shape> shapes;
  Spec<std::string> input_files;
  int used_profile = 0;
  int batch = 0;
  BuildSettings build;
  TimingSettings timing;
  AccuracySettings accuracy;
  ReportSettings report;
  std::vector<std::string> notes;  ///< On flags that change nothing.
};

/// Throws for a mistake in usage, and for a flag that would change results and cannot be honoured.
Settings parse_flags(const std::vector<std::string>& words);
std::string help_text();

}  // namespace ingot::exec
