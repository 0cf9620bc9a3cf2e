#include "compat/trtexec/inputs.h"

#include <algorithm>

#include "api/internals.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/shape.h"
#include "base/text.h"
#include "compat/trtexec/log.h"
#include "compat/trtexec/specs.h"
#include "engine/random_inputs.h"

namespace ingot::exec {
namespace {

/// As in trtexec, a missing opt shape is the max one, or else the min one; and a missing min or max is then opt.
compat::Profile resolve_profile(const std::array<Spec<Shape>, 3>& specs, const std::vector<TensorInfo>& inputs) {
  const auto min = resolve(specs[0], inputs), max = resolve(specs[2], inputs);
  auto opt = resolve(specs[1], inputs);
  opt.insert(max.begin(), max.end());
  opt.insert(min.begin(), min.end());
  compat::Profile profile;
  for (const auto& [name, usual] : opt) {
    const ShapeRange& range = profile.shapes[name] = {min.contains(name) ? min.at(name) : usual, usual,
                                                      max.contains(name) ? max.at(name) : usual};
    if (min.contains(name) == max.contains(name) && (!min.contains(name) || resolve(specs[1], inputs).contains(name)))
      continue;
    log_warning(fmt::format("the profile of {} is filled in as {}+{}+{}", quote(name), shape_text(range.min),
                            shape_text(range.opt), shape_text(range.max)));
  }
  return profile;
}

/// Each input whose first axis alone is dynamic, with `batch` there. That axis stands for TensorRT's implicit batch.
std::map<std::string, Shape> batched_shapes(const std::vector<TensorInfo>& inputs, int batch, const char* flag) {
  std::map<std::string, Shape> shapes;
  for (const TensorInfo& input : inputs) {
    Shape shape = compat::declared_shape(input);
    if (shape.empty() || (shape[0] != -1 && shape[0] != batch)) continue;
    shape[0] = batch;
    if (std::ranges::count(shape, -1) == 0) shapes[input.name] = shape;
  }
  if (!shapes.empty() || batch == 1) return shapes;
  throw Error(Code::invalid_argument, "no input has a first axis that is its only dynamic one", flag,
              "export the model with a dynamic batch, or give --shapes");
}

std::map<std::string, Shape> shapes_to_run(const Settings& settings, const std::vector<TensorInfo>& inputs) {
  std::map<std::string, Shape> shapes = resolve(settings.shapes, inputs);
  if (settings.batch > 0) shapes.merge(batched_shapes(inputs, settings.batch, "--batch"));
  return shapes;
}

}  // namespace

std::vector<compat::Profile> profiles_to_build(const Settings& settings, const std::vector<TensorInfo>& inputs) {
  const BuildSettings& build = settings.build;
  std::vector<compat::Profile> profiles;
  for (const auto& [number, specs] : build.profiles) {
    if (number != std::ssize(profiles)) {
      fail(Code::invalid_argument, Remedy{"number them from 0"}, "there is a profile {}, but no profile {}", number,
           profiles.size());
    }
    profiles.push_back(resolve_profile(specs, inputs));
  }
  if (profiles.empty()) profiles.emplace_back();
  if (settings.used_profile >= std::ssize(profiles)) {
    fail(Code::invalid_argument, Remedy{"start it with --profile"}, "there is no profile {}", settings.used_profile);
  }
  std::map<std::string, ShapeRange>& first = profiles.front().shapes;
  const std::map<std::string, Shape> run = shapes_to_run(settings, inputs);
  if (build.max_batch > 0) {
    for (const auto& [name, largest] : batched_shapes(inputs, build.max_batch, "--maxBatch")) {
      ShapeRange range = {largest, run.contains(name) ? run.at(name) : largest, largest};
      if (named_tensors(name, inputs).front()->shape[0].size < 0) range.min[0] = 1;
      first.try_emplace(name, range);
    }
  }
  if (!first.empty()) return profiles;
  for (const auto& [name, shape] : run) first[name] = ShapeRange::fixed(shape);
  return profiles;
}

Tensor read_raw(const std::string& path, DataType type, const Shape& shape) {
  return at_place("file " + quote(path), [&] {
    const Bytes bytes = read_file(path);
    if (bytes.size() == byte_count(type, shape)) return bytes.to_tensor(type, shape);
    fail(Code::invalid_argument, Remedy{"write just the elements, as numpy's tofile does, and check --shapes"},
         "it has {} bytes, and {} {} takes {}", bytes.size(), to_string(type), shape_text(shape),
         byte_count(type, shape));
  });
}

Tensors make_inputs(const Settings& settings, const Engine& engine) {
  std::map<std::string, Shape> shapes = shapes_to_run(settings, engine.inputs());
  engine.output_shapes(shapes);  // Refuses shapes that do not fit, before memory is spent on them.
  std::map<std::string, ShapeRange> asked;
  for (const auto& [name, shape] : shapes) asked[name] = ShapeRange::fixed(shape);

  const std::map<std::string, std::string> files = resolve(settings.input_files, engine.inputs());
  const bool needs_shapes = std::ranges::any_of(engine.inputs(), [&](const TensorInfo& input) {
    return files.contains(input.name) && !shapes.contains(input.name) &&
           std::ranges::count(compat::declared_shape(input), -1) > 0;
  });
  const Tensors random = needs_shapes ? complete_inputs(Internals::compiled(engine), {}, asked) : Tensors();
  Tensors given;
  for (const TensorInfo& input : engine.inputs()) {
    const std::string& name = input.name;
    if (!files.contains(name)) continue;
    shapes.try_emplace(name, needs_shapes ? random.at(name).shape() : compat::declared_shape(input));
    given[name] = read_raw(files.at(name), input.type, shapes.at(name));
  }
  return complete_inputs(Internals::compiled(engine), std::move(given), asked);
}

}  // namespace ingot::exec
