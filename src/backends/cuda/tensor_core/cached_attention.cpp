#include "backends/cuda/tensor_core/split_keys.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

constexpr const char* mma_cached_tactic = "ingot/cached_attention_mma";
constexpr const char* cached_header = "cached_attention.cuh";
constexpr int plain_threads = 128;

struct CachedProblem {
  explicit CachedProblem(const Step& step)
      : step(step),
        how(std::get<op::CachedAttention>(step.work)),
        batches(step.inputs[how.queries].shape[0]),
        tokens(step.inputs[how.queries].shape[2]),
        capacity(step.inputs[how.key_cache].shape[2]),
        heads(step.inputs[how.queries].shape[1].offset()),
        groups(step.inputs[how.keys].shape[1].offset()),
        size(step.inputs[how.queries].shape[3].offset()) {}

  TemplateCall call(const Expr& splits) const {
    const DataType type = step.outputs[0].element, cached = step.outputs[1].element;
    TemplateCall call;
    call.type("Element", type).type("Cached", cached);
    call.size("batches", batches).size("tokens", tokens).size("capacity", capacity).size("splits", splits);
    call.number("heads", heads).number("groups", groups).number("size", size);
    const auto strided = [&](const std::string& name, int operand, std::initializer_list<const char*> axes) {
      const View& view = step.inputs[operand];
      call.pointer(name, view.element, input_address(operand));
      for (int axis = 0; const char* suffix : axes) call.stride(name + suffix, stride_of(view, axis++));
    };
    for (int operand = 0; const char* name : {"q", "k", "v"}) strided(name, operand++, {"_batch", "_head", "_token"});
    strided("starts", how.starts, {});
    strided("ends", how.ends, {});
    call.number("turned", how.rotates ? step.inputs[how.cosines].shape[2].offset() : 0)
        .flag("interleaved", how.interleaved);
    if (how.rotates) {
      strided("cosines", how.cosines, {"_batch", "_token"});
      strided("sines", how.sines, {"_batch", "_token"});
    }
    call.flag("has_bias", how.has_bias);
    if (how.has_bias) strided("bias", how.bias_input(), {"_batch", "_head", "_token", "_key"});
    call.real("scale", how.scale).real("softcap", how.softcap).flag("causal", how.causal);
    call.number("window", std::min(how.window, any_size.max / 2)).flag("counts_from_end", how.counts_from_end);
    call.stride("out_batch", tokens * heads * size).stride("out_row", heads * size).stride("out_head", size);
    call.pointer("out", type, output_address()).pointer("partials", DataType::float32, {Address::Of::workspace});
    return call.pointer("key_cache", cached, {Address::Of::output, 1})
        .pointer("value_cache", cached, {Address::Of::output, 2});
  }

  void add_append(const Expr& is_chosen, Recipe& recipe) const {
    call(1).finish(cached_header, {"append_to_cache", {is_chosen * batches * tokens, 1, 1}}, recipe);
  }

  const Step& step;
  const op::CachedAttention& how;
  Expr batches, tokens, capacity;
  int64_t heads, groups, size;
};

Recipe plain_cached_recipe(const CachedProblem& problem, const Target& target) {
  const Expr decodes = is_less(problem.tokens, 2), queries = problem.batches * problem.heads;
  const Expr splits = select(decodes, key_splits(16 * target.multiprocessors, queries, problem.capacity), 1);
  const Expr blocks = ceil_div(queries * problem.tokens * splits, plain_threads / 32);
  Recipe recipe;
  problem.add_append(1, recipe);
  problem.call(splits).finish(cached_header, {"plain_cached_attention", {blocks, 1, 1}, plain_threads}, recipe);
  add_merge(problem.call(splits), queries, splits, problem.size, recipe);
  return recipe;
}

Recipe mma_cached_recipe(const CachedProblem& problem, const Target& target) {
  const int64_t shared_heads = problem.heads / problem.groups;
  const Expr key_heads = problem.batches * problem.groups;
  const Expr decodes = shared_heads <= 16 ? is_equal(problem.tokens, 1) : 0;
  Recipe recipe;
  const auto add = [&](bool is_decoding, const Expr& splits, const Expr& blocks) {
    add_with_key_stages(problem.call(splits), "mma_cached_attention", cached_header, blocks, problem.size, is_decoding,
                        target, recipe);
  };
  if (decodes != 0) {
    const Expr splits = staged_key_splits(key_heads, problem.capacity, target);
    add(true, splits, decodes * key_heads * splits);
    add_merge(problem.call(splits), decodes * problem.batches * problem.heads, splits, problem.size, recipe);
  }
  if (decodes != 1) {
    problem.add_append(1 - decodes, recipe);
    add(false, 1, (1 - decodes) * key_heads * ceil_div(problem.tokens * shared_heads, 64));
  }
  return recipe;
}

std::vector<std::string> cached_attention_tactics(const Step& step, const StepOptions& /*options*/,
                                                  const Target& target) {
  if (!std::holds_alternative<op::CachedAttention>(step.work)) return {};
  const CachedProblem problem(step);
  const DataType type = step.outputs[0].element;
  if (step.outputs[1].element == type && suits_key_stages(type, problem.size, target))
    return {mma_cached_tactic, "ingot/cached_attention"};
  return {"ingot/cached_attention"};
}

Recipe cached_attention_recipe(const Step& step, const StepOptions& /*options*/, const Target& target) {
  const CachedProblem problem(step);
  return step.tactic.name == mma_cached_tactic ? mma_cached_recipe(problem, target)
                                               : plain_cached_recipe(problem, target);
}

}  // namespace

const KernelFamily cached_attention_kernels = {cached_attention_tactics, cached_attention_recipe};

}  // namespace ingot::cuda
