#include "backends/cpu/interpreter/interpreter.h"

#include "backends/cpu/interpreter/machine.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

class KernelLaunch final : public Launch {
 public:
  KernelLaunch(BlockProgram program, int64_t blocks, CpuQueue& queue)
      : program_(std::move(program)), blocks_(blocks), queue_(queue) {}

  size_t workspace_bytes() const override { return program_.bytes_per_thread * program_.blocking.threads; }

  void run(const Operands& operands) override {
    share_out(blocks_, program_.blocking.threads, [&](Share share) {
      if (!run_blocks(program_, operands, share)) queue_.raise_fault(operands.fault_code);
    });
  }

 private:
  BlockProgram program_;
  int64_t blocks_;
  CpuQueue& queue_;
};

class KernelRoutine final : public Routine {
 public:
  KernelRoutine(kernel::Kernel kernel, std::vector<View> inputs)
      : kernel_(std::move(kernel)), inputs_(std::move(inputs)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return prepare_kernel(kernel_, inputs_, CpuQueue::of(queue), sizes);
  }

 private:
  kernel::Kernel kernel_;
  std::vector<View> inputs_;
};

}  // namespace

std::unique_ptr<Launch> prepare_kernel(const kernel::Kernel& kernel, std::span<const View> inputs, CpuQueue& queue,
                                       const Sizes& sizes) {
  if (element_count(evaluate(kernel.rows, sizes)) == 0) return std::make_unique<KernelLaunch>(BlockProgram(), 0, queue);
  std::vector<bool> empty_inputs;
  for (const View& input : inputs) empty_inputs.push_back(element_count(evaluate(input.shape, sizes)) == 0);
  const kernel::Kernel fixed = specialize(kernel, sizes);
  const Blocking blocking = choose_blocking(fixed, queue.threads_for(estimate_cycles(fixed)));
  return std::make_unique<KernelLaunch>(translate(fixed, blocking, empty_inputs), count_blocks(blocking), queue);
}

std::unique_ptr<Routine> load_kernel(kernel::Kernel kernel, std::vector<View> inputs) {
  return std::make_unique<KernelRoutine>(std::move(kernel), std::move(inputs));
}

}  // namespace ingot::cpu
