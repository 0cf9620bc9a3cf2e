#include "backends/cpu/interpreter/interpreter.h"

#include <algorithm>

#include "backends/cpu/interpreter/machine.h"
#include "backends/cpu/interpreter/specialize.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

struct Piece {
  BlockProgram program;
  Team team;
};

class KernelLaunch final : public Launch {
 public:
  KernelLaunch(std::vector<Piece> pieces, CpuQueue& queue) : pieces_(std::move(pieces)), queue_(queue) {}

  size_t workspace_bytes() const override {
    size_t bytes = 0;
    for (const Piece& piece : pieces_) bytes = std::max(bytes, piece.program.bytes_per_thread * piece.team.size());
    return bytes;
  }

  void run(const Operands& operands) override {
    for (const Piece& piece : pieces_) {
      piece.team.share_out(count_blocks(piece.program.blocking),
                           [&](Share share) { run_blocks(piece.program, operands, share, queue_); });
    }
  }

 private:
  std::vector<Piece> pieces_;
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
  std::vector<bool> empty_inputs;
  for (const View& input : inputs) empty_inputs.push_back(element_count(evaluate(input.shape, sizes)) == 0);
  std::vector<Piece> pieces;
  for (const kernel::Kernel& piece : specialize(kernel, sizes)) {
    const Team team = queue.team_for(estimate_cycles(piece));
    pieces.push_back({translate(piece, choose_blocking(piece, team.size()), empty_inputs), team});
  }
  return std::make_unique<KernelLaunch>(std::move(pieces), queue);
}

std::unique_ptr<Routine> load_kernel(kernel::Kernel kernel, std::vector<View> inputs) {
  return std::make_unique<KernelRoutine>(std::move(kernel), std::move(inputs));
}

}  // namespace ingot::cpu
