#include "cuda_generate/trials.h"

#include <algorithm>
#include <map>

#include "backends/cuda/generate/generate.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/data_type.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

double tolerance_for(const Graph& graph) {
  double tolerance = 1e-5;
  for (const Node& node : graph.nodes()) {
    for (const Type& type : node.outputs) {
      if (is_half(type.element)) tolerance = std::max(tolerance, type.element == DataType::float16 ? 2e-3 : 1.6e-2);
    }
  }
  return tolerance;
}

}  // namespace

void Trials::add(const std::string& label, const Graph& graph, const std::vector<std::vector<Tensor>>& runs,
                 double tolerance) {
  const Program& program = programs_.emplace_back(lower(graph, Device::Kind::cuda));
  std::map<const Step*, std::vector<size_t>> known;
  const auto observe = [&](const Step& step, const Sizes& sizes, std::vector<Tensor> before,
                           std::vector<Tensor> after) {
    if (!known.contains(&step)) known[&step] = add_recipes(step, sizes);
    const auto is_empty = [&](const View& view) { return evaluate(product(view.shape), sizes) == 0; };
    if (std::ranges::all_of(step.outputs, is_empty)) return;
    trials_.push_back({label, &step, sizes, std::move(before), std::move(after), tolerance, known[&step]});
  };
  for (const std::vector<Tensor>& inputs : runs) {
    const std::vector<Tensor> results = run_program(program, inputs, observe);
    EXPECT_TRUE(outputs_agree(results, reference::evaluate(graph, inputs), tolerance)) << label;
  }
}

void Trials::add(const std::string& text, const std::vector<Shape>& runs) {
  const Graph graph = parse_graph(text);
  std::vector<std::vector<Tensor>> inputs;
  for (const Shape& values : runs) {
    Sizes sizes;
    for (int id = 0; id < values.size(); ++id) sizes.set(id, values[id]);
    inputs.emplace_back();
    for (const Value input : graph.inputs()) {
      inputs.back().push_back(random_tensor(input.element(), evaluate(input.shape(), sizes), input.id() + 1));
    }
  }
  add(text, graph, inputs, tolerance_for(graph));
}

void Trials::add_with(const std::string& text, const std::vector<Tensor>& inputs) {
  const Graph graph = parse_graph(text);
  add(text, graph, {inputs}, tolerance_for(graph));
}

std::vector<size_t> Trials::add_recipes(Step step, const Sizes& typical) {
  std::vector<size_t> added;
  const StepOptions options = {.typical_sizes = typical};
  Target target = cuda_target();
  for (const int count : {multiprocessors, tries_small_gpu ? 1 : multiprocessors}) {
    target.multiprocessors = count;
    for (const cuda::KernelFamily* family : {&cuda::generated_kernels, &cuda::handwritten_kernels,
                                             &cuda::linear_kernels, &cuda::cached_attention_kernels}) {
      for (const std::string& name : family->tactics(step, options, target)) {
        if (tries_best_guess_only && !added.empty()) break;
        if (std::ranges::any_of(added, [&](size_t recipe) { return tactics_[recipe] == name; })) continue;
        step.tactic.name = name;
        added.push_back(recipes_.size());
        recipes_.push_back(family->recipe(step, options, target));
        cuda::append_tail(step, options, target, recipes_.back());
        tactics_.push_back(name);
      }
    }
  }
  EXPECT_TRUE(!added.empty() || std::holds_alternative<op::Attention>(step.work)) << describe(step);
  return added;
}

bool Trials::has_tactic(const std::string& prefix) const {
  return std::ranges::any_of(tactics_, [&](const std::string& name) { return name.starts_with(prefix); });
}

bool Trials::has_source(const std::string& words) const {
  return std::ranges::any_of(recipes_,
                             [&](const auto& recipe) { return recipe.source.find(words) != std::string::npos; });
}

void Trials::check(bool prefers_wide) const {
  ASSERT_FALSE(trials_.empty());
  const HostRecipes compiled(recipes_, prefers_wide);
  for (const Trial& trial : trials_) {
    for (const size_t recipe : trial.recipes) {
      std::vector<Tensor> buffers = trial.before;
      for (const View& view : trial.step->outputs) {
        Tensor& tensor = buffers[view.buffer];
        tensor = Bytes::copy_of(Bytes::of(tensor).text()).to_tensor(tensor.type(), tensor.shape());
      }
      EXPECT_EQ(compiled.run(recipe, *trial.step, trial.sizes, buffers), 0) << trial.label;
      for (const View& view : trial.step->outputs) {
        EXPECT_TRUE(outputs_agree({&buffers[view.buffer], 1}, {&trial.after[view.buffer], 1}, trial.tolerance))
            << trial.label << "\n"
            << describe(*trial.step) << " by " << tactics_[recipe] << "\n"
            << recipes_[recipe].source;
      }
    }
  }
}

}  // namespace ingot::test
