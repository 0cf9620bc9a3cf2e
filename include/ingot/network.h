#pragma once

#include <ingot/export.h>
#include <ingot/tensor.h>

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace ingot {

/// The size of an axis: a number, or a name for a size that each run decides. Equal names mean equal sizes.
struct Dimension {
  template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
  Dimension(Integer size) : size(size) {}
  Dimension(std::string name) : name(std::move(name)) {}
  Dimension(const char* name) : name(name) {}

  int64_t size = -1;  ///< -1 where it is not fixed.
  std::string name;
};

/// An input or an output.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  std::vector<Dimension> shape = {};
};

/// The value of an ONNX attribute.
using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>>;

/// An ONNX model. Copies share it; while one thread changes it, no other may use it.
class Network {
 public:
  /// An empty network, whose operators have the meaning of that ONNX operator set.
  INGOT_API explicit Network(int opset = 20);
  Network(const Network&) = default;
  Network& operator=(const Network&) = default;

  /// External data is read from the model's folder.
  INGOT_API static Network from_onnx(const std::string& path);
  /// The bytes are copied.
  INGOT_API static Network from_bytes(const void* data, size_t size);

  /// Writes an ONNX file, atomically. Weights beyond ONNX's 2 GB go to `path + ".data"`.
  INGOT_API void save(const std::string& path) const;
  INGOT_API std::vector<std::byte> to_bytes() const;

  // Values go by name, as in ONNX. Each is defined once, and before it is used.
  INGOT_API void add_input(const std::string& name, DataType type, const std::vector<Dimension>& shape);
  /// The elements are copied.
  INGOT_API void add_constant(const std::string& name, const Tensor& value);
  /// An empty name leaves out an optional input or output.
  INGOT_API void add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs,
                          const std::map<std::string, Attribute>& attributes = {});
  INGOT_API void mark_output(const std::string& name);

 private:
  friend struct Internals;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ingot
