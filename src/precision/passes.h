#pragma once

#include "precision/options.h"

// The passes that choose types. Each is in the file of its name; compile/optimize.cpp gives their order.

namespace ingot::passes {

/// Gives the type `half` to the float32 values that `HalfChoices` picks, in subgraphs too.
Graph use_half_precision(const Graph& graph, DataType half, const Options& options, PrecisionLog& log);
/// Runs the layers of a float16 model in float32, with what follows them. Its own casts to float16 still round.
Graph widen_float16(const Graph& graph);

/// Gives a tensor the other 8-bit integer type, where that makes its zero point 0.
Graph center_zero_points(const Graph& graph);
/// Quantises each Conv or MatMul whose operands the model dequantises. Its result stays a float.
Graph absorb_dequantizers(const Graph& graph, const Options& options, PrecisionLog& log);
/// Quantises each Conv or MatMul that calibration and the kernels allow. Its result stays a float.
Graph quantize_layers(const Graph& graph, const Options& options, PrecisionLog& log);
/// Keeps the weights of each MatMul packed, if the model dequantises them or `Options::weights` asks to quantise them.
Graph pack_weights(const Graph& graph, const Options& options, PrecisionLog& log);

/// Fuses each Quantize into its producer, so that layers write 8 bits, and movement and residuals read them.
Graph fuse_quantizers(const Graph& graph, const Options& options, PrecisionLog& log);
/// Runs an int32 MatMul of 8-bit operands, less their zero points, on the INT8 kernels. It stays exact, unless
/// the sums are only scaled as floats: then the scales and the zero point join the layer's epilogue.
Graph multiply_integers(const Graph& graph);
/// Runs any other such MatMul as a float32 GEMM, if that is exact or its result is rounded to float32 anyway.
Graph multiply_in_floats(const Graph& graph);

}  // namespace ingot::passes
