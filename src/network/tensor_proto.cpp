#include <charconv>
#include <cstring>

#include "base/data_type.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "base/text.h"
#include "network/wire.h"

namespace ingot::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores elements little-endian");

/// A TensorProto's fields. At most one of the four ways to store elements is in use.
struct StoredTensor {
  std::string name;
  int64_t type = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  std::string reals;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

StoredTensor parse_tensor(std::string_view message) {
  StoredTensor stored;
  for (wire::Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case wire::tensor::name: stored.name = fields.text(); break;
      case wire::tensor::type: stored.type = fields.integer(); break;
      case wire::tensor::dims: fields.append_integers(stored.shape); break;
      case wire::tensor::raw: stored.raw = fields.bytes(); break;
      case wire::tensor::floats: fields.append_fixed(stored.reals, sizeof(float)); break;
      case wire::tensor::doubles: fields.append_fixed(stored.reals, sizeof(double)); break;
      case wire::tensor::int32s:
      case wire::tensor::int64s:
      case wire::tensor::uint64s: fields.append_integers(stored.integers); break;
      case wire::tensor::location: stored.is_external = fields.integer() == wire::tensor::external_location; break;
      case wire::tensor::external_data: stored.external.insert(wire::read_entry(fields.bytes())); break;
      default: break;
    }
  }
  return stored;
}

void expect_stored_bytes(size_t stored, DataType type, const Shape& shape) {
  const size_t needed = byte_count(type, shape);
  if (stored == needed) return;
  fail(Code::invalid_model, Remedy{"export it again"}, "it holds {} bytes, but {} {} takes {}", stored, to_string(type),
       shape_text(shape), needed);
}

size_t external_number(const StoredTensor& stored, const std::string& key, size_t absent) {
  const auto found = stored.external.find(key);
  if (found == stored.external.end()) return absent;
  const std::string& text = found->second;
  int64_t number = -1;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ptr != text.data() + text.size() || number < 0) {
    fail(Code::invalid_model, Remedy{"export it again"}, "the {} of its external data is {}, not a count of bytes", key,
         quote(text));
  }
  return number;
}

Bytes external_bytes(const StoredTensor& stored, DataType type, const ExternalReader& read_external) {
  const auto location = stored.external.find("location");
  if (location == stored.external.end()) {
    fail(Code::invalid_model, Remedy{"export it again"}, "its external data has no location");
  }
  if (!read_external) {
    fail(Code::invalid_model, Remedy{"load the model by its path, or save it with its weights inside"},
         "its elements are in the external file {}", quote(location->second));
  }
  const size_t length = external_number(stored, "length", byte_count(type, stored.shape));
  expect_stored_bytes(length, type, stored.shape);
  return read_external({location->second, external_number(stored, "offset", 0), length});
}

/// Every type but float32 and float64 is listed as varints, narrow floats by their bits, packed types by the byte.
Bytes narrowed(const std::vector<int64_t>& integers, size_t width) {
  auto elements = allocate_host(integers.size() * width);
  for (size_t i = 0; i < integers.size(); ++i) {
    std::memcpy(static_cast<char*>(elements.get()) + i * width, &integers[i], width);
  }
  return {std::move(elements), integers.size() * width};
}

Tensor elements_of(const StoredTensor& stored, const ExternalReader& read_external) {
  const DataType type = element_type(stored.type);
  for (const int64_t size : stored.shape) {
    if (size < 0) fail(Code::invalid_model, Remedy{"export it again"}, "it has the negative size {}", size);
  }
  const Bytes bytes = stored.is_external        ? external_bytes(stored, type, read_external)
                      : stored.raw              ? Bytes::copy_of(*stored.raw)
                      : stored.integers.empty() ? Bytes::copy_of(stored.reals)
                                                : narrowed(stored.integers, size_of(type));
  expect_stored_bytes(bytes.size(), type, stored.shape);
  if (type != DataType::boolean || bytes.text().find_first_not_of(std::string_view("\0\1", 2)) == std::string::npos) {
    return bytes.to_tensor(type, stored.shape);
  }
  Tensor booleans(type, stored.shape);
  for (size_t i = 0; i < bytes.size(); ++i) set_element(booleans, i, bytes.text()[i] != 0);
  return booleans;
}

Tensor densified(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const int64_t count = values.element_count();
  // Each value comes with its offset, or with its coordinates.
  const Shape extents = indices.shape().size() == 1 ? Shape{element_count(shape)} : shape;
  if (indices.element_count() != count * static_cast<int64_t>(extents.size())) {
    fail(Code::invalid_model, "it has {} values, but its indices are {}", count, shape_text(indices.shape()));
  }
  Tensor dense(values.type(), shape);
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const int64_t index = element_at(indices, i * extents.size() + axis).integer();
      if (index < 0 || index >= extents[axis]) {
        fail(Code::invalid_model, "its index {} lies outside {}", index, shape_text(shape));
      }
      offset = offset * extents[axis] + index;
    }
    set_element(dense, offset, element_at(values, i));
  }
  return dense;
}

std::string tensor_place(const std::string& name) {
  return name.empty() ? "a tensor with no name" : "tensor " + quote(name);
}

}  // namespace

Initializer wire::read_tensor(std::string_view message, const ExternalReader& read_external) {
  const StoredTensor stored = parse_tensor(message);
  return {stored.name, at_place(tensor_place(stored.name), [&] { return elements_of(stored, read_external); })};
}

Initializer wire::read_sparse_tensor(std::string_view message, const ExternalReader& read_external) {
  Initializer values;
  Tensor indices;
  Shape shape;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case sparse_tensor::values: values = read_tensor(fields.bytes(), read_external); break;
      case sparse_tensor::indices: indices = read_tensor(fields.bytes(), read_external).value; break;
      case sparse_tensor::dims: fields.append_integers(shape); break;
      default: break;
    }
  }
  return {values.name, at_place(tensor_place(values.name), [&] { return densified(values.value, indices, shape); })};
}

void wire::write_tensor(protozero::pbf_writer& message, const Initializer& initializer,
                        const ExternalWriter& write_external) {
  const Tensor& value = initializer.value;
  for (const int64_t size : value.shape()) message.add_int64(tensor::dims, size);
  message.add_int32(tensor::type, static_cast<int>(value.type()));
  if (!initializer.name.empty()) message.add_string(tensor::name, initializer.name);
  if (const auto place = write_external ? write_external(value) : std::nullopt) {
    write_entry(message, tensor::external_data, "location", place->location);
    write_entry(message, tensor::external_data, "offset", std::to_string(place->offset));
    write_entry(message, tensor::external_data, "length", std::to_string(place->length));
    message.add_int32(tensor::location, tensor::external_location);
    return;
  }
  expect_writable(value.byte_count());
  message.add_bytes(tensor::raw, static_cast<const char*>(value.raw_data()), value.byte_count());
}

Initializer read_tensor(std::string_view bytes) {
  try {
    const StoredTensor stored = parse_tensor(bytes);
    if (stored.type != 0) return {stored.name, elements_of(stored, {})};
  } catch (const protozero::exception&) {
    fail(Code::invalid_argument, Remedy{"write it again with onnx.save_tensor"},
         "it is not an ONNX tensor, or is truncated");
  }
  fail(Code::invalid_argument, Remedy{"write it with onnx.save_tensor"}, "it is not an ONNX tensor: it names no type");
}

std::string write_tensor(const Initializer& tensor) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  wire::write_tensor(message, tensor, {});
  return bytes;
}

}  // namespace ingot::onnx
