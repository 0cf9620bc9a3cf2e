#include "backends/cuda/generate/generate.h"

#include <algorithm>

#include "backends/cuda/generate/schedule.h"
#include "base/error.h"
#include "plan/fragments.h"
#include "plan/plain_kernels.h"

namespace ingot::cuda {
namespace {

constexpr const char* plain_tactic = "ingot/plain";

bool is_contraction(const Step& step) {
  return std::holds_alternative<op::MatMul>(step.work) || std::holds_alternative<op::Conv>(step.work);
}

std::vector<Schedule> schedules_for(const Problem& problem) {
  std::vector<Schedule> schedules = moments_schedules(problem);
  if (schedules.empty()) schedules = split_reduction_schedules(problem);
  std::ranges::move(single_kernel_schedules(problem), std::back_inserter(schedules));
  return schedules;
}

Recipe recipe_of(const Schedule& schedule) {
  Recipe recipe = {.source = "#include \"generated.cuh\"\n"};
  schedule.write(recipe);
  return recipe;
}

std::vector<std::string> generated_tactics(const Step& step, const StepOptions& options, const Target& target) {
  if (is_contraction(step)) return {plain_tactic};
  const auto* kernel = std::get_if<kernel::Kernel>(&step.work);
  if (kernel == nullptr) return {};
  const Problem problem(*kernel, step, options, target);
  std::vector<std::string> names;
  for (const Schedule& schedule : schedules_for(problem)) names.push_back("ingot/" + schedule.name);
  return names;
}

Recipe generated_recipe(const Step& step, const StepOptions& options, const Target& target) {
  if (is_contraction(step)) return kernel_recipe(contraction_kernel(step), step, options, target);
  const Problem problem(std::get<kernel::Kernel>(step.work), step, options, target);
  for (const Schedule& schedule : schedules_for(problem)) {
    if ("ingot/" + schedule.name == step.tactic.name) return recipe_of(schedule);
  }
  fail(Code::internal, "the tactic {} does not suit this kernel", step.tactic.name);
}

}  // namespace

const KernelFamily generated_kernels = {generated_tactics, generated_recipe};

Recipe kernel_recipe(const kernel::Kernel& kernel, const Step& step, const StepOptions& options, const Target& target) {
  const Problem problem(kernel, step, options, target);
  return recipe_of(schedules_for(problem).front());
}

void redirect(Recipe& recipe, Address::Of of, int operand, const Address& instead) {
  for (KernelCall& call : recipe.calls) {
    for (Argument& argument : call.arguments) {
      auto* address = std::get_if<Address>(&argument);
      if (address != nullptr && address->of == of && address->operand == operand) *address = instead;
    }
  }
}

void append_renamed(Recipe part, const std::string& prefix, Recipe& recipe) {
  for (KernelCall& call : part.calls) {
    part.source.insert(part.source.find(" " + call.entry + "(") + 1, prefix);
    call.entry = prefix + call.entry;
    recipe.calls.push_back(std::move(call));
  }
  recipe.source += part.source;
}

Recipe epilogue_recipe(const Step& step, const Epilogue& rest, const StepOptions& options, const Target& target) {
  Step in_place = step;
  in_place.inputs.push_back(step.outputs[0]);
  Recipe recipe = kernel_recipe(epilogue_kernel(step, rest), in_place, options, target);
  redirect(recipe, Address::Of::input, static_cast<int>(step.inputs.size()), {Address::Of::output});
  return recipe;
}

void append_tail(const Step& step, const StepOptions& options, const Target& target, Recipe& recipe) {
  if (!has_tail(step) || recipe.runs_tail) return;
  const Step tail = tail_of(step);
  Recipe second = kernel_recipe(std::get<kernel::Kernel>(tail.work), tail, options, target);
  redirect(second, Address::Of::input, static_cast<int>(step.inputs.size()), {Address::Of::output});
  append_renamed(std::move(second), "tail_", recipe);
}

}  // namespace ingot::cuda
