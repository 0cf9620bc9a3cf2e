#include "import/order.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/name_map.h"
#include "base/text.h"

namespace ingot::frontend {
namespace {

using Names = std::vector<std::string_view>;

class Sorter {
 public:
  explicit Sorter(const std::vector<onnx::Node>& nodes) : nodes_(nodes), sources_(nodes.size()) {
    for (const onnx::Node& node : nodes) {
      for (const std::string& name : node.outputs) {
        if (name.empty()) continue;
        if (const onnx::Node* earlier = std::exchange(producers_[name], &node)) {
          throw Error(Code::invalid_model,
                      fmt::format("its output {} is also that of node {}", quote(name), node_label(*earlier)),
                      "node " + node_label(node), "rename one of them");
        }
      }
    }
    for (size_t i = 0; i < nodes.size(); ++i) sources_[i] = producers_of(names_read(nodes[i]));
  }

  std::vector<size_t> producers_of(const Names& names) const {
    std::vector<size_t> found;
    for (const std::string_view name : names) {
      if (const auto* producer = producers_.find(name)) found.push_back(*producer - nodes_.data());
    }
    return found;
  }

  /// The roots and all that they read, each after its sources.
  std::vector<size_t> post_order(const std::vector<size_t>& roots) const {
    enum class State { unseen, open, done };
    std::vector<State> states(nodes_.size());
    std::vector<size_t> order;
    Path path;
    const auto visit = [&](size_t node) {
      if (states[node] == State::open) refuse_cycle(path, node);
      if (states[node] == State::done) return;
      states[node] = State::open;
      path.push_back({node});
    };
    for (const size_t root : roots) {
      for (visit(root); !path.empty();) {
        const size_t node = path.back().node;
        if (path.back().next_source < sources_[node].size()) {
          visit(sources_[node][path.back().next_source++]);
        } else {
          states[node] = State::done;
          order.push_back(node);
          path.pop_back();
        }
      }
    }
    return order;
  }

 private:
  struct Visit {
    size_t node;
    size_t next_source = 0;
  };
  using Path = std::vector<Visit>;

  [[noreturn]] void refuse_cycle(const Path& path, size_t again) const {
    constexpr size_t most_shown = 6;
    const std::span cycle(std::ranges::find(path, again, &Visit::node), path.end());
    const std::string others = join(cycle.first(std::min(cycle.size(), most_shown)), " reads ",
                                    [&](const Visit& visit) { return node_label(nodes_[visit.node]); });
    throw Error(Code::invalid_model,
                fmt::format("it is part of a cycle: {} reads {}", others,
                            cycle.size() > most_shown ? "..." : node_label(nodes_[again])),
                "node " + node_label(nodes_[again]), "repair the edit that made the graph cyclic");
  }

  const std::vector<onnx::Node>& nodes_;
  NameMap<const onnx::Node*> producers_;
  std::vector<std::vector<size_t>> sources_;
};

}  // namespace

std::string node_label(const onnx::Node& node, const onnx::Node* call) {
  if (call != nullptr) return fmt::format("{}{}{}", node_label(*call), within_call, node_label(node));
  const std::string& name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  const std::string type = quote(node.op_type);
  return fmt::format("{} ({})", quote(name), type.substr(1, type.size() - 2));
}

Names names_read(const onnx::Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto& [key, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
    if (subgraph == nullptr) continue;
    const onnx::Graph& graph = **subgraph;
    std::set<std::string_view> own, read;
    for (const auto& input : graph.inputs) own.insert(input.name);
    for (const auto& initializer : graph.initializers) own.insert(initializer.name);
    for (const auto& output : graph.outputs) read.insert(output.name);
    for (const onnx::Node& inner : graph.nodes) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      for (const std::string_view name : names_read(inner)) read.insert(name);
    }
    std::ranges::set_difference(read, own, std::back_inserter(names));
  }
  return names;
}

std::vector<std::string> names_of(const std::vector<onnx::ValueInfo>& values) {
  std::vector<std::string> names;
  for (const onnx::ValueInfo& value : values) names.push_back(value.name);
  return names;
}

std::vector<const onnx::Node*> topological_order(const std::vector<onnx::Node>& nodes,
                                                 std::span<const std::string> outputs) {
  const Sorter sorter(nodes);
  std::vector<size_t> needed = sorter.post_order(sorter.producers_of({outputs.begin(), outputs.end()}));
  std::ranges::sort(needed);
  std::vector<const onnx::Node*> order;
  for (const size_t node : sorter.post_order(needed)) order.push_back(&nodes[node]);
  return order;
}

}  // namespace ingot::frontend
