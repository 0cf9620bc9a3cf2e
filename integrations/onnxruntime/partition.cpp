#include "integrations/onnxruntime/partition.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "integrations/onnxruntime/subgraph.h"

namespace ingot::ort {
namespace {

/// Positions in the graph's topological order.
using Group = std::vector<size_t>;

/// Leaving a node out moves the boundaries, which may rule out others. So it repeats until every group passes.
class Partitioner {
 public:
  Partitioner(const Ort::ConstGraph& graph, const Logger& log)
      : graph_(graph), log_(log), nodes_(graph.GetNodes()), is_left_out_(nodes_.size()) {
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const Ort::ConstValueInfo& value : values_written(nodes_[node])) producers_[value.GetName()] = node;
      for (const Ort::ConstValueInfo& value : values_read(nodes_[node])) readers_[value.GetName()].push_back(node);
      try_node(node, [&] { to_onnx(graph_, {nodes_[node]}, {}); });
    }
  }

  std::vector<std::vector<Ort::ConstNode>> run() {
    std::set<Group> passed;
    std::vector<Group> groups;
    for (bool is_settled = false; !is_settled;) {
      groups = group_by_stage();
      is_settled = true;
      for (const Group& group : groups) {
        if (passed.contains(group) || (has_valid_boundary(group) && imports(group))) {
          passed.insert(group);
        } else {
          is_settled = false;
        }
      }
    }
    std::vector<std::vector<Ort::ConstNode>> result;
    for (const Group& group : groups) result.push_back(nodes_of(group));
    return result;
  }

 private:
  void leave_out(size_t node, const std::string& reason) {
    if (is_left_out_[node]) return;
    is_left_out_[node] = true;
    log_(Severity::info, fmt::format("node {} ({}) is left to ONNX Runtime: {}", quote(nodes_[node].GetName()),
                                     nodes_[node].GetOperatorType(), reason));
  }

  template <typename Work>
  bool try_node(size_t node, const Work& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (error.code() == Code::out_of_memory) throw;
      leave_out(node, error.cause());
    } catch (const Ort::Exception& error) {
      leave_out(node, error.what());
    }
    return false;
  }

  /// A node's stage is the most times that a path to it comes back from ONNX Runtime.
  std::vector<Group> group_by_stage() const {
    std::vector<size_t> stages(nodes_.size());
    std::vector<Group> groups;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const Ort::ConstValueInfo& value : values_read(nodes_[node])) {
        const auto source = producers_.find(value.GetName());
        if (source == producers_.end()) continue;
        const bool comes_back = is_left_out_[source->second] && !is_left_out_[node];
        stages[node] = std::max(stages[node], stages[source->second] + comes_back);
      }
      if (is_left_out_[node]) continue;
      groups.resize(std::max(groups.size(), stages[node] + 1));
      groups[stages[node]].push_back(node);
    }
    std::erase(groups, Group());
    return groups;
  }

  std::vector<Ort::ConstNode> nodes_of(const Group& group) const {
    std::vector<Ort::ConstNode> nodes;
    for (const size_t node : group) nodes.push_back(nodes_[node]);
    return nodes;
  }

  bool has_valid_boundary(const Group& group) {
    const auto is_inside = [&](size_t node) { return std::ranges::binary_search(group, node); };
    bool has_output = false;
    for (const size_t node : group) {
      for (const Ort::ConstValueInfo& value : values_read(nodes_[node])) {
        const auto source = producers_.find(value.GetName());
        const bool enters = source == producers_.end() ? !value.IsConstantInitializer() : !is_inside(source->second);
        if (enters && !can_be_input(value)) {
          leave_out(node, quote(value.GetName()) + " is no numeric tensor of known rank");
        }
      }
      for (const Ort::ConstValueInfo& value : values_written(nodes_[node])) {
        if (!value.IsGraphOutput() && std::ranges::all_of(readers_[value.GetName()], is_inside)) continue;
        has_output = true;
        if (!can_be_output(value)) leave_out(node, quote(value.GetName()) + " is no numeric tensor");
      }
    }
    for (const size_t node : has_output ? Group() : group) leave_out(node, "nothing reads its results");
    return std::ranges::none_of(group, [&](size_t node) { return is_left_out_[node]; });
  }

  /// Leaves out the first node on each path that does not import.
  bool imports(const Group& group) {
    const onnx::Model model = to_onnx(graph_, nodes_of(group), {});
    Network network = network_without_constants(model);
    std::unordered_map<std::string, Tensor> constants;
    for (const auto& [name, value] : model.graph.initializers) constants[name] = value;
    std::unordered_set<std::string> failed;
    for (const size_t node : group) {
      const std::vector<Ort::ConstValueInfo> read = values_read(nodes_[node]);
      const std::vector<Ort::ConstValueInfo> written = values_written(nodes_[node]);
      const auto import = [&] {
        for (const Ort::ConstValueInfo& value : read) {
          // Only now, so that a round which stops early copies few weights.
          if (auto constant = constants.extract(value.GetName()))
            network.add_constant(constant.key(), constant.mapped());
        }
        for (const Ort::ConstValueInfo& value : written) {
          if (is_tensor(value)) network.info(value.GetName());
        }
      };
      const auto has_failed = [&](const Ort::ConstValueInfo& value) { return failed.contains(value.GetName()); };
      if (std::ranges::none_of(read, has_failed) && try_node(node, import)) continue;
      for (const Ort::ConstValueInfo& value : written) failed.insert(value.GetName());
    }
    return failed.empty();
  }

  Ort::ConstGraph graph_;
  const Logger& log_;
  std::vector<Ort::ConstNode> nodes_;
  std::vector<bool> is_left_out_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
};

}  // namespace

std::vector<std::vector<Ort::ConstNode>> partition(const Ort::ConstGraph& graph, const Logger& log) {
  return Partitioner(graph, log).run();
}

}  // namespace ingot::ort
