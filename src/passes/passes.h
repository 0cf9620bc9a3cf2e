#pragma once

#include "graph/graph.h"

// Each pass is in the file of its name, and leaves subgraphs alone. compile/optimize.cpp gives their order.

namespace ingot::passes {

/// Computes what depends on constants alone. Broadcasts, ranges and huge results stay as they are.
Graph fold_constants(const Graph& graph);
/// As `fold_constants`, but only for small tensors. Several passes rewrite the weights, so those are folded once,
/// afterwards.
Graph fold_small_constants(const Graph& graph);

/// Removes identities, and puts powers and quotients in canonical form.
Graph simplify_algebra(const Graph& graph);
/// Turns arithmetic on positions into Iotas, and a Gather at known positions into a Reindex.
Graph simplify_subscripts(const Graph& graph);
/// Turns a Concat of pieces of one value into a Reindex, and reads a piece of a Concat from its part.
Graph simplify_concats(const Graph& graph);
/// Where a Scatter replaces many whole rows, scatters only their numbers.
Graph scatter_by_rows(const Graph& graph);

/// Finds layer and RMS normalisation.
Graph recognize_normalize(const Graph& graph);
Graph recognize_softmax(const Graph& graph);
Graph recognize_gelu(const Graph& graph);
Graph recognize_attention(const Graph& graph);

/// Moves padding with zeros into the Conv that reads it.
Graph fold_pads(const Graph& graph);
/// Turns a Conv whose windows tile its input into a MatMul.
Graph multiply_patches(const Graph& graph);
/// Turns a transposed Conv, or a Conv of an image upsampled by repetition, into a Conv and a depth-to-space.
Graph subpixel_convolutions(const Graph& graph);
/// Turns a transposed Conv into a MatMul and a sum over taps.
Graph expand_transposed_convs(const Graph& graph);
/// Where a 1x1 Conv reads upsampled channels among others, multiplies those before they are upsampled.
Graph project_before_upsampling(const Graph& graph);
/// Splits a Reduce that keeps only a few channels, so that most of its work has long rows.
Graph reduce_by_stages(const Graph& graph);
/// Computes each node with its axes in the order in which its input lies in memory, so that transposes cancel.
Graph sink_transposes(const Graph& graph);
/// Moves a permutation of a MatMul's output rows to its input, where it cancels another.
Graph hoist_rows(const Graph& graph);

/// Folds constant scales and shifts of a Conv's or MatMul's channels into its weights and bias.
Graph fold_scales(const Graph& graph);
/// Moves activations and residual sums into the Conv or MatMul before them.
Graph fuse_epilogues(const Graph& graph);
/// Where a single row of a result is read, such as a class token, computes just that row.
Graph skip_unread_rows(const Graph& graph);
/// Joins MatMuls that share their input.
Graph merge_matmuls(const Graph& graph);
/// Folds the scale and shift of a normalisation into the one MatMul that reads it.
Graph fold_norm_scales(const Graph& graph);

/// Where Maps combine the two halves of a MatMul's columns, as in a gated MLP, puts the columns that meet side by side.
Graph interleave_gates(const Graph& graph);
/// Moves the RoPE of a CachedAttention's queries and keys into it.
Graph fuse_rotary(const Graph& graph);
/// Turns each MatMul by packed weights into a Linear, with the norm before it and the gate after it.
Graph fuse_packed_linear(const Graph& graph);
/// The same for a large MatMul by 16-bit weights too, if it never has more than a few rows.
Graph fuse_few_row_linear(const Graph& graph);
/// The same for any MatMul whose weights are stored by column, for a plan that is only run on a few rows.
Graph fuse_all_linear(const Graph& graph);
/// Stores each MatMul's weights as a Linear reads them, so that plans with and without `fuse_all_linear` share them.
Graph store_weights_by_column(const Graph& graph);
/// Pads the channels of 16-bit and quantised layers to the multiples that tensor cores need.
Graph align_channels(const Graph& graph);
/// The same for float32 layers too.
Graph align_channels_for_tf32(const Graph& graph);

}  // namespace ingot::passes
