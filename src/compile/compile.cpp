#include "compile/compile.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "compile/dump.h"
#include "compile/fastest_precision.h"
#include "compile/optimize.h"
#include "compile/precision_notes.h"
#include "lower/lower.h"
#include "plan/text.h"
#include "precision/ranges.h"
#include "tune/joints.h"

namespace ingot {
namespace {

constexpr int first_architecture_with_fp8 = 89;

/// Takes the graph, so that the weights that lowering has replaced are freed before tuning.
Program optimize_and_lower(Graph graph, const passes::Options& options, passes::PrecisionLog& log) {
  options.reporter.progress("optimising", 0, 2);
  graph = passes::optimize(std::move(graph), options, log);
  Program program;
  run_cancellable(options.reporter, {"optimising", 1, 2}, [&] { program = lower(graph, options.device); });
  add_precision_notes(program, log, options.precision);
  passes::dump("99_plan.txt", [&] { return to_string(program, true); });
  options.reporter.progress("optimising", 2, 2);
  return program;
}

void report_waits(const Program& program, const Reporter& reporter) {
  for (const Step& step : program.steps) {
    const auto* branch = std::get_if<Branch>(&step.work);
    const auto* repeat = std::get_if<Repeat>(&step.work);
    if (branch == nullptr && repeat == nullptr && !std::holds_alternative<op::ReadSize>(step.work)) continue;
    const std::string place = step.origin.nodes().empty() ? "an unnamed step" : step.origin.text();
    reporter.verbose("waits for the device: {} at {}", kind_of(step), place);
    if (branch != nullptr) {
      report_waits(*branch->then_program, reporter);
      report_waits(*branch->else_program, reporter);
    }
    if (repeat != nullptr) report_waits(*repeat->body, reporter);
  }
}

void report_quantized(const Program& program, const Reporter& reporter) {
  const auto is_layer = [](const Step& step) { return epilogue_in(step.work) != nullptr; };
  reporter.info("{} of {} convolutions and GEMMs run in 8 bits",
                std::ranges::count_if(program.steps, has_8bit_operands),
                std::ranges::count_if(program.steps, is_layer));
}

/// Why the precision would only slow the target down, if it would.
std::optional<std::string_view> obstacle_to(Precision precision, const Target& target) {
  if (target.kind != Device::Kind::cpu || passes::emulates_half()) return std::nullopt;
  if (precision == Precision::fp16) return "a CPU has no fast fp16 arithmetic";
  const auto has = [&](std::string_view instructions) { return target.name.find(instructions) != std::string::npos; };
  if (precision == Precision::bf16 && !has("BF16")) return "this CPU has no AVX-512 BF16";
  if (precision == Precision::int8 && !has("AVX") && !has("DotProd"))
    return "this CPU has neither AVX2 nor Arm's dot products";
  return std::nullopt;
}

}  // namespace

bool has_fp8(const Target& target) {
  return target.kind == Device::Kind::cuda && target.architecture >= first_architecture_with_fp8;
}

Precision precision_on(const Target& target, Precision asked, const Reporter& reporter) {
  const auto obstacle = obstacle_to(asked, target);
  if (obstacle) reporter.info("{}, so here the engine computes in fp32", *obstacle);
  return obstacle ? Precision::fp32 : asked;
}

passes::LayerSettings layer_settings_for(const onnx::Model& model, const BuildOptions& options,
                                         const calibration::Ranges& ranges, const Target& target) {
  passes::LayerSettings layers = calibration::describe_layers(model, options, ranges);
  layers.has_fp8 = has_fp8(target);
  return layers;
}

Plan compile(Imported model, const BuildOptions& options, const Target& target, const Reporter& reporter,
             passes::LayerSettings layers, const Plan* earlier) {
  if (options.precision == Precision::fp8 && !layers.has_fp8) {
    reporter.warning("FP8 needs a GPU of sm_89 or later, so here the engine computes in {}",
                     target.kind == Device::Kind::cpu ? "fp32" : "fp16");
  }
  const Precision precision = layers.simulates ? options.precision : precision_on(target, options.precision, reporter);
  if (options.streams < 1) fail(Code::invalid_argument, "the number of streams is {}, not at least 1", options.streams);
  const auto start = std::chrono::steady_clock::now();
  const bool allow_tf32 = options.precision != Precision::fp32;
  const auto make_plan = [&](Graph graph, const FloatLayers& float_layers) {
    Plan plan = {target, {model.typical_sizes, allow_tf32, options.workspace_limit, options.streams}, {}};
    passes::Options how = {target.kind, precision, reporter, {}, layers, options.weights};
    how.layers.float_layers.insert(float_layers.begin(), float_layers.end());
    passes::PrecisionLog log;
    plan.main = optimize_and_lower(std::move(graph), how, log);
    plan.stores_half = log.stores_half;
    plan.switches = std::move(log.switches);
    if (float_layers.empty()) report_waits(plan.main, reporter);
    if (earlier != nullptr) {
      join_as_in(*earlier, plan);
      reuse_tactics(plan, *earlier);
    }
    assign_tactics(plan, backend_for(target.kind), float_layers.empty() ? options : with_time_left(options, start),
                   reporter);
    return plan;
  };
  const auto make_from_copy = [&](const FloatLayers& float_layers) { return make_plan(model.graph, float_layers); };
  const bool has_choice = passes::is_quantized(options.precision) && !layers.input_ranges.empty() &&
                          target.kind == Device::Kind::cuda && options.time_limit != 0;
  Plan plan = has_choice ? fastest_precision(make_from_copy({}), make_from_copy, reporter)
                         : make_plan(std::move(model.graph), {});
  if (passes::is_quantized(options.precision)) report_quantized(plan.main, reporter);
  // A CPU has no joint kernels. Its tactics each pack their own copy of the weights, and depend less on the sizes.
  if (target.kind == Device::Kind::cuda && options.time_limit != 0) {
    Backend& backend = backend_for(target.kind);
    join_steps(plan, backend, options,
               [&](Plan& joints) { assign_tactics(joints, backend, with_time_left(options, start), reporter); });
    tune_across_range(plan, backend, with_time_left(options, start), reporter);
  }
  return plan;
}

}  // namespace ingot
