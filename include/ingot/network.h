#pragma once

#include <ingot/export.h>
#include <ingot/plugin.h>
#include <ingot/tensor.h>

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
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

/// An input, an output, or any value of a network.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  std::vector<Dimension> shape = {};
};

struct NodeInfo {
  std::string name;
  std::string domain;
  std::string op_type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// How a convolution's or a pool's window moves. A list has one number for each spatial axis, or one for all.
struct WindowOptions {
  Shape strides = {1};
  Shape pads = {0};  ///< Or, as in ONNX, all the beginnings and then all the ends.
  Shape dilations = {1};
};

class Editor;
class Network;

/// The value of an ONNX attribute. A `Network` is the body of an If, a Loop or a Scan; see `Network::subgraph`.
using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Network>;
using Attributes = std::map<std::string, Attribute>;

/// An ONNX model. Copies share it; while one thread changes it, no other may use it.
///
/// Values go by name, as in ONNX. Each is defined once, and before it is used. A call that does not fit throws, and
/// leaves the network as it was. Tensors are always copied.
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
  /// As if they were the file at `path`: external data is read from its folder. That file itself is not read.
  INGOT_API static Network from_bytes(const void* data, size_t size, const std::string& path);

  /// Writes an ONNX file, atomically. Weights beyond ONNX's 2 GB go to `path + ".data"`.
  INGOT_API void save(const std::string& path) const;
  INGOT_API std::vector<std::byte> to_bytes() const;

  /// As declared, and without those that have an initializer.
  INGOT_API std::vector<TensorInfo> inputs() const;
  /// As declared, or else as inferred.
  INGOT_API std::vector<TensorInfo> outputs() const;
  INGOT_API std::vector<NodeInfo> nodes() const;
  /// The type and shape of any value. Throws, saying why, where they cannot be inferred.
  INGOT_API TensorInfo info(const std::string& value) const;

  /// These two return `name`.
  INGOT_API std::string add_input(const std::string& name, DataType type, const std::vector<Dimension>& shape);
  INGOT_API std::string add_constant(const std::string& name, const Tensor& value);
  /// Any ONNX operator, or "domain::Name" for a function of the model's. An empty name leaves out an optional input or
  /// output. The node is named as its first output.
  INGOT_API void add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs, const Attributes& attributes = {});
  /// The node takes the plugin's default attributes, and then `attributes`.
  INGOT_API void add_node(const Plugin& plugin, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs, const Attributes& attributes = {});
  /// Uses the plugin for the matching nodes of a loaded model.
  INGOT_API void use_plugin(const Plugin& plugin);

  INGOT_API void mark_output(const std::string& name);
  /// Makes `value` an output called `name`.
  INGOT_API void mark_output(const std::string& value, const std::string& name);
  /// For a value whose type cannot be inferred, since ONNX wants one for each output.
  INGOT_API void mark_output(const std::string& name, DataType type, const std::vector<Dimension>& shape);
  INGOT_API void unmark_output(const std::string& name);

  /// `node` is a node's name, or one of its outputs. The new node keeps both.
  INGOT_API void replace_node(const std::string& node, const std::string& op_type,
                              const std::vector<std::string>& inputs, const Attributes& attributes = {});
  INGOT_API void replace_node(const std::string& node, const Plugin& plugin, const std::vector<std::string>& inputs,
                              const Attributes& attributes = {});

  /// An empty network that may read this one's values, to be given to one of its nodes as an attribute.
  INGOT_API Network subgraph() const;
  /// This network as an ONNX function, which fuses like any other nodes. An input that is named in `attributes`
  /// takes the value of the calling node's attribute, or else the one given here.
  INGOT_API Plugin to_plugin(const std::string& domain, const std::string& name, int version = 1,
                             const Attributes& attributes = {}) const;

  // The rest add a node with one output, and return a generated name for it.

  INGOT_API std::string apply(const std::string& op_type, const std::vector<std::string>& inputs,
                              const Attributes& attributes = {});
  INGOT_API std::string apply(const Plugin& plugin, const std::vector<std::string>& inputs,
                              const Attributes& attributes = {});
  INGOT_API std::string constant(const Tensor& value);

  /// x is [N, C, space...], and the weights are [outputs, C / groups, window...].
  INGOT_API std::string conv(const std::string& x, const Tensor& weights, const std::optional<Tensor>& bias = {},
                             const WindowOptions& window = {}, int64_t groups = 1);
  /// The weights are [C, outputs / groups, window...].
  INGOT_API std::string conv_transpose(const std::string& x, const Tensor& weights,
                                       const std::optional<Tensor>& bias = {}, const WindowOptions& window = {},
                                       int64_t groups = 1);
  /// Along the last axis. The weights are [outputs, inputs], as in PyTorch.
  INGOT_API std::string linear(const std::string& x, const Tensor& weights, const std::optional<Tensor>& bias = {});
  INGOT_API std::string batch_norm(const std::string& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                                   const Tensor& variance, float epsilon = 1e-5F);
  /// Over as many of the last axes as `scale` has.
  INGOT_API std::string layer_norm(const std::string& x, const Tensor& scale, const Tensor& bias,
                                   float epsilon = 1e-5F);
  INGOT_API std::string max_pool(const std::string& x, const Shape& size, const WindowOptions& window = {});
  /// Padding is left out of the average.
  INGOT_API std::string average_pool(const std::string& x, const Shape& size, const WindowOptions& window = {});
  INGOT_API std::string global_average_pool(const std::string& x);
  /// By a factor for each axis; `mode` is "nearest", "linear" or "cubic", as in PyTorch's `interpolate`.
  INGOT_API std::string resize(const std::string& x, const std::vector<float>& scales,
                               const std::string& mode = "nearest");

  INGOT_API std::string relu(const std::string& x);
  INGOT_API std::string leaky_relu(const std::string& x, float slope = 0.01F);
  INGOT_API std::string sigmoid(const std::string& x);
  INGOT_API std::string gelu(const std::string& x);
  INGOT_API std::string softmax(const std::string& x, int axis = -1);

  /// These three broadcast, as in NumPy.
  INGOT_API std::string add(const std::string& a, const std::string& b);
  INGOT_API std::string mul(const std::string& a, const std::string& b);
  INGOT_API std::string matmul(const std::string& a, const std::string& b);

  INGOT_API std::string concat(const std::vector<std::string>& parts, int axis);
  /// 0 keeps an axis's size, and -1 takes what is left.
  INGOT_API std::string reshape(const std::string& x, const Shape& shape);
  INGOT_API std::string transpose(const std::string& x, const std::vector<int64_t>& order);
  /// As `start:end:step` in Python.
  INGOT_API std::string slice(const std::string& x, int axis, int64_t start, int64_t end, int64_t step = 1);

 private:
  friend struct Internals;
  explicit Network(std::shared_ptr<Editor> editor) : editor_(std::move(editor)) {}

  std::shared_ptr<Editor> editor_;
};

}  // namespace ingot
