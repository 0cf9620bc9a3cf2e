#include "integrations/onnxruntime/provider.h"

#include <array>
#include <span>

#include "base/text.h"
#include "integrations/common/engine_cache.h"
#include "integrations/onnxruntime/partition.h"
#include "integrations/onnxruntime/subgraph.h"

namespace ingot::ort {
namespace {

/// ONNX Runtime keeps a provider's options among the session's, behind a prefix.
std::map<std::string, std::string> options_in(const OrtSessionOptions* session) {
  const std::string prefix = fmt::format("ep.{}.", to_lower(provider_name));
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (to_lower(key).starts_with(prefix)) options[key.substr(prefix.size())] = value;
  }
  return options;
}

Logger session_logger(const OrtLogger* logger) {
  return [logger = Ort::Logger(logger)](Severity severity, const std::string& message) {
    constexpr std::array levels = {ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_INFO, ORT_LOGGING_LEVEL_WARNING};
    const OrtLoggingLevel level = levels.at(static_cast<size_t>(severity));
    if (level >= logger.GetLoggingSeverityLevel()) logger.LogMessage(level, "ingot", 0, provider_name, message.c_str());
  };
}

void check_shape_names(const std::set<std::string>& inputs, const BuildOptions& options) {
  for (const auto& [name, range] : options.shapes) {
    if (inputs.contains(name)) continue;
    fail(Code::invalid_argument, Remedy{"the model's inputs are " + join(inputs, ", ", quote)},
         "a shape is given for {}, which is no input", quote(name));
  }
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{api_version}, settings_(options_in(session), session_logger(logger)) {
  if (!settings_.build.io_types.empty()) {
    fail(Code::invalid_argument, "the option \"io_type\" cannot apply, since ONNX Runtime keeps the model's types");
  }
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return reporting([&] { static_cast<Provider*>(self)->claim_nodes(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** results,
               OrtNode** /*context_nodes*/) noexcept {
    return reporting([&] {
      std::vector<std::unique_ptr<Kernel>> kernels;
      for (size_t at = 0; at < count; ++at) {
        kernels.push_back(
            static_cast<Provider*>(self)->compile(Ort::ConstGraph(graphs[at]), Ort::ConstNode(fused[at])));
      }
      for (size_t at = 0; at < count; ++at) results[at] = kernels[at].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
  if (graph.GetParentNode() != nullptr) return;  // A branch or a loop's body goes with its node.
  for (const Ort::ConstValueInfo& input : graph.GetInputs()) model_inputs_.insert(input.GetName());
  const OrtNodeFusionOptions options = {.ort_version_supported = api_version, .drop_constant_initializers = true};
  for (const std::vector<Ort::ConstNode>& group : partition(graph, settings_.build.logger)) {
    const onnx::Model model = to_onnx(graph, group, {});
    for (const onnx::ValueInfo& input : model.graph.inputs) engine_inputs_[input.name] = input;
    const std::vector<const OrtNode*> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
  }
}

std::unique_ptr<Kernel> Provider::compile(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const {
  check_shape_names(model_inputs_, settings_.build);  // ONNX Runtime would only log an error of `claim_nodes`.
  std::vector<std::string> outputs;
  for (const Ort::ConstValueInfo& output : fused.GetOutputs()) outputs.push_back(output.GetName());
  onnx::Model model = to_onnx(graph, graph.GetNodes(), outputs);
  for (onnx::ValueInfo& input : model.graph.inputs) input = engine_inputs_.at(input.name);
  integration::Settings settings = settings_;
  std::erase_if(settings.build.shapes, [&](const auto& entry) {
    return std::ranges::count(model.graph.inputs, entry.first, &onnx::ValueInfo::name) == 0;
  });
  const auto make = [&] {
    Network network = network_without_constants(model);
    for (const auto& [name, value] : model.graph.initializers) network.add_constant(name, value);
    return network;
  };
  const Engine engine = integration::build_or_reuse(make, [&] { return integration::digest_of(model); }, settings);
  return std::make_unique<Kernel>(engine, fused, settings.context);
}

}  // namespace ingot::ort
