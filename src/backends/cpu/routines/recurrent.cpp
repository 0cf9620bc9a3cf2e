// A recurrent layer. Each thread takes whole sequences, so the steps need no barrier.

#include <algorithm>
#include <cmath>

#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {
namespace {

class RecurrentLaunch final : public Launch {
 public:
  RecurrentLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Recurrent>(step.work)),
        x_type_(step.inputs[0].element),
        weight_type_(step.inputs[1].element),
        steps_(evaluate(step.inputs[0].shape[0], sizes)),
        directions_(evaluate(step.inputs[0].shape[2], sizes)),
        sequences_(evaluate(step.inputs[0].shape[1], sizes) * directions_),
        units_(evaluate(step.inputs[1].shape[2], sizes)),
        width_(units_ * how_.gates()),
        team_(queue.team_for(static_cast<double>(steps_ * sequences_ * width_ * units_) / 8)) {}

  size_t workspace_bytes() const override { return (directions_ * units_ + 2 * team_.size()) * width_ * sizeof(float); }

  void run(const Operands& operands) override {
    auto* const weights = static_cast<float*>(operands.workspace);
    widen(weight_type_, operands.inputs[1], 0, directions_ * width_ * units_, weights);
    team_.share_out(sequences_, [&](Share share) {
      float* const scratch = weights + (directions_ * units_ + 2 * share.thread) * width_;
      for (int64_t sequence = share.begin; sequence < share.end; ++sequence) run_sequence(operands, sequence, scratch);
    });
  }

 private:
  static void widen(DataType type, const void* from, int64_t first, int64_t count, float* to) {
    visit_type(type, [&]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(read_number<T>(from, first + i));
    });
  }

  void run_sequence(const Operands& operands, int64_t sequence, float* x) const {
    const int64_t direction = sequence % directions_;
    const int64_t length = static_cast<const int64_t*>(operands.inputs[4])[sequence / directions_];
    const auto row = [&](auto* tensor, int64_t time) { return tensor + (time * sequences_ + sequence) * units_; };
    auto* const result = static_cast<float*>(operands.outputs[0]);
    for (int i = 0; i < how_.states(); ++i) {
      std::copy_n(row(static_cast<const float*>(operands.inputs[3]), i), units_, row(result, steps_ + i));
    }
    float* const hidden = row(result, steps_);
    float* const recurred = x + width_;
    const float* weights = static_cast<const float*>(operands.workspace) + direction * width_ * units_;
    const float* bias = static_cast<const float*>(operands.inputs[2]) + direction * width_;
    for (int64_t trip = 0; trip < steps_; ++trip) {
      const int64_t time = how_.reverses_last && direction == directions_ - 1 ? steps_ - 1 - trip : trip;
      if (time >= length) {
        std::fill_n(row(result, time), units_, 0.0F);
        continue;
      }
      widen(x_type_, operands.inputs[0], (time * sequences_ + sequence) * width_, width_, x);
      for (int64_t gate = 0; gate < width_; ++gate) {
        float sum = bias[gate];
#pragma omp simd reduction(+ : sum)
        for (int64_t unit = 0; unit < units_; ++unit) sum += weights[gate * units_ + unit] * hidden[unit];
        recurred[gate] = sum;
      }
      float* const memory = row(result, steps_ + how_.states() - 1);
      for (int64_t unit = 0; unit < units_; ++unit) advance(x + unit, recurred + unit, hidden[unit], memory[unit]);
      std::copy_n(hidden, units_, row(result, time));
    }
  }

  void advance(const float* x, const float* recurred, float& hidden, float& memory) const {
    const auto sum = [&](int gate) { return x[gate * units_] + recurred[gate * units_]; };
    const auto opening = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    switch (how_.cell) {
      case op::Recurrent::Cell::tanh: hidden = std::tanh(sum(0)); break;
      case op::Recurrent::Cell::relu: hidden = sum(0) < 0 ? 0 : sum(0); break;
      case op::Recurrent::Cell::gru:
        hidden = (1 - opening(0)) * std::tanh(x[2 * units_] + opening(1) * recurred[2 * units_]) + opening(0) * hidden;
        break;
      case op::Recurrent::Cell::lstm:
        memory = opening(2) * memory + opening(0) * std::tanh(sum(3));
        hidden = opening(1) * std::tanh(memory);
    }
  }

  op::Recurrent how_;
  DataType x_type_;
  DataType weight_type_;
  int64_t steps_;
  int64_t directions_;
  int64_t sequences_;
  int64_t units_;
  int64_t width_;
  Team team_;
};

}  // namespace

std::unique_ptr<Routine> load_recurrent(const LoadRequest& request) {
  return std::make_unique<StepRoutine<RecurrentLaunch>>(request.step);
}

}  // namespace ingot::cpu
