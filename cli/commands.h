#pragma once

#include <ingot/options.h>

#include <string>
#include <vector>

namespace ingot::cli {

enum class TensorFormat { npy, pb };

/// A command line, parsed.
struct Arguments {
  std::string path;  ///< Of the model or the engine.
  std::string output;
  std::string weights;  ///< The model to refit with.
  BuildOptions build;
  std::vector<std::string> build_flags;  ///< The given flags that apply only to a model.
  std::vector<std::string> inputs;       ///< Each "[NAME=]FILE".
  std::vector<std::string> plugin_files;
  TensorFormat format = TensorFormat::npy;
  int threads = 0;
  int streams = 1;
  double seconds = 1;
  std::optional<double> timeout;  ///< In seconds, for building or loading.
  double peak_tflops = 0;
  double peak_gbps = 0;
  bool random = false;
  bool profile = false;
  bool draws_shapes = false;
  bool json = false;
  bool verbose = false;
  std::string saved_calibration;
  std::string html;
  std::vector<int> steps;  ///< Those to show in full.
  std::string data;
  std::string reduced;
  std::optional<double> tolerance;
};

void build_command(const Arguments& args);
void refit_command(const Arguments& args);
void run_command(const Arguments& args);
void bench_command(const Arguments& args);
/// Whether the model imports.
bool inspect_command(const Arguments& args);
/// Whether the outputs match.
bool verify_command(const Arguments& args);
/// Prints where that part of this installation is, or with no name all of them.
void paths_command(const std::string& name);
/// Whether some device is usable.
bool doctor_command(const Arguments& args);

}  // namespace ingot::cli
