#include "backends/cpu/routines/staging.h"

#include <algorithm>
#include <array>

#include "backends/cpu/interpreter/interpreter.h"
#include "base/shape.h"
#include "kernel/body.h"
#include "plan/plain_kernels.h"

namespace ingot::cpu {
namespace {

constexpr int most_staged_inputs = 4;
constexpr int result_operand = -1;

bool has_dense_strides(const View& view, size_t first_axis) {
  const Dims dense = dense_strides(view.shape);
  for (size_t axis = first_axis; axis < dense.size(); ++axis) {
    if (view.shape[axis] != Expr(1) && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

bool is_usable_in_place(const Step& step, int operand, RequiredLayout layout) {
  const View& view = operand == result_operand ? step.outputs[0] : step.inputs[operand];
  if (is_quantized(step)) return true;
  const bool is_attention = std::holds_alternative<op::Attention>(step.work);
  if (is_attention && operand < 3 && view.element == DataType::bfloat16) return dot_loops().has(Multiplier::bf16_pairs);
  if (layout == RequiredLayout::keeps_bfloat16 || layout == RequiredLayout::keeps_bfloat16_result) {
    const bool is_factor = operand == 0 || operand == 1;
    const bool is_kept =
        is_factor ? layout == RequiredLayout::keeps_bfloat16 : !epilogue_of(step).is_vector_input(operand);
    return view.element == DataType::float32 || (view.element == DataType::bfloat16 && is_kept);
  }
  if (view.element != DataType::float32) return false;
  const int row_operand = is_attention ? 3 : 0;
  return layout == RequiredLayout::any || operand != row_operand || has_dense_strides(view, view.shape.size() - 1);
}

/// An operand that goes through a dense fp32 copy.
struct StagedOperand {
  int operand = 0;
  View original;
  Dims shape;  ///< Of the copy, which leaves out broadcasts along all but the last axis.
  bool checks_overflow = false;

  StagedOperand(int number, const View& view, bool checks_overflow)
      : operand(number), original(view), shape(view.shape), checks_overflow(checks_overflow) {
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      if (view.strides[axis] == Expr(0)) shape[axis] = min(shape[axis], 1);
    }
  }

  View view() const {
    View copy = {original.buffer, DataType::float32, original.shape, dense_strides(shape), 0, is_fixed(original)};
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      if (original.strides[axis] == Expr(0)) copy.strides[axis] = 0;
    }
    return copy;
  }

  /// Copies an input into its staging buffer, or the result out of its own.
  std::unique_ptr<Launch> prepare_copy(CpuQueue& queue, const Sizes& sizes) const {
    const View from = operand == result_operand ? view() : original;
    const View to = operand == result_operand ? original : view();
    const Position position = identity_position(shape);
    const auto offset_in = [&](const View& side) {
      Expr offset;
      for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset + position[axis] * side.strides[axis];
      return offset;
    };
    kernel::Body body;
    const kernel::Register loaded = body.add({kernel::Load{0, offset_in(from)}, from.element});
    const kernel::Register converted = body.add({kernel::Apply{Function::cast, {loaded}, checks_overflow}, to.element});
    body.add({kernel::Store{0, offset_in(to), converted}, to.element});
    return prepare_kernel({shape, {}, body.finish()}, {&from, 1}, queue, sizes);
  }
};

void run_copy(Launch& copy, const void* from, void* to, void* workspace, int32_t fault_code = 1) {
  copy.run({{&from, 1}, {&to, 1}, workspace, fault_code});
}

/// For each input, its fp32 copy if that was made at load time.
using FixedCopies = std::array<std::shared_ptr<void>, most_staged_inputs>;

class StagedLaunch final : public Launch {
 public:
  StagedLaunch(std::unique_ptr<Launch> inner, std::span<const StagedOperand> staged, FixedCopies fixed, CpuQueue& queue,
               const Sizes& sizes)
      : inner_(std::move(inner)), fixed_(std::move(fixed)) {
    size_t scratch_bytes = inner_->workspace_bytes();
    for (const StagedOperand& staged_operand : staged) {
      copies_.push_back({staged_operand.operand, staged_operand.prepare_copy(queue, sizes)});
      scratch_bytes = std::max(scratch_bytes, copies_.back().launch->workspace_bytes());
    }
    layout_.add(scratch_bytes);
    for (size_t i = 0; i < staged.size(); ++i) {
      copies_[i].offset = layout_.add(byte_count(DataType::float32, evaluate(staged[i].shape, sizes)));
    }
  }

  size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(const Operands& operands) override {
    std::array<const void*, most_staged_inputs> inputs = {};
    for (size_t i = 0; i < operands.inputs.size(); ++i) inputs[i] = fixed_[i] ? fixed_[i].get() : operands.inputs[i];
    void* result = operands.outputs[0];
    for (const Copy& copy : copies_) {
      void* buffer = part_at<std::byte>(operands.workspace, copy.offset);
      if (copy.operand == result_operand) {
        result = buffer;
      } else {
        run_copy(*copy.launch, inputs[copy.operand], buffer, operands.workspace);
        inputs[copy.operand] = buffer;
      }
    }
    inner_->run({{inputs.data(), operands.inputs.size()}, {&result, 1}, operands.workspace, operands.fault_code});
    for (const Copy& copy : copies_) {
      if (copy.operand != result_operand) continue;
      run_copy(*copy.launch, result, operands.outputs[0], operands.workspace, operands.fault_code);
    }
  }

 private:
  struct Copy {
    int operand = 0;
    std::unique_ptr<Launch> launch;
    size_t offset = 0;
  };

  std::unique_ptr<Launch> inner_;
  FixedCopies fixed_;
  std::vector<Copy> copies_;
  WorkspaceLayout layout_;
};

std::shared_ptr<void> copy_constant(const StagedOperand& staged_operand, const void* constant) {
  CpuQueue queue(1);
  const std::unique_ptr<Launch> copy = staged_operand.prepare_copy(queue, {});
  std::shared_ptr<void> elements = allocate_host(byte_count(DataType::float32, *static_shape(staged_operand.shape)));
  run_copy(*copy, constant, elements.get(), allocate_host(copy->workspace_bytes()).get());
  return elements;
}

class StagedRoutine final : public Routine {
 public:
  StagedRoutine(const LoadRequest& request, RequiredLayout layout, const Loader& load) : step_(request.step) {
    Step inner = step_;
    std::vector<const void*> constants(request.constants.begin(), request.constants.end());
    for (int operand = result_operand; operand < std::ssize(step_.inputs); ++operand) {
      if (is_usable_in_place(step_, operand, layout)) continue;
      View& view = operand == result_operand ? inner.outputs[0] : inner.inputs[operand];
      const StagedOperand staged_operand(operand, view, operand == result_operand && checks_overflow(step_));
      if (is_fixed(view)) {
        fixed_[operand] = copy_constant(staged_operand, constants[operand]);
        constants[operand] = fixed_[operand].get();
      } else {
        staged_.push_back(staged_operand);
      }
      view = staged_operand.view();
    }
    const auto is_ever_empty = [](const View& view) { return product(view.shape) == Expr(0); };
    if (!is_contraction() || std::ranges::none_of(step_.inputs, is_ever_empty)) {
      inner_ = load({inner, request.options, constants});
    }
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const auto is_empty = [&](const View& view) { return element_count(evaluate(view.shape, sizes)) == 0; };
    std::unique_ptr<Launch> launch;
    if (!is_contraction() || std::ranges::none_of(step_.inputs, is_empty)) launch = inner_->prepare(queue, sizes);
    if (!launch) return prepare_kernel(contraction_kernel(step_), step_.inputs, CpuQueue::of(queue), sizes);
    if (staged_.empty() && fixed_ == FixedCopies()) return launch;
    return std::make_unique<StagedLaunch>(std::move(launch), staged_, fixed_, CpuQueue::of(queue), sizes);
  }

 private:
  bool is_contraction() const { return !std::holds_alternative<op::Attention>(step_.work); }

  Step step_;
  std::vector<StagedOperand> staged_;
  FixedCopies fixed_;
  std::unique_ptr<Routine> inner_;
};

}  // namespace

bool is_fixed(const View& view) {
  return view.is_constant && view.offset.is_constant() && static_shape(view.shape) && static_shape(view.strides);
}

std::unique_ptr<Routine> load_staged(const LoadRequest& request, RequiredLayout layout, const Loader& load) {
  return std::make_unique<StagedRoutine>(request, layout, load);
}

}  // namespace ingot::cpu
