#pragma once

#include <ingot/network.h>

#include <mutex>
#include <unordered_set>

#include "import/live_import.h"

namespace ingot {

/// A network's model and plugins, with the checks on each change. A method that throws has changed nothing.
class Editor {
 public:
  /// `outer` is the network around a subgraph.
  explicit Editor(onnx::Model model, std::shared_ptr<Editor> outer = {});
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  const onnx::Model& model() const { return model_; }
  const std::vector<Plugin>& plugins() const { return plugins_; }
  int64_t opset() const;

  // Several threads may call these three at once.
  TensorInfo info(const std::string& value);
  /// The model's outputs, with a type for each that has none and can be given one.
  std::vector<onnx::ValueInfo> typed_outputs();
  /// The graph with those outputs, and with each node after those that it reads.
  onnx::Graph finished_graph();

  /// Like "relu_7", and not in use.
  std::string generated_name(const std::string& stem);

  void add_input(const TensorInfo& input);
  void add_constant(const std::string& name, const Tensor& value);
  void add_node(onnx::Node node);
  /// `successor` is given the node's name and outputs.
  void replace_node(const std::string& node, onnx::Node successor);
  void mark_output(onnx::ValueInfo output);
  void unmark_output(const std::string& name);

  /// Unless the model has a version of it already.
  void import_domain(const std::string& domain, int64_t version) {
    if (!domain.empty()) model_.opsets.emplace(domain, version);
  }
  void use_plugin(const Plugin& plugin);
  /// Uses the plugin, and makes the node call it.
  void direct_to(const Plugin& plugin, onnx::Node& node);
  /// Imports a subgraph's domains and plugins.
  void adopt_needs_of(const Editor& subgraph);

  /// Runs several additions, and undoes them all if one throws.
  void all_or_nothing(const std::function<void()>& additions);

 private:
  frontend::LiveImport& values();
  std::unique_ptr<frontend::LiveImport> import_anew();
  bool is_visible(const std::string& name);
  void expect_new(const std::string& name);
  void expect_visible(const std::string& name);
  void check_signature(const onnx::Node& node);
  size_t find_node(const std::string& name);
  void refuse_cycle(size_t position, const onnx::Node& successor);
  void replace_and_check_readers(size_t position, onnx::Node successor);

  onnx::Model model_;
  std::vector<Plugin> plugins_;
  std::shared_ptr<Editor> outer_;
  std::shared_ptr<int64_t> names_made_;  // Shared with subgraphs, whose names must differ from those around them.
  bool has_replacements_ = false;

  std::recursive_mutex mutex_;
  std::unique_ptr<frontend::LiveImport> values_;  // Made on first use, so that a model that is only built needs none.
  std::unordered_map<std::string, size_t> named_nodes_;
  std::unordered_set<std::string> output_names_;
};

/// Shares nothing with `tensor`.
Tensor private_copy(const Tensor& tensor);

}  // namespace ingot
