#include "graph/graph.h"

#include <algorithm>
#include <utility>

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

Uses::Uses(const Graph& graph) : parts_(graph.value_count()), is_output_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) ++parts_[input.id()].count;
  }
  int reads = 0;
  for (Part& part : parts_) part = {std::exchange(reads, reads + part.count), 0};
  readers_.resize(reads);
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) {
      auto& [begin, count] = parts_[input.id()];
      if (count == 0 || readers_[begin + count - 1] != &node) readers_[begin + count++] = &node;
    }
  }
  for (const Output& output : graph.outputs()) is_output_[output.value.id()] = true;
}

std::span<const Node* const> Uses::readers(Value value) const {
  return std::span(readers_).subspan(parts_[value.id()].begin, parts_[value.id()].count);
}

const Node* Uses::sole_reader(Value value) const {
  return readers(value).size() == 1 && !is_output(value) ? readers(value).front() : nullptr;
}

const Uses& Graph::uses() const {
  const std::scoped_lock lock(shared_->uses_mutex);
  if (!shared_->uses) shared_->uses = Uses(*this);
  return *shared_->uses;
}

}  // namespace ingot
