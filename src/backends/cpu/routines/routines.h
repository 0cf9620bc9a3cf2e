#pragma once

#include "backends/cpu/queue.h"
#include "backends/cpu/simd/dot_tiles.h"

// What the tactics load. Those for MatMul, Conv and Attention take float32 only unless they say otherwise, and a
// MatMul's or a Conv's operands are never empty: `load_staged` sees to both.

namespace ingot::cpu {

/// As `DeviceHandle::load` takes them.
struct LoadRequest {
  const Step& step;
  const StepOptions& options;
  std::span<const void* const> constants;
};

/// Whether the view's elements are known when the step is loaded.
bool is_fixed(const View& view);

/// Our own GEMM on packed panels: a MatMul whose a is contiguous along K, or a Conv that is not transposed.
std::unique_ptr<Routine> load_gemm(const LoadRequest& request, int64_t k_block);
constexpr int64_t gemm_k_block = 512;
/// As `load_gemm`, for an INT8 or a bf16 layer with fixed weights.
std::unique_ptr<Routine> load_dot_gemm(const LoadRequest& request, Multiplier multiplier);

/// A Conv in float32 or bf16 that is not transposed, with fixed weights. Each group has as many outputs as inputs, and
/// that number divides the lanes of a vector.
std::unique_ptr<Routine> load_depthwise(const LoadRequest& request);
/// A quantized one of integers, with a group for each channel.
std::unique_ptr<Routine> load_int8_depthwise(const LoadRequest& request);
/// A Conv's fixed weights as float32 [tap and input, output channel], with the channels padded to that multiple.
Tensor weights_by_tap(const LoadRequest& request, int64_t channel_multiple);

/// A quantized layer that stops at its accumulators, as dense fp32; and the whole layer, from a routine for that.
Step without_epilogue(Step step);
std::unique_ptr<Routine> finish_float_sums(const Step& step, std::unique_ptr<Routine> accumulators);

std::unique_ptr<Routine> load_attention(const LoadRequest& request);
std::unique_ptr<Routine> load_recurrent(const LoadRequest& request);
/// These two take 16-bit floats too. A Linear's weights must be packed and fixed.
bool suits_linear(const Step& step);
std::unique_ptr<Routine> load_linear(const LoadRequest& request);
std::unique_ptr<Routine> load_cached_attention(const LoadRequest& request);

std::unique_ptr<Routine> load_scatter(const LoadRequest& request);
std::unique_ptr<Routine> load_scan(const LoadRequest& request);
std::unique_ptr<Routine> load_top_k(const LoadRequest& request);
std::unique_ptr<Routine> load_nms(const LoadRequest& request);

/// A routine that needs nothing but its step. `StepLaunch` is made from the step, the queue and the sizes.
template <typename StepLaunch>
class StepRoutine final : public Routine {
 public:
  explicit StepRoutine(Step step) : step_(std::move(step)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<StepLaunch>(step_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
};

}  // namespace ingot::cpu
