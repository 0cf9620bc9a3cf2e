#include "engine/signature.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace ingot {

TensorInfo describe(const std::string& name, const Type& type) {
  TensorInfo info{name, type.element};
  for (const Expr& dim : type.shape) {
    info.shape.push_back(dim.is_constant() ? Dimension(dim.offset()) : Dimension(to_string(dim)));
  }
  return info;
}

TensorInfo describe(const onnx::ValueInfo& declared, const BuildOptions& options) {
  TensorInfo info{declared.name, declared.type.value_or(DataType::float32)};
  if (const auto changed = options.io_types.find(info.name); changed != options.io_types.end()) {
    info.type = changed->second;
  }
  for (const onnx::Dimension& dim : declared.shape.value_or(std::vector<onnx::Dimension>())) {
    info.shape.push_back(dim.size && *dim.size >= 0 ? Dimension(*dim.size) : Dimension(dim.name));
  }
  return info;
}

std::vector<TensorInfo> declared_inputs(const onnx::Model& model, const BuildOptions& options) {
  std::set<std::string_view> constants;
  for (const onnx::Initializer& initializer : model.graph.initializers) constants.insert(initializer.name);
  std::vector<TensorInfo> inputs;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (!constants.contains(input.name) && !input.is_optional) inputs.push_back(describe(input, options));
  }
  return inputs;
}

std::vector<TensorInfo> declared_optional_inputs(const onnx::Model& model) {
  constexpr int64_t first_version_with_defaults = 4;
  std::set<std::string_view> defaults;
  if (model.ir_version >= first_version_with_defaults) {
    for (const onnx::Initializer& initializer : model.graph.initializers) defaults.insert(initializer.name);
  }
  std::vector<TensorInfo> inputs;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (input.is_optional || defaults.contains(input.name)) inputs.push_back(describe(input, BuildOptions()));
  }
  return inputs;
}

onnx::ValueInfo to_onnx(const TensorInfo& info) {
  std::vector<onnx::Dimension> shape;
  for (const Dimension& dim : info.shape) {
    shape.push_back(dim.size >= 0 ? onnx::Dimension{.size = dim.size} : onnx::Dimension{.name = dim.name});
  }
  return {info.name, info.type, std::move(shape)};
}

bool is_bounded(const Dims& shape) {
  return std::ranges::all_of(shape,
                             [](const Expr& dim) { return dim.is_constant() || dim.range().max < any_size.max; });
}

std::string names_text(const std::vector<TensorInfo>& infos) {
  return infos.empty() ? "none" : join(infos, ", ", [](const TensorInfo& info) { return quote(info.name); });
}

}  // namespace ingot
