#pragma once

#include "passes/edit.h"

// Tensors that are held in 8 bits, with one scale and one zero point for all their elements.

namespace ingot::passes {

/// Why no fast kernel would take the layer in 8 bits, whatever its sizes; empty if one would.
std::string_view obstacle_to_8_bits(const Contraction& layer, Device::Kind device, bool has_constant_weights);

/// An element of `type` stands for (element - zero) * scale.
struct Grid {
  DataType type = DataType::int8;
  float scale = 1;
  float zero = 0;

  bool operator==(const Grid&) const = default;
};

/// The grid of a Quantize or a Dequantize, if it has just one.
std::optional<Grid> grid_of(Value value);

/// Undoes a Dequantize from the same grid, and looks through casts between floats.
Value quantize(Builder& builder, Value x, const Grid& grid);
Value dequantize(Builder& builder, Value bytes, const Grid& grid);

bool is_float_cast(Value value);

/// A Dequantize, and the Reindexes that make another value of it. Casts between floats do not count.
struct Dequantized {
  Value source;
  Values movements = {};  ///< The first is the last to apply.

  static std::optional<Dequantized> behind(Value value);

  /// The grid of the source, if it has just one, on which all padding lies.
  std::optional<Grid> grid() const;
  /// The same movement of an input of the source. Padding needs `grid()`.
  Value moved(Builder& builder, int input) const;
};

/// The Reindex of `moved`, on bytes.
Value reindex_bytes(Builder& builder, Value moved, Value bytes, const Grid& grid);

/// The input of a quantised product that holds these grids. A float has none.
Value quant_params_input(Builder& builder, const std::optional<Grid>& residual = {},
                         const std::optional<Grid>& result = {});

}  // namespace ingot::passes
