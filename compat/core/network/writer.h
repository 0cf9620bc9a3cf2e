#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compat/core/engine/notes.h"
#include "compat/core/network/definition.h"
#include "import/live_import.h"

namespace ingot::compat {

/// Of a value in the ONNX model that is being written.
using Name = std::string;
using Names = std::vector<Name>;
using NodeAttributes = std::map<std::string, onnx::Attribute>;

class PluginTable;

onnx::ValueInfo declaration_of(const Name& name, const Type& type);

/// An ONNX graph that grows, and can tell the types of its values.
struct GrowingGraph {
  /// `outer` is the graph around a loop's body or a branch.
  GrowingGraph(onnx::Model start, const std::vector<Plugin>& plugins, GrowingGraph* outer);

  Type type_of(const Name& value);
  std::optional<Tensor> constant(const Name& value);

  onnx::Model model;
  frontend::LiveImport live;
  size_t imported_nodes = 0;  ///< The outputs of later nodes may still be renamed.
};

/// Where some layers are written, and the values that they got there. All other layers are the outer frame's.
struct Frame {
  GrowingGraph* graph = nullptr;
  Frame* outer = nullptr;
  const std::set<const Layer*>* layers = nullptr;
  std::unordered_map<const NetworkTensor*, Name> values = {};
  std::unordered_set<const Layer*> opened = {};
};

/// Writes layers as ONNX nodes, each when its value is first needed. A node has the name of its layer.
class Writer {
 public:
  /// What only a build knows. A draft, which answers the program's questions, has none.
  struct Target {
    Device device;
    std::map<std::string, ShapeRange> shapes;  ///< Of the ONNX model's inputs.
  };

  explicit Writer(Definition& network, std::optional<Target> target = {});
  ~Writer();

  Name value_of(const NetworkTensor& tensor);
  Type inferred_type(const NetworkTensor& tensor) { return type(value_of(tensor)); }
  /// Makes sure that the layer will be written again. False if that would outdate other layers.
  bool try_forget(const Layer& layer);

  // For the function of the layer that is being written.

  const Layer& layer() const { return *layer_; }
  Name input(size_t at);
  /// Adds a node of ONNX's opset 24.
  Name operator()(const std::string& op_type, const Names& inputs, const NodeAttributes& attributes = {});
  Names several(int outputs, const std::string& op_type, const Names& inputs, const NodeAttributes& attributes = {});
  /// Adds the node as it is, with new names for its outputs.
  Names add(onnx::Node node, int outputs);
  Name constant(const Tensor& value, const std::string& stem = "constant");
  Name integers(const Shape& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  Name scalar(double value, DataType type);
  /// The layer's setting, as a constant of that shape.
  Name weights(const char* key, nv::WeightsRole role, const Shape& shape);
  bool has_weights(const char* key) const { return layer_->setting<nv::Weights>(key).count > 0; }

  Type type(const Name& value) { return frame_->graph->type_of(value); }
  DataType element(const Name& value) { return type(value).element; }
  int64_t rank(const Name& value) { return std::ssize(type(value).shape); }
  /// Throws unless the size is fixed.
  int64_t size(const Name& value, int64_t axis);
  /// The elements, if they are constant integers.
  std::optional<Shape> known(const Name& value);
  Name cast(const Name& value, DataType to);
  Name transposed(const Name& value, const Shape& order);
  Name reshaped(const Name& value, const Shape& shape) { return (*this)("Reshape", {value, integers(shape)}); }
  /// The sizes of the axes from `first` up to `end`, as a vector.
  Name sizes(const Name& value, int64_t first, int64_t end);
  /// An integer input as an int64 vector.
  Name vector_input(size_t at);
  /// Gives operands the widest of their types, as weak typing does.
  Names unified(Names operands);

  /// 1 with an implicit batch, and otherwise 0. Every value then has that axis first, which is 1 for a constant.
  int64_t batch_axes() const { return network.has_implicit_batch ? 1 : 0; }
  Name with_whole_batch(const Name& value);
  /// The ONNX axis for one of the program's, which may count from the end.
  int64_t axis(int64_t given, const Name& value);
  Shape axes_of_mask(int64_t mask, const Name& value);
  /// The third from the end, or the first.
  int64_t channel_axis(const Name& value) { return std::max(batch_axes(), rank(value) - 3); }

  // For loops, conditionals, plugins and the model's edges.

  Frame& frame() { return *frame_; }
  template <typename Work>
  auto within(Frame& frame, const Work& work) {
    const Restore restore(*this);
    frame_ = &frame;
    return work();
  }
  /// Runs `work` as if for that layer.
  template <typename Work>
  auto on_behalf_of(const Layer& other, const Work& work) {
    const Restore restore(*this);
    layer_ = &other;
    used_layers_.insert(&other);
    return at_place(other.place(), work);
  }
  std::unique_ptr<GrowingGraph> new_subgraph();
  GrowingGraph& main_graph() { return *main_; }
  Name unique(const std::string& stem);
  /// Keeps the name for that tensor, or for no tensor.
  void reserve(const Name& name, const NetworkTensor* tensor);
  /// Gives the value another name, by renaming a node from `first_node` on, or else by an Identity.
  Name named(const Name& value, const Name& name, size_t first_node);

  Definition& network;
  const std::optional<Target> target;
  std::vector<Plugin> plugins;
  const std::shared_ptr<PluginTable> plugin_table;
  /// For the nodes that the parsed model's opset would give another meaning.
  std::vector<onnx::Function> functions;
  std::vector<WeightsEntry> weights_entries;

 private:
  class Restore {
   public:
    explicit Restore(Writer& writer) : writer_(writer), frame_(writer.frame_), layer_(writer.layer_) {}
    ~Restore() { std::tie(writer_.frame_, writer_.layer_) = std::pair(frame_, layer_); }

   private:
    Writer& writer_;
    Frame* frame_;
    const Layer* layer_;
  };

  Frame& frame_of(const NetworkTensor& tensor);
  Name write_leaf(const NetworkTensor& tensor);
  void write_with_sources(const Layer& last);
  void write(const Layer& layer);
  Names write_parsed(const Layer& layer);
  Name name_for(const NetworkTensor& tensor);
  onnx::Node as_call(onnx::Node node, int outputs);

  std::unique_ptr<GrowingGraph> main_;
  Frame main_frame_;
  Frame* frame_ = &main_frame_;
  const Layer* layer_ = nullptr;
  std::unordered_map<Name, int> uses_of_names_;
  std::unordered_map<const NetworkTensor*, Name> reserved_;
  std::unordered_set<const Layer*> used_layers_;
  std::unordered_set<const Layer*> read_layers_;
};

}  // namespace ingot::compat
