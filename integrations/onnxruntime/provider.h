#pragma once

#include <set>

#include "integrations/common/settings.h"
#include "integrations/onnxruntime/kernel.h"
#include "network/model.h"

namespace ingot::ort {

constexpr const char* provider_name = "IngotExecutionProvider";

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support);
  std::unique_ptr<Kernel> compile(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) const;

  integration::Settings settings_;
  std::set<std::string> model_inputs_;
  /// As the whole graph describes them. The part that is compiled no longer shows what produces them.
  std::map<std::string, onnx::ValueInfo> engine_inputs_;
};

}  // namespace ingot::ort
