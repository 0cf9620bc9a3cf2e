#include "backends/cuda/tensor_core/joint.h"

#include "backends/cuda/generate/generate.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/text.h"
#include "plan/joint.h"

namespace ingot::cuda {
namespace {

constexpr const char* apart_tactic = "ingot/apart";

/// With the best guess among our own kernels.
Recipe default_recipe(Step part, const StepOptions& options, const Target& target) {
  const KernelFamily& family = gemm_kernels.tactics(part, options, target).empty() ? generated_kernels : gemm_kernels;
  part.tactic = {family.tactics(part, options, target).front()};
  return family.recipe(part, options, target);
}

std::vector<std::string> joint_tactics(const Step& step, const StepOptions& options, const Target& target) {
  if (!std::holds_alternative<Joint>(step.work)) return {};
  KernelConfigs chosen;
  choose_fastest(joint_configs(step, options, target), 4, chosen);
  std::vector<std::string> names = names_of(chosen);
  names.emplace_back(apart_tactic);
  return names;
}

Recipe joint_recipe(const Step& step, const StepOptions& options, const Target& target) {
  if (step.tactic.name != apart_tactic) return recipe_named(joint_configs(step, options, target), step.tactic.name);
  Recipe recipe;
  for (const Step& part : parts_of(step)) {
    append_part(default_recipe(part, options, target), fmt::format("part{}_", recipe.calls.size()), part, step, recipe);
  }
  return recipe;
}

}  // namespace

void relocate(Argument& argument, const Step& part, const Step& joint) {
  auto* map = std::get_if<TensorMap>(&argument);
  Address* address = map != nullptr ? &map->address : std::get_if<Address>(&argument);
  if (address == nullptr || address->of == Address::Of::workspace) return;
  const int operand = (address->of == Address::Of::input ? part.inputs : part.outputs)[address->operand].buffer;
  const auto inputs = static_cast<int>(joint.inputs.size());
  address->of = operand < inputs ? Address::Of::input : Address::Of::output;
  address->operand = operand < inputs ? operand : operand - inputs;
}

void append_part(Recipe of_part, const std::string& prefix, const Step& part, const Step& joint, Recipe& recipe) {
  for (KernelCall& call : of_part.calls) {
    for (Argument& argument : call.arguments) relocate(argument, part, joint);
  }
  recipe.workspace_bytes = max(recipe.workspace_bytes, of_part.workspace_bytes);
  // Two parts may call the same template, and so declare the same types.
  std::string includes, code;
  for (const std::string& line : split(of_part.source, '\n'))
    (line.starts_with("#include") ? includes : code) += line + '\n';
  of_part.source = fmt::format("{}inline namespace {} {{\n{}}}\n", includes, prefix, code);
  append_renamed(std::move(of_part), prefix, recipe);
}

KernelConfigs joint_configs(const Step& step, const StepOptions& options, const Target& target) {
  KernelConfigs configs = wgmma_chain_configs(step, options, target);
  return configs.empty() ? wgmma_statistics_configs(step, options, target) : configs;
}

const KernelFamily joint_kernels = {joint_tactics, joint_recipe};

}  // namespace ingot::cuda
