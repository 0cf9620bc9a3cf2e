#pragma once

#include <ingot/options.h>

#include "options/values.h"

// The table of build options. The command line, `ingot serve`, the Python binding and the engine image all follow it.
//
// A new option is a field of `BuildOptions` and a row here. A keyword also goes into the signature of `ingot.build`,
// and a stored option into engine_file/metadata.{fbs,cpp}; tests hold both to this table.

namespace ingot {

/// Whether an engine keeps the option, to be rebuilt with it.
enum class Stored { no, yes };

enum class FlagScope {
  models,              ///< Any command that is given a model. It is an error with an engine.
  models_and_engines,  ///< Also when an engine is loaded.
  build_command,       ///< Only `ingot build`.
};

struct OptionFlag {
  const char* name = nullptr;   ///< Null: the option has no flag.
  const char* value = nullptr;  ///< The placeholder in the help. Null: the flag takes no value.
  const char* help = nullptr;
  FlagScope scope = FlagScope::models;
};

struct BuildOption {
  const char* keyword;  ///< Of `ingot.build`; "calibration.x" is a field of `ingot.Calibration`. Null: not in Python.
  Stored stored;
  OptionFlag flag = {};
};

/// Calls `row(member, option, set)` for each option. `member` is for `field`, and `set(options, text)` applies the
/// flag.
template <typename Row>
void for_each_build_option(const Row& row) {
  using namespace flags;
  using Text = const std::string&;
  const auto no_flag = [](BuildOptions&, Text) {};

  // clang-format off
  row(&BuildOptions::device, {"device", Stored::no,
      {"--device", "D", "cpu, cuda or cuda:N (default: INGOT_DEVICE, else a GPU, else the CPU)",
       FlagScope::models_and_engines}},
      [](BuildOptions& o, Text v) { o.device = Device::parse(v); });
  row(&BuildOptions::shapes, {"shapes", Stored::yes,
      {"--shape", "NAME=DIMS", "An input's shape, as 1x3x224x224, or its range, as MIN:OPT:MAX",
       FlagScope::models_and_engines}},
      [](BuildOptions& o, Text v) { add_shape(v, o); });
  row(&BuildOptions::streams, {"streams", Stored::yes,
      {"--streams", "N", "Size GPU kernels for so many contexts at once (default: 1)", FlagScope::build_command}},
      [](BuildOptions& o, Text v) { o.streams = parse_count(v); });
  row(&BuildOptions::precision, {"precision", Stored::yes,
      {"--precision", "P", "fp32 (default), tf32, fp16, bf16, int8 or fp8"}},
      [](BuildOptions& o, Text v) { o.precision = parse_precision(v); });
  row(&BuildOptions::weights, {"weights", Stored::yes,
      {"--weights", "W", "Quantise the weights of matmuls to int8 or int4, and leave activations as they are"}},
      [](BuildOptions& o, Text v) { o.weights = parse_weights(v); });
  row(&Calibration::path, {"calibration.path", Stored::no,
      {"--calibration", "DIR|CACHE", "For int8, fp8 and fp16: a folder of .npy or .npz samples, or a cache"}},
      [](BuildOptions& o, Text v) { o.calibration.path = v; });
  row(&Calibration::method, {"calibration.method", Stored::no,
      {"--calibration-method", "M", "min-max (default), entropy, percentile, or a percentile such as 99.99"}},
      [](BuildOptions& o, Text v) { parse_calibration_method(v, o.calibration); });
  row(&Calibration::plain, {"calibration.plain", Stored::no,
      {"--plain-calibration", nullptr, "Measure each tensor's range only, with no per-channel statistics"}},
      [](BuildOptions& o, Text) { o.calibration.plain = true; });
  row(&Calibration::write_cache, {"calibration.write_cache", Stored::no,
      {"--save-calibration", "FILE", "Write the measured ranges as a cache"}},
      [](BuildOptions& o, Text v) { save_calibration_to(v, o.calibration); });
  row(&BuildOptions::max_error, {"max_error", Stored::no,
      {"--max-error", "E", "Keep layers in higher precision until the outputs' relative error is at most E"}},
      [](BuildOptions& o, Text v) { o.max_error = parse_error_bound(v); });
  row(&BuildOptions::float_layers, {"float_layers", Stored::yes,
      {"--float-layer", "GLOB", "Keep the ONNX nodes of that name in FP32, or in int8 and fp8 unquantised"}},
      [](BuildOptions& o, Text v) { o.float_layers.push_back(v); });
  row(&BuildOptions::io_types, {"io_types", Stored::yes,
      {"--io-type", "NAME=TYPE", "Another type for an input or an output"}},
      [](BuildOptions& o, Text v) { add_io_type(v, o); });
  row(&BuildOptions::workspace_limit, {"workspace_limit", Stored::yes,
      {"--workspace-limit", "SIZE", "The most scratch memory for one step, as 512M (default: 1G)"}},
      [](BuildOptions& o, Text v) { o.workspace_limit = parse_byte_size(v); });
  row(&BuildOptions::exclude_tactics, {"exclude_tactics", Stored::yes,
      {"--exclude-tactic", "GLOB", "Leave out tactics, as 'cudnn/*'"}},
      [](BuildOptions& o, Text v) { o.exclude_tactics.push_back(v); });
  row(&BuildOptions::time_limit, {"time_limit", Stored::yes,
      {"--time-limit", "S", "Seconds of tuning; 0 takes untimed defaults"}},
      [](BuildOptions& o, Text v) { o.time_limit = parse_seconds(v); });
  row(&BuildOptions::timing_cache, {"timing_cache", Stored::no,
      {"--timing-cache", "FILE", "Where to keep timings ('' for nowhere; default: the user's cache)"}},
      [](BuildOptions& o, Text v) { o.timing_cache = v; });
  // clang-format on

  row(&Calibration::samples, {"calibration.samples", Stored::no}, no_flag);
  row(&Calibration::percentile, {"calibration.percentile", Stored::no}, no_flag);
  row(&Calibration::cache, {"calibration.cache", Stored::no}, no_flag);  // An engine stores the ranges that it used.
  row(&Calibration::timing_only, {nullptr, Stored::yes}, no_flag);
  row(&BuildOptions::plugins, {"plugins", Stored::no}, no_flag);  // The command loads --plugin files after parsing.
  row(&BuildOptions::logger, {"logger", Stored::no}, no_flag);
  row(&BuildOptions::progress, {"progress", Stored::no}, no_flag);
}

/// The field of `options` that a row's member names.
template <typename Options, typename T>
auto& field(Options& options, T BuildOptions::* member) {
  return options.*member;
}

template <typename Options, typename T>
auto& field(Options& options, T Calibration::* member) {
  return options.calibration.*member;
}

}  // namespace ingot
