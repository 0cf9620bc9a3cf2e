#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "network/element_type.h"
#include "network/serialize.h"

// The parts of ONNX's protobuf schema that Ingot reads and writes.

namespace ingot::onnx::wire {

// clang-format off
namespace model {
enum Field { ir_version = 1, producer = 2, graph = 7, opset = 8, metadata = 14, function = 25 };
}
namespace opset {
enum Field { domain = 1, version = 2 };
}
namespace entry {
enum Field { key = 1, value = 2 };
}
namespace graph {
enum Field { node = 1, name = 2, initializer = 5, input = 11, output = 12, sparse_initializer = 15 };
}
namespace node {
enum Field { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8 };
}
namespace attribute {
enum Field { name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8, texts = 9,
             type = 20, reference = 21, sparse_tensor = 22 };
}
namespace attribute_type {
enum Number { real = 1, integer = 2, text = 3, tensor = 4, graph = 5, reals = 6, integers = 7, texts = 8 };
}
namespace function {
enum Field { name = 1, input = 4, output = 5, attribute = 6, node = 7, opset = 9, domain = 10,
             attribute_with_default = 11, overload = 13 };
}
namespace value_info {
enum Field { name = 1, type = 2 };
}
namespace type {
enum Field { tensor = 1, sequence = 4, map = 5, sparse_tensor = 8, optional = 9 };
}
namespace optional_type {
enum Field { element = 1 };
}
namespace tensor_type {
enum Field { element = 1, shape = 2 };
}
namespace shape {
enum Field { dimension = 1 };
}
namespace dimension {
enum Field { size = 1, name = 2 };
}
namespace tensor {
enum Field { dims = 1, type = 2, floats = 4, int32s = 5, int64s = 7, name = 8, raw = 9, doubles = 10, uint64s = 11,
             external_data = 13, location = 14 };
constexpr int external_location = 1;
}
namespace sparse_tensor {
enum Field { values = 1, indices = 2, dims = 3 };
}
// clang-format on

/// The fields of one message. A field of another wire type than was asked for throws, as all damage does:
/// a `protozero::exception`.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Steps over the current field if it was not read.
  bool next();
  uint32_t number() const { return reader_.tag(); }

  int64_t integer();
  float real();
  std::string_view bytes();
  std::string text() { return std::string(bytes()); }
  /// Repeated fields, packed or not.
  void append_integers(std::vector<int64_t>& values);
  void append_fixed(std::string& bytes, size_t width);

 private:
  void consume(protozero::pbf_wire_type expected);

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

std::pair<std::string, std::string> read_entry(std::string_view message);
void write_entry(protozero::pbf_writer& parent, uint32_t field, const std::string& key, const std::string& value);
/// Throws if a message of this size would be too large for protobuf.
void expect_writable(size_t bytes);

Initializer read_tensor(std::string_view message, const ExternalReader& read_external);
/// Gives the dense tensor.
Initializer read_sparse_tensor(std::string_view message, const ExternalReader& read_external);
void write_tensor(protozero::pbf_writer& message, const Initializer& tensor, const ExternalWriter& write_external);

}  // namespace ingot::onnx::wire
