#include "backends/cuda/tensor_core/attention.h"

#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

constexpr const char* plain_attention = "ingot/simt_attention";

void add_head_operand(TemplateCall& call, const std::string& name, const View& view, const Address& address) {
  call.pointer(name, view.element, address);
  call.stride(name + "_batch", stride_of(view, 0)).stride(name + "_head", stride_of(view, 1));
  call.stride(name + "_row", stride_of(view, 2));
}

AttentionProblem describe_attention(const Step& step, const op::Attention& how, const Target& target) {
  const View& q = step.inputs[0];
  const View& k = step.inputs[1];
  const View& v = step.inputs[2];
  const View& out = step.outputs[0];
  AttentionProblem problem = {q.shape[0], q.shape[1], q.shape[2], k.shape[2], q.shape[3], v.shape[3]};
  problem.causal = how.causal;
  problem.has_bias = how.has_bias;
  const auto has_vector_rows = [](const View& view) {
    const int64_t size = view.shape[3].constant().value_or(0);
    return size > 0 && size <= 256 && is_vectorizable(view, 3, 8);
  };
  problem.suits_tensor_cores = target.architecture >= (q.element == DataType::float16 ? 75 : 80) &&
                               is_half(q.element) && has_vector_rows(q) && has_vector_rows(k) && has_vector_rows(v) &&
                               has_vector_rows(out);

  TemplateCall& call = problem.call;
  call.type("Element", q.element).type("Bias", how.has_bias ? step.inputs[3].element : q.element);
  call.real("scale", how.scale).flag("causal", how.causal).flag("has_bias", how.has_bias);
  call.flag("has_mask", how.has_mask()).real("mask_limit", how.mask_limit);
  call.flag("bias_is_constant", !how.has_bias || step.inputs[3].is_constant);
  add_head_operand(call, "q", q, input_address(0));
  add_head_operand(call, "k", k, input_address(1));
  add_head_operand(call, "v", v, input_address(2));
  add_head_operand(call, "out", out, output_address());
  if (how.has_bias) {
    const View& bias = step.inputs[3];
    add_head_operand(call, "bias", bias, input_address(3));
    call.stride("bias_column", stride_of(bias, 3)).flag("bias_in_pairs", is_vectorizable(bias, 3, 2));
    if (stride_of(bias, 0) != 0) problem.bias_period = bias.shape[0];
  }
  call.size("batches", problem.batches).size("bias_period", problem.bias_period);
  call.size("heads", problem.heads).size("gqa_group_size", floor_div(problem.heads, max(k.shape[1], 1)));
  call.size("queries", problem.queries).size("keys", problem.keys);
  call.size("head_dim", problem.head_dim).size("v_head_dim", problem.v_head_dim);
  return problem;
}

Recipe simt_attention_recipe(const AttentionProblem& problem) {
  const Expr blocks =
      problem.batches * problem.heads * ceil_div(problem.queries, 32) * ceil_div(problem.v_head_dim, 64);
  Recipe recipe;
  problem.call.finish("simt_attention.cuh", {"simt_attention", {blocks, 1, 1}, 128, 64 * (36 + 68) * 4}, recipe, 4);
  return recipe;
}

std::vector<std::string> attention_tactics(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Attention>(&step.work);
  if (how == nullptr) return {};
  const AttentionProblem problem = describe_attention(step, *how, target);
  KernelConfigs fastest;
  choose_fastest(window_configs(problem, options, target), 3, fastest);
  choose_fastest(wgmma_flash_configs(problem, options, target), 5, fastest);
  choose_fastest(flash_configs(problem, options, target), 7, fastest);
  KernelConfigs chosen;
  choose_fastest(fastest, 10, chosen);
  std::vector<std::string> names = names_of(chosen);
  names.emplace_back(plain_attention);
  return names;
}

Recipe attention_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(attention_configs(step, options, target), step.tactic.name);
}

}  // namespace

KernelConfigs attention_configs(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Attention>(&step.work);
  if (how == nullptr) return {};
  const AttentionProblem problem = describe_attention(step, *how, target);
  KernelConfigs all;
  for (const auto configs_of : {window_configs, wgmma_flash_configs, flash_configs}) {
    for (KernelConfig& config : configs_of(problem, options, target)) all.push_back(std::move(config));
  }
  all.push_back({plain_attention, 0, [=] { return simt_attention_recipe(problem); }});
  return all;
}

const KernelFamily attention_kernels = {attention_tactics, attention_recipe};

}  // namespace ingot::cuda
