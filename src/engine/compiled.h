#pragma once

#include <ingot/network.h>

#include <list>
#include <mutex>

#include "base/reporter.h"
#include "engine/feed.h"
#include "engine/fp32_fallback.h"
#include "engine_file/image.h"
#include "runtime/executable.h"

namespace ingot {

using Tensors = std::map<std::string, Tensor>;

/// A plan compiled at run time: for certain values of some inputs, by their position in the feed; for optional inputs;
/// for shapes that the model's own plan refuses; or without float16.
struct Specialization {
  std::map<int, Tensor> known_inputs;
  std::shared_ptr<const Executable> executable;
  bool avoids_half = false;
  std::vector<std::string> optional_inputs = {};
  std::optional<Fit> fit = {};  ///< Set if it is fitted to the shapes of a run.
};

/// Gives the value of an input, on the host.
using InputReader = std::function<const Tensor&(int input)>;

bool matches(const Specialization& specialization, const InputReader& read);

/// What an engine and its contexts share. Thread-safe.
class Compiled {
 public:
  /// A simulation is as `passes::LayerSettings::simulates` describes.
  enum class Purpose { engine, simulation };

  /// Compiles the model for the device, with the options and the ranges that calibration gave.
  Compiled(const onnx::Model& model, const BuildOptions& options, const calibration::Ranges& ranges,
           std::shared_ptr<DeviceHandle> device, const Reporter& reporter, Purpose purpose = Purpose::engine);
  /// Loads an image that fits the device. It uses the copies on the device that `sharing` has of the same blobs.
  Compiled(EngineImage image, std::shared_ptr<DeviceHandle> device, const LoadOptions& load,
           const Executable* sharing = nullptr);

  const EngineImage& image() const { return image_; }
  DeviceHandle& device() const { return *device_; }
  const std::vector<Plugin>& plugins() const { return options_.plugins; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  /// Those that a run may leave out: they have a default value, or the optional type.
  const std::vector<TensorInfo>& optional_inputs() const;
  /// The position of the input or output with that name, or -1.
  int find_input(std::string_view name) const;
  int find_output(std::string_view name) const;
  /// Null unless an optional input can be given by that name. One that it shares with an output means the output.
  const TensorInfo* find_optional(std::string_view name) const;
  /// The feed of a run with inputs of these shapes, which has every required input.
  Feed feed_of(const std::map<std::string, Shape>& inputs) const;

  /// Null where the values of some inputs decide the graph's structure.
  const std::shared_ptr<const Executable>& executable() const { return executable_; }
  /// The plan for a run. Compiles a specialisation if it needs one that is not among those used last. Throws if the
  /// model cannot take the feed's shapes; a feed without shapes is not tested.
  Specialization specialize(const InputReader& read, const Feed& feed = {}) const;

  const OverflowCounts& overflows() const { return overflows_; }
  /// Counts it, and warns the first time.
  void note_overflow(const Error& error, bool was_checked) const;

 private:
  void adopt(Plan plan, const Executable* sharing = nullptr);
  void await_values(const onnx::Model& model);
  void index_names();
  /// Nothing if the model does not take shapes that are to be fitted.
  std::optional<Specialization> compile_specialization(const InputReader& read, const Feed& feed,
                                                       std::optional<Fit> fit) const;

  std::shared_ptr<DeviceHandle> device_;
  EngineImage image_;
  std::shared_ptr<const Executable> executable_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::map<std::string, int, std::less<>> input_positions_;
  std::map<std::string, int, std::less<>> output_positions_;

  // Only for specialising.
  BuildOptions options_;
  mutable OverflowCounts overflows_;
  mutable std::mutex mutex_;
  mutable std::list<Specialization> specializations_;
  mutable std::mutex optional_mutex_;
  mutable std::optional<std::vector<TensorInfo>> optional_inputs_;  // Read from the source when first asked for.
};

/// For compiling the engine's model again. Throws, naming them, if plugins that it was built with are not given.
BuildOptions options_for_source(const EngineImage& image, const LoadOptions& load);

/// Reports to the caller's callbacks, and cancels the work when the process exits.
Reporter make_reporter(const Logger& logger, const ProgressCallback& progress = {});

}  // namespace ingot
