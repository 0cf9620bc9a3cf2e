#include <algorithm>
#include <numeric>

#include "backends/cuda/tensor_core/joint.h"
#include "backends/cuda/tensor_core/wgmma.h"
#include "plan/joint.h"

namespace ingot::cuda {
namespace {

constexpr int slot_row_bytes = 128;

/// A part of the step, as a GEMM.
struct Layer {
  const Step* part;
  GemmProblem gemm;

  int result_bytes() const { return static_cast<int>(size_of(gemm.out.element)); }
  int result_buffer() const { return part->outputs[0].buffer; }
};

/// The roles of kernels/hopper/wgmma_chain.cuh. Where there is no `side` or no `next`, `main` stands in.
struct Chain {
  Layer side, main, next;

  bool has_side() const { return side.part != main.part; }
  bool has_next() const { return next.part != main.part; }
};

/// Whether it multiplies one pixel or row at a time, and TMA can move all its operands.
bool suits_chain(const GemmProblem& gemm, const Target& target) {
  const bool residual_suits = !gemm.residual || (size_of(gemm.residual->element) == size_of(gemm.out.element) &&
                                                 gemm.residual->strides[1] != 0);
  return suits_wgmma(gemm, target) && gemm.batches == 1 && gemm.k == gemm.channels() && gemm.n.is_constant() &&
         gemm.element_bytes() <= 2 && size_of(gemm.out.element) <= 2 && residual_suits &&
         gemm.results_are_aligned(16 / static_cast<int>(size_of(gemm.out.element)));
}

bool is_same_matrix(const View& a, const View& b) {
  return a.buffer == b.buffer && a.shape == b.shape && a.strides[1] == b.strides[1];
}

std::optional<Chain> find_chain(const Step& joint, const StepOptions& options, const Target& target) {
  std::vector<Layer> layers;
  for (const Step& part : parts_of(joint)) {
    std::optional<GemmProblem> gemm = as_gemm(part);
    if (gemm) gemm->may_round = allows_tf32(part, options);
    if (!gemm || !suits_chain(*gemm, target)) return std::nullopt;
    layers.push_back({&part, std::move(*gemm)});
  }
  const auto first_output = static_cast<int>(joint.inputs.size());
  const bool has_side = layers[1].gemm.residual && is_same_matrix(*layers[1].gemm.residual, layers[0].gemm.out);
  const Chain chain = {layers[0], layers[has_side ? 1 : 0], layers.back()};
  const GemmProblem& next = chain.next.gemm;
  if (has_side && (chain.side.gemm.residual || !is_scratch(joint, 0))) return std::nullopt;
  if (chain.has_next() && (next.is_convolution || !is_same_matrix(next.a, chain.main.gemm.out))) return std::nullopt;

  // Nothing else may pass from one layer to another.
  size_t passed = 0;
  for (const Layer& layer : layers) {
    passed += std::ranges::count_if(layer.part->inputs, [&](const View& view) { return view.buffer >= first_output; });
  }
  const size_t links = (has_side ? 1 : 0) + (chain.has_next() ? 1 : 0);
  return passed == links && layers.size() == links + 1 ? std::optional(chain) : std::nullopt;
}

class ChainConfig {
 public:
  ChainConfig(const Step& joint, Chain chain, int warpgroups, int a_stages, const Target& target)
      : joint_(joint),
        chain_(std::move(chain)),
        warpgroups_(warpgroups),
        multiprocessors_(target.multiprocessors),
        a_stages_(a_stages),
        stage_bytes_(tile_m() * slot_row_bytes) {
    const int chunk_n = slot_row_bytes / chain_.main.result_bytes();
    if (chain_.has_side()) place(chain_.side, chunk_n, chunk_n);
    place(chain_.main, chunk_n, chunk_n);
    if (chain_.has_next()) {
      const int next_chunk_n = slot_row_bytes / chain_.next.result_bytes();
      const auto tile_n = static_cast<int>(round_up(chain_.next.gemm.n.offset(), next_chunk_n / 4));
      place(chain_.next, tile_n, std::gcd(tile_n, next_chunk_n));
    }
    const int64_t room = target.shared_bytes - WgmmaPipeline::barrier_bytes - column_param_bytes_;
    stages_ = std::min<int64_t>((room - a_stages_ * a_stage_bytes_) / stage_bytes_, 8);
  }

  bool fits() const {
    return stages_ >= 2 && placements_.back().pipeline.tiling.n <= 256 &&
           accumulators() <= (warpgroups_ == 2 ? 192 : 112);
  }
  std::string name() const { return fmt::format("ingot/wgmma_chain_{}x{}", tile_m(), a_stages_); }

  /// Deep rings and many warps hide more.
  double cycles(const StepOptions& options) const {
    const double rows = ceil_div(typical(tiles(), options), multiprocessors_) * tile_m();
    return rows * (1 + 1.0 / stages_ + 0.1 / a_stages_ + 1.0 / warpgroups_);
  }

  Recipe recipe() const {
    const int64_t column_params_at = a_stages_ * a_stage_bytes_ + stages_ * stage_bytes_;
    const int64_t barriers_at = column_params_at + column_param_bytes_;
    TemplateCall call;
    for (const auto& [name, layer] :
         {std::pair("side", &chain_.side), std::pair("main", &chain_.main), std::pair("next", &chain_.next)}) {
      call.nest(name, describe(*layer, column_params_at),
                [&, part = layer->part](Argument& argument) { relocate(argument, *part, joint_); });
    }
    call.flag("has_side", chain_.has_side()).flag("has_next", chain_.has_next());
    call.number("tile_m", tile_m()).size("tiles", tiles()).number("barriers_at", barriers_at);
    call.number("a_stages", a_stages_).number("a_stage_bytes", a_stage_bytes_);
    call.number("stages", stages_).number("stage_bytes", stage_bytes_);
    Recipe recipe;
    const int threads = share_registers(call, warpgroups_, accumulators());
    call.finish(
        "wgmma_chain.cuh",
        {"wgmma_chain", {min(tiles(), multiprocessors_), 1, 1}, threads, barriers_at + WgmmaPipeline::barrier_bytes},
        recipe);
    return recipe;
  }

 private:
  /// A layer's tiling, and where its operands lie: in a stage of either ring, and among the column params.
  struct Placement {
    const Step* part;
    WgmmaPipeline pipeline;
    int chunk_n;
    int64_t a_at, b_at, column_params_at;
  };

  int tile_m() const { return warpgroups_ * 64; }
  Expr tiles() const { return ceil_div(chain_.main.gemm.m, tile_m()); }
  bool is_next(const Layer& layer) const { return chain_.has_next() && layer.part == chain_.next.part; }
  int accumulators() const {
    return (slot_row_bytes / chain_.main.result_bytes() +
            (chain_.has_next() ? placements_.back().pipeline.tiling.n : 0)) /
           2;
  }

  void place(const Layer& layer, int tile_n, int chunk_n) {
    WgmmaPipeline pipeline(layer.gemm, tile_m(), tile_n, warpgroups_);
    if (is_next(layer)) {
      pipeline.k_bytes = slot_row_bytes;
      pipeline.tiling.k = slot_row_bytes / layer.gemm.element_bytes();
      pipeline.k_tiles = 1;
    }
    placements_.push_back(
        {layer.part, pipeline, chunk_n, is_next(layer) ? 0 : a_stage_bytes_, stage_bytes_, column_param_bytes_});
    if (!is_next(layer)) a_stage_bytes_ += pipeline.k_tiles * tile_m() * pipeline.k_bytes;
    stage_bytes_ += pipeline.k_tiles * tile_n * pipeline.k_bytes;
    column_param_bytes_ += round_up(layer.gemm.n.offset(), chunk_n) * column_param_bytes(layer.gemm);
  }

  TemplateCall describe(const Layer& layer, int64_t column_params_at) const {
    const Placement& placed = *std::ranges::find(placements_, layer.part, &Placement::part);
    const GemmProblem& gemm = layer.gemm;
    const bool loads_residual = gemm.residual && gemm.residual->buffer < std::ssize(joint_.inputs);
    TemplateCall call = placed.pipeline.describe(gemm);
    call.number("chunk_n", placed.chunk_n).number("a_at", placed.a_at).number("b_at", placed.b_at);
    call.number("column_params_at", column_params_at + placed.column_params_at).flag("loads_residual", loads_residual);
    call.flag("stores_result", !is_scratch(joint_, layer.result_buffer() - static_cast<int>(joint_.inputs.size())));
    call.tensor_map("out_map", matrix_map(gemm.out, output_address(), 16, placed.chunk_n));
    if (loads_residual) {
      call.tensor_map("residual_map", matrix_map(*gemm.residual, input_address(gemm.epilogue.residual_input()),
                                                 min(gemm.m, tile_m()), placed.chunk_n));
    }
    return call;
  }

  const Step& joint_;
  Chain chain_;
  int warpgroups_;
  int multiprocessors_;
  int a_stages_;
  int64_t stage_bytes_;
  int64_t a_stage_bytes_ = 0, column_param_bytes_ = 0, stages_ = 0;
  std::vector<Placement> placements_;
};

}  // namespace

KernelConfigs wgmma_chain_configs(const Step& joint, const StepOptions& options, const Target& target) {
  const std::optional<Chain> chain = find_chain(joint, options, target);
  // A block takes whole rows, so with few of them most of the GPU would idle.
  if (!chain || typical(chain->main.gemm.m, options) < 64 * target.multiprocessors) return {};
  KernelConfigs configs;
  for (const int warpgroups : {2, 3}) {
    for (const int a_stages : {1, 2}) {
      const ChainConfig config(joint, *chain, warpgroups, a_stages, target);
      if (config.fits())
        configs.push_back({config.name(), config.cycles(options), [config] { return config.recipe(); }});
    }
  }
  return configs;
}

}  // namespace ingot::cuda
