#include "integrations/onnxruntime/subgraph.h"

#include <algorithm>
#include <unordered_set>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/text.h"
#include "network/serialize.h"

namespace ingot::ort {
namespace {

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) names.push_back(value != nullptr ? value.GetName() : "");
  return names;
}

/// Nothing where the value is no tensor, or ONNX Runtime could not tell.
std::optional<Ort::ConstTensorTypeAndShapeInfo> tensor_type_of(const Ort::ConstValueInfo& value) {
  const OrtTypeInfo* found = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &found)).IsOK() || found == nullptr) return std::nullopt;
  const Ort::ConstTypeInfo type(found);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return type.GetTensorTypeAndShapeInfo();
}

bool knows_rank(const Ort::ConstValueInfo& value, const Ort::ConstTensorTypeAndShapeInfo& type) {
  if (type.GetDimensionsCount() > 0) return true;
#if ORT_API_VERSION >= 24
  static const bool can_ask = std::stoi(split(running_version(), '.').at(1)) >= 24;
  if (can_ask) return type.HasShape();
#endif
  // In version 1.23 an unknown rank looks like a scalar's.
  return value.IsRequiredGraphInput();
}

onnx::ValueInfo describe(const Ort::ConstValueInfo& value);

/// ONNX infers no shape for these operators of ai.onnx.ml, which would keep whatever reads them out of an engine.
std::optional<std::vector<onnx::Dimension>> shape_by_specification(const Ort::ConstValueInfo& value) {
  const OrtNode* found = nullptr;
  if (!Ort::Status(Ort::GetApi().ValueInfo_GetValueProducer(value, &found, nullptr)).IsOK()) return std::nullopt;
  const Ort::ConstNode node(found);
  if (found == nullptr || node.GetDomain() != "ai.onnx.ml") return std::nullopt;
  const std::string op = node.GetOperatorType();
  if (op == "Scaler" || op == "Imputer" || op == "Normalizer") return describe(node.GetInputs().at(0)).shape;
  if (op == "FeatureVectorizer" || op == "LinearRegressor" || op == "SVMRegressor")
    return std::vector<onnx::Dimension>(2);
  return std::nullopt;
}

onnx::ValueInfo describe(const Ort::ConstValueInfo& value) {
  onnx::ValueInfo info = {value.GetName()};
  const auto type = tensor_type_of(value);
  if (!type) return info;
  info.type = data_type_from_onnx(type->GetElementType());
  if (!knows_rank(value, *type)) return {info.name, info.type, shape_by_specification(value)};
  const Shape sizes = type->GetShape();
  const std::vector<const char*> names = type->GetSymbolicDimensions();
  info.shape.emplace();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    info.shape->push_back(sizes[axis] >= 0 ? onnx::Dimension{sizes[axis]} : onnx::Dimension{{}, names[axis]});
  }
  return info;
}

Tensor borrow(const OrtValue* handle) {
  const Ort::ConstValue value(handle);
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const std::optional<DataType> type = data_type_from_onnx(info.GetElementType());
  if (!type) fail(Code::unsupported, "Ingot lacks ONNX's type {}", static_cast<int>(info.GetElementType()));
  if (info.GetElementCount() == 0) return {*type, info.GetShape()};
  return Bytes({value.GetTensorRawData(), [](const void*) {}}, value.GetTensorSizeInBytes())
      .to_tensor(*type, info.GetShape());
}

onnx::Initializer constant_of(const Ort::ConstValueInfo& value) {
  Ort::ConstValue tensor(nullptr);
  check(value.GetInitializer(tensor));
  return {value.GetName(), borrow(tensor)};
}

template <typename T>
T single(const Ort::ConstOpAttr& attribute) {
  T value = {};
  check(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> list(const Ort::ConstOpAttr& attribute) {
  std::vector<T> values;
  check(attribute.GetValueArray(values));
  return values;
}

onnx::Attribute value_of(const Ort::ConstOpAttr& attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return single<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return single<float>(attribute);
    case ORT_OP_ATTR_STRING: return single<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return list<int64_t>(attribute);
    case ORT_OP_ATTR_FLOATS: return list<float>(attribute);
    case ORT_OP_ATTR_STRINGS: return list<std::string>(attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value owner(nullptr);
      check(attribute.GetTensorAttributeAsOrtValue(owner));
      const Tensor tensor = borrow(owner);
      return Bytes::copy_of(Bytes::of(tensor).text()).to_tensor(tensor.type(), tensor.shape());
    }
    default: fail(Code::unsupported, "Ingot lacks the type of the attribute {}", quote(attribute.GetName()));
  }
}

std::shared_ptr<const onnx::Graph> body_of(const Ort::ConstGraph& graph) {
  auto body = std::make_shared<onnx::Graph>(graph.GetName());
  for (const Ort::ConstValueInfo& input : graph.GetInputs()) body->inputs.push_back(describe(input));
  for (const Ort::ConstValueInfo& output : graph.GetOutputs()) body->outputs.push_back(describe(output));
  for (const Ort::ConstValueInfo& value : graph.GetInitializers()) body->initializers.push_back(constant_of(value));
  for (const Ort::ConstNode& node : graph.GetNodes()) body->nodes.push_back(to_onnx(node));
  return body;
}

}  // namespace

std::vector<Ort::ConstValueInfo> values_read(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return present(std::move(values));
}

std::vector<Ort::ConstValueInfo> values_written(const Ort::ConstNode& node) {
  return present(node.GetOutputs());
}

bool is_tensor(const Ort::ConstValueInfo& value) {
  return tensor_type_of(value).has_value();
}

bool can_be_input(const Ort::ConstValueInfo& value) {
  const onnx::ValueInfo info = describe(value);
  return info.type && info.shape;
}

bool can_be_output(const Ort::ConstValueInfo& value) {
  return describe(value).type.has_value();
}

onnx::Node to_onnx(const Ort::ConstNode& node) {
  onnx::Node result = {.op_type = node.GetOperatorType(),
                       .inputs = names_of(node.GetInputs()),
                       .outputs = names_of(node.GetOutputs()),
                       .name = node.GetName(),
                       .domain = node.GetDomain()};
  for (const Ort::AttrNameSubgraph& body : node.GetSubgraphs()) {
    result.attributes[body.attr_name] = body_of(body.sub_graph);
  }
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (!result.attributes.contains(attribute.GetName())) result.attributes[attribute.GetName()] = value_of(attribute);
  }
  return result;
}

onnx::Model to_onnx(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes,
                    const std::vector<std::string>& outputs) {
  onnx::Model model = {.graph = {"subgraph"}};
  for (const Ort::OperatorSet& opset : graph.GetOperatorSets()) model.opsets[opset.domain] = opset.version;
  std::unordered_set<std::string> defined;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_read(node)) {
      if (!defined.insert(value.GetName()).second) continue;
      if (value.IsConstantInitializer()) {
        model.graph.initializers.push_back(constant_of(value));
      } else {
        model.graph.inputs.push_back(describe(value));
      }
    }
    const onnx::Node& added = model.graph.nodes.emplace_back(to_onnx(node));
    defined.insert(added.outputs.begin(), added.outputs.end());
  }
  for (const std::string& name : outputs) model.graph.outputs.push_back({name});
  return model;
}

Network network_without_constants(onnx::Model model) {
  model.graph.initializers.clear();
  const std::string bytes = onnx::write_model(model);
  return Network::from_bytes(bytes.data(), bytes.size());
}

}  // namespace ingot::ort
