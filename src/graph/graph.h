#pragma once

#include <bitset>
#include <deque>
#include <mutex>

#include "graph/ops.h"

namespace ingot {

struct Type {
  DataType element = DataType::float32;
  Dims shape;

  bool operator==(const Type&) const = default;
};

/// "float32[batch, 3]".
std::string to_string(const Type& type);

/// The ONNX nodes that a node or a step came from, each as `"encoder/proj" (MatMul)`. Copies are cheap.
class Origin {
 public:
  Origin() = default;
  explicit Origin(std::vector<std::string> nodes);

  std::span<const std::string> nodes() const;
  /// Both lists without repeats, cut short where it grows long.
  Origin merged(const Origin& other) const;
  /// For an error's place: `node "a" (Conv)`, or `nodes "a" (Conv), "b" (Relu)`.
  std::string text() const;

 private:
  std::shared_ptr<const std::vector<std::string>> nodes_;
};

struct Node;

/// One output of a node; valid while its graph lives.
class Value {
 public:
  Value() = default;
  Value(const Node* node, int slot) : node_(node), slot_(slot) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  int slot() const { return slot_; }
  /// Dense within the graph, for tables of values.
  int id() const;

  const Type& type() const;
  DataType element() const { return type().element; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }

  /// The producer's attributes if it is of that kind, else null.
  template <typename Kind>
  const Kind* as() const;
  /// Whether the producer is a Map of `function`.
  bool is(Function function) const;
  /// The producer's input.
  Value input(int position) const;

  bool operator==(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  int slot_ = 0;
};

using Values = std::vector<Value>;

struct Node {
  Op op;
  Values inputs;
  std::vector<Type> outputs;
  /// Sizes that become known when this node runs (ReadSize, If, Loop). Each of If's and Loop's is a whole dimension
  /// of an output. Such a node is never dead.
  std::vector<Expr> defines = {};
  Origin origin = {};
  int id = 0;  ///< Its index in the graph.
  int first_value_id = 0;

  Value output(int slot = 0) const { return {this, slot}; }
};

/// A condition on sizes that could not be proved, tested as soon as they are known.
struct Check {
  Expr condition;       ///< Holds when at least 0.
  std::string message;  ///< Each "{}" stands for the next of `shown`.
  std::vector<Expr> shown = {};
  Origin origin = {};
};

struct Output {
  std::string name;
  Value value;
};

/// Who reads each value.
class Uses {
 public:
  /// In graph order, each node once.
  std::span<const Node* const> readers(Value value) const;
  bool is_output(Value value) const { return is_output_[value.id()]; }
  /// The one node that reads `value`; null if there are others, or if it leaves the graph.
  const Node* sole_reader(Value value) const;

 private:
  friend class Graph;
  explicit Uses(const Graph& graph);

  /// A value's part of `readers_`. A list for each would make allocation most of the cost of a pass.
  struct Part {
    int begin = 0;
    int count = 0;
  };

  std::vector<Part> parts_;
  std::vector<const Node*> readers_;
  std::vector<bool> is_output_;
};

/// Nodes in an order in which they can run. `Builder` makes graphs, and a pass makes a new one from the old.
/// Each dimension of an input is a constant or a size, which the input binds; in a subgraph it may be any expression.
/// A graph never changes, so its copies share its nodes.
class Graph {
 public:
  const std::deque<Node>& nodes() const { return shared_->nodes; }
  const Values& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Check>& checks() const { return checks_; }
  int value_count() const { return value_count_; }
  bool is_copy_of(const Graph& other) const { return shared_ == other.shared_; }
  /// Worked out once, for this graph and its copies.
  const Uses& uses() const;
  /// Whether some node is of one of these kinds, at no cost. Subgraphs are not looked into.
  template <typename... Kinds>
  bool has() const {
    return (kinds_[Op(Kinds{}).index()] || ...);
  }

 private:
  friend class Builder;

  struct Shared {
    std::deque<Node> nodes;  // A deque, since values point at nodes.
    std::mutex uses_mutex;
    std::optional<Uses> uses;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::bitset<std::variant_size_v<Op>> kinds_;
  Values inputs_;
  std::vector<Output> outputs_;
  std::vector<Check> checks_;
  int value_count_ = 0;
};

inline int Value::id() const {
  return node_->first_value_id + slot_;
}

inline const Type& Value::type() const {
  return node_->outputs[slot_];
}

template <typename Kind>
const Kind* Value::as() const {
  return std::get_if<Kind>(&node_->op);
}

inline bool Value::is(Function function) const {
  const auto* map = as<op::Map>();
  return map != nullptr && map->function == function;
}

inline Value Value::input(int position) const {
  return node_->inputs[position];
}

}  // namespace ingot
