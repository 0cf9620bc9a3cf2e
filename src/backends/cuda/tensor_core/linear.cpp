#include <algorithm>

#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

constexpr const char* mma_linear_tactic = "ingot/linear_mma";
constexpr int linear_warps = 8, linear_threads = 32 * linear_warps;  // As in linear.cuh.

/// A recipe has a kernel for each range of rows that the step may have. A run launches one of them.
class LinearRecipe {
 public:
  LinearRecipe(const Step& step, const Target& target)
      : step_(step),
        how_(std::get<op::Linear>(step.work)),
        target_(target),
        m_(step.inputs[0].shape[0]),
        k_(step.inputs[0].shape[1].offset()),
        columns_(step.outputs[0].shape[1].offset()),
        bits_(how_.is_packed() ? how_.packing.bits : bits_of(step.inputs[1].element)) {}

  Recipe plain() {
    for (const auto& [least, most, rows] : {std::tuple<int64_t, int64_t, int>{1, 1, 1}, {2, INT64_MAX, 4}}) {
      const Expr is_chosen = has_rows(least, most);
      if (is_chosen == 0) continue;
      TemplateCall call = with_input_ready(is_chosen, rows);
      const Expr blocks = is_chosen * ceil_div(columns_, linear_warps) * ceil_div(m_, rows);
      add(call.number("rows", rows), {"plain_linear", {blocks, 1, 1}, linear_threads}, rows);
    }
    return std::move(recipe_);
  }

  Recipe mma() {
    add_mma(has_rows(1, 1), 1);
    add_mma(has_rows(2, 16), 16);
    add_mma(has_rows(17, INT64_MAX), 64);
    return std::move(recipe_);
  }

 private:
  Expr has_rows(int64_t least, int64_t most) const {
    const Range range = m_.range();
    if (range.max < least || range.min > most) return 0;
    return is_less(least - 1, m_) * (range.max <= most ? 1 : is_less(m_, most + 1));
  }

  TemplateCall describe_linear(bool reads_normalized) const {
    const Epilogue& epilogue = how_.epilogue;
    const DataType input = reads_normalized ? epilogue.result : step_.inputs[0].element;
    TemplateCall call;
    call.type("Input", input).type("Code", step_.inputs[1].element).type("Result", epilogue.result);
    call.size("m", m_).number("k", k_).number("columns", columns_).number("bits", bits_);
    call.pointer("x", input, reads_normalized ? Address{Address::Of::workspace} : input_address(0));
    call.pointer("weights", step_.inputs[1].element, input_address(1))
        .pointer("out", epilogue.result, output_address());
    call.flag("is_packed", how_.is_packed());
    if (how_.is_packed()) {
      call.number("block", how_.packing.block).number("blocks", step_.inputs[2].shape[1].offset());
      call.pointer("scales", DataType::float32, input_address(2))
          .pointer("zero_points", DataType::uint8, input_address(3));
    }
    call.flag("normalizes", how_.normalizes).flag("centered", how_.centered).real("epsilon", how_.epsilon);
    const auto optional = [&](const std::string& name, bool is_present, int operand) {
      call.flag("has_" + name, is_present);
      if (is_present) call.pointer(name, step_.inputs[operand].element, input_address(operand));
    };
    optional("gain", how_.has_gain, how_.gain_input());
    optional("shift", how_.has_shift, how_.shift_input());
    optional("bias", epilogue.has_bias, how_.bias_input());
    optional("residual", epilogue.has_residual(), how_.residual_input());
    call.flag("residual_is_first", epilogue.residual == Epilogue::Residual::before_activation);
    call.constant("activation", fmt::format("Activation::{}", name_of(epilogue.activation.kind)));
    call.real("alpha", epilogue.activation.alpha).real("beta", epilogue.activation.beta);
    call.flag("gated", how_.gated).flag("gate_is_last", how_.gate_is_last).flag("may_round", false);
    const bool checks = epilogue.checks_overflow && epilogue.result == DataType::float16;
    call.flag("checks_overflow", checks);
    if (checks) call.infinity_watch("watch");
    return call;
  }

  void add(const TemplateCall& call, const KernelCall& launch, int rows, int min_blocks = 1) {
    call.finish("linear.cuh", launch, recipe_, min_blocks, fmt::format("_{}", rows));
  }

  /// The problem for a kernel that reads x from global memory, where another has normalised it if need be.
  TemplateCall with_input_ready(const Expr& is_chosen, int rows) {
    if (!how_.normalizes) return describe_linear(false);
    TemplateCall call = describe_linear(false);
    call.pointer("normalized", how_.epilogue.result, {Address::Of::workspace});
    add(call, {"normalize_rows", {is_chosen * m_, 1, 1}, linear_threads, 2 * linear_warps * sizeof(float)}, rows);
    recipe_.workspace_bytes = m_ * k_ * size_of(how_.epilogue.result);
    return describe_linear(true);
  }

  void add_mma(const Expr& is_chosen, int rows) {
    if (is_chosen == 0) return;
    // With few rows, a block stays on its multiprocessor, and the warps split K. With many, they share x instead.
    const bool is_few = rows <= 16;
    const int split = is_few ? linear_warps : 1;
    const int64_t step_k = 1024 / bits_, turns = ceil_div(ceil_div(k_, step_k), split);
    const int64_t all_rounds = ceil_div(columns_, linear_warps / split * (how_.gated ? 8 : 16));
    // Unpacking is bound by latency, which takes more warps to hide.
    const int64_t resident = how_.is_packed() && rows == 1 ? 3 : 1;
    const int64_t rounds = is_few ? ceil_div(all_rounds, resident * target_.multiprocessors) : 1;
    const int64_t stage_scales = how_.is_packed() ? std::max<int64_t>(step_k / how_.packing.block, 4) : 0;
    const int64_t stage_bytes = 2048 + (how_.is_packed() ? 64 * stage_scales + 256 : 0);
    const int64_t ring_stage = linear_warps * stage_bytes, sums_bytes = linear_warps * rows * 16 * sizeof(float);

    // Two of these kernels fit on a multiprocessor, and with one row an attention too.
    const int percent = resident > 1 ? 0 : rows == 1 ? 40 : 49;
    const int64_t budget = std::max<int64_t>(target_.shared_bytes * percent / 100, 64 << 10) - sums_bytes;
    const int64_t x_pitch = k_ + 32, x_bytes = rows * x_pitch * 2;
    const bool stages_input = is_few && x_bytes + 2 * ring_stage <= budget;
    const int64_t ring_bytes = budget - (stages_input ? x_bytes : 0);
    const int64_t stages = std::min(std::clamp<int64_t>(ring_bytes / ring_stage, 2, is_few ? 8 : 2), rounds * turns);

    TemplateCall call = stages_input ? describe_linear(false) : with_input_ready(is_chosen, rows);
    call.number("rows", rows).number("split", split).number("rounds", rounds).number("stages", stages);
    call.number("stage_scales", stage_scales).number("stage_bytes", stage_bytes);
    call.flag("stages_input", stages_input).number("x_pitch", x_pitch);
    call.flag("weights_are_constant",
              std::ranges::all_of(std::span(step_.inputs).subspan(1, how_.gain_input() - 1), &View::is_constant));
    const Expr blocks = is_chosen * ceil_div(all_rounds, rounds) * (is_few ? 1 : ceil_div(m_, rows));
    const int64_t shared_bytes = stages * ring_stage + sums_bytes + (stages_input ? x_bytes : 0);
    add(call, {"mma_linear", {blocks, 1, 1}, linear_threads, shared_bytes}, rows, rows == 1 ? 3 : 2);
  }

  const Step& step_;
  const op::Linear& how_;
  const Target& target_;
  Expr m_;
  int64_t k_;
  int64_t columns_;
  int bits_;
  Recipe recipe_;
};

std::vector<std::string> linear_tactics(const Step& step, const StepOptions& /*options*/, const Target& target) {
  const auto* how = std::get_if<op::Linear>(&step.work);
  if (how == nullptr) return {};
  const DataType type = how->epilogue.result;
  const bool suits_mma =
      target.architecture >= 80 && is_half(type) && (how->normalizes || step.inputs[0].element == type);
  if (suits_mma) return {mma_linear_tactic, "ingot/linear"};
  return {"ingot/linear"};
}

Recipe linear_recipe(const Step& step, const StepOptions& /*options*/, const Target& target) {
  LinearRecipe recipe(step, target);
  return step.tactic.name == mma_linear_tactic ? recipe.mma() : recipe.plain();
}

}  // namespace

const KernelFamily linear_kernels = {linear_tactics, linear_recipe};

}  // namespace ingot::cuda
