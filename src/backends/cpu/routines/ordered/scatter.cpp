// A kernel works out where each update goes, and checks the subscripts. One thread then applies them in order.

#include "backends/cpu/interpreter/interpreter.h"
#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"
#include "base/shape.h"
#include "graph/indexing.h"
#include "kernel/body.h"

namespace ingot::cpu {
namespace {

constexpr int first_subscript = 2;

kernel::Kernel target_kernel(const Step& step) {
  const auto& scatter = std::get<op::Scatter>(step.work);
  const Dims& shape = step.inputs[1].shape;
  const Expr update = flatten(identity_position(shape), shape);
  kernel::Body body;
  std::vector<kernel::Register> data;
  for (int input = first_subscript; input < std::ssize(step.inputs); ++input) {
    const kernel::Register value = body.add({kernel::Load{input, update}, DataType::int64});
    const Expr extent = datum_extent(scatter.target, input - first_subscript);
    data.push_back(body.add({kernel::Subscript{value, extent}, DataType::int64}));
  }
  const Expr target = substitute(flatten(scatter.target, step.inputs[0].shape), [&](const Atom& atom) {
    return atom.kind == Atom::Kind::datum ? std::optional(Expr::datum(data[atom.id], atom.right)) : std::nullopt;
  });
  body.add({kernel::Store{0, update, body.add({kernel::Compute{target}, DataType::int64})}, DataType::int64});
  return {shape, {}, body.finish()};
}

class ScatterLaunch final : public Launch {
 public:
  ScatterLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : combine_(std::get<op::Scatter>(step.work).combine),
        type_(step.inputs[0].element),
        data_bytes_(byte_count(type_, evaluate(step.inputs[0].shape, sizes))),
        updates_(element_count(evaluate(step.inputs[1].shape, sizes))),
        find_targets_(prepare_kernel(target_kernel(step), step.inputs, queue, sizes)) {
    layout_.add(find_targets_->workspace_bytes());
    targets_offset_ = layout_.add(updates_ * sizeof(int64_t));
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    auto* targets = part_at<int64_t>(operands.workspace, targets_offset_);
    void* const outputs[] = {targets};
    find_targets_->run({operands.inputs, outputs, operands.workspace, operands.fault_code});

    void* result = operands.outputs[0];
    std::memcpy(result, operands.inputs[0], data_bytes_);
    visit_type(type_, [&]<typename T>(T) {
      for (int64_t i = 0; i < updates_; ++i) {
        Number<T> value = read_number<T>(operands.inputs[1], i);
        if (combine_) value = combine(*combine_, read_number<T>(result, targets[i]), value);
        write_number<T>(result, targets[i], value);
      }
    });
  }

 private:
  std::optional<Reduction> combine_;
  DataType type_;
  size_t data_bytes_;
  int64_t updates_;
  std::unique_ptr<Launch> find_targets_;
  WorkspaceLayout layout_;
  size_t targets_offset_ = 0;
};

}  // namespace

std::unique_ptr<Routine> load_scatter(const LoadRequest& request) {
  return std::make_unique<StepRoutine<ScatterLaunch>>(request.step);
}

}  // namespace ingot::cpu
