#include "backends/cuda/tensor_core/attention.h"

#include <numeric>

#include "backends/cuda/generate/fragment.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"
#include "kernel/patterns.h"
#include "kernel/walk.h"
#include "plan/fragments.h"

namespace ingot::cuda {
namespace {

constexpr const char* plain_attention = "ingot/simt_attention";

void add_head_operand(TemplateCall& call, const std::string& name, const View& view, const Address& address) {
  call.pointer(name, view.element, address);
  call.stride(name + "_batch", stride_of(view, 0)).stride(name + "_head", stride_of(view, 1));
  call.stride(name + "_row", stride_of(view, 2));
}

void describe_stored_bias(AttentionProblem& problem, const View& bias) {
  TemplateCall& call = problem.call;
  call.type("Bias", bias.element);
  add_head_operand(call, "bias", bias, input_address(3));
  call.stride("bias_column", stride_of(bias, 3)).flag("bias_in_pairs", is_vectorizable(bias, 3, 2));
  if (stride_of(bias, 0) != 0) problem.bias_period = bias.shape[0];
  problem.bias_varies_by_head = stride_of(bias, 1) != 0;
  problem.bias_varies_by_query = stride_of(bias, 2) != 0;
  problem.bias_is_mask = is_padding_mask(bias);
}

void describe_generated_bias(AttentionProblem& problem, const Step& step, const StepOptions& options,
                             const Target& target) {
  const kernel::Kernel& bias = *step.fragment;
  const auto varies_along = [&](int axis) {
    bool varies = false;
    for (const kernel::Instruction& instruction : bias.body) {
      kernel::for_each_expression(instruction, [&](const Expr& e) { varies = varies || uses_index(e, axis); });
    }
    return varies;
  };
  if (varies_along(0)) problem.bias_period = bias.rows[0];
  problem.bias_varies_by_head = varies_along(1);
  problem.bias_varies_by_query = varies_along(2);
  problem.bias_is_mask = kernel::picks_a_literal(bias.body);

  TemplateCall& call = problem.call;
  call.type("Bias", DataType::float32).flag("bias_in_pairs", false);
  Position position = identity_position(bias.rows);
  call.function(fragment_function("bias_at", step, position, 4, {}, options, target));
  // With a key given as its place in a tile, a division of it by a multiple of 8 leaves little to compute.
  position[3] = 64 * Expr::index(3, max(floor_div(bias.rows[3], 64), 1)) + 8 * Expr::index(4, 8) +
                2 * Expr::index(5, 4) + Expr::index(lane_counter, 2);
  call.function(fragment_function("bias_pair_at", step, position, 6, {3, 2}, options, target));
}

AttentionProblem describe_attention(const Step& step, const op::Attention& how, const StepOptions& options,
                                    const Target& target) {
  const View& q = step.inputs[0];
  const View& k = step.inputs[1];
  const View& v = step.inputs[2];
  const View& out = step.outputs[0];
  AttentionProblem problem = {q.shape[0], q.shape[1], q.shape[2], k.shape[2], q.shape[3], v.shape[3]};
  problem.operands = {q, k, v};
  problem.causal = how.causal;
  problem.has_bias = how.has_bias;
  const auto has_vector_rows = [](const View& view) {
    const int64_t size = view.shape[3].constant().value_or(0);
    return size > 0 && size <= 512 && is_vectorizable(view, 3, 8);
  };
  problem.element_bytes = static_cast<int>(size_of(q.element));
  const bool has_mma = target.architecture >= (q.element == DataType::float16 ? 75 : 80) &&
                       (is_half(q.element) || allows_tf32(step, options));
  problem.suits_tensor_cores =
      has_mma && has_vector_rows(q) && has_vector_rows(k) && has_vector_rows(v) && has_vector_rows(out);
  if (problem.suits_tensor_cores && std::max(q.shape[3].offset(), v.shape[3].offset()) > 256) {
    problem.v_head_dim = std::gcd(v.shape[3].offset(), 128);
    problem.v_slices = v.shape[3].offset() / problem.v_head_dim.offset();
  }
  problem.generates_bias = step.fragment.has_value();

  TemplateCall& call = problem.call;
  call.type("Element", q.element).flag("generates_bias", problem.generates_bias);
  call.real("scale", how.scale).flag("causal", how.causal).flag("has_bias", how.has_bias);
  call.flag("has_mask", how.has_mask()).real("mask_limit", how.mask_limit);
  call.flag("bias_is_constant",
            std::all_of(step.inputs.begin() + 3, step.inputs.end(), [](const View& view) { return view.is_constant; }));
  add_head_operand(call, "q", q, input_address(0));
  add_head_operand(call, "k", k, input_address(1));
  add_head_operand(call, "v", v, input_address(2));
  add_head_operand(call, "out", out, output_address());
  if (problem.generates_bias) {
    describe_generated_bias(problem, step, options, target);
  } else if (how.has_bias) {
    describe_stored_bias(problem, step.inputs[3]);
  } else {
    call.type("Bias", q.element);
  }
  call.flag("bias_varies_by_query", problem.bias_varies_by_query);
  call.size("batches", problem.batches).size("bias_period", problem.bias_period);
  call.size("heads", problem.heads).size("gqa_group_size", floor_div(problem.heads, max(k.shape[1], 1)));
  call.size("queries", problem.queries).size("keys", problem.keys);
  call.size("head_dim", problem.head_dim).size("v_head_dim", problem.v_head_dim);
  return problem;
}

Recipe simt_attention_recipe(const AttentionProblem& problem) {
  const Expr columns = problem.v_head_dim * problem.v_slices;
  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, 32) * ceil_div(columns, 64);
  TemplateCall call = problem.call;
  Recipe recipe;
  call.size("v_columns", columns);
  call.finish("simt_attention.cuh", {"simt_attention", {blocks, 1, 1}, 128, 64 * (36 + 68) * 4}, recipe, 4);
  return recipe;
}

std::vector<std::string> attention_tactics(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Attention>(&step.work);
  if (how == nullptr) return {};
  const AttentionProblem problem = describe_attention(step, *how, options, target);
  KernelConfigs fastest;
  choose_fastest(window_configs(problem, options, target), 3, fastest);
  choose_fastest(wgmma_flash_configs(problem, options, target), problem.bias_is_mask ? 8 : 5, fastest);
  choose_fastest(wgmma_pipelined_configs(problem, options, target), problem.bias_is_mask ? 6 : 4, fastest);
  choose_fastest(flash_configs(problem, options, target), 7, fastest);
  KernelConfigs chosen;
  choose_fastest(fastest, 11, chosen);
  choose_fastest(split_key_configs(problem, options, target), 1, chosen);
  std::ranges::stable_sort(chosen, {}, &KernelConfig::cycles);
  std::vector<std::string> names = names_of(chosen);
  names.emplace_back(plain_attention);
  return names;
}

Recipe attention_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(attention_configs(step, options, target), step.tactic.name);
}

}  // namespace

std::vector<bool> ScoreTiling::skipping_choices(const AttentionProblem& problem, const StepOptions& options) {
  if (!problem.bias_is_mask || typical(problem.keys, options) <= 128) return {false};
  return {false, true};
}

double ScoreTiling::cycles(const AttentionProblem& problem, double without_skipping) const {
  constexpr double first_kernel = 4000;
  // A mask that depends on the query is most often a triangle.
  return skips_tiles ? first_kernel + without_skipping * (problem.bias_varies_by_query ? 0.55 : 0.9) : without_skipping;
}

Recipe ScoreTiling::recipe(const AttentionProblem& problem, TemplateCall call, const std::string& header,
                           const KernelCall& launch, int min_blocks) const {
  Recipe recipe;
  call.number("tile_queries", queries).number("tile_keys", keys).flag("skips_tiles", skips_tiles);
  call.flag("holds_bias", problem.holds_bias(skips_tiles));
  if (skips_tiles) {
    constexpr int entry_bytes = 16;
    const Expr heads = problem.bias_varies_by_head ? problem.heads : 1;
    const Expr rows = problem.bias_varies_by_query ? ceil_div(problem.queries, queries) : 1;
    const Expr columns = ceil_div(problem.keys, keys);
    call.size("bounds_heads", heads).size("bounds_rows", rows).size("bounds_columns", columns);
    call.pointer("bounds", DataType::float32, {Address::Of::workspace});
    const Expr tiles = problem.bias_period * heads * rows * columns;
    call.finish("attention_bias.cuh", {"bound_bias", {tiles, 1, 1}, 256, 8 * entry_bytes}, recipe);
    recipe.workspace_bytes = tiles * entry_bytes;
  }
  call.finish(header, launch, recipe, min_blocks);
  return recipe;
}

KernelConfigs attention_configs(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Attention>(&step.work);
  if (how == nullptr) return {};
  const AttentionProblem problem = describe_attention(step, *how, options, target);
  KernelConfigs all;
  for (const auto configs_of :
       {window_configs, wgmma_pipelined_configs, wgmma_flash_configs, flash_configs, split_key_configs}) {
    for (KernelConfig& config : configs_of(problem, options, target)) all.push_back(std::move(config));
  }
  all.push_back({plain_attention, 0, [=] { return simt_attention_recipe(problem); }});
  return all;
}

const KernelFamily attention_kernels = {attention_tactics, attention_recipe};

}  // namespace ingot::cuda
