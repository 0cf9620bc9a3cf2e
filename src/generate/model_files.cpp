#include "generate/model_files.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "network/serialize.h"

namespace ingot::generation {
namespace {

/// Optimum's first decoder computes the keys and values of cross-attention, among much else that is dead without its
/// other outputs.
onnx::Model as_projection(onnx::Model model) {
  const std::string prefix = "present.";
  std::vector<onnx::ValueInfo> outputs;
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    if (!output.name.starts_with(prefix) || !is_cross_attention_input(output.name)) continue;
    outputs.push_back({"past_key_values." + output.name.substr(prefix.size())});
    model.graph.nodes.push_back({"Identity", {output.name}, {outputs.back().name}});
  }
  model.graph.outputs = std::move(outputs);
  return model;
}

}  // namespace

bool is_cross_attention_input(const std::string& name) {
  return name.ends_with(".encoder.key") || name.ends_with(".encoder.value");
}

ModelFiles read_model_files(const std::string& path) {
  std::error_code ignored;  // Reading the file reports it.
  if (!std::filesystem::is_directory(path, ignored)) return {onnx::read_model_file(path)};
  const auto has = [&](const char* name) { return std::filesystem::exists(path + "/" + name, ignored); };
  const auto read = [&](const char* name) { return onnx::read_model_file(path + "/" + name); };
  if (has("model.onnx")) return {read("model.onnx")};
  if (!has("decoder_with_past_model.onnx")) {
    fail(Code::invalid_argument,
         Remedy{"export the model with its cache, as Optimum's tasks that end in -with-past do"},
         "the folder {} has neither model.onnx nor decoder_with_past_model.onnx", quote(path));
  }
  if (!has("encoder_model.onnx")) return {read("decoder_with_past_model.onnx"), true};
  return {read("decoder_with_past_model.onnx"), true, read("encoder_model.onnx"),
          as_projection(read("decoder_model.onnx"))};
}

}  // namespace ingot::generation
