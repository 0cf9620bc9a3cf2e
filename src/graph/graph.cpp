#include "graph/graph.h"

#include <algorithm>

#include "base/text.h"

namespace ingot {
namespace {

constexpr size_t longest_origin = 20;

}  // namespace

std::string to_string(const Type& type) {
  return to_string(type.element) + "[" + join(type.shape, ", ", [](const Expr& e) { return to_string(e); }) + "]";
}

Origin::Origin(std::vector<std::string> nodes)
    : nodes_(std::make_shared<const std::vector<std::string>>(std::move(nodes))) {}

std::span<const std::string> Origin::nodes() const {
  return nodes_ ? std::span<const std::string>(*nodes_) : std::span<const std::string>();
}

Origin Origin::merged(const Origin& other) const {
  if (nodes().empty()) return other;
  if (nodes_ == other.nodes_ || other.nodes().empty() || nodes().size() >= longest_origin) return *this;
  std::vector<std::string> both = *nodes_;
  for (const std::string& node : other.nodes()) {
    if (both.size() < longest_origin && std::ranges::find(both, node) == both.end()) both.push_back(node);
  }
  return both.size() == nodes().size() ? *this : Origin(std::move(both));
}

std::string Origin::text() const {
  if (nodes().empty()) return {};
  return (nodes().size() == 1 ? "node " : "nodes ") + join(nodes(), ", ");
}

Uses::Uses(const Graph& graph) : readers_(graph.value_count()), is_output_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) {
      std::vector<const Node*>& readers = readers_[input.id()];
      if (readers.empty() || readers.back() != &node) readers.push_back(&node);
    }
  }
  for (const Output& output : graph.outputs()) is_output_[output.value.id()] = true;
}

const Node* Uses::sole_reader(Value value) const {
  return readers(value).size() == 1 && !is_output(value) ? readers(value).front() : nullptr;
}

}  // namespace ingot
