#include "generate/step_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace ingot::generation {
namespace {

constexpr const char* export_remedy =
    "give a decoder with a KV cache, as Optimum or onnxruntime-genai's builder exports it";

/// Writes ONNX nodes, in forms that every opset from 11 on has.
class NodeWriter {
 public:
  explicit NodeWriter(onnx::Graph& graph) : graph_(graph) {}

  std::string operator()(std::string op, std::vector<std::string> inputs,
                         std::map<std::string, onnx::Attribute> attributes = {}) {
    const std::string name = fmt::format("ingot.{}", nodes_.size());
    nodes_.push_back({std::move(op), std::move(inputs), {name}, std::move(attributes), "generator"});
    return name;
  }
  std::string integers(const Shape& shape, const Shape& values) {
    return (*this)("Constant", {}, {{"value", Tensor::from(shape, values)}});
  }
  std::string number(int64_t value) { return integers({}, {value}); }
  std::string count_up_to(const std::string& end) { return (*this)("Range", {number(0), end, number(1)}); }
  std::string column(const std::string& vector) { return (*this)("Reshape", {vector, integers({2}, {0, 1})}); }
  std::string size(const std::string& tensor, int64_t axis) {
    return (*this)("Gather", {(*this)("Shape", {tensor}), number(axis)});
  }
  void define(const std::string& name, const std::string& value, std::optional<DataType> type = {}) {
    nodes_.push_back(
        {"Identity", {type ? (*this)("Cast", {value}, {{"to", static_cast<int64_t>(*type)}}) : value}, {name}});
  }
  /// The importer puts nodes in order.
  void finish() { graph_.nodes.insert(graph_.nodes.end(), nodes_.begin(), nodes_.end()); }

 private:
  onnx::Graph& graph_;
  std::vector<onnx::Node> nodes_;
};

std::string input_of(const onnx::Node& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : "";
}

class StepMaker {
 public:
  StepMaker(const ModelFiles& files, const GeneratorOptions& options)
      : step_{.model = files.decoder, .shapes = {}, .caches = {}, .capacity = options.max_length},
        graph_(step_.model.graph),
        options_(options),
        has_encoder_(files.encoder.has_value()) {
    step_.most_tokens = files.takes_one_token ? 1 : options.prompt_chunk;
  }

  StepModel run() {
    const onnx::ValueInfo* ids = find(graph_.inputs, "input_ids");
    if (ids == nullptr || !ids->shape || ids->shape->size() != 2 || find(graph_.outputs, "logits") == nullptr) {
      fail(Code::invalid_model, Remedy{export_remedy},
           "the model is no decoder: it needs an input \"input_ids\" of two axes, and an output \"logits\"");
    }
    batch_ = {ids->shape->front().size, "batch"};
    if (batch_.size.value_or(1) != 1 || ids->shape->back().size.value_or(1) != 1) {
      fail(Code::unsupported, Remedy{"export it with dynamic axes"},
           "the model takes a fixed number of tokens other than 1");
    }
    if (ids->shape->back().size) step_.most_tokens = 1;
    find_spelling();
    find_caches();
    step_.most_tokens = std::min(step_.most_tokens, step_.capacity);
    replace_inputs();
    return std::move(step_);
  }

 private:
  static onnx::ValueInfo* find(std::vector<onnx::ValueInfo>& infos, const std::string& name) {
    const auto found = std::ranges::find(infos, name, &onnx::ValueInfo::name);
    return found == infos.end() ? nullptr : &*found;
  }

  void find_spelling() {
    step_.caches_grow = true;
    bool branches = false;
    for (const onnx::Node& node : graph_.nodes) {
      branches = branches || node.op_type == "If";
      if (node.op_type == "GroupQueryAttention" || node.op_type == "TensorScatter") step_.caches_grow = false;
      if (node.op_type == "TensorScatter" && !node.outputs.empty()) {
        scattered_[input_of(node, 0)] = node.outputs[0];
        start_inputs_.insert(input_of(node, 2));
      }
      if (node.op_type == "Attention" && !input_of(node, 6).empty()) {
        end_inputs_.insert(node.inputs[6]);
        const auto causal = node.attributes.find("is_causal");
        const auto* flag = causal == node.attributes.end() ? nullptr : std::get_if<int64_t>(&causal->second);
        if ((flag == nullptr || *flag == 0) && node.inputs[3].empty()) step_.most_tokens = 1;
      }
    }
    if (branches && !step_.caches_grow && find(graph_.inputs, "attention_mask") != nullptr) {
      fail(Code::unsupported, Remedy{"export the variant with one RoPE table, or export it with Optimum"},
           "the model branches, perhaps on the length of its mask, which here is always that of the cache");
    }
  }

  void find_caches() {
    for (const onnx::ValueInfo& input : graph_.inputs) {
      if (is_cross_attention_input(input.name) || !input.shape || input.shape->size() != 4) continue;
      std::string output = scattered_.contains(input.name) ? scattered_[input.name] : "";
      for (const std::string prefix : {"past_key_values", "past"}) {
        if (output.empty() && input.name.starts_with(prefix)) output = "present" + input.name.substr(prefix.size());
      }
      if (find(graph_.outputs, output) == nullptr) continue;
      step_.caches.push_back({input.name, output});
      if (const std::optional<int64_t> fixed = (*input.shape)[2].size)
        step_.capacity = std::min(step_.capacity, *fixed);
    }
    if (step_.caches.empty()) {
      fail(Code::invalid_model, Remedy{export_remedy},
           "the model has no KV cache: no input such as \"past_key_values.0.key\" comes back as an output");
    }
  }

  /// What the generator gives for an input of the model. Empty if that stays an input.
  std::string value_of(onnx::ValueInfo& input, NodeWriter& write, const std::string& ends) {
    const auto offsets = [&] { return write.count_up_to(write.size(tokens_input, 1)); };
    if (input.name == "input_ids") return tokens_input;
    if (input.name == "position_ids") return write("Add", {write.column(held_input), offsets()});
    if (input.name == "cache_position") {
      step_.shares_positions = true;
      return write("Add", {write("Gather", {held_input, write.number(0)}), offsets()});
    }
    if (start_inputs_.contains(input.name)) return held_input;
    if (end_inputs_.contains(input.name)) return ends;
    if (input.name == "attention_mask" && !step_.caches_grow) {
      return write("Less", {write.count_up_to(write.number(step_.capacity)), write.column(ends)});
    }
    if (input.name == "attention_mask") {
      const std::string past = write("Mul", {write.size(step_.caches[0].input, 2), write.integers({2}, {0, 1})});
      return write("Expand", {write.number(1), write("Add", {write("Shape", {tokens_input}), past})});
    }
    const bool is_cache = std::ranges::count(step_.caches, input.name, &CachePair::input) > 0;
    const bool is_encoded =
        has_encoder_ && (is_cross_attention_input(input.name) || input.name.starts_with("encoder_"));
    if ((!is_cache && !is_encoded) || !input.shape || input.shape->empty()) {
      fail(Code::unsupported, Remedy{has_encoder_ ? export_remedy : "for an encoder-decoder model, give its folder"},
           "the generator cannot tell what to give for the input {}", quote(input.name));
    }
    std::vector<onnx::Dimension>& dims = *input.shape;
    dims[0] = batch_;
    if (is_cache && !dims[2].size)
      dims[2] = step_.caches_grow ? onnx::Dimension{{}, "past"} : onnx::Dimension{step_.capacity};
    return {};
  }

  void replace_inputs() {
    NodeWriter write(graph_);
    const std::string ends = write("Add", {held_input, write.size(tokens_input, 1)});
    std::vector<onnx::ValueInfo> inputs = {{tokens_input, DataType::int64, {{batch_, {{}, "tokens"}}}},
                                           {held_input, DataType::int64, {{batch_}}}};
    for (onnx::ValueInfo& input : graph_.inputs) {
      if (std::ranges::count(graph_.initializers, input.name, &onnx::Initializer::name) > 0) continue;
      if (const std::string value = value_of(input, write, ends); value.empty()) {
        inputs.push_back(input);
      } else {
        write.define(input.name, value, input.type);
      }
    }
    graph_.inputs = std::move(inputs);
    write.define(logits_output, write("Gather", {"logits", write.number(-1)}, {{"axis", int64_t{1}}}));
    write.define(ends_output, ends);
    write.finish();
    graph_.outputs = {{logits_output}, {ends_output}};
    for (const CachePair& cache : step_.caches) graph_.outputs.push_back({cache.output});
    const int64_t most_batch = batch_.size.value_or(options_.max_batch);
    step_.shapes[tokens_input] = {{1, 1}, {1, step_.most_tokens}, {most_batch, step_.most_tokens}};
  }

  StepModel step_;
  onnx::Graph& graph_;
  const GeneratorOptions& options_;
  bool has_encoder_;
  onnx::Dimension batch_;
  std::map<std::string, std::string> scattered_;  // Each TensorScatter's result, by its cache.
  std::set<std::string> start_inputs_, end_inputs_;
};

}  // namespace

StepModel make_step_model(const ModelFiles& files, const GeneratorOptions& options) {
  return StepMaker(files, options).run();
}

}  // namespace ingot::generation
