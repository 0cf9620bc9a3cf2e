#pragma once

#include <ingot/ingot.h>

#include "base/io/bytes.h"
#include "cli/commands.h"
#include "cli/tensor_files.h"
#include "cli_support/destinations.h"
#include "engine_file/image.h"

namespace ingot::cli {

struct EngineWithInputs {
  Engine engine;
  Tensors inputs;     ///< Those that --input gives.
  double opening_ms;  ///< Of building or loading alone.
};

/// The file that a command was given.
class ModelOrEngine {
 public:
  explicit ModelOrEngine(const Arguments& args);

  /// Null for an engine.
  const Network* network() const { return network_ ? &*network_ : nullptr; }
  /// Builds or loads the engine, reporting to the console.
  Engine open(BuildOptions options) const;
  /// Also reads the input files. A model is built for their shapes, except where --shape gives others.
  EngineWithInputs open_with_inputs() const;
  /// Times a second, silent load, which excludes the device's start-up.
  double time_loading(const Engine& engine) const;
  /// What an engine's file holds, without loading it on a device.
  EngineImage image() const;
  /// Throws if `path` cannot be written, or is one of the command's other files.
  void check_destination(const std::string& path, std::string_view what, std::string_view flag) const;

 private:
  std::vector<ProtectedFile> files_read() const;
  void check_saved_calibration() const;
  void refuse_build_flags() const;

  const Arguments& args_;
  ProgressCallback progress_;
  std::optional<Network> network_;
  std::optional<Bytes> piped_;  // A pipe can be read only once.
};

}  // namespace ingot::cli
