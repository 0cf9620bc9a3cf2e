#pragma once

#include <NvInfer.h>
#include <ingot/engine.h>

#include <atomic>
#include <mutex>

#include "base/io/bytes.h"
#include "compat/core/engine/notes.h"
#include "engine_file/image.h"

namespace ingot::compat {

/// An input or an output, as the program sees it.
struct Port {
  std::string name;
  bool is_input = false;
  DataType type = DataType::float32;
  Shape shape = {};  ///< With -1 for each size that is not the same in all runs of all profiles.
  nv::TensorFormat format = nv::TensorFormat::kLINEAR;
  bool is_shape_tensor = false;
};

/// What TensorRT calls an engine: one of Ingot's for each profile, so that each has its own tuning and memory.
/// Thread-safe. A tensor is given by its position, the inputs first.
///
/// Its file is the first profile's, which any of Ingot's tools can open. The others lie in that file's pool of blobs,
/// and share their weights with it.
class EngineSet {
 public:
  /// Throws for an input or an output that the release has no type or dimensions for, since the program would size
  /// its buffers wrongly.
  EngineSet(std::vector<Engine> engines, Notes notes, std::optional<Release> release);
  /// With no release, inputs and outputs keep any type. An engine with types that the release lacks is converted.
  static std::shared_ptr<EngineSet> load(Bytes file, std::optional<Release> release, const LoadOptions& options,
                                         nv::IPluginFactory* factory = nullptr);

  void write(const std::function<void(std::string_view)>& sink) const;
  void save(const std::string& path) const;

  int profile_count() const { return static_cast<int>(ranges_.size()); }
  /// Throws for a profile that it lacks.
  Engine engine(int profile) const;
  void refit(const std::map<std::string, Tensor>& weights);
  /// Counts the refits.
  int generation() const { return generation_; }

  /// The position of that tensor, or -1.
  int find(const char* name) const;
  /// Like `find`, but throws for an unknown name.
  int index_of(const char* name) const;
  /// An input's range in the engine's own terms. Throws if it has none.
  const ShapeRange& range(int input, int profile) const;
  /// A shape in the engine's own terms as the program sees it, and back. That of a shape tensor becomes its values.
  Shape to_program(int index, Shape shape) const;
  Shape to_engine(int index, Shape shape, int64_t batch) const;
  /// For the largest inputs; 0 if those are not known.
  size_t arena_bytes(int profile) const;

  const Notes notes;
  const std::optional<Release> release;
  const Device device;
  const int input_count;
  std::vector<Port> ports;

 private:
  EngineImage joined_image() const;

  mutable std::mutex mutex_;
  std::vector<Engine> engines_;
  std::atomic<int> generation_ = 0;
  std::vector<std::map<std::string, ShapeRange>> ranges_;
  mutable std::map<int, size_t> arena_bytes_;
};

}  // namespace ingot::compat
