// cuBLASLt's tactics. Their settings are an algorithm's bytes, or empty to ask the heuristics.

#include <algorithm>
#include <cstring>

#include "backends/cuda/libraries/cublaslt_matmul.h"
#include "backends/cuda/libraries/library.h"
#include "base/error.h"
#include "base/shape.h"

namespace ingot::cuda {
namespace {

constexpr int algorithms_to_time = 12;

bool is_pointwise(const op::Conv& conv, const View& weights) {
  const auto all_are = [](const auto& values, int64_t wanted) {
    return std::ranges::all_of(values, [&](const auto& value) { return value == wanted; });
  };
  return conv.groups == 1 && conv.strides.size() <= 3 && all_are(conv.strides, 1) && all_are(conv.pads_begin, 0) &&
         all_are(conv.pads_end, 0) && all_are(std::span(weights.shape).subspan(1, conv.strides.size()), 1);
}

View as_rows_of_channels(View view) {
  view.strides = {0, pixel_pitch(view), 1};
  view.shape = {1, product(std::span(view.shape).first(view.shape.size() - 1)), view.shape.back()};
  return view;
}

/// cuBLASLt refuses rows that overlap, as broadcast ones do.
bool has_distinct_rows(const View& view) {
  const auto spans = [&](int outer, int inner) {
    return (view.shape[inner] == 1 || view.strides[inner] == 1) &&
           (view.shape[outer] == 1 || proves_at_most(view.shape[inner], view.strides[outer]));
  };
  return view.shape.size() != 3 || (view.shape[2] == 1 || view.strides[2] == 1 ? spans(1, 2) : spans(2, 1));
}

/// Without its epilogue, and with 32-bit sums as its result, laid out as split-K's partial sums are.
Step without_requantization(Step step) {
  step.work = op::MatMul{};
  step.inputs.resize(2);
  View& sums = step.outputs[0];
  sums.element = is_integer(step.inputs[0].element) ? DataType::int32 : DataType::float32;
  const Expr pitch = ceil_div(sums.shape[2], 8) * 8;
  sums.strides = {sums.shape[1] * pitch, pitch, 1};
  sums.offset = 0;
  return step;
}

/// The step as a MatMul on the same operands.
std::optional<Step> as_matmul(const Step& step) {
  Step result = step;
  if (const auto* conv = std::get_if<op::Conv>(&step.work); conv != nullptr && is_pointwise(*conv, step.inputs[1])) {
    result.work = op::MatMul{conv->epilogue};
    View& weights = result.inputs[1];
    weights.strides = {0, 1, weights.shape.back()};
    weights.shape = {1, weights.shape.back(), weights.shape.front()};
    result.inputs[0] = as_rows_of_channels(step.inputs[0]);
    result.outputs[0] = as_rows_of_channels(step.outputs[0]);
    if (conv->epilogue.has_residual()) result.inputs.back() = as_rows_of_channels(step.inputs.back());
  }
  if (!std::holds_alternative<op::MatMul>(result.work)) return std::nullopt;
  const bool k_may_be_zero = result.inputs[0].shape[2].range().min == 0;
  if (k_may_be_zero || !std::ranges::all_of(result.inputs, has_distinct_rows)) return std::nullopt;
  return is_quantized(step) ? without_requantization(std::move(result)) : result;
}

class LtLaunch final : public Launch {
 public:
  LtLaunch(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes)
      : queue_(queue), matmul_(queue.gpu(), step, options, sizes) {
    if (has_8bit_operands(step)) {
      const View& sums = step.outputs[0];
      sums_bytes_ = round_up(evaluate(sums.shape[0] * sums.strides[0], sizes) * sizeof(int32_t), 256);
    }
    choose_algorithm(step, options, sizes);
    if (workspace_bytes() > options.workspace_limit) {
      fail(Code::unsupported, "cuBLASLt's sums need more than the workspace limit");
    }
  }

  size_t workspace_bytes() const override { return sums_bytes_ + workspace_bytes_; }

  void run(const Operands& operands) override {
    Operands own = operands;
    if (sums_bytes_ > 0) {
      own.outputs = {&operands.workspace, 1};
      own.workspace = static_cast<std::byte*>(operands.workspace) + sums_bytes_;
    }
    matmul_.run(algorithm_, workspace_bytes_, own, queue_.stream());
  }

 private:
  void choose_algorithm(const Step& step, const StepOptions& options, const Sizes& sizes) {
    if (step.tactic.settings.size() == sizeof(algorithm_) && is_at_typical_sizes(step, options, sizes)) {
      std::memcpy(&algorithm_, step.tactic.settings.data(), sizeof(algorithm_));
      workspace_bytes_ = matmul_.workspace_bytes(algorithm_);
      return;
    }
    const auto suggested = matmul_.suggest(1);
    if (suggested.empty()) check(CUBLAS_STATUS_NOT_SUPPORTED, "multiply matrices of these sizes");
    algorithm_ = suggested.front().algo;
    workspace_bytes_ = suggested.front().workspaceSize;
  }

  const StreamQueue& queue_;
  LtMatmul matmul_;
  cublasLtMatmulAlgo_t algorithm_ = {};
  size_t workspace_bytes_ = 0;
  size_t sums_bytes_ = 0;  // Of 8-bit operands, at the start of the workspace.
};

std::string algorithm_name(const cublasLtMatmulAlgo_t& algorithm) {
  const auto setting = [&](cublasLtMatmulAlgoConfigAttributes_t attribute, auto value) {
    size_t written = 0;
    cublaslt().cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof(value), &written);
    return value;
  };
  return fmt::format("cublaslt/algo{}_tile{}_stages{}_split{}_cluster{}_option{}", setting(CUBLASLT_ALGO_CONFIG_ID, 0),
                     setting(CUBLASLT_ALGO_CONFIG_TILE_ID, 0), setting(CUBLASLT_ALGO_CONFIG_STAGES_ID, 0),
                     setting(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 0),
                     setting(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, uint16_t{0}),
                     setting(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 0));
}

/// The trip of the sums through memory is worth trying only where Ingot's kernels lack the newest instructions.
bool competes_in_8_bits(const Step& step, const StepOptions& options, int architecture) {
  const DataType operand = step.inputs[0].element;
  const bool has_types = operand == DataType::int8 || (operand == DataType::float8e4m3fn && allows_tf32(step, options));
  return architecture != 90 && has_types;
}

std::vector<Tactic> cublaslt_candidates(StreamQueue& queue, const Step& step, const StepOptions& options) {
  const std::optional<Step> product = as_matmul(step);
  if (!product || (is_quantized(step) && !competes_in_8_bits(step, options, queue.gpu().hardware().architecture))) {
    return {};
  }
  const LtMatmul matmul(queue.gpu(), *product, options, options.typical_sizes);
  std::vector<Tactic> tactics;
  for (const cublasLtMatmulHeuristicResult_t& result : matmul.suggest(algorithms_to_time)) {
    Tactic tactic{algorithm_name(result.algo), {reinterpret_cast<const char*>(&result.algo), sizeof(result.algo)}};
    if (std::ranges::count(tactics, tactic.name, &Tactic::name) == 0) tactics.push_back(std::move(tactic));
  }
  return tactics;
}

}  // namespace

const Library cublaslt_library = {
    .name = "cublaslt",
    .title = "cuBLASLt",
    .info = []() -> const LibraryInfo& { return cublaslt().info; },
    .start = [](const Gpu& gpu) { cublaslt_handle(gpu); },
    .default_tactic =
        [](const Step& step) {
          return !is_quantized(step) && as_matmul(step) ? std::optional(Tactic{"cublaslt/heuristic"}) : std::nullopt;
        },
    .candidates = cublaslt_candidates,
    .remaining_epilogue = [](const Step& step) { return split_for_cublaslt(epilogue_of(step)).rest; },
    .load = [](const Step& step, const StepOptions& options) -> std::unique_ptr<Routine> {
      return std::make_unique<LibraryRoutine<LtLaunch>>(*as_matmul(step), options);
    },
};

}  // namespace ingot::cuda
