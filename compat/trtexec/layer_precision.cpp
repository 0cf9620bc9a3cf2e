#include "compat/trtexec/layer_precision.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/error.h"
#include "base/text.h"
#include "compat/trtexec/log.h"

namespace ingot::exec {
namespace {

/// The types that a layer can take in an engine.
struct LayerTypes {
  DataType usual = DataType::float32;
  DataType kept = DataType::float32;  ///< If it is among `float_layers`.
};

LayerTypes types_of(const NodeInfo& node, const BuildOptions& options) {
  const bool is_gpu = options.device && options.device->kind == Device::Kind::cuda;
  const DataType unquantized = is_gpu ? DataType::float16 : DataType::float32;
  const bool is_conv_or_gemm = node.op_type == "Conv" || node.op_type == "Gemm" || node.op_type == "MatMul";
  switch (options.precision) {
    case Precision::fp16: return {DataType::float16};
    case Precision::bf16: return {DataType::bfloat16};
    case Precision::int8: return is_conv_or_gemm ? LayerTypes{DataType::int8, unquantized} : LayerTypes{unquantized};
    case Precision::fp8:
      return is_conv_or_gemm ? LayerTypes{DataType::float8e4m3fn, unquantized} : LayerTypes{unquantized};
    default: return {};
  }
}

/// Only Conv, Gemm and MatMul are quantised; other layers take the type where they fuse with one.
bool is_quantized_type_of(const BuildOptions& options, DataType type) {
  return (options.precision == Precision::int8 && type == DataType::int8) ||
         (options.precision == Precision::fp8 && type == DataType::float8e4m3fn);
}

std::string layer_name(const NodeInfo& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

/// As in trtexec, a layer's own name beats any pattern. Otherwise the last entry counts.
template <typename Value>
const Value* entry_for(const Spec<Value>& spec, const std::string& name) {
  for (const bool is_exact : {true, false}) {
    for (auto entry = spec.rbegin(); entry != spec.rend(); ++entry) {
      if (is_exact ? entry->first == name : matches_glob(entry->first, name)) return &entry->second;
    }
  }
  return nullptr;
}

std::vector<DataType> types_asked_of(const BuildSettings& build, const std::string& name) {
  std::vector<DataType> types;
  if (const auto* outputs = entry_for(build.layer_output_types, name)) types = *outputs;
  if (const DataType* precision = entry_for(build.layer_precisions, name)) types.push_back(*precision);
  return types;
}

/// Integers and booleans keep the model's types in every engine.
bool gives_integers_of(DataType type, const NodeInfo& node, const Network& network) {
  return !is_float(type) && std::ranges::any_of(node.outputs, [&](const std::string& output) {
    return !output.empty() && network.info(output).type == type;
  });
}

/// The first layer for each cause, since one pattern may cover thousands.
using UnmetConstraints = std::map<std::string, std::string>;

template <typename Value>
void find_unmatched_patterns(const Spec<Value>& spec, const std::vector<NodeInfo>& nodes, UnmetConstraints& unmet) {
  for (const auto& entry : spec) {
    const auto is_named = [&](const std::string& name) {
      return name == entry.first || matches_glob(entry.first, name);
    };
    if (std::ranges::any_of(nodes, is_named, layer_name)) continue;
    unmet.emplace(fmt::format("no ONNX node is named {}", quote(entry.first)), "");
  }
}

}  // namespace

std::vector<std::string> layers_to_keep(const BuildSettings& build, const Network& network,
                                        const BuildOptions& options) {
  if (build.layer_precisions.empty() && build.layer_output_types.empty()) return {};
  if (build.constraints == BuildSettings::Constraints::none) {
    log_warning("layer types change nothing without --precisionConstraints");
    return {};
  }
  const std::vector<NodeInfo> nodes = network.nodes();
  UnmetConstraints unmet;
  find_unmatched_patterns(build.layer_precisions, nodes, unmet);
  find_unmatched_patterns(build.layer_output_types, nodes, unmet);

  std::vector<std::string> kept;
  for (const NodeInfo& node : nodes) {
    const std::string name = layer_name(node);
    const LayerTypes possible = types_of(node, options);
    bool is_kept = false;
    for (const DataType type : types_asked_of(build, name)) {
      if (type == possible.usual || is_quantized_type_of(options, type) || gives_integers_of(type, node, network))
        continue;
      is_kept |= size_of(type) > 1 && is_float(type) && possible.kept != possible.usual;
      if (type == possible.kept) continue;
      const std::string others = possible.kept == possible.usual ? "" : " and " + to_string(possible.kept);
      unmet.emplace(fmt::format("it cannot be {} where the engine computes in {}{}", to_string(type),
                                to_string(possible.usual), others),
                    "layer " + quote(name));
    }
    if (is_kept) kept.push_back(glob_for(name));
  }
  for (const auto& [cause, place] : unmet) {
    const Error error(Code::unsupported, cause, place, "change the constraint, or the precision flags");
    if (build.constraints == BuildSettings::Constraints::obey) throw Error(error);
    log_warning(error.what());
  }
  return kept;
}

}  // namespace ingot::exec
