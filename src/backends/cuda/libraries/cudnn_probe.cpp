#include "backends/cuda/libraries/cudnn_probe.h"

#include <cmath>
#include <mutex>

#include "backends/cuda/libraries/cudnn_convolution.h"
#include "base/scalar.h"

namespace ingot::cuda {
namespace {

/// The memory that the view spans, with every element set to `value`.
Tensor filled(const View& view, const Sizes& sizes, double value) {
  Expr last = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) last = last + (view.shape[axis] - 1) * view.strides[axis];
  Tensor tensor(view.element, {evaluate(last, sizes) + 1});
  visit_type(view.element, [&]<typename T>(T) {
    if constexpr (!std::is_integral_v<T>)
      std::fill_n(static_cast<T*>(tensor.raw_data()), tensor.element_count(), T(static_cast<float>(value)));
  });
  return tensor;
}

bool gives_minus_infinity(Gpu& gpu, const CudnnDescriptor& plan, bool fused, const Step& step, const Sizes& sizes) {
  std::vector<std::shared_ptr<void>> memory;
  const auto allocate = [&](size_t bytes) { return memory.emplace_back(allocate_device(gpu.context(), bytes)).get(); };
  // A queue of its own, since the caller's may be under capture.
  StreamQueue queue(gpu);
  const QueueScope scope(queue);
  std::vector<const void*> inputs;
  for (const View& view : std::span(step.inputs).first(fused ? step.inputs.size() : 2)) {
    const Tensor operand = filled(view, sizes, inputs.empty() ? -HUGE_VAL : 1);
    void* address = allocate(operand.byte_count());
    queue.copy(address, operand.raw_data(), operand.byte_count(), Queue::Direction::to_device);
    inputs.push_back(address);
  }
  Tensor result = filled(step.outputs[0], sizes, 0);
  void* address = allocate(result.byte_count());
  run_convolution(queue, plan, inputs, address, allocate(plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)));
  queue.copy(result.raw_data(), address, result.byte_count(), Queue::Direction::to_host);
  queue.synchronize();
  for (int64_t position = 0; position < result.element_count(); ++position) {
    if (element_at(result, position).real() == -HUGE_VAL) return true;
  }
  return false;
}

}  // namespace

bool keeps_minus_infinity(Gpu& gpu, const CudnnDescriptor& plan, int64_t engine, bool fused, const Step& step,
                          const Sizes& sizes) {
  // After a ReLU there is none to keep.
  if (fused && epilogue_of(step).activation.kind == Activation::Kind::relu) return true;
  struct ProbeResults {
    std::mutex mutex;
    std::map<std::tuple<int, int64_t, bool, DataType>, bool> by_engine;
  };
  static auto* const results = new ProbeResults;
  const std::lock_guard lock(results->mutex);
  const std::tuple key(gpu.ordinal(), engine, fused, step.outputs[0].element);
  if (!results->by_engine.contains(key)) {
    const bool keeps = gives_minus_infinity(gpu, plan, fused, step, sizes);
    results->by_engine[key] = keeps;
  }
  return results->by_engine[key];
}

}  // namespace ingot::cuda
