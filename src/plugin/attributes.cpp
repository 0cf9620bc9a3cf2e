#include "plugin/attributes.h"

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/overloaded.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

template <typename T>
Tensor vector_tensor(const std::vector<T>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

template <typename T>
std::vector<T> tensor_elements(const Tensor& tensor) {
  return {tensor.data<T>(), tensor.data<T>() + tensor.element_count()};
}

bool is_of_kind(int32_t kind, DataType type, int rank) {
  switch (kind) {
    case INGOT_ATTRIBUTE_FLOAT: return type == DataType::float32 && rank == 0;
    case INGOT_ATTRIBUTE_INT: return type == DataType::int64 && rank == 0;
    case INGOT_ATTRIBUTE_STRING: return type == DataType::uint8 && rank == 1;
    case INGOT_ATTRIBUTE_FLOATS: return type == DataType::float32 && rank == 1;
    case INGOT_ATTRIBUTE_INTS: return type == DataType::int64 && rank == 1;
    default: return kind == INGOT_ATTRIBUTE_TENSOR && rank >= 0;
  }
}

}  // namespace

op::Plugin::Attribute to_plugin_attribute(const std::string& name, const onnx::Attribute& value) {
  using Result = op::Plugin::Attribute;
  const Overloaded convert = {
      [&](float real) { return Result{name, INGOT_ATTRIBUTE_FLOAT, Tensor::from<float>({}, {real})}; },
      [&](int64_t integer) { return Result{name, INGOT_ATTRIBUTE_INT, Tensor::from<int64_t>({}, {integer})}; },
      [&](const std::string& text) {
        return Result{name, INGOT_ATTRIBUTE_STRING, vector_tensor(std::vector<uint8_t>(text.begin(), text.end()))};
      },
      [&](const Tensor& tensor) { return Result{name, INGOT_ATTRIBUTE_TENSOR, tensor}; },
      [&](const std::vector<float>& reals) { return Result{name, INGOT_ATTRIBUTE_FLOATS, vector_tensor(reals)}; },
      [&](const std::vector<int64_t>& list) { return Result{name, INGOT_ATTRIBUTE_INTS, vector_tensor(list)}; },
      [&](const auto&) -> Result {
        fail(Code::unsupported, Remedy{"use numbers, a string or a tensor"},
             "the attribute {} is a graph or a list of strings, which a plugin cannot be given", quote(name));
      },
  };
  return std::visit(convert, value);
}

onnx::Attribute to_onnx(const op::Plugin::Attribute& attribute) {
  const Tensor& value = attribute.value;
  switch (attribute.kind) {
    case INGOT_ATTRIBUTE_FLOAT: return *value.data<float>();
    case INGOT_ATTRIBUTE_INT: return *value.data<int64_t>();
    case INGOT_ATTRIBUTE_STRING: return std::string(Bytes::of(value).text());
    case INGOT_ATTRIBUTE_FLOATS: return tensor_elements<float>(value);
    case INGOT_ATTRIBUTE_INTS: return tensor_elements<int64_t>(value);
    default: return value;
  }
}

std::optional<op::Plugin::Attribute> copy_attribute(const IngotAttribute& attribute) {
  const IngotTensor& value = attribute.value;
  const std::optional<DataType> type = plugin_data_type(value.type);
  if (attribute.name == nullptr || !type || !is_of_kind(attribute.kind, *type, value.rank)) return std::nullopt;
  if (value.rank > 0 && value.shape == nullptr) return std::nullopt;
  const Shape shape(value.shape, value.shape + value.rank);
  const size_t bytes = byte_count(*type, shape);
  if (bytes > 0 && value.data == nullptr) return std::nullopt;
  return {{attribute.name, attribute.kind, Bytes::copy_of(value.data, bytes).to_tensor(*type, shape)}};
}

IngotAttribute lend(const op::Plugin::Attribute& attribute) {
  return {attribute.name.c_str(), attribute.kind, lend(attribute.value)};
}

IngotTensor lend(const Tensor& tensor) {
  return {const_cast<void*>(tensor.raw_data()), static_cast<int32_t>(tensor.type()),
          static_cast<int32_t>(tensor.shape().size()), tensor.shape().data()};
}

std::optional<DataType> plugin_data_type(int32_t number) {
  const std::optional<DataType> type = data_type_from_onnx(number);
  return type && !is_coded(*type) ? type : std::nullopt;
}

}  // namespace ingot
