#include "backends/cuda/tensor_core/kernel_config.h"
#include "backends/cuda/tensor_core/template_call.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

struct RecurrentProblem {
  Expr steps, batch, directions, units;
  TemplateCall call = {};
};

RecurrentProblem describe_recurrent(const Step& step, const op::Recurrent& how) {
  const View& x = step.inputs[0];
  const View& weights = step.inputs[1];
  RecurrentProblem problem = {x.shape[0], x.shape[1], x.shape[2], weights.shape[2]};
  TemplateCall& call = problem.call;
  call.type("Input", x.element).type("Weight", weights.element);
  call.constant("cell", fmt::format("Cell::{}", name_of(how.cell))).number("gates", how.gates());
  call.flag("reverses_last", how.reverses_last);
  call.flag("weights_are_constant", weights.is_constant && step.inputs[2].is_constant);
  call.size("steps", problem.steps).size("batch", problem.batch);
  call.size("directions", problem.directions).size("units", problem.units);
  for (int input = 0; const char* name : {"x", "weights", "bias", "start", "lengths"}) {
    call.pointer(name, step.inputs[input].element, input_address(input));
    ++input;
  }
  call.pointer("out", DataType::float32, output_address());
  return problem;
}

void add_recurrent_cluster(const RecurrentProblem& problem, const op::Recurrent& how, KernelConfigs& configs) {
  constexpr int max_cluster = 8;
  constexpr int64_t sm_registers = 64 << 10;
  const int64_t units = problem.units.constant().value_or(0);
  if (units == 0) return;
  // Up to four warps a block, each warp has a tensor core to itself.
  const int cluster = std::min<int64_t>(ceil_div(units, 32), max_cluster);
  const int warps = ceil_div(units, 8 * cluster);
  const int64_t registers = ceil_div(how.gates(), 2) * ceil_div(units, 32) * 8 + 60;
  if (registers > 255 || round_up(registers, 8) * round_up(warps, 4) * 32 > sm_registers) return;

  configs.push_back({"ingot/recurrent_cluster", 0, [=] {
                       TemplateCall call = problem.call;
                       call.number("cluster", cluster).number("warps", warps);
                       const int64_t state_bytes = std::max<int64_t>(cluster * warps * 8, round_up(units, 32)) * 16;
                       Recipe recipe;
                       call.finish("recurrent_cluster.cuh",
                                   {.entry = "recurrent_cluster",
                                    .grid = {ceil_div(problem.batch, 8) * problem.directions * cluster, 1, 1},
                                    .threads = warps * 32,
                                    .shared_bytes = 2 * state_bytes + 16,
                                    .cluster = cluster},
                                   recipe);
                       return recipe;
                     }});
}

Recipe recurrent_steps_recipe(const RecurrentProblem& problem, const StepOptions& options) {
  const int rows = typical(problem.batch, options) > 2 ? 8 : 2;
  TemplateCall call = problem.call;
  call.number("rows", rows).number("vector", is_multiple(problem.units, 4) ? 4 : 1).repetition("trip");
  call.pointer("scratch", DataType::float32, {Address::Of::workspace});
  const Expr blocks = ceil_div(problem.batch, rows) * problem.directions * ceil_div(problem.units, 4);
  Recipe recipe = {.workspace_bytes = 2 * problem.batch * problem.directions * problem.units * sizeof(float)};
  // With no steps, one launch still copies the states.
  call.finish("recurrent.cuh",
              {.entry = "recurrent_step", .grid = {blocks, 1, 1}, .threads = 128, .repeats = max(problem.steps, 1)},
              recipe);
  return recipe;
}

std::vector<std::string> recurrent_tactics(const Step& step, const StepOptions& options, const Target& target) {
  return names_of(recurrent_configs(step, options, target));
}

Recipe recurrent_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(recurrent_configs(step, options, target), step.tactic.name);
}

}  // namespace

KernelConfigs recurrent_configs(const Step& step, const StepOptions& options, const Target& target) {
  const auto* how = std::get_if<op::Recurrent>(&step.work);
  if (how == nullptr) return {};
  const RecurrentProblem problem = describe_recurrent(step, *how);
  KernelConfigs configs;
  if (target.architecture >= 90 && is_half(step.inputs[1].element)) add_recurrent_cluster(problem, *how, configs);
  configs.push_back({"ingot/recurrent_steps", 0, [=] { return recurrent_steps_recipe(problem, options); }});
  return configs;
}

const KernelFamily recurrent_kernels = {recurrent_tactics, recurrent_recipe};

}  // namespace ingot::cuda
