#pragma once

#include <NvInferRuntimeBase.h>
#include <ingot/device.h>

// The two things that TensorRT does with the program's own CUDA state.

namespace ingot::compat {

/// The CPU if INGOT_DEVICE says so, and otherwise a GPU: the one with that ordinal, or for 0 the one that it names.
Device choose_device(int ordinal);
/// The GPU of `cudaSetDevice`, unless INGOT_DEVICE names a device.
Device current_device();
void record_event(cudaEvent_t event, cudaStream_t stream);

}  // namespace ingot::compat
