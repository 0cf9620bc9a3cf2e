#pragma once

#include <unordered_map>

#include "import/scope.h"

namespace ingot::frontend {

/// Imports a model while it is being edited, to tell the types of its values. A node is imported once, when one of its
/// outputs is first asked for, so a whole network costs as much as one import.
class LiveImport {
 public:
  /// A value that the model does not define: one of the graph around it.
  struct Outer {
    onnx::ValueInfo info;
    std::optional<Tensor> constant;
  };
  using FindOuter = std::function<Outer(const std::string&)>;

  /// The model and the plugins outlive it.
  LiveImport(const onnx::Model& model, const std::vector<Plugin>& plugins, FindOuter find_outer);

  /// Call it after adding to the ends of the model's lists.
  void notice_additions();
  /// Call it before cutting the model's lists back to these lengths.
  void forget_beyond(size_t initializers, size_t nodes);
  /// Call it after adding a plugin.
  void forget_failures() { failures_.clear(); }

  bool defines(const std::string& name) const { return sources_.contains(name); }
  /// The position of the node that gives it.
  std::optional<size_t> producer(const std::string& name) const;

  /// Why the value cannot be imported; null if it can.
  const Error* failure(const std::string& name);
  bool is_tensor(const std::string& name) { return failure(name) == nullptr && items_.at(name).tensor; }
  /// Both throw unless the value is a tensor.
  Type type_of(const std::string& name);
  std::optional<Tensor> constant(const std::string& name);

  /// Throws if the node itself is invalid. Whatever only a build can decide is accepted for now.
  void check(const onnx::Node& node);
  /// Imports `successor`, and throws as `check` does. If it can take the place of the node at that position with no
  /// effect on what is known of other values, does that and returns true; the caller then changes the model.
  bool replace(size_t position, const onnx::Node& successor);
  /// The mistakes in all nodes, by their position.
  std::map<size_t, Error> find_mistakes();

 private:
  struct Source {
    enum class Kind { input, initializer, node } kind;
    size_t position;
  };
  /// Shared by all the values that follow from the one that failed.
  struct Failure {
    Error error;
    std::optional<size_t> node = {};
    bool is_mistake = false;
    bool is_outdated = false;
  };
  using Outcome = std::variant<Items, std::shared_ptr<Failure>>;

  bool is_settled(const std::string& name) const;
  void settle(const std::string& name);
  void record(const std::vector<std::string>& names, const Outcome& outcome);
  Outcome import_leaf(const std::string& name);
  Outcome import_node(const onnx::Node& node, std::optional<size_t> position);
  Outcome import_checked(const onnx::Node& node, std::optional<size_t> position);
  Array declare_input(const onnx::ValueInfo& input);
  const Array& tensor(const std::string& name);
  bool is_opaque(const Item& item);

  const onnx::Model& model_;
  FindOuter find_outer_;
  OperatorSet operators_;
  Emitter emitter_;
  std::map<std::string, Expr> named_sizes_;

  std::unordered_map<std::string, Source> sources_;
  size_t noticed_inputs_ = 0;
  size_t noticed_initializers_ = 0;
  size_t noticed_nodes_ = 0;
  std::unordered_map<std::string, Item> items_;
  std::unordered_map<std::string, std::shared_ptr<Failure>> failures_;
};

}  // namespace ingot::frontend
