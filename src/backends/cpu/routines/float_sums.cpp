// Quantized products that have no routine of their own: a float routine makes the sums, and a second pass finishes.

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

class FloatSumsLaunch final : public Launch {
 public:
  FloatSumsLaunch(const Step& step, std::unique_ptr<Launch> product, CpuQueue& queue, const Sizes& sizes)
      : product_(std::move(product)),
        result_(ResultMatrices(step, sizes).with_groups_joined()),
        team_(queue.team_for(static_cast<double>(result_.batches() * result_.rows() * result_.columns()))) {
    layout_.add(product_->workspace_bytes());
    sums_offset_ = layout_.add_floats(result_.batches() * result_.rows() * result_.columns());
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    void* start = part_at<float>(operands.workspace, sums_offset_);
    product_->run({operands.inputs.first(2), {&start, 1}, operands.workspace, operands.fault_code});
    const Rows<const float> sums = {static_cast<const float*>(start), result_.columns()};
    team_.share_out(result_.rows(), [&](Share share) {
      for (int64_t batch = 0; batch < result_.batches(); ++batch) {
        byte_loops().finish(sums.from(batch * result_.rows() + share.begin, 0), share.end - share.begin,
                            result_.columns(), result_.quantized_destination(operands, batch).from(share.begin, 0));
      }
    });
  }

 private:
  std::unique_ptr<Launch> product_;
  ResultMatrices result_;
  Team team_;
  WorkspaceLayout layout_;
  size_t sums_offset_ = 0;
};

class FloatSumsRoutine final : public Routine {
 public:
  FloatSumsRoutine(Step step, std::unique_ptr<Routine> product)
      : step_(std::move(step)), product_(std::move(product)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<FloatSumsLaunch>(step_, product_->prepare(queue, sizes), CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  std::unique_ptr<Routine> product_;
};

}  // namespace

Step sums_of(Step step) {
  auto* conv = std::get_if<op::Conv>(&step.work);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(step.work).epilogue) = {};
  step.inputs.resize(2);
  View& sums = step.outputs[0];
  sums = {sums.buffer, DataType::float32, sums.shape, dense_strides(sums.shape)};
  return step;
}

std::unique_ptr<Routine> finish_float_sums(const Step& step, std::unique_ptr<Routine> sums) {
  return std::make_unique<FloatSumsRoutine>(step, std::move(sums));
}

}  // namespace ingot::cpu
