#include "compat/trtexec/layer_precision.h"

#include <algorithm>

#include "base/text.h"

namespace ingot::exec {
namespace {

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

template <typename Value>
void report_unmatched(const Spec<Value>& spec, const compat::Definition& network, compat::Constraints constraints,
                      const Logger& logger) {
  for (const auto& entry : spec) {
    const auto is_named = [&](const std::string& name) {
      return name == entry.first || matches_glob(entry.first, name);
    };
    if (constraints == compat::Constraints::none || std::ranges::any_of(network.layers, is_named, &compat::Layer::name))
      continue;
    const Error error(Code::unsupported, "no ONNX node is named " + quote(entry.first), "", "change the constraint");
    compat::report_unmet(constraints, error, logger);
  }
}

}  // namespace

void ask_layer_types(const BuildSettings& build, compat::Definition& network, const Logger& logger) {
  report_unmatched(build.layer_precisions, network, build.constraints, logger);
  report_unmatched(build.layer_output_types, network, build.constraints, logger);
  for (compat::Layer& layer : network.layers) {
    if (const DataType* precision = entry_for(build.layer_precisions, layer.name())) layer.asked_types[-1] = *precision;
    const std::vector<DataType>* outputs = entry_for(build.layer_output_types, layer.name());
    for (int at = 0; outputs != nullptr && at < std::ssize(*outputs); ++at) layer.asked_types[at] = (*outputs)[at];
  }
}

}  // namespace ingot::exec
