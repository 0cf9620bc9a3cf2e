// Quantized layers with no INT8 routine: an fp32 routine computes the accumulators, and a second pass the epilogue.

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

class FloatSumsLaunch final : public Launch {
 public:
  FloatSumsLaunch(const Step& step, std::unique_ptr<Launch> fp32_layer, CpuQueue& queue, const Sizes& sizes)
      : fp32_layer_(std::move(fp32_layer)),
        result_(ResultMatrices(step, sizes).with_groups_joined()),
        team_(queue.team_for(static_cast<double>(result_.batches() * result_.rows() * result_.columns()))) {
    layout_.add(fp32_layer_->workspace_bytes());
    accumulators_offset_ = layout_.add_floats(result_.batches() * result_.rows() * result_.columns());
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    void* start = part_at<float>(operands.workspace, accumulators_offset_);
    fp32_layer_->run({operands.inputs.first(2), {&start, 1}, operands.workspace, operands.fault_code});
    const Rows<const float> accumulators = {static_cast<const float*>(start), result_.columns()};
    team_.share_out(result_.rows(), [&](Share share) {
      for (int64_t batch = 0; batch < result_.batches(); ++batch) {
        int8_loops().finish(accumulators.from(batch * result_.rows() + share.begin, 0), share.end - share.begin,
                            result_.columns(), result_.quantized_destination(operands, batch).from(share.begin, 0));
      }
    });
  }

 private:
  std::unique_ptr<Launch> fp32_layer_;
  ResultMatrices result_;
  Team team_;
  WorkspaceLayout layout_;
  size_t accumulators_offset_ = 0;
};

class FloatSumsRoutine final : public Routine {
 public:
  FloatSumsRoutine(Step step, std::unique_ptr<Routine> fp32_layer)
      : step_(std::move(step)), fp32_layer_(std::move(fp32_layer)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<FloatSumsLaunch>(step_, fp32_layer_->prepare(queue, sizes), CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  std::unique_ptr<Routine> fp32_layer_;
};

}  // namespace

Step without_epilogue(Step step) {
  auto* conv = std::get_if<op::Conv>(&step.work);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(step.work).epilogue) = {};
  step.inputs.resize(2);
  View& accumulators = step.outputs[0];
  accumulators = {accumulators.buffer, DataType::float32, accumulators.shape, dense_strides(accumulators.shape)};
  return step;
}

std::unique_ptr<Routine> finish_float_sums(const Step& step, std::unique_ptr<Routine> accumulators) {
  return std::make_unique<FloatSumsRoutine>(step, std::move(accumulators));
}

}  // namespace ingot::cpu
