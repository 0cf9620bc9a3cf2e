#pragma once

#include "cuda_generate/trials.h"

// Graphs that reach each kind of kernel. The shim runs them, and NVRTC compiles them.

namespace ingot::test {

void add_pointwise_samples(Trials& trials);
void add_quantize_samples(Trials& trials);
void add_transpose_samples(Trials& trials);
void add_row_samples(Trials& trials);
void add_column_samples(Trials& trials);
void add_long_row_samples(Trials& trials);
void add_moments_samples(Trials& trials);
void add_handwritten_samples(Trials& trials);
/// Every function on one type, and casts from it to every type, over values at the edges.
void add_function_samples(Trials& trials, DataType type);

}  // namespace ingot::test
