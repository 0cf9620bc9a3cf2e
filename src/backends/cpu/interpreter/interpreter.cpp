#include "backends/cpu/interpreter/interpreter.h"

#include <algorithm>

#include "backends/cpu/interpreter/machine.h"
#include "backends/cpu/interpreter/repack.h"
#include "backends/cpu/interpreter/specialize.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

/// A specialised kernel.
class BlockLaunch final : public Launch {
 public:
  BlockLaunch(const kernel::Kernel& kernel, const std::vector<bool>& empty_inputs, CpuQueue& queue)
      : team_(queue.team_for(estimate_cycles(kernel))),
        program_(translate(kernel, choose_blocking(kernel, team_.size()), empty_inputs)),
        queue_(queue) {}

  size_t workspace_bytes() const override { return program_.bytes_per_thread * team_.size(); }

  void run(const Operands& operands) override {
    team_.share_out(count_blocks(program_.blocking),
                    [&](Share share) { run_blocks(program_, operands, share, queue_); });
  }

 private:
  Team team_;
  BlockProgram program_;
  CpuQueue& queue_;
};

class RepackingLaunch final : public Launch {
 public:
  RepackingLaunch(const Repacking& how, const std::vector<bool>& empty_inputs, CpuQueue& queue)
      : input_(how.input),
        copy_(how.copy, empty_inputs, queue),
        reader_(how.reader, empty_inputs, queue),
        inputs_(empty_inputs.size()) {
    layout_.add(std::max(copy_.workspace_bytes(), reader_.workspace_bytes()));
    copy_offset_ = layout_.add(how.bytes);
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    void* const repacked = part_at<std::byte>(operands.workspace, copy_offset_);
    copy_.run({operands.inputs, {&repacked, 1}, operands.workspace});
    std::copy_n(operands.inputs.begin(), inputs_.size(), inputs_.begin());
    inputs_[input_] = repacked;
    reader_.run({inputs_, operands.outputs, operands.workspace, operands.fault_code});
  }

 private:
  int input_;
  BlockLaunch copy_;
  BlockLaunch reader_;
  std::vector<const void*> inputs_;
  WorkspaceLayout layout_;
  size_t copy_offset_ = 0;
};

class KernelLaunch final : public Launch {
 public:
  explicit KernelLaunch(std::vector<std::unique_ptr<Launch>> pieces) : pieces_(std::move(pieces)) {}

  size_t workspace_bytes() const override {
    size_t bytes = 0;
    for (const auto& piece : pieces_) bytes = std::max(bytes, piece->workspace_bytes());
    return bytes;
  }

  void run(const Operands& operands) override {
    for (const auto& piece : pieces_) piece->run(operands);
  }

 private:
  std::vector<std::unique_ptr<Launch>> pieces_;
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
  std::vector<int64_t> counts;
  std::vector<bool> empty_inputs;
  for (const View& input : inputs) {
    empty_inputs.push_back(counts.emplace_back(element_count(evaluate(input.shape, sizes))) == 0);
  }
  std::vector<std::unique_ptr<Launch>> pieces;
  for (const kernel::Kernel& piece : specialize(kernel, sizes)) {
    if (const std::optional<Repacking> repacking = find_repacking(piece, counts)) {
      pieces.push_back(std::make_unique<RepackingLaunch>(*repacking, empty_inputs, queue));
    } else {
      pieces.push_back(std::make_unique<BlockLaunch>(piece, empty_inputs, queue));
    }
  }
  return std::make_unique<KernelLaunch>(std::move(pieces));
}

std::unique_ptr<Routine> load_kernel(kernel::Kernel kernel, std::vector<View> inputs) {
  return std::make_unique<KernelRoutine>(std::move(kernel), std::move(inputs));
}

}  // namespace ingot::cpu
