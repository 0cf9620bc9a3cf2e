#include <algorithm>

#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "backends/cuda/tensor_core/variant.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

struct AttentionProblem {
  Expr batches, heads, queries, keys, depth, width;
  Expr period = 1;
  bool causal = false;
  bool has_bias = false;
  bool suits_tensor_cores = false;
  TemplateCall call;

  /// For tensor cores: the bytes of a row in shared memory, as in `HeadLayout`.
  int64_t pitch() const { return round_up(std::max(depth.offset(), width.offset()), 16) * 2 + 16; }
};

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
  problem.suits_tensor_cores = target.architecture >= 80 && is_half(q.element) && has_vector_rows(q) &&
                               has_vector_rows(k) && has_vector_rows(v) && has_vector_rows(out);

  TemplateCall& call = problem.call;
  call.type("Element", q.element).type("Bias", how.has_bias ? step.inputs[3].element : q.element);
  call.real("scale", how.scale).flag("causal", how.causal).flag("has_bias", how.has_bias);
  call.flag("bias_is_constant", !how.has_bias || step.inputs[3].is_constant);
  add_head_operand(call, "q", q, input_address(0));
  add_head_operand(call, "k", k, input_address(1));
  add_head_operand(call, "v", v, input_address(2));
  add_head_operand(call, "out", out, output_address());
  if (how.has_bias) {
    const View& bias = step.inputs[3];
    add_head_operand(call, "bias", bias, input_address(3));
    call.stride("bias_column", stride_of(bias, 3)).flag("bias_in_pairs", is_vectorizable(bias, 3, 2));
    if (stride_of(bias, 0) != 0) problem.period = bias.shape[0];
  }
  call.size("batches", problem.batches).size("period", problem.period);
  call.size("heads", problem.heads).size("heads_per_key", floor_div(problem.heads, max(k.shape[1], 1)));
  call.size("queries", problem.queries).size("keys", problem.keys);
  call.size("depth", problem.depth).size("width", problem.width);
  return problem;
}

struct FlashShape {
  int row_blocks;  // Of 16 queries, in a warp.
  int row_warps;
  int key_warps;
  int most_keys;  // That a warp takes at once.
};

constexpr FlashShape flash_shapes[] = {
    {1, 1, 8, 32}, {1, 1, 4, 64}, {1, 2, 4, 64}, {1, 2, 2, 64}, {1, 4, 2, 64},  {1, 2, 1, 64},
    {1, 4, 1, 32}, {1, 4, 1, 64}, {1, 7, 1, 64}, {1, 8, 1, 64}, {1, 8, 1, 128}, {1, 7, 1, 128},
    {2, 2, 1, 64}, {2, 4, 1, 32}, {2, 4, 1, 64}, {2, 7, 1, 64},
};

void add_flash(const AttentionProblem& problem, const FlashShape& shape, const StepOptions& options,
               const Target& target, Variants& variants) {
  const int64_t depth = round_up(problem.depth.offset(), 16);
  const int64_t width = problem.width.offset();
  const int64_t block_rows = shape.row_blocks * shape.row_warps * 16;
  const int warps = shape.row_warps * shape.key_warps;

  // A known number of keys is cut evenly, and the last tile computes only the blocks that it has.
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.most_keys * shape.key_warps);
  const int64_t warp_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles * shape.key_warps), 16) : shape.most_keys;
  const int64_t tile_keys = warp_keys * shape.key_warps;
  const bool trims = known_keys > 0 && shape.key_warps == 1 && !problem.causal;
  const int64_t last_keys = trims ? (keys - 1) % tile_keys + 1 : warp_keys;

  const int64_t stage_bytes = 2 * tile_keys * problem.pitch();
  const int64_t stages = known_keys > 0 && tiles * stage_bytes <= 80 << 10 ? tiles : 2;
  const int64_t merge_bytes = shape.key_warps > 1 ? shape.key_warps * block_rows * (width + 8) * 4 : 0;
  const int64_t shared_bytes = std::max(block_rows * problem.pitch() + stages * stage_bytes, merge_bytes);
  const int64_t registers = shape.row_blocks * (depth / 4 + width / 2 + warp_keys / 2) + 40;
  const int64_t warps_a_scheduler = 512 / round_up(registers, 8);
  if (shared_bytes > target.shared_bytes || registers > 255 || warps > 4 * warps_a_scheduler) return;
  const int resident = std::clamp<int64_t>(
      std::min(4 * warps_a_scheduler / warps, (target.shared_bytes + 1024) / (shared_bytes + 1024)), 1, 4);

  const std::string name =
      fmt::format("ingot/flash_{}x{}_warps{}x{}", block_rows, tile_keys, shape.row_warps, shape.key_warps);
  if (std::ranges::count(variants, name, &Variant::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, block_rows);
  const double rounds = ceil_div(typical(blocks, options), target.multiprocessors);
  const double products = ((tiles - 1) * warp_keys + last_keys) * (depth + width) / 128.0;
  const double warp_cycles = products * (4 + 6 * shape.row_blocks) + tiles * 150;
  const double load_cycles = (block_rows + keys) * (depth + width) / 24.0;
  const double latency = 1000 + load_cycles + warp_cycles + (shape.key_warps - 1) * 250;
  const double cycles = latency * std::max(1.0, rounds / resident) + rounds * (warps * warp_cycles / 4 + load_cycles);

  variants.push_back({name, cycles, [=] {
                        TemplateCall call = problem.call;
                        call.number("row_blocks", shape.row_blocks).number("row_warps", shape.row_warps);
                        call.number("key_warps", shape.key_warps).number("warp_keys", warp_keys);
                        call.number("last_blocks", ceil_div(last_keys, 8)).number("stages", stages);
                        Recipe recipe;
                        call.finish("flash_attention.cuh",
                                    {"flash_attention", {blocks, 1, 1}, warps * 32, shared_bytes}, recipe, resident);
                        return recipe;
                      }});
}

struct WgmmaAttentionShape {
  int groups;
  int most_keys;  // In a tile.
  int rounds;
};

void add_wgmma_attention(const AttentionProblem& problem, const WgmmaAttentionShape& shape, const StepOptions& options,
                         const Target& target, Variants& variants) {
  const int64_t depth = round_up(problem.depth.offset(), 64);
  const int64_t width = problem.width.offset();
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.most_keys);
  const int64_t tile_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles), 16) : shape.most_keys;
  const int64_t last_keys = known_keys > 0 && !problem.causal ? round_up((keys - 1) % tile_keys + 1, 16) : tile_keys;
  const int64_t stages = known_keys > 0 ? std::min<int64_t>(tiles, std::max<int64_t>(2, 256 / tile_keys)) : 2;
  const int64_t round_rows = shape.groups * 64;
  if (shape.rounds > 1 && (problem.causal || problem.keys.range().max > stages * tile_keys ||
                           typical(problem.queries, options) <= (shape.rounds - 1) * round_rows))
    return;

  const int64_t shared_bytes =
      stages * tile_keys * (depth + width) * 2 + std::min(shape.rounds, 2) * round_rows * problem.pitch();
  const int64_t registers =
      depth / 4 + tile_keys / (problem.has_bias ? 1.5 : 2) + (known_keys > 0 && tiles == 1 ? 0 : width / 2 + 8) + 36;
  const int resident = std::min<int64_t>(
      {512 / round_up(registers, 8) / shape.groups, (target.shared_bytes + 1024) / (shared_bytes + 1024), 4});
  const std::string name = fmt::format("ingot/wgmma_flash_{}x{}_rounds{}", round_rows, tile_keys, shape.rounds);
  if (registers > 255 || resident == 0 || std::ranges::count(variants, name, &Variant::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, round_rows * shape.rounds);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double group_cycles =
      shape.rounds * (((tiles - 1) * tile_keys + last_keys) * (depth + width) / 32.0 + tiles * 60);
  const double load_cycles = (shape.rounds * round_rows + keys) * (depth + width) / 32.0;
  const double cycles = (1000 + load_cycles + group_cycles) * std::max(1.0, waves / resident) +
                        waves * (shape.groups * group_cycles + load_cycles);

  variants.push_back({name, cycles, [=] {
                        TemplateCall call = problem.call;
                        call.number("row_blocks", 1).number("groups", shape.groups).number("rounds", shape.rounds);
                        call.number("tile_keys", tile_keys).number("last_keys", last_keys).number("stages", stages);
                        Recipe recipe;
                        call.finish("wgmma_attention.cuh",
                                    {"wgmma_attention", {blocks, 1, 1}, shape.groups * 128, shared_bytes}, recipe,
                                    resident);
                        return recipe;
                      }});
}

void add_window(const AttentionProblem& problem, int repeats, const StepOptions& options, const Target& target,
                Variants& variants) {
  const int64_t queries = problem.queries.constant().value_or(0);
  const int64_t keys = problem.keys.constant().value_or(0);
  if (queries == 0 || keys == 0 || queries > 128 || keys > 128 || problem.causal || problem.pitch() > 144) return;
  const int64_t shared_bytes =
      std::min(repeats, 2) * (round_up(queries, 16) + 2 * round_up(keys, 16)) * problem.pitch();
  const Expr sharing = floor_div(problem.batches, max(problem.period, 1));
  if (shared_bytes > target.shared_bytes || (repeats > 1 && typical(sharing, options) <= repeats / 2)) return;

  const Expr groups = ceil_div(sharing, repeats);
  const Expr blocks = groups * problem.period * problem.heads;
  const int threads = round_up(queries, 16) * 2;
  const double rounds = ceil_div(typical(blocks, options), target.multiprocessors);
  const double sequence_cycles = queries * keys * problem.pitch() / 400.0;
  const double cycles = 500 + repeats * 400 + rounds * (repeats + (problem.has_bias ? 1.5 : 0.5)) * sequence_cycles;

  variants.push_back({fmt::format("ingot/window_repeat{}", repeats), cycles, [=] {
                        TemplateCall call = problem.call;
                        call.number("row_blocks", 1).number("repeats", repeats).size("groups", groups);
                        Recipe recipe;
                        call.finish("window_attention.cuh", {"window_attention", {blocks, 1, 1}, threads, shared_bytes},
                                    recipe, keys <= 64 ? 4 * 128 / std::max(threads, 128) : 1);
                        return recipe;
                      }});
}

Recipe simt_attention_recipe(const AttentionProblem& problem) {
  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, 32) * ceil_div(problem.width, 64);
  Recipe recipe;
  problem.call.finish("simt_attention.cuh", {"simt_attention", {blocks, 1, 1}, 128, 64 * (36 + 68) * 4}, recipe, 4);
  return recipe;
}

std::vector<std::string> attention_tactics(const Step& step, const StepOptions& options, const Target& target) {
  Variants variants = attention_variants(step, options, target);
  if (variants.empty()) return {};
  const Variant plain = variants.back();
  variants.pop_back();
  Variants chosen;
  choose_fastest(variants, 9, chosen);
  chosen.push_back(plain);
  return names_of(chosen);
}

Recipe attention_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(attention_variants(step, options, target), step.tactic.name);
}

}  // namespace

Variants attention_variants(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Attention>(&step.work);
  if (how == nullptr) return {};
  const AttentionProblem problem = describe_attention(step, *how, target);
  Variants variants;
  if (problem.suits_tensor_cores) {
    for (const int repeats : {1, 2, 3, 4, 8, 16}) add_window(problem, repeats, options, target, variants);
    for (const FlashShape& shape : flash_shapes) add_flash(problem, shape, options, target, variants);
  }
  if (problem.suits_tensor_cores && target.architecture == 90 && (problem.width == 64 || problem.width == 128)) {
    for (const int groups : {1, 2}) {
      for (const int most_keys : {64, 128, 256}) {
        for (const int rounds : {1, 2, 4})
          add_wgmma_attention(problem, {groups, most_keys, rounds}, options, target, variants);
      }
    }
  }
  variants.push_back({"ingot/simt_attention", 0, [=] { return simt_attention_recipe(problem); }});
  return variants;
}

const KernelFamily attention_kernels = {attention_tactics, attention_recipe};

}  // namespace ingot::cuda
