#pragma once

#include <deque>
#include <span>

#include "compat/core/network/records.h"

namespace ingot::compat {

class Writer;

/// A node that no operator or plugin can run.
struct UnsupportedNode {
  int position = 0;
  std::string name;
  std::string op_type;
  Error error;
};

/// A network. TensorRT's layers change after they are added, so it keeps records, and writes ONNX from them when a
/// shape is asked for or a build starts. Each method throws for a call that does not fit.
class Definition {
 public:
  Definition(Release release, uint32_t flags, Log log);
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  ~Definition();

  NetworkTensor& add_input(const char* name, DataType type, const Shape& shape);
  Layer& add_layer(nv::LayerType type, std::span<nv::ITensor* const> inputs);
  Layer& add_plugin(std::shared_ptr<PluginObject> plugin, std::span<nv::ITensor* const> inputs);
  nv::ILoop& add_loop();
  nv::IIfConditional& add_conditional();
  void mark_output(NetworkTensor& tensor);
  void unmark_output(NetworkTensor& tensor);
  void remove_input(NetworkTensor& tensor);
  /// Gives an empty network the model's nodes as layers, even those that it returns.
  std::vector<UnsupportedNode> parse(onnx::Model model);

  /// Throws for null, and for a tensor of another network.
  NetworkTensor& own(nv::ITensor* tensor);
  void declare_shape(NetworkTensor& input, const Shape& shape);
  /// As the program sees it: without an implicit batch, and with -1 for a size that is not fixed.
  Shape shape_of(const NetworkTensor& tensor);
  DataType type_of(const NetworkTensor& tensor);
  bool is_shape_tensor(const NetworkTensor& tensor) const;
  /// The type that the graph gives data of that type. With weak typing, the builder's flags decide where 16 bits are
  /// used.
  DataType working_type(DataType type) const;

  /// Call these before a change, to drop what was inferred from the layer, or from anything.
  void forget(const Layer& layer);
  void forget_all();
  /// Also drops what a parsed model says of its outputs.
  void forget_declarations();

  const Release release;
  const uint32_t flags;
  const bool has_implicit_batch;
  const bool is_strongly_typed;
  Log log;
  std::string name = "Unnamed Network 0";
  std::deque<Layer> layers;
  std::deque<NetworkTensor> tensors;
  std::vector<NetworkTensor*> inputs;
  std::vector<NetworkTensor*> outputs;
  std::map<const void*, std::string> weight_names;
  /// The parsed model without its graph.
  std::optional<onnx::Model> parsed;

 private:
  Layer& new_layer(nv::LayerType type, std::span<nv::ITensor* const> inputs, int output_count);
  Writer& draft();

  std::vector<std::unique_ptr<Scope>> scopes_;
  std::unique_ptr<Writer> draft_;  // Holds what has been written to answer questions.
};

}  // namespace ingot::compat
