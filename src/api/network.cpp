#include <algorithm>

#include "api/gate.h"
#include "api/internals.h"
#include "api/signature.h"
#include "base/error.h"
#include "base/file.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "import/import.h"
#include "network/serialize.h"

namespace ingot {
namespace {

Tensor private_copy(const Tensor& tensor) {
  return Bytes::copy_of(tensor.raw_data(), tensor.byte_count()).to_tensor(tensor.type(), tensor.shape());
}

std::set<std::string>& value_names(const onnx::Graph& graph, std::set<std::string>& names) {
  if (!names.empty()) return names;
  std::set<std::string> found;
  for (const onnx::ValueInfo& input : graph.inputs) found.insert(input.name);
  for (const onnx::Initializer& initializer : graph.initializers) found.insert(initializer.name);
  for (const onnx::Node& node : graph.nodes) found.insert(node.outputs.begin(), node.outputs.end());
  found.erase("");
  return names = std::move(found);
}

void expect_new(const std::set<std::string>& names, const std::string& name) {
  if (name.empty()) fail(Code::invalid_argument, Remedy{"give it one"}, "a value has no name");
  if (!names.contains(name)) return;
  fail(Code::invalid_argument, Remedy{"choose another name"}, "the network already has a value {}", quote(name));
}

void expect_defined(const std::set<std::string>& names, const std::string& name) {
  if (names.contains(name)) return;
  fail(Code::invalid_argument, Remedy{"add it first"}, "the network has no value {}", quote(name));
}

/// ONNX wants a type for each output, which `mark_output` leaves open.
onnx::Model with_output_types(onnx::Model model) {
  std::vector<onnx::ValueInfo>& outputs = model.graph.outputs;
  if (std::ranges::all_of(outputs, [](const onnx::ValueInfo& output) { return output.type.has_value(); })) return model;
  const auto result = import_model(model);
  const auto* imported = std::get_if<Imported>(&result);
  for (size_t output = 0; imported && output < outputs.size(); ++output) {
    if (outputs[output].type) continue;
    outputs[output] = to_onnx(describe(outputs[output].name, imported->graph.outputs()[output].value.type()));
  }
  return model;
}

bool fits_one_file(const onnx::Model& model) {
  constexpr size_t limit = size_t{2000} << 20;
  size_t bytes = 0;
  onnx::write_model(model, [&](const Tensor& tensor) {
    bytes += tensor.byte_count();
    return onnx::ExternalData{"weights", 0, tensor.byte_count()};
  });
  return bytes < limit;
}

void save_with_external_data(const onnx::Model& model, const std::string& path) {
  constexpr size_t smallest_external = 1024;
  const std::string location = path.substr(path.rfind('/') + 1) + ".data";
  AtomicFile weights(path + ".data");
  AtomicFile structure(path);
  size_t end = 0;
  structure.write(onnx::write_model(model, [&](const Tensor& tensor) -> std::optional<onnx::ExternalData> {
    if (tensor.byte_count() < smallest_external) return std::nullopt;
    weights.write(Bytes::of(tensor).text());
    return onnx::ExternalData{location, std::exchange(end, end + tensor.byte_count()), tensor.byte_count()};
  }));
  weights.commit();
  structure.commit();
}

}  // namespace

Network::Network(int opset) {
  translated([&] {
    state_ = std::make_shared<State>();
    state_->model.opsets[""] = opset;
    state_->model.graph.name = "network";
    state_->model.producer = "ingot";
  });
}

Network Network::from_onnx(const std::string& path) {
  return translated([&] {
    Network network;
    network.state_->model = onnx::read_model_file(path);
    return network;
  });
}

Network Network::from_bytes(const void* data, size_t size) {
  return translated([&] {
    Network network;
    network.state_->model = onnx::read_model({static_cast<const char*>(data), data ? size : 0});
    return network;
  });
}

void Network::save(const std::string& path) const {
  translated([&] {
    const onnx::Model model = with_output_types(state_->model);
    if (fits_one_file(model)) {
      write_file(path, onnx::write_model(model));
    } else {
      save_with_external_data(model, path);
    }
  });
}

std::vector<std::byte> Network::to_bytes() const {
  return translated([&] {
    if (!fits_one_file(state_->model)) {
      fail(Code::unsupported, Remedy{"save it to a path"}, "the network is too large for one ONNX message of 2 GB");
    }
    const std::string text = onnx::write_model(with_output_types(state_->model));
    const auto bytes = std::as_bytes(std::span(text));
    return std::vector<std::byte>(bytes.begin(), bytes.end());
  });
}

std::vector<TensorInfo> Network::inputs() const {
  return translated([&] { return declared_inputs(state_->model, {}); });
}

std::vector<TensorInfo> Network::outputs() const {
  return translated([&] {
    std::vector<TensorInfo> outputs;
    const onnx::Model model = with_output_types(state_->model);
    for (const onnx::ValueInfo& output : model.graph.outputs) outputs.push_back(describe(output, {}));
    return outputs;
  });
}

std::string Network::add_input(const std::string& name, DataType type, const std::vector<Dimension>& shape) {
  return translated([&] {
    auto& names = value_names(state_->model.graph, state_->names);
    expect_new(names, name);
    state_->model.graph.inputs.push_back(to_onnx({name, type, shape}));
    names.insert(name);
    return name;
  });
}

std::string Network::add_constant(const std::string& name, const Tensor& value) {
  return translated([&] {
    auto& names = value_names(state_->model.graph, state_->names);
    expect_new(names, name);
    state_->model.graph.initializers.push_back({name, private_copy(value)});
    names.insert(name);
    return name;
  });
}

void Network::add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs, const std::map<std::string, Attribute>& attributes) {
  translated([&] {
    auto& names = value_names(state_->model.graph, state_->names);
    onnx::Node node{.op_type = op_type, .inputs = inputs, .outputs = outputs};
    if (!outputs.empty()) node.name = outputs[0];
    std::set<std::string> added;
    at_place(fmt::format("node {} ({})", quote(node.name), op_type), [&] {
      for (const std::string& input : inputs) {
        if (!input.empty()) expect_defined(names, input);
      }
      for (const std::string& output : outputs) {
        if (output.empty()) continue;
        expect_new(names, output);
        expect_new(added, output);
        added.insert(output);
      }
    });
    const Overloaded convert{
        [](const Tensor& tensor) { return onnx::Attribute(private_copy(tensor)); },
        [](const Network& body) {
          return onnx::Attribute(std::make_shared<const onnx::Graph>(Internals::model(body).graph));
        },
        [](const auto& value) { return onnx::Attribute(value); }};
    for (const auto& [name, value] : attributes) node.attributes.emplace(name, std::visit(convert, value));
    state_->model.graph.nodes.push_back(std::move(node));
    names.merge(added);
  });
}

void Network::mark_output(const std::string& name) {
  translated([&] {
    expect_defined(value_names(state_->model.graph, state_->names), name);
    std::vector<onnx::ValueInfo>& outputs = state_->model.graph.outputs;
    if (std::ranges::find(outputs, name, &onnx::ValueInfo::name) == outputs.end()) outputs.push_back({name});
  });
}

}  // namespace ingot
