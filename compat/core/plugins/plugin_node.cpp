#include <algorithm>

#include "compat/core/plugins/plugin_table.h"

namespace ingot::compat {

std::span<const Layout> Layout::all() {
  using enum nv::TensorFormat;
  static constexpr Layout layouts[] = {{kLINEAR},           {kHWC, 1, 2, true},    {kDHWC, 1, 3, true},
                                       {kHWC8, 8, 2, true}, {kHWC16, 16, 2, true}, {kDHWC8, 8, 3, true},
                                       {kCHW2, 2, 2},       {kCHW4, 4, 2},         {kCHW16, 16, 2},
                                       {kCHW32, 32, 2},     {kCDHW32, 32, 3}};
  return layouts;
}

const Layout& Layout::of(nv::TensorFormat format) {
  const auto found = std::ranges::find(all(), format, &Layout::format);
  if (found == all().end()) fail(Code::invalid_engine, "a plugin's tensor has the format {}", static_cast<int>(format));
  return *found;
}

onnx::Node PluginNode::to_onnx() const {
  Shape numbers;
  for (const Port& port : ports) {
    numbers.insert(numbers.end(), {static_cast<int64_t>(port.type), static_cast<int64_t>(port.format)});
    for (const Shape& list : {port.dims, port.stored}) {
      numbers.push_back(std::ssize(list));
      numbers.insert(numbers.end(), list.begin(), list.end());
    }
  }
  return {.op_type = kind == PluginKind::kV1 || id.type.empty() ? "IPlugin" : id.type,
          .attributes = {{"key", key},
                         {"layer", layer},
                         {"kind", static_cast<int64_t>(kind)},
                         {"type", id.type},
                         {"version", id.version},
                         {"namespace", id.space},
                         {"state", state},
                         {"tactic", tactic},
                         {"inputs", inputs},
                         {"max_batch", max_batch},
                         {"workspace", workspace_bytes},
                         {"tape", tape},
                         {"ports", numbers}},
          .domain = "tensorrt"};
}

PluginNode PluginNode::from(const std::map<std::string, onnx::Attribute>& attributes) {
  const auto text = [&](const char* name) { return std::get<std::string>(attributes.at(name)); };
  const auto integer = [&](const char* name) { return std::get<int64_t>(attributes.at(name)); };
  PluginNode node = {text("key"),
                     text("layer"),
                     static_cast<PluginKind>(integer("kind")),
                     {text("type"), text("version"), text("namespace")},
                     text("state"),
                     integer("tactic"),
                     integer("inputs"),
                     integer("max_batch"),
                     integer("workspace"),
                     std::get<Shape>(attributes.at("tape"))};
  const auto& numbers = std::get<Shape>(attributes.at("ports"));
  for (size_t at = 0; at < numbers.size();) {
    Port& port = node.ports.emplace_back();
    port.type = static_cast<nv::DataType>(numbers.at(at++));
    port.format = static_cast<nv::TensorFormat>(numbers.at(at++));
    for (Shape* list : {&port.dims, &port.stored}) {
      for (int64_t left = numbers.at(at++); left > 0; --left) list->push_back(numbers.at(at++));
    }
  }
  return node;
}

PluginPorts PluginNode::ports_for(const Shape& values) const {
  PluginPorts result = {.inputs = static_cast<int>(inputs), .max_batch = static_cast<int>(max_batch)};
  for (const Port& port : ports) {
    const nv::Dims64 dims = to_dims(in_order(values, port.dims));
    result.all.push_back({port.type, port.format, dims, dims, dims, dims});
  }
  return result;
}

}  // namespace ingot::compat
