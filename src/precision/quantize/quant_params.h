#pragma once

#include "passes/edit.h"

// Tensors that are held in 8 bits, with one scale and one zero point for all their elements.

namespace ingot::passes {

/// Why no fast kernel would take the layer in 8 bits, whatever its sizes; empty if one would.
std::string_view obstacle_to_8_bits(const Contraction& layer, Device::Kind device, bool has_constant_weights);

/// An element of `type` stands for (element - zero) * scale.
struct QuantParams {
  DataType type = DataType::int8;
  float scale = 1;
  float zero = 0;

  bool operator==(const QuantParams&) const = default;
};

/// Those of a per-tensor Quantize or Dequantize.
std::optional<QuantParams> quant_params_of(Value value);

/// Undoes a Dequantize with the same parameters, and looks through casts between floats.
Value quantize(Builder& builder, Value x, const QuantParams& params);
Value dequantize(Builder& builder, Value quantized, const QuantParams& params);

bool is_float_cast(Value value);

/// A Dequantize, and the Reindexes that make another value of it. Casts between floats do not count.
struct Dequantized {
  Value source;
  Values movements = {};  ///< The first is the last to apply.

  static std::optional<Dequantized> behind(Value value);

  /// Those of the source, if they are per-tensor and represent all padding exactly.
  std::optional<QuantParams> params() const;
  /// The same movement of an input of the source. Padding needs `params()`.
  Value moved(Builder& builder, int input) const;
};

/// The Reindex of `moved`, applied to an 8-bit tensor.
Value reindex_quantized(Builder& builder, Value moved, Value quantized, const QuantParams& params);

/// The input through which a quantised layer takes these parameters. A float tensor has none.
Value quant_params_input(Builder& builder, const std::optional<QuantParams>& residual = {},
                         const std::optional<QuantParams>& result = {});

}  // namespace ingot::passes
