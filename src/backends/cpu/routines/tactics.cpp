#include "backends/cpu/routines/tactics.h"

#include <algorithm>

#include "backends/cpu/interpreter/interpreter.h"
#include "backends/cpu/routines/onednn.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/staging.h"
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

bool suits_depthwise(const Step& step) {
  if (!is_kind<op::Conv>(step) || !suits_gemm(step)) return false;
  const View& weights = step.inputs[1];
  return is_fixed(weights) && weights.shape.back() == Expr(1) &&
         weights.shape[0] == Expr(std::get<op::Conv>(step.work).groups);
}

bool suits_inner_product(const Step& step) {
  return is_kind<op::MatMul>(step) && is_fixed(step.inputs[1]) && step.inputs[0].shape[0] == Expr(1);
}

bool suits_library_conv(const Step& step) {
  return is_kind<op::Conv>(step) && std::get<op::Conv>(step.work).strides.size() <= 3;
}

bool has_packable_integers(const Step& step) {
  return is_integer(step.inputs[0].element) && suits_gemm(step) && is_fixed(with_shared_matrix(step).inputs[1]);
}

bool suits_int8_gemm(const Step& step) {
  const View& a = step.inputs[0];
  return has_packable_integers(step) && (is_kind<op::Conv>(step) || a.strides[2] == Expr(1));
}

bool suits_vnni_gemm(const Step& step) {
  return int8_loops().has_vnni && suits_int8_gemm(step);
}

bool suits_int8_depthwise(const Step& step) {
  return has_packable_integers(step) && suits_depthwise(step);
}

/// Offered only where there is no INT8 GEMM, since fp32 accumulators are not exact for a large K.
bool suits_float_sums(const Step& step) {
  return !suits_int8_gemm(step) && (suits_gemm(step) || suits_library_conv(step));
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
  return std::clamp(8.0 * static_cast<double>(conv->groups) / static_cast<double>(channels), 1.0, 8.0);
}

template <int percent>
double int8_gemm_guess(const Step& step, const Sizes& sizes) {
  return gemm_guess(step, sizes) * percent / 100;
}

template <int side>
double winograd_guess(const Step& step, const Sizes& sizes) {
  const Dims& dims = step.outputs[0].shape;
  if (!std::ranges::all_of(dims, [&](const Expr& size) { return is_known(size, sizes); })) return 1 - 0.1 * side;
  const Shape y = evaluate(dims, sizes);
  const auto patches = static_cast<double>(y[0] * ceil_div(y[1], side - 2) * ceil_div(y[2], side - 2));
  const auto pixels = static_cast<double>(y[0] * y[1] * y[2]);
  // Reading a weight from memory takes as long as this many multiply-adds with it.
  constexpr double fetch = 24;
  const double transforms =
      24.0 / static_cast<double>(*step.inputs[1].shape[3].constant()) + 24.0 / static_cast<double>(y[3]);
  return side * side * (std::max(patches, fetch) + patches * transforms) / (9 * std::max(pixels, fetch));
}

/// Each filter's nine taps become one number for each position of a patch.
template <int side>
size_t winograd_growth(const Step& step) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  return weights[0] * weights[3] * (side * side - 9) * sizeof(float);
}

template <int64_t k_block>
std::unique_ptr<Routine> load_gemm_with_k_block(const LoadRequest& request) {
  const RequiredLayout layout =
      is_kind<op::MatMul>(request.step) ? RequiredLayout::contiguous_rows : RequiredLayout::any;
  return load_staged(request, layout, [](const LoadRequest& staged) { return load_gemm(staged, k_block); });
}

template <int side>
std::unique_ptr<Routine> load_winograd_of_side(const LoadRequest& request) {
  return load_staged(request, RequiredLayout::any,
                     [](const LoadRequest& staged) { return load_winograd(staged, side); });
}

template <onednn::Form form>
std::unique_ptr<Routine> load_library(const LoadRequest& request) {
  const RequiredLayout layout = form == onednn::Form::matmul ? RequiredLayout::any : RequiredLayout::dense;
  return load_staged(request, layout, [](const LoadRequest& staged) { return onednn::load(staged, form); });
}

template <RequiredLayout layout, auto load>
std::unique_ptr<Routine> load_in(const LoadRequest& request) {
  return load_staged(request, layout, load);
}

template <Int8Multiplier multiplier>
std::unique_ptr<Routine> load_int8_gemm_with(const LoadRequest& request) {
  return load_staged(request, RequiredLayout::any,
                     [](const LoadRequest& staged) { return load_int8_gemm(staged, multiplier); });
}

std::unique_ptr<Routine> load_float_sums(const LoadRequest& request) {
  const Step accumulators = without_epilogue(request.step);
  const auto load =
      suits_gemm(accumulators) ? load_gemm_with_k_block<gemm_k_block> : load_library<onednn::Form::convolution>;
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

constexpr TacticRow tactic_table[] = {
    {"ingot/interpreter", is_kind<kernel::Kernel>, load_fused},
    {"ingot/attention", is_kind<op::Attention>, load_in<RequiredLayout::contiguous_rows, load_attention>},
    {"ingot/recurrent", is_kind<op::Recurrent>, load_recurrent},
    {"ingot/scatter", is_kind<op::Scatter>, load_scatter},
    {"ingot/scan", is_kind<op::Scan>, load_scan},
    {"ingot/top_k", is_kind<op::TopK>, load_top_k},
    {"ingot/nms", is_kind<op::NonMaxSuppression>, load_nms},
    {"ingot/depthwise", suits_depthwise, load_in<RequiredLayout::any, load_depthwise>, fixed_guess<90>},
    {"ingot/gemm", suits_gemm, load_gemm_with_k_block<gemm_k_block>, gemm_guess},
    {"ingot/winograd_2x2", suits_winograd, load_winograd_of_side<4>, winograd_guess<4>, winograd_growth<4>},
    {"ingot/winograd_4x4", suits_winograd, load_winograd_of_side<6>, winograd_guess<6>, winograd_growth<6>},
    {"onednn/inner_product", suits_inner_product, load_library<onednn::Form::inner_product>, fixed_guess<120>},
    {"onednn/matmul", is_kind<op::MatMul>, load_library<onednn::Form::matmul>, fixed_guess<130>},
    {"onednn/convolution", suits_library_conv, load_library<onednn::Form::convolution>, fixed_guess<200>},
    {"ingot/plain", is_contraction, load_plain, fixed_guess<100'000>},
};

constexpr TacticRow quantized_tactic_table[] = {
    {"ingot/int8_depthwise", suits_int8_depthwise, load_in<RequiredLayout::any, load_depthwise>, fixed_guess<20>},
    {"ingot/int8_gemm_vnni", suits_vnni_gemm, load_int8_gemm_with<Int8Multiplier::vnni>, int8_gemm_guess<25>},
    {"ingot/int8_gemm", suits_int8_gemm, load_int8_gemm_with<Int8Multiplier::int16_pairs>, int8_gemm_guess<80>},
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
