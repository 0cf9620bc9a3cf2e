#include <algorithm>
#include <bit>

#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

constexpr const char* mma_linear_tactic = "ingot/linear_mma";
constexpr int linear_warps = 8, linear_threads = 32 * linear_warps;

/// How `mma_linear` covers the weights.
struct LinearTiling {
  int64_t warps = linear_warps;
  int64_t split = 1;  ///< The warps that share a tile's K.
  int64_t stages = 2;
};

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
      call.number("rows", rows).number("warps", linear_warps);
      add(call, "linear.cuh", {"plain_linear", {blocks, 1, 1}, linear_threads}, rows);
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
    const bool has_codebook = how_.is_packed() && is_float(step_.inputs[3].element);
    call.flag("is_packed", how_.is_packed()).flag("has_codebook", has_codebook);
    call.number("block", how_.is_packed() ? how_.packing.block : k_);
    if (how_.is_packed()) {
      call.number("blocks", step_.inputs[2].shape[1].offset());
      call.pointer("scales", DataType::float32, input_address(2))
          .pointer(has_codebook ? "codebook" : "zero_points", step_.inputs[3].element, input_address(3));
    }
    const bool normalizes = how_.normalizes && !reads_normalized;
    call.flag("normalizes", normalizes).flag("centered", how_.centered).real("epsilon", how_.epsilon);
    call.flag("weights_are_constant",
              std::ranges::all_of(std::span(step_.inputs).subspan(1, how_.shift_input() - 1), &View::is_constant));
    const auto optional = [&](const std::string& name, bool is_present, int operand) {
      call.flag("has_" + name, is_present);
      if (is_present) call.pointer(name, step_.inputs[operand].element, input_address(operand));
    };
    optional("gain", normalizes && how_.has_gain, how_.gain_input());
    optional("shift", normalizes && how_.has_shift, how_.shift_input());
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

  void add(const TemplateCall& call, const char* header, const KernelCall& launch, int rows, int min_blocks = 1) {
    call.finish(header, launch, recipe_, min_blocks, fmt::format("_{}", rows));
  }

  /// The problem for a kernel that reads x from global memory, where another has normalised it if need be.
  TemplateCall with_input_ready(const Expr& is_chosen, int rows) {
    if (!how_.normalizes) return describe_linear(false);
    TemplateCall call = describe_linear(false);
    call.pointer("normalized", how_.epilogue.result, {Address::Of::workspace}).number("warps", linear_warps);
    add(call, "linear.cuh",
        {"normalize_rows", {is_chosen * m_, 1, 1}, linear_threads, 2 * linear_warps * sizeof(float)}, rows);
    recipe_.workspace_bytes = m_ * k_ * size_of(how_.epilogue.result);
    return describe_linear(true);
  }

  /// These won on an H100, timed over a whole decoder, since a kernel's best shape depends on its neighbours.
  LinearTiling tiling_for(int rows, int64_t tiles, int64_t turns) const {
    if (rows > 16) return {};
    const int64_t most_split = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(turns)));
    LinearTiling tiling;
    if (tiles > 2 * target_.multiprocessors) {
      // With several rows, the warps of a block share x in the L1 cache. Packed rows are short.
      tiling.split = rows > 1 ? 2 : std::clamp<int64_t>(most_split / 2, 1, linear_warps);
    } else if (rows == 1 && turns >= 16 && (k_ >= 4096 || tiles > target_.multiprocessors)) {
      tiling = {16, 16, 2};
    } else {
      tiling = {linear_warps, linear_warps, 4};
    }
    tiling.split = std::min(tiling.split, most_split);
    return tiling;
  }

  void add_mma(const Expr& is_chosen, int rows) {
    if (is_chosen == 0) return;
    constexpr int64_t stage_bytes = 2048, longest_staged = 1 << 14;
    const int64_t tiles = ceil_div(columns_, how_.gated ? 8 : 16), turns = ceil_div(k_ * bits_, 1024);
    auto [warps, split, stages] = tiling_for(rows, tiles, turns);
    stages = std::min(stages, ceil_div(turns, split));
    const int64_t own_bytes = warps * (stages * stage_bytes + rows * 16 * static_cast<int64_t>(sizeof(float)));
    const int64_t input_bytes = 2 * (k_ + k_ / 8);
    const bool stages_input = rows == 1 && (how_.normalizes || how_.is_packed()) && k_ <= longest_staged &&
                              own_bytes + input_bytes <= target_.shared_bytes;
    const int64_t shared_bytes = own_bytes + (stages_input ? input_bytes : 0);

    TemplateCall call = stages_input ? describe_linear(false) : with_input_ready(is_chosen, rows);
    call.number("rows", rows).number("warps", warps).number("split", split).number("stages", stages);
    call.flag("stages_input", stages_input);
    call.number("input_turns", stages_input || how_.is_packed() || rows > 16 ? 0 : stages % 2 == 0 ? 2 : 1);
    // Those that start while the previous kernel runs.
    call.number("early_blocks", rows == 1 || (rows <= 16 && split < warps) ? 4 * target_.multiprocessors : 0);
    const Expr blocks = is_chosen * ceil_div(tiles, warps / split) * (rows <= 16 ? 1 : ceil_div(m_, rows));
    // More rows need more registers, and so does unpacking where the stages are refilled.
    const int64_t for_one_row = how_.is_packed() && split * stages < turns ? 24 : 32;
    const int64_t resident_warps = rows == 1 ? for_one_row : rows <= 16 ? 16 : 8;
    add(call, "mma_linear.cuh", {"mma_linear", {blocks, 1, 1}, static_cast<int>(32 * warps), shared_bytes}, rows,
        static_cast<int>(resident_warps / warps));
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
