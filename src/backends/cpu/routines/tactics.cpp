#include "backends/cpu/routines/tactics.h"

#include <algorithm>

#include "backends/cpu/interpreter/interpreter.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/staging.h"
#include "backends/cpu/routines/winograd/winograd.h"
#include "backends/cpu/simd/depthwise.h"
#include "backends/cpu/simd/winograd.h"
#include "base/data_type.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "plan/plain_kernels.h"

namespace ingot::cpu {
namespace {

template <typename Kind>
bool is_kind(const Step& step) {
  return std::holds_alternative<Kind>(step.work);
}

bool is_contraction(const Step& step) {
  return is_kind<op::MatMul>(step) || is_kind<op::Conv>(step);
}

bool suits_gemm(const Step& step) {
  return is_contraction(step) && !(is_kind<op::Conv>(step) && std::get<op::Conv>(step.work).transposed);
}

/// The channels in each group of a Conv with fixed weights, if it has as many outputs as inputs; or else 0.
int64_t even_group_size(const Step& step) {
  if (!is_kind<op::Conv>(step) || !suits_gemm(step) || !is_fixed(step.inputs[1])) return 0;
  const Shape weights = *static_shape(step.inputs[1].shape);
  return weights[0] == weights.back() * std::get<op::Conv>(step.work).groups ? weights.back() : 0;
}

bool suits_depthwise(const Step& step) {
  const int64_t size = even_group_size(step);
  return size == 1 || (size > 1 && size < depthwise_loops().lanes && depthwise_loops().lanes % size == 0);
}

bool has_packable_weights(const Step& step) {
  return suits_gemm(step) && is_fixed(with_shared_matrix(step).inputs[1]);
}

template <Multiplier multiplier>
bool suits_dot_gemm(const Step& step) {
  if (!has_packable_weights(step) || !dot_loops().has(multiplier)) return false;
  const View& a = step.inputs[0];
  const bool has_type = takes_bf16(multiplier) ? a.element == DataType::bfloat16 : is_integer(a.element);
  return has_type && (is_kind<op::Conv>(step) || a.strides[2] == Expr(1));
}

bool suits_int8_depthwise(const Step& step) {
  return is_integer(step.inputs[0].element) && even_group_size(step) == 1;
}

/// Offered only where there is no INT8 GEMM, since fp32 accumulators are not exact for a large K.
bool suits_float_sums(const Step& step) {
  return suits_gemm(step) && !suits_dot_gemm<Multiplier::int16_pairs>(step);
}

// Guesses rank the tactics where nothing is timed. They are times, relative to that of a large GEMM.

template <int percent>
double fixed_guess(const Step& /*step*/, const Sizes& /*sizes*/) {
  return percent / 100.0;
}

/// Panels are padded to whole vectors, which wastes most of a narrow group's.
double gemm_guess(const Step& step, const Sizes& /*sizes*/) {
  const auto* conv = std::get_if<op::Conv>(&step.work);
  const int64_t channels = step.outputs[0].shape.back().constant().value_or(0);
  if (conv == nullptr || conv->groups == 1 || channels == 0) return 1;
  return std::clamp(16.0 * static_cast<double>(conv->groups) / static_cast<double>(channels), 1.0, 16.0);
}

template <int percent>
double scaled_gemm_guess(const Step& step, const Sizes& sizes) {
  return gemm_guess(step, sizes) * percent / 100;
}

/// Small groups lose less here than in any GEMM.
double depthwise_guess(const Step& step, const Sizes& /*sizes*/) {
  return even_group_size(step) <= 4 ? 0.1 : 0.9;
}

/// For patches of that shape, which each take that many multiplications for a pair of channels.
double guess_for_patches(const Step& step, const Sizes& sizes, const Shape& patch, int64_t multiplications,
                         double transforms_per_channel) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  const Shape& dilations = std::get<op::Conv>(step.work).dilations;
  const auto size_along = [&](size_t axis, int64_t if_unknown) {
    const Expr& size = step.outputs[0].shape[axis];
    return is_known(size, sizes) ? evaluate(size, sizes) : if_unknown;
  };
  auto patches = static_cast<double>(size_along(0, 1)), pixels = patches, taps = 1.0;
  for (size_t axis = 0; axis < patch.size(); ++axis) {
    const int64_t size = size_along(axis + 1, 256);
    patches *= static_cast<double>(dilations[axis] * ceil_div(ceil_div(size, dilations[axis]), patch[axis]));
    pixels *= static_cast<double>(size);
    taps *= static_cast<double>(weights[axis + 1]);
  }
  // Reading a weight from memory takes as long as this many multiply-adds with it.
  constexpr double fetch = 24;
  const double transforms =
      transforms_per_channel * (1 / static_cast<double>(weights.front()) + 1 / static_cast<double>(weights.back()));
  return (static_cast<double>(multiplications) * std::max(patches, fetch) + patches * transforms) /
         (taps * std::max(pixels, fetch));
}

/// Each filter's taps become one number for each multiplication.
size_t growth_for_patches(const Step& step, int64_t multiplications) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  return (weights.front() * weights.back() * multiplications - element_count(weights)) * sizeof(float);
}

template <int side>
double winograd_guess(const Step& step, const Sizes& sizes) {
  return guess_for_patches(step, sizes, {side - 2, side - 2}, side * side, 24 * side * side);
}

template <int side>
size_t winograd_growth(const Step& step) {
  return growth_for_patches(step, side * side);
}

double winograd_1d_guess(const Step& step, const Sizes& sizes) {
  const int64_t multiplications = winograd_1d_multiplications(*step.inputs[1].shape[1].constant());
  return guess_for_patches(step, sizes, {line_outputs}, multiplications, 12 * line_positions);
}

size_t winograd_1d_growth(const Step& step) {
  return growth_for_patches(step, winograd_1d_multiplications(*step.inputs[1].shape[1].constant()));
}

template <int64_t k_block>
std::unique_ptr<Routine> load_gemm_with_k_block(const LoadRequest& request) {
  const RequiredLayout layout =
      is_kind<op::MatMul>(request.step) ? RequiredLayout::contiguous_rows : RequiredLayout::any;
  return load_staged(request, layout, [](const LoadRequest& staged) { return load_gemm(staged, k_block); });
}

template <int side>
std::unique_ptr<Routine> load_winograd_of_side(const LoadRequest& request) {
  return load_staged(request, RequiredLayout::keeps_bfloat16_result,
                     [](const LoadRequest& staged) { return load_winograd_2d(staged, side); });
}

template <RequiredLayout layout, auto load>
std::unique_ptr<Routine> load_in(const LoadRequest& request) {
  return load_staged(request, layout, load);
}

template <Multiplier multiplier>
std::unique_ptr<Routine> load_dot_gemm_with(const LoadRequest& request) {
  return load_staged(request, RequiredLayout::keeps_bfloat16,
                     [](const LoadRequest& staged) { return load_dot_gemm(staged, multiplier); });
}

std::unique_ptr<Routine> load_float_sums(const LoadRequest& request) {
  const Step accumulators = without_epilogue(request.step);
  const auto load = load_gemm_with_k_block<gemm_k_block>;
  return finish_float_sums(request.step, load({accumulators, request.options, request.constants.first(2)}));
}

std::unique_ptr<Routine> load_fused(const LoadRequest& request) {
  return load_kernel(std::get<kernel::Kernel>(request.step.work), request.step.inputs);
}

std::unique_ptr<Routine> load_plain(const LoadRequest& request) {
  return load_kernel(contraction_kernel(request.step), request.step.inputs);
}

struct TacticRow {
  std::string_view name;
  bool (*suits)(const Step& step);
  std::unique_ptr<Routine> (*load)(const LoadRequest& request);
  double (*guess)(const Step& step, const Sizes& sizes) = fixed_guess<100>;
  size_t (*weight_growth)(const Step& step) = nullptr;
};

template <Multiplier multiplier, int percent>
constexpr TacticRow dot_gemm_row(std::string_view name) {
  return {name, suits_dot_gemm<multiplier>, load_dot_gemm_with<multiplier>, scaled_gemm_guess<percent>};
}

constexpr TacticRow tactic_table[] = {
    {"ingot/interpreter", is_kind<kernel::Kernel>, load_fused},
    {"ingot/attention", is_kind<op::Attention>, load_in<RequiredLayout::contiguous_rows, load_attention>},
    {"ingot/recurrent", is_kind<op::Recurrent>, load_recurrent},
    {"ingot/linear", suits_linear, load_linear},
    {"ingot/cached_attention", is_kind<op::CachedAttention>, load_cached_attention},
    {"ingot/scatter", is_kind<op::Scatter>, load_scatter},
    {"ingot/scan", is_kind<op::Scan>, load_scan},
    {"ingot/top_k", is_kind<op::TopK>, load_top_k},
    {"ingot/nms", is_kind<op::NonMaxSuppression>, load_nms},
    {"ingot/depthwise", suits_depthwise, load_in<RequiredLayout::keeps_bfloat16, load_depthwise>, depthwise_guess},
    {"ingot/gemm", suits_gemm, load_gemm_with_k_block<gemm_k_block>, gemm_guess},
    {"ingot/gemm_short_k", suits_gemm, load_gemm_with_k_block<gemm_k_block / 4>, scaled_gemm_guess<105>},
    {"ingot/winograd_2x2", suits_winograd_2d, load_winograd_of_side<4>, winograd_guess<4>, winograd_growth<4>},
    {"ingot/winograd_4x4", suits_winograd_2d, load_winograd_of_side<6>, winograd_guess<6>, winograd_growth<6>},
    {"ingot/winograd_1d", suits_winograd_1d, load_in<RequiredLayout::keeps_bfloat16_result, load_winograd_1d>,
     winograd_1d_guess, winograd_1d_growth},
    dot_gemm_row<Multiplier::bf16_pairs, 50>("ingot/bf16_gemm"),
    dot_gemm_row<Multiplier::amx_bf16, 15>("ingot/bf16_gemm_amx"),
    {"ingot/plain", is_contraction, load_plain, fixed_guess<100'000>},
};

constexpr TacticRow quantized_tactic_table[] = {
    {"ingot/int8_depthwise", suits_int8_depthwise, load_in<RequiredLayout::any, load_int8_depthwise>, fixed_guess<20>},
    dot_gemm_row<Multiplier::amx_int8, 10>("ingot/int8_gemm_amx"),
    dot_gemm_row<Multiplier::vnni, 25>("ingot/int8_gemm_vnni"),
    dot_gemm_row<Multiplier::sdot, 25>("ingot/int8_gemm_sdot"),
    dot_gemm_row<Multiplier::int16_pairs, 70>("ingot/int8_gemm"),
    {"ingot/float_sums", suits_float_sums, load_in<RequiredLayout::any, load_float_sums>, fixed_guess<150>},
    {"ingot/plain", is_contraction, load_plain, fixed_guess<100'000>},
};

std::span<const TacticRow> table_for(const Step& step) {
  if (is_quantized(step)) return quantized_tactic_table;
  return tactic_table;
}

const TacticRow* find_row(const Step& step, const Tactic& tactic) {
  const std::span table = table_for(step);
  const auto row = std::ranges::find(table, tactic.name, &TacticRow::name);
  return row != table.end() && row->suits(step) ? &*row : nullptr;
}

}  // namespace

std::vector<Tactic> tactics_for(const Step& step, const StepOptions& options) {
  std::vector<std::pair<double, std::string_view>> ranking;
  for (const TacticRow& row : table_for(step)) {
    if (row.suits(step)) ranking.emplace_back(row.guess(step, options.typical_sizes), row.name);
  }
  std::ranges::sort(ranking);
  std::vector<Tactic> tactics;
  for (const auto& [guess, name] : ranking) tactics.push_back({std::string(name)});
  return tactics;
}

size_t growth_of_weights(const Step& step, const Tactic& tactic) {
  const TacticRow* row = find_row(step, tactic);
  return row != nullptr && row->weight_growth != nullptr ? row->weight_growth(step) : 0;
}

std::unique_ptr<Routine> load_tactic(const LoadRequest& request) {
  if (const TacticRow* row = find_row(request.step, request.step.tactic)) return row->load(request);
  fail(Code::invalid_engine, Remedy{"build the engine again"}, "the CPU has no tactic {} for this step",
       quote(request.step.tactic.name));
}

}  // namespace ingot::cpu
