#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cuda/tensor_core/wgmma.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct PersistentShape {
  int m, n;
  int team_warpgroups, teams;
};

constexpr PersistentShape persistent_shapes[] = {
    {128, 128, 1, 2}, {128, 160, 1, 2}, {128, 192, 1, 2}, {128, 96, 1, 2},  {128, 64, 1, 2},
    {256, 64, 1, 2},  {256, 32, 1, 2},  {192, 128, 1, 2}, {64, 256, 1, 2},  {64, 128, 1, 2},
    {128, 256, 2, 1}, {128, 192, 2, 1}, {128, 160, 2, 1}, {128, 128, 2, 1}, {128, 96, 2, 1},
    {128, 64, 2, 1},  {256, 128, 2, 1}, {256, 160, 2, 1}, {192, 192, 3, 1}, {192, 128, 3, 1},
    {192, 64, 3, 1},  {64, 64, 1, 2},   {64, 96, 1, 2},   {64, 192, 1, 2},  {128, 32, 2, 1},
};

/// The bytes in an element of the result and in one of the residual, the smaller first.
std::pair<int, int> output_element_bytes(const GemmProblem& gemm) {
  const auto element_bytes = [](const View& view) { return static_cast<int>(size_of(view.element)); };
  return std::minmax({element_bytes(gemm.out), element_bytes(gemm.residual.value_or(gemm.out))});
}

class PersistentConfig {
 public:
  PersistentConfig(const GemmProblem& gemm, const PersistentShape& shape, int multicast_blocks, bool runs_tail,
                   const Target& target)
      : gemm_(gemm),
        teams_(shape.teams),
        pipeline_(gemm, shape.m, shape.n, shape.team_warpgroups),
        chunk_n_(std::gcd(shape.n, 128 / output_element_bytes(gemm).second)),
        clusters_(target.multiprocessors / multicast_blocks) {
    pipeline_.multicast_blocks = multicast_blocks;
    pipeline_.runs_tail = pipeline_.stores_directly = runs_tail;
    // With a slot for each chunk a warp never waits for its TMA stores, but pipeline stages matter more.
    const int chunks = shape.m / shape.team_warpgroups / 64 * shape.n / chunk_n_;
    const int chunk_bytes = 16 * chunk_n_ * output_element_bytes(gemm).second;
    const int param_bytes = shape.n * column_param_bytes(gemm);
    for (slots_ = chunks;; --slots_) {
      if (chunks % slots_ != 0) continue;
      const int64_t epilogue_bytes =
          runs_tail ? 0 : round_up(warpgroups() * 4 * (slots_ * chunk_bytes + param_bytes), 16);
      const int64_t ring_bytes = target.shared_bytes - epilogue_bytes - WgmmaPipeline::barrier_bytes;
      pipeline_.stages = std::min(ring_bytes / pipeline_.stage_bytes(), WgmmaPipeline::max_stages);
      pipeline_.barriers_at = pipeline_.stages * pipeline_.stage_bytes() + epilogue_bytes;
      // Loading the residual in several parts stalls the epilogue, which only the other team's long main loop can hide.
      const double hidden_parts = teams_ == 2 ? pipeline_.k_tiles * pipeline_.multiply_cycles() / 3000 : 0;
      if (pipeline_.stages >= 4 || slots_ == 1 || (gemm.residual && 2 * chunks > hidden_parts * slots_)) break;
    }
  }

  bool fits() const {
    // The filters are permuted in runs of 32.
    const bool has_whole_runs =
        gemm_.batches == 1 && is_multiple(gemm_.n, 32) && pipeline_.tiling.n / pipeline_.multicast_blocks % 32 == 0;
    return pipeline_.stages >= 3 && clusters_ > 0 && (!pipeline_.runs_tail || has_whole_runs);
  }

  std::string name() const {
    return fmt::format("ingot/wgmma_{}_{}{}{}", pipeline_.tiling.name(), teams_ == 2 ? "pingpong" : "persistent",
                       pipeline_.multicast_blocks == 2 ? "_paired" : "", pipeline_.runs_tail ? "_tail" : "");
  }

  double cycles(const StepOptions& options) const {
    const GemmTiling& tiling = pipeline_.tiling;
    const double waves = ceil_div(typical(tiles(), options), clusters_);
    const double load_cycles = (tiling.m + tiling.n / std::sqrt(pipeline_.multicast_blocks)) * pipeline_.k_bytes / 72;
    const double multiply_cycles = pipeline_.multiply_cycles();
    const double k_tile_cycles = std::max(multiply_cycles, load_cycles) + 0.1 * std::min(multiply_cycles, load_cycles);
    const double main_loop =
        pipeline_.k_tiles * k_tile_cycles * (pipeline_.stages < 4 && pipeline_.k_tiles > 16 ? 1.07 : 1);
    const bool is_cheap = gemm_.epilogue.activation.kind <= Activation::Kind::clip && !pipeline_.runs_tail;
    const bool spills = gemm_.epilogue.quantized && accumulators() >= 192 && pipeline_.k_tiles > 1;
    const double epilogue = 400 + tiling.m * tiling.n / (is_cheap ? 14.0 : 7.5) *
                                      (spills                     ? 4
                                       : gemm_.epilogue.quantized ? 1.3
                                                                  : 1);
    const double second_kernel =
        gemm_.tail && !pipeline_.runs_tail ? 2500 + typical(gemm_.m * gemm_.n, options) / 700.0 : 0;
    const double start = (pipeline_.multicast_blocks == 2 ? 3600 : 2700) + second_kernel;
    if (teams_ == 1) return start + waves * (main_loop + epilogue);
    return start + (waves - 1) * std::max(main_loop, (main_loop + epilogue) / 2) + main_loop + 1.25 * epilogue;
  }

  Recipe recipe() const {
    TemplateCall call = pipeline_.describe(gemm_);
    call.number("teams", teams_).number("chunk_n", chunk_n_).number("slots", slots_).size("tiles", tiles());
    call.tensor_map("out_map", matrix_map(gemm_.out, output_address(), 16, chunk_n_));
    if (const auto& residual = gemm_.residual) {
      const Address address = input_address(gemm_.epilogue.residual_input());
      call.tensor_map("residual_map", matrix_map(*residual, address, 16, chunk_n_));
      call.flag("residual_is_batched", stride_of(*residual, 0) != 0);
    }

    const KernelCall launch = {.entry = "wgmma_persistent",
                               .grid = {min(tiles(), clusters_) * pipeline_.multicast_blocks, 1, 1},
                               .threads = share_registers(call, warpgroups(), accumulators()),
                               .shared_bytes = pipeline_.shared_bytes(),
                               .cluster = pipeline_.multicast_blocks};
    Recipe recipe = {.runs_tail = pipeline_.runs_tail};
    call.finish("wgmma_persistent.cuh", launch, recipe);
    return recipe;
  }

 private:
  int warpgroups() const { return teams_ * pipeline_.team_warpgroups; }
  int accumulators() const { return pipeline_.tiling.m * pipeline_.tiling.n / (128 * pipeline_.team_warpgroups); }
  /// Of a cluster.
  Expr tiles() const {
    return GemmTiling{pipeline_.tiling.m * pipeline_.multicast_blocks, pipeline_.tiling.n}.tiles(gemm_);
  }

  GemmProblem gemm_;
  int teams_;
  WgmmaPipeline pipeline_;
  int chunk_n_;
  int clusters_;
  int slots_ = 0;
};

KernelConfigs configs_with_teams(int teams, const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  const bool repeats_residual_row = gemm.residual && gemm.m != 1 && gemm.residual->strides[1] == 0;
  if (!suits_wgmma(gemm, target) || !gemm.results_are_aligned(std::max(16 / output_element_bytes(gemm).first, 8)) ||
      repeats_residual_row) {
    return {};
  }
  KernelConfigs configs;
  for (const PersistentShape& shape : persistent_shapes) {
    for (const int multicast_blocks : {1, 2}) {
      for (int runs_tail = 0; shape.teams == teams && runs_tail <= (gemm.tail ? 1 : 0); ++runs_tail) {
        const PersistentConfig config(gemm, shape, multicast_blocks, runs_tail == 1, target);
        if (config.fits())
          configs.push_back({config.name(), config.cycles(options), [config] { return config.recipe(); }});
      }
    }
  }
  return configs;
}

}  // namespace

KernelConfigs wgmma_pingpong_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  return configs_with_teams(2, gemm, options, target);
}

KernelConfigs wgmma_persistent_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  return configs_with_teams(1, gemm, options, target);
}

}  // namespace ingot::cuda
