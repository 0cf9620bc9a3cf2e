#include "engine/feed.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "graph/check.h"
#include "import/input_sizes.h"
#include "runtime/frame.h"

namespace ingot {
namespace {

/// Fits one input, whose dimensions are as many as the shape's.
bool fit_input(const onnx::ValueInfo& input, std::vector<onnx::Dimension>& dims, ShapeRange& range, const Shape& shape,
               Fit fit) {
  range.opt = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    int64_t &least = range.min[axis], &most = range.max[axis];
    if (dims[axis].size.value_or(size) != size || size < least || size > most) return false;
    if (dims[axis].size || fit == Fit::exact || size <= 1) {
      least = most = size;
      dims[axis] = {.size = size};
    } else {
      least = std::max<int64_t>(least, 2);
      const std::string name = frontend::size_name(input, axis, dims[axis]);
      dims[axis].name = fmt::format("{}({}:{}:{})", name, least, size, most);
    }
  }
  return true;
}

}  // namespace

std::optional<Error> refusal_of(const Executable& executable, std::span<const Shape> shapes, Sizes& sizes) {
  try {
    bind_input_sizes(executable.main(), shapes, sizes);
    for (const Check& check : executable.plan().main.checks) test_if_known(check, sizes);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != Code::invalid_argument) throw;
    return error;
  }
}

bool exceeds_ranges(const Executable& executable, std::span<const Shape> shapes) {
  const Program& main = executable.plan().main;
  for (size_t input = 0; input < std::min(shapes.size(), main.inputs.size()); ++input) {
    const Dims& dims = main.buffers[main.inputs[input]].type.shape;
    for (size_t axis = 0; axis < std::min(dims.size(), shapes[input].size()); ++axis) {
      if (dims[axis].as_atom() != nullptr && shapes[input][axis] > dims[axis].range().max) return true;
    }
  }
  return false;
}

void require_inputs(onnx::Model& model, const std::vector<std::string>& optional) {
  onnx::Graph& graph = model.graph;
  for (const std::string& name : optional) {
    const auto input = std::ranges::find(graph.inputs, name, &onnx::ValueInfo::name);
    ensure(input != graph.inputs.end(), "an optional input is one of the model's");
    input->is_optional = false;
    std::rotate(input, input + 1, graph.inputs.end());
    std::erase_if(graph.initializers, [&](const onnx::Initializer& each) { return each.name == name; });
  }
}

bool fit_inputs(onnx::Model& model, std::map<std::string, ShapeRange>& ranges, std::span<const Shape> shapes, Fit fit) {
  std::set<std::string_view> preset;
  for (const onnx::Initializer& initializer : model.graph.initializers) preset.insert(initializer.name);
  size_t position = 0;
  for (onnx::ValueInfo& input : model.graph.inputs) {
    if (input.is_optional || preset.contains(input.name)) continue;
    if (position == shapes.size()) return false;
    const Shape& shape = shapes[position++];
    const size_t rank = shape.size();
    const ShapeRange unbounded = {Shape(rank, 0), shape, Shape(rank, any_size.max)};
    ShapeRange& range = ranges.try_emplace(input.name, unbounded).first->second;
    auto dims = input.shape.value_or(std::vector<onnx::Dimension>(rank));
    if (dims.size() != rank || range.min.size() != rank || !fit_input(input, dims, range, shape, fit)) return false;
    input.shape = std::move(dims);
  }
  return position == shapes.size();
}

}  // namespace ingot
