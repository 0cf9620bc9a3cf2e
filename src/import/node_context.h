#pragma once

#include "import/array/emitter.h"
#include "import/array/ragged.h"
#include "network/model.h"

namespace ingot::frontend {

/// What a name in the model stands for: a tensor, a sequence of known or unknown length, or nothing.
struct Item {
  Item() = default;
  Item(const Array& array) : tensor(array) {}
  Item(Ragged tensors) : ragged(std::make_shared<const Ragged>(std::move(tensors))) {}
  static Item sequence_of(Arrays arrays);

  bool is_present() const { return tensor || sequence || ragged; }

  Array tensor;
  std::optional<Arrays> sequence;
  std::shared_ptr<const Ragged> ragged;
};

using Items = std::vector<Item>;

/// An operator's outputs, in order. Those that the node does not ask for may be left off.
struct Outputs {
  Outputs(const Array& only) : items{only} {}
  Outputs(std::initializer_list<Item> several) : items(several) {}
  Outputs(const Arrays& several) : items(several.begin(), several.end()) {}
  Outputs(Items several) : items(std::move(several)) {}

  Items items;
};

/// What the Squeezes without axes have made of dynamic sizes.
struct SqueezeChoices {
  std::set<int> taken_for_one = {};  ///< The ids of the input sizes in an axis that was dropped.
  int branches = 0;                  ///< How often the rest of the graph was imported for both ranks.
};

class Scope;

/// One ONNX node, as its importer sees it. A missing or mistyped input or attribute throws `invalid_model`.
class NodeContext {
 public:
  NodeContext(Scope& scope, const onnx::Node& node, Items inputs, int opset)
      : scope_(scope), node_(node), inputs_(std::move(inputs)), opset_(opset) {}

  int opset() const { return opset_; }
  Emitter& emitter() const;

  Items& items() { return inputs_; }
  bool has_input(size_t position) const { return position < inputs_.size() && inputs_[position].is_present(); }
  Array input(size_t position) const;
  Array input_of_rank(size_t position, int rank) const;
  /// An absent Array if it was left out.
  Array optional_input(size_t position) const { return has_input(position) ? input(position) : Array(); }
  /// All from `first` on.
  Arrays inputs(size_t first = 0) const;
  Arrays sequence(size_t position) const;

  /// An input that gives sizes.
  Dims sizes(size_t position, SizeKind kind = SizeKind::count) const;
  Expr size(size_t position, SizeKind kind = SizeKind::count) const;
  /// An input that decides the graph's structure.
  Tensor constant(size_t position) const;
  Shape constant_integers(size_t position) const;
  Scalar constant_scalar(size_t position) const;
  /// A list that older opsets give as an attribute and newer ones as an input.
  std::optional<Shape> integers_or_input(const std::string& name, size_t position) const;

  /// What all the nodes of one import share.
  SqueezeChoices& squeeze_choices() const;

  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t position) const { return position < output_count() && !node_.outputs[position].empty(); }

  /// Attributes. One that has no `preset` is required.
  bool has(const std::string& name) const;
  int64_t integer(const std::string& name, std::optional<int64_t> preset = {}) const;
  bool flag(const std::string& name, bool preset = false) const { return integer(name, preset ? 1 : 0) != 0; }
  float real(const std::string& name, std::optional<float> preset = {}) const;
  std::string text(const std::string& name, std::optional<std::string> preset = {}) const;
  /// One of `choices`, of which the first is the default.
  std::string_view choice(const std::string& name, std::initializer_list<std::string_view> choices) const;
  /// For an attribute that numbers its `count` choices from 0.
  int64_t numbered_choice(const std::string& name, int64_t count, int64_t preset) const;
  Shape integers(const std::string& name, std::optional<Shape> preset = {}) const;
  std::vector<float> reals(const std::string& name, std::optional<std::vector<float>> preset = {}) const;
  std::vector<std::string> texts(const std::string& name, std::optional<std::vector<std::string>> preset = {}) const;
  Tensor tensor(const std::string& name) const;
  DataType data_type(const std::string& name, std::optional<DataType> preset = {}) const;
  int axis(int rank, std::optional<int64_t> preset = {}) const { return normalize_axis(integer("axis", preset), rank); }
  const onnx::Graph& graph(const std::string& name) const;

  /// Imports a subgraph in place, where it sees the enclosing names.
  Items run(const onnx::Graph& subgraph, const Items& arguments) const;
  /// Imports the rest of the enclosing graph as if this node gave `outputs`, and returns that graph's outputs.
  Items run_rest(const Items& outputs) const;
  /// Says that the importer returns the graph's outputs in place of the node's.
  void take_over_rest() { took_over_rest_ = true; }
  bool took_over_rest() const { return took_over_rest_; }

 private:
  template <typename T>
  T attribute(const std::string& name, std::optional<T> preset, std::string_view kind) const;

  Scope& scope_;
  const onnx::Node& node_;
  Items inputs_;
  int opset_;
  bool took_over_rest_ = false;
};

}  // namespace ingot::frontend
