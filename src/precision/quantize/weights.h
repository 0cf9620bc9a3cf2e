#pragma once

#include "passes/edit.h"
#include "precision/quantize/equalize.h"

// Arithmetic on the stored weights of a Conv or a MatMul, for quantising it.

namespace ingot::passes {

/// Of a Constant, or a Reindex of one.
Tensor constant_tensor(Value value);

/// The float32 weights with which the product reads and gives amplified channels.
Tensor amplified_weights(const Contraction& product, const ProductGains& gains);

struct QuantizedWeights {
  Tensor bytes;
  Tensor scales;  ///< One an output channel.
};

/// To int8 or float8e4m3fn. Gives nothing for weights that are not all finite.
std::optional<QuantizedWeights> quantize_weights(const Contraction& product, DataType type);

/// For each output channel, what its sum loses when int8 weights that read `rounded_input` stand in for the exact ones
/// that read `exact_input`. Each input has one value a channel, the same at every place.
Tensor lost_to_rounding(const Contraction& product, const QuantizedWeights& weights, std::span<const float> exact_input,
                        std::span<const float> rounded_input);

}  // namespace ingot::passes
