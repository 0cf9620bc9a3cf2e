#pragma once

#include "backends/cuda/libraries/cudnn_api.h"

namespace ingot::cuda {

/// The result's id in the graph. An input's id is its position among the step's inputs.
constexpr int64_t cudnn_result_id = 8;

/// Whether cuDNN has precompiled engines that take the whole epilogue.
bool cudnn_can_fuse(const Epilogue& epilogue);

/// The operation graph of a Conv step at known sizes, with its whole epilogue or with none of it.
CudnnDescriptor convolution_graph(cudnnHandle_t handle, const Step& step, const Sizes& sizes, bool with_epilogue);

/// Runs a plan for such a graph. `inputs` are those of the step's that the graph reads.
void run_convolution(StreamQueue& queue, const CudnnDescriptor& plan, std::span<const void* const> inputs, void* result,
                     void* workspace);

}  // namespace ingot::cuda
