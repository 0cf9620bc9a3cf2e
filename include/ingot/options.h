#pragma once

#include <ingot/device.h>
#include <ingot/plugin.h>
#include <ingot/tensor.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

/// The arithmetic inside an engine. Inputs and outputs keep the model's types.
/// int8 and fp8 quantise convolutions and matmuls; the rest is fp16 on a GPU and fp32 on a CPU.
enum class Precision { fp32, tf32, fp16, bf16, int8, fp8 };

INGOT_API std::string to_string(Precision precision);

/// How the weights of matmuls are stored. int8 and int4 quantise them in blocks, with no calibration. Activations keep
/// the engine's precision.
enum class Weights { as_given, int8, int4 };

enum class Severity { verbose, info, warning };

/// Never called by two threads at once for one build, load or engine.
using Logger = std::function<void(Severity, const std::string&)>;

struct Progress {
  std::string phase;  ///< Such as "tuning".
  int64_t done = 0;
  int64_t total = 0;
};

/// Returns false to cancel.
using ProgressCallback = std::function<bool(const Progress&)>;

/// The shapes that an input may take, and the one to tune for.
struct ShapeRange {
  Shape min;
  Shape opt;
  Shape max;

  static ShapeRange fixed(const Shape& shape) { return {shape, shape, shape}; }
};

/// How a tensor's range is computed from its observed values.
enum class CalibrationMethod {
  min_max,     ///< The largest magnitude.
  percentile,  ///< The magnitude that `Calibration::percentile` percent of the values stay within.
  entropy,     ///< The range that loses the least information.
};

/// Gives the next sample, a tensor for each input by name, or nothing after the last. It is read through once, on the
/// thread that builds, and no sample is used after the next call.
using SampleSource = std::function<std::optional<std::map<std::string, Tensor>>()>;

/// Where int8 and fp8 find the range of each tensor. A model with Q/DQ nodes needs none of it.
/// fp16 uses min-max ranges to find the layers that need FP32, and generates inputs if it is given none.
/// Given both a cache and samples, the ranges are the cache's, and the samples are used only for `max_error`.
struct Calibration {
  /// A folder of .npy or .npz samples, or a file that holds a cache.
  std::string path = {};
  SampleSource samples = {};
  /// The text of a cache, in TensorRT's format.
  std::string cache = {};
  CalibrationMethod method = CalibrationMethod::min_max;
  double percentile = 99.999;
  /// Receives the text of a cache, once ranges have been measured on samples.
  std::function<void(const std::string&)> write_cache = {};
  /// Skips per-channel statistics: int8 is less exact, and the cache holds only what TensorRT's does.
  bool plain = false;
  /// Marks the samples as random data, so that the engine warns whenever it is loaded.
  bool timing_only = false;
};

struct BuildOptions {
  /// Unset: INGOT_DEVICE, else the first usable GPU, else the CPU.
  std::optional<Device> device = {};
  Precision precision = Precision::fp32;
  /// By input name. A dynamic input that is not listed takes any size.
  std::map<std::string, ShapeRange> shapes = {};
  /// Types for inputs and outputs that shall differ from the model's.
  std::map<std::string, DataType> io_types = {};
  /// The most scratch memory, in bytes, that one step may use.
  size_t workspace_limit = size_t{1} << 30;
  /// Glob patterns over tactic names, such as "cudnn/*".
  std::vector<std::string> exclude_tactics = {};
  /// Seconds of tuning. Unset: no limit. 0: untimed defaults, and no worker.
  std::optional<double> time_limit = {};
  /// Unset: a file in the user's cache folder. Empty: no cache.
  std::optional<std::string> timing_cache = {};
  Logger logger = {};
  ProgressCallback progress = {};
  /// How many contexts will run at once on a GPU. Kernels are sized for that share of it, which makes one run slower
  /// and all of them together faster. Any number of contexts may run either way.
  int streams = 1;
  Calibration calibration = {};
  /// The largest relative L2 error of any output against FP32, on the samples; int8 and fp8 hold those out from
  /// calibration. The most sensitive layers stay in higher precision until it holds.
  std::optional<double> max_error = {};
  /// Names of ONNX nodes, or glob patterns over them, to keep in FP32. In int8 and fp8, a Conv, Gemm or
  /// MatMul is only left unquantised.
  std::vector<std::string> float_layers = {};
  /// In addition to the network's own plugins.
  std::vector<Plugin> plugins = {};
  /// `float_layers` are left as they are.
  Weights weights = Weights::as_given;
};

struct LoadOptions {
  /// Unset: the kind of device that the engine was built for.
  std::optional<Device> device = {};
  /// Whether a plan that does not fit this machine is rebuilt from the engine's source, or is an error.
  bool allow_rebuild = true;
  Logger logger = {};
  ProgressCallback progress = {};
  /// Those that the engine was built with. An engine file never causes a library to be loaded.
  std::vector<Plugin> plugins = {};
};

}  // namespace ingot
