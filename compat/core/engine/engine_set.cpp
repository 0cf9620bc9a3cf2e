#include "compat/core/engine/engine_set.h"

#include <algorithm>

#include "api/compat_exports.h"
#include "base/text.h"
#include "compat/core/engine/profile_images.h"
#include "compat/core/plugins/registry.h"
#include "engine_file/container.h"
#include "engine_file/spill.h"

namespace ingot::compat {
namespace {

std::vector<TensorInfo> tensors_of(const Engine& engine) {
  std::vector<TensorInfo> all = engine.inputs();
  all.insert(all.end(), engine.outputs().begin(), engine.outputs().end());
  return all;
}

Engine with_types_of(const Engine& engine, Release release, const Logger& logger) {
  std::map<std::string, DataType> changed;
  for (const TensorInfo& tensor : tensors_of(engine)) {
    if (release.nearest(tensor.type) != tensor.type) changed[tensor.name] = release.nearest(tensor.type);
  }
  if (changed.empty()) return engine;
  const auto text = [](const auto& entry) { return quote(entry.first) + " to " + to_string(entry.second); };
  if (logger) {
    logger(Severity::warning, fmt::format("converting {}, since release {} lacks the engine's types",
                                          join(changed, ", ", text), release.major));
  }
  return internal::retyped(engine, changed);
}

}  // namespace

EngineSet::EngineSet(std::vector<Engine> engines, Notes given, std::optional<Release> release)
    : notes(std::move(given)),
      release(release),
      device(engines.front().device()),
      input_count(static_cast<int>(engines.front().inputs().size())),
      engines_(std::move(engines)) {
  if (release && notes.max_batch > 0 && !release->has_implicit_batch()) {
    fail(Code::invalid_engine, Remedy{"build it with an explicit batch"},
         "the engine has an implicit batch, which release {} lacks", release->major);
  }
  for (const Engine& engine : engines_) {
    ranges_.push_back(engine.shape_ranges());
    for (int index = 0; const TensorInfo& tensor : tensors_of(engine)) {
      if (ranges_.size() == 1) {
        Port& port = ports.emplace_back(Port{tensor.name, index < input_count, tensor.type, declared_shape(tensor)});
        if (notes.formats.contains(port.name)) port.format = notes.formats.at(port.name);
        port.is_shape_tensor = port.is_input && notes.shape_tensors.contains(port.name);
      }
      Shape& shape = ports.at(index++).shape;
      if (shape.size() != tensor.shape.size())
        refuse("the profiles give " + quote(tensor.name) + " different ranks", "give it one");
      for (size_t axis = 0; axis < shape.size(); ++axis)
        shape[axis] = shape[axis] == tensor.shape[axis].size ? shape[axis] : -1;
    }
  }
  for (int index = 0; index < std::ssize(ports); ++index) {
    Port& port = ports[index];
    port.shape = to_program(index, port.shape);
    if (port.is_shape_tensor) {
      const Notes::ShapeTensor& own = notes.shape_tensors.at(port.name);
      port.type = release ? release->nearest(own.type) : own.type;
      port.shape = own.is_scalar ? Shape() : Shape{std::ssize(port.shape)};
    }
    if (!release) continue;
    to_nv(port.type);
    to_dims(port.shape);
  }
}

std::shared_ptr<EngineSet> EngineSet::load(Bytes file, std::optional<Release> release, const LoadOptions& options,
                                           nv::IPluginFactory* factory) {
  std::vector<Engine> engines;
  Notes notes;
  EngineImage joined = read_engine(std::exchange(file, {}));
  const Device::Kind device = options.device ? options.device->kind : joined.target.kind;
  // One copy on disk for all profiles, so that their weights keep one address, and so are uploaded once.
  if (device == Device::Kind::cuda && has_further_images(joined)) {
    if (std::optional<EngineImage> on_disk = spilled(joined)) joined = *std::move(on_disk);
  }
  std::vector<EngineImage> images = split_images(std::move(joined));
  for (EngineImage& image : images) {
    LoadOptions own = options;
    own.plugins = Registry::instance().native_plugins();
    {
      const onnx::Model source = unpack_source(image);
      notes = Notes::read_from(source);
      std::ranges::copy(PluginTable::revive(source, device, factory), std::back_inserter(own.plugins));
    }
    engines.push_back(internal::engine_of(std::move(image), own, engines.empty() ? nullptr : &engines.back()));
    if (release) engines.back() = with_types_of(engines.back(), *release, options.logger);
  }
  return std::make_shared<EngineSet>(std::move(engines), std::move(notes), release);
}

EngineImage EngineSet::joined_image() const {
  std::vector<EngineImage> images;
  for (int profile = 0; profile < profile_count(); ++profile) images.push_back(internal::image_of(engine(profile)));
  return join_images(std::move(images));
}

void EngineSet::write(const std::function<void(std::string_view)>& sink) const {
  const EngineImage image = joined_image();
  write_engine(image, sink);
  release_pages(image);
}

void EngineSet::save(const std::string& path) const {
  save_engine(joined_image(), path);
}

Engine EngineSet::engine(int profile) const {
  if (profile < 0 || profile >= profile_count()) {
    refuse(fmt::format("the engine has no profile {}", profile), fmt::format("use 0 to {}", profile_count() - 1));
  }
  const std::lock_guard lock(mutex_);
  return engines_[profile];
}

void EngineSet::refit(const std::map<std::string, Tensor>& weights) {
  std::vector<Engine> refitted;
  for (int profile = 0; profile < profile_count(); ++profile) refitted.push_back(engine(profile).refit(weights));
  const std::lock_guard lock(mutex_);
  engines_.swap(refitted);
  arena_bytes_.clear();
  ++generation_;
}

int EngineSet::find(const char* name) const {
  const auto found = name == nullptr ? ports.end() : std::ranges::find(ports, std::string_view(name), &Port::name);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

int EngineSet::index_of(const char* name) const {
  if (const int index = find(name); index >= 0) return index;
  refuse("the engine has no input or output " + quoted(name),
         "name one of " + join(ports, ", ", [](const Port& port) { return quote(port.name); }));
}

const ShapeRange& EngineSet::range(int input, int profile) const {
  engine(profile);
  const auto found = ranges_[profile].find(ports[input].name);
  if (ports[input].is_input && found != ranges_[profile].end()) return found->second;
  refuse(quote(ports[input].name) + " is no input with a range",
         "build the engine with a profile for each dynamic input");
}

Shape EngineSet::to_program(int index, Shape shape) const {
  const Port& port = ports[index];
  if (port.format != nv::TensorFormat::kLINEAR && shape != Shape{-1}) {
    shape = in_order(shape, inverse_order(channels_last(std::ssize(shape), port.format)));
  }
  if ((notes.max_batch > 0 || port.is_shape_tensor) && !shape.empty()) shape.erase(shape.begin());
  return shape;
}

Shape EngineSet::to_engine(int index, Shape shape, int64_t batch) const {
  const Port& port = ports[index];
  if (notes.max_batch > 0 || port.is_shape_tensor) shape.insert(shape.begin(), port.is_shape_tensor ? 0 : batch);
  return port.format == nv::TensorFormat::kLINEAR ? shape
                                                  : in_order(shape, channels_last(std::ssize(shape), port.format));
}

size_t EngineSet::arena_bytes(int profile) const {
  const Engine own = engine(profile);
  const std::lock_guard lock(mutex_);
  if (const auto known = arena_bytes_.find(profile); known != arena_bytes_.end()) return known->second;
  std::vector<Shape> largest;
  for (const TensorInfo& input : own.inputs()) {
    if (!ranges_[profile].contains(input.name)) return 0;
    largest.push_back(ranges_[profile].at(input.name).max);
  }
  return arena_bytes_[profile] = internal::arena_bytes(own, largest);
}

}  // namespace ingot::compat
