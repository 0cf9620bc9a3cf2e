// The precisions and output types of layers, as `float_layers`.

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "compat/core/engine/build.h"

namespace ingot::compat {
namespace {

/// The types that a layer can take in an engine.
struct LayerTypes {
  DataType usual = DataType::float32;
  DataType kept = DataType::float32;  ///< If it is among `float_layers`.
};

std::optional<DataType> quantized_type(Precision precision) {
  if (precision == Precision::int8) return DataType::int8;
  return precision == Precision::fp8 ? std::optional(DataType::float8e4m3fn) : std::nullopt;
}

LayerTypes possible_types(const Layer& layer, const BuildOptions& options) {
  using enum nv::LayerType;
  if (options.precision == Precision::fp16) return {DataType::float16};
  if (options.precision == Precision::bf16) return {DataType::bfloat16};
  if (!quantized_type(options.precision)) return {};
  const DataType unquantized = options.device->kind == Device::Kind::cuda ? DataType::float16 : DataType::float32;
  const bool multiplies =
      layer.type == kCONVOLUTION || layer.type == kMATRIX_MULTIPLY || layer.type == kFULLY_CONNECTED;
  return multiplies ? LayerTypes{*quantized_type(options.precision), unquantized} : LayerTypes{unquantized};
}

/// Whether the layer's own function or its model gives it that type, whatever the engine's precision.
bool has_own_type(Definition& network, const Layer& layer, DataType type) {
  using enum nv::LayerType;
  const bool converts = layer.type == kIDENTITY || layer.type == kFILL || layer.type == kQUANTIZE;
  if (layer.plugin || (converts && !layer.node && type != DataType::float32)) return true;
  return !is_float(type) && std::ranges::any_of(layer.outputs, [&](const NetworkTensor* output) {
    const DataType own = network.type_of(*output);
    return own == type || (own == DataType::int64 && type == DataType::int32);
  });
}

}  // namespace

void report_unmet(Constraints constraints, const Error& error, const Logger& logger) {
  if (constraints == Constraints::obey) throw Error(error);
  if (logger) logger(Severity::warning, error.what());
}

std::vector<std::string> constrained_layers(Definition& network, Constraints constraints, const BuildOptions& options) {
  std::vector<std::string> kept;
  std::set<std::string> reported;  // Only the first layer for each cause, since there may be thousands.
  for (const Layer& layer : network.layers) {
    const LayerTypes possible = possible_types(layer, options);
    bool is_kept = false;
    for (const auto& [output, type] : layer.asked_types) {
      if (has_own_type(network, layer, type)) continue;
      if (constraints == Constraints::none) {
        const char* cause =
            "the precisions and output types of layers change nothing without OBEY_PRECISION_CONSTRAINTS "
            "or PREFER_PRECISION_CONSTRAINTS (--precisionConstraints)";
        if (options.logger) options.logger(Severity::warning, cause);
        return {};
      }
      // Other layers take the quantised type where they fuse with one that multiplies.
      if (type == possible.usual || type == quantized_type(options.precision)) continue;
      const bool is_wide = is_float(type) && size_of(type) > 1;
      is_kept |= is_wide && possible.kept != possible.usual;
      if (type == possible.kept) continue;
      const std::string others = possible.kept == possible.usual ? "" : " and " + to_string(possible.kept);
      const std::string cause = fmt::format("it cannot be {} where the engine computes in {}{}", to_string(type),
                                            to_string(possible.usual), others);
      if (!reported.insert(cause).second) continue;
      // Scripts name any float type just to keep a layer unquantised, and that part of the request is met.
      const bool is_met_in_part = is_wide && quantized_type(options.precision);
      report_unmet(is_met_in_part ? Constraints::prefer : constraints,
                   Error(Code::unsupported, cause, layer.place(), "change the constraint, or the precision flags"),
                   options.logger);
    }
    if (is_kept) kept.push_back(glob_for(layer.name()));
  }
  return kept;
}

}  // namespace ingot::compat
