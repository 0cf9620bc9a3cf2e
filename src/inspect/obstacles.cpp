#include "inspect/obstacles.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "import/operators.h"
#include "import/order.h"
#include "inspect/step_traits.h"

namespace ingot {
namespace {

/// Each round imports what is left of the model.
constexpr int most_import_rounds = 64;

class ObstacleFinder {
 public:
  ObstacleFinder(onnx::Model model, ImportOptions options) : model_(std::move(model)), options_(std::move(options)) {
    options_.skips_other_outputs = true;
    options_.io_types.clear();
  }

  ImportSurvey survey() {
    survey_.nodes = std::ssize(model_.graph.nodes);
    try {
      std::vector<onnx::Node> needed;
      for (const onnx::Node* node :
           frontend::topological_order(model_.graph.nodes, frontend::names_of(model_.graph.outputs))) {
        needed.push_back(*node);
      }
      model_.graph.nodes = std::move(needed);
      remove_with_dependents(find_unknown_operators());
      for (int round = 0; round < most_import_rounds; ++round) {
        if (!remove_next_obstacle()) return survey_;
      }
    } catch (const Error& error) {
      obstacle_for(error.cause(), error.remedy()).place = error.place();
    }
    survey_.untried_nodes += std::ssize(model_.graph.nodes);
    return survey_;
  }

 private:
  using Nodes = std::set<const onnx::Node*>;

  Obstacle& obstacle_for(const std::string& cause, const std::string& remedy) {
    const auto known = std::ranges::find(survey_.obstacles, cause, &Obstacle::cause);
    return known != survey_.obstacles.end() ? *known : survey_.obstacles.emplace_back(cause, remedy, "");
  }

  Nodes find_unknown_operators() {
    const frontend::OperatorSet operators(model_, &options_.plugins);
    Nodes blocked;
    for (const onnx::Node& node : model_.graph.nodes) {
      if (!is_known(node, operators, operators.opset_of())) blocked.insert(&node);
    }
    return blocked;
  }

  /// Notes each unknown operator, within the node's subgraphs and its function too.
  bool is_known(const onnx::Node& node, const frontend::OperatorSet& operators, int opset) {
    const auto are_known = [&](const std::vector<onnx::Node>& nodes, int their_opset) {
      return std::ranges::count_if(
                 nodes, [&](const onnx::Node& inner) { return !is_known(inner, operators, their_opset); }) == 0;
    };
    bool known = true;
    for (const auto& [name, attribute] : node.attributes) {
      const auto* graph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
      if (graph != nullptr) known &= are_known((*graph)->nodes, opset);
    }
    if (operators.find_plugin(node)) return known;
    if (const onnx::Function* function = operators.find_function(node)) {
      if (known_functions_.try_emplace(function, true).second && ++depth_ <= deepest_call) {
        known_functions_[function] = are_known(function->nodes, operators.opset_of(function));
        --depth_;
      }
      return known && known_functions_[function];
    }
    if (operators.find_operator(node, opset) != nullptr) return known;
    const std::string name = quote(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
    Obstacle& obstacle =
        node.domain.empty()
            ? obstacle_for(fmt::format("unsupported operator {} in opset {}", name, opset),
                           "export the model with the operators in docs/operators.md, or define it as a function")
            : obstacle_for("unsupported operator " + name, "give a --plugin for it, or define it as a function");
    obstacle.nodes.push_back(parse_node_label(frontend::node_label(node)));
    return false;
  }

  /// Returns false once the rest imports. Throws an error that belongs to no node of the main graph.
  bool remove_next_obstacle() {
    try {
      if (!model_.graph.outputs.empty() || survey_.obstacles.empty()) import_model(model_, options_);
      return false;
    } catch (const Error& error) {
      const std::vector<onnx::Node>& nodes = model_.graph.nodes;
      const auto node = std::ranges::find_if(
          nodes, [&](const onnx::Node& each) { return error.place() == "node " + frontend::node_label(each); });
      if (node == nodes.end()) throw;
      obstacle_for(error.cause(), error.remedy()).nodes.push_back(parse_node_label(frontend::node_label(*node)));
      remove_with_dependents({&*node});
      return true;
    }
  }

  /// Removes the blocked nodes and all that depend on them. Their inputs become outputs, so that those are still
  /// imported.
  void remove_with_dependents(const Nodes& blocked) {
    std::set<std::string> lost;
    std::set<std::string> wanted;
    for (const onnx::ValueInfo& output : model_.graph.outputs) wanted.insert(output.name);
    std::vector<onnx::Node> kept;
    for (const onnx::Node& node : model_.graph.nodes) {
      const std::vector<std::string_view> read = frontend::names_read(node);
      const auto is_lost = [&](std::string_view name) { return !name.empty() && lost.contains(std::string(name)); };
      if (!blocked.contains(&node) && std::ranges::none_of(read, is_lost)) {
        kept.push_back(node);
        continue;
      }
      survey_.untried_nodes += blocked.contains(&node) ? 0 : 1;
      lost.insert(node.outputs.begin(), node.outputs.end());
      for (const std::string_view name : read) wanted.emplace(name);
    }
    model_.graph.nodes = std::move(kept);
    model_.graph.outputs.clear();
    for (const std::string& name : wanted) {
      if (!name.empty() && !lost.contains(name)) model_.graph.outputs.push_back({name});
    }
  }

  static constexpr int deepest_call = 64;

  onnx::Model model_;
  ImportOptions options_;
  ImportSurvey survey_;
  std::map<const onnx::Function*, bool> known_functions_;
  int depth_ = 0;
};

}  // namespace

ImportSurvey survey_import(onnx::Model model, ImportOptions options) {
  return ObstacleFinder(std::move(model), std::move(options)).survey();
}

}  // namespace ingot
