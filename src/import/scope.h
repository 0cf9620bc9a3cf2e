#pragma once

#include "base/name_map.h"
#include "import/operators.h"

namespace ingot::frontend {

/// The names of one ONNX graph or function body, and the walk over its nodes.
class Scope {
 public:
  /// What all the scopes of one import share.
  struct Shared {
    Emitter& emitter;
    const OperatorSet& operators;
    int64_t imported_nodes = 0;
    SqueezeChoices squeeze_choices = {};
  };

  /// The model's own.
  explicit Scope(Shared& shared) : shared_(shared), opset_(shared.operators.opset_of()) {}

  Emitter& emitter() const { return shared_.emitter; }

  SqueezeChoices& squeeze_choices() const { return shared_.squeeze_choices; }

  void bind(const std::string& name, Item item);
  /// Imports the graph, whose inputs are bound already, and returns its outputs.
  Items run(const onnx::Graph& graph);

  /// See `NodeContext`.
  Items run_subgraph(const onnx::Graph& graph, const Items& arguments);
  Items run_rest(const Items& outputs);
  /// Follows a reference to an attribute of the enclosing function's call.
  const onnx::Attribute* find_attribute(const onnx::Node& node, const std::string& name) const;

 private:
  struct Body {
    std::vector<const onnx::Node*> nodes;
    std::vector<std::string> outputs;
  };
  using Attributes = std::map<std::string, const onnx::Attribute*>;

  /// A scope that sees this one's names.
  Scope nested() const;
  const Item* find(const std::string& name) const;
  Items run_body(const Body& body, size_t first);
  /// Returns the body's outputs if the node's importer took over the rest of it.
  std::optional<Items> import_node(const onnx::Node& node);
  Items call_function(const onnx::Function& function, const onnx::Node& node, const Items& arguments) const;
  void bind_outputs(const onnx::Node& node, const Items& outputs);
  Error placed_error(const onnx::Node& node) const;

  Shared& shared_;
  int opset_;
  const Scope* parent_ = nullptr;
  const Attributes* call_attributes_ = nullptr;
  const onnx::Node* call_ =
      nullptr;  ///< The outermost call, which alone is a node that the user can find in the model.
  int depth_ = 0;
  NameMap<Item> items_;
  const Body* body_ = nullptr;
  size_t position_ = 0;
};

}  // namespace ingot::frontend
