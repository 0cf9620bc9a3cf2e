#include "backends/cuda/tactics.h"

#include <algorithm>

#include "backends/cuda/device/recipe_routine.h"
#include "backends/cuda/driver/nvrtc.h"
#include "backends/cuda/generate/generate.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/error.h"
#include "base/text.h"
#include "plan/fragments.h"

namespace ingot::cuda {
namespace {

// Both in order of preference.
constexpr const Library* libraries[] = {&cublaslt_library, &cudnn_library};
constexpr const KernelFamily* families[] = {
    &attention_kernels,        &gemm_kernels,  &recurrent_kernels,   &linear_kernels,
    &cached_attention_kernels, &joint_kernels, &handwritten_kernels, &generated_kernels};

bool is_installed(const Library& library, const Target& target) {
  return target.libraries.find(library.title) != std::string::npos;
}

/// The part of the GPU that one context's kernels are sized for.
Target share_of(Target target, const StepOptions& options) {
  target.multiprocessors = std::max(target.multiprocessors / options.streams, 2);
  return target;
}

void add_own_tactics(std::vector<Tactic>& tactics, const Step& step, const StepOptions& options, const Target& target) {
  for (const KernelFamily* family : families) {
    for (std::string& name : family->tactics(step, options, share_of(target, options)))
      tactics.push_back({std::move(name)});
  }
}

const Library* library_of(const Tactic& tactic) {
  const auto* found = std::ranges::find_if(
      libraries, [&](const Library* library) { return tactic.name.starts_with(std::string(library->name) + "/"); });
  return found == std::end(libraries) ? nullptr : *found;
}

/// What follows a library's kernel: the check for overflow, and the rest of the epilogue.
std::optional<Recipe> finishing_recipe(const Step& step, const Epilogue& rest, const StepOptions& options,
                                       const Target& target) {
  Recipe recipe = checks_overflow(step) ? overflow_scan_recipe(step, rest) : Recipe();
  if (!rest.is_empty()) append_renamed(epilogue_recipe(step, rest, options, target), "", recipe);
  return recipe.calls.empty() ? std::nullopt : std::optional(recipe);
}

std::optional<Recipe> layer_recipe(const Step& step, const StepOptions& options, const Target& target) {
  if (const Library* library = library_of(step.tactic)) {
    if (is_quantized(step)) return quantized_sums_recipe(step);
    return finishing_recipe(step, library->remaining_epilogue(without_tail(step)), options, target);
  }
  for (const KernelFamily* family : families) {
    if (std::ranges::count(family->tactics(step, options, share_of(target, options)), step.tactic.name) > 0) {
      return family->recipe(step, options, share_of(target, options));
    }
  }
  fail(Code::unsupported, Remedy{"build the engine again"}, "the tactic {} does not suit this step",
       quote(step.tactic.name));
}

/// The kernels of ours that `step.tactic` runs: all of the step, or what a library leaves of it.
std::optional<Recipe> recipe_of(const Step& step, const StepOptions& options, const Target& target) {
  Recipe recipe = layer_recipe(step, options, target).value_or(Recipe());
  append_tail(step, options, target, recipe);
  return recipe.calls.empty() ? std::nullopt : std::optional(recipe);
}

/// The Hopper tactics whose grids fit one stream's share of the SMs, or else the first Hopper tactic. Candidates are
/// timed on an idle GPU, where one that takes more than its share would always win.
std::vector<Tactic> tactics_within_share(Step step, const StepOptions& options, const Target& target) {
  std::vector<Tactic> tactics;
  add_own_tactics(tactics, step, options, target);
  if (tactics.empty() || !is_for_hopper(tactics.front())) return {};
  const Tactic best_guess = tactics.front();
  std::erase_if(tactics, [&](const Tactic& tactic) {
    if (!is_for_hopper(tactic)) return true;
    step.tactic = tactic;
    const Expr blocks = product(recipe_of(step, options, target)->calls.front().grid);
    return evaluate(blocks, options.typical_sizes) > share_of(target, options).multiprocessors;
  });
  return tactics.empty() ? std::vector{best_guess} : tactics;
}

/// A library's launch, then the rest of the epilogue in place.
class FinishedLaunch final : public Launch {
 public:
  FinishedLaunch(std::unique_ptr<Launch> main, std::unique_ptr<Launch> finish)
      : main_(std::move(main)), finish_(std::move(finish)) {}

  size_t workspace_bytes() const override { return std::max(main_->workspace_bytes(), finish_->workspace_bytes()); }

  void run(const Operands& operands) override {
    main_->run(operands);
    finish_->run(operands);
  }

 private:
  std::unique_ptr<Launch> main_;
  std::unique_ptr<Launch> finish_;
};

class FinishedRoutine final : public Routine {
 public:
  FinishedRoutine(std::unique_ptr<Routine> main, std::unique_ptr<Routine> finish)
      : main_(std::move(main)), finish_(std::move(finish)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<FinishedLaunch>(main_->prepare(queue, sizes), finish_->prepare(queue, sizes));
  }

 private:
  std::unique_ptr<Routine> main_;
  std::unique_ptr<Routine> finish_;
};

/// A library's routine, and for the sizes that the library refuses a kernel of ours, compiled when first needed.
class RoutineWithFallback final : public Routine {
 public:
  RoutineWithFallback(std::unique_ptr<Routine> theirs, Gpu& gpu, Step step, StepOptions options, Target target)
      : theirs_(std::move(theirs)),
        gpu_(gpu),
        step_(std::move(step)),
        options_(std::move(options)),
        target_(std::move(target)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    try {
      return theirs_->prepare(queue, sizes);
    } catch (const Error& error) {
      // The tuner must see a candidate's refusal, or it would time our kernel under the library's name.
      const bool is_tuned_choice = !step_.tactic.settings.empty() && is_at_typical_sizes(step_, options_, sizes);
      if (error.code() != Code::device_unavailable && (error.code() != Code::unsupported || is_tuned_choice)) throw;
    }
    return ours().prepare(queue, sizes);
  }

 private:
  const Routine& ours() const {
    const std::lock_guard lock(mutex_);
    if (!ours_) {
      std::vector<Tactic> tactics;
      add_own_tactics(tactics, step_, options_, target_);
      Step step = step_;
      step.tactic = tactics.front();
      step.code = compile_tactic(step, options_, target_);
      ours_ = load_tactic(gpu_, step, options_, target_);
    }
    return *ours_;
  }

  std::unique_ptr<Routine> theirs_;
  Gpu& gpu_;
  Step step_;
  StepOptions options_;
  Target target_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Routine> ours_;
};

}  // namespace

std::span<const Library* const> optional_libraries() {
  return libraries;
}

std::vector<Tactic> default_tactics(const Step& step, const StepOptions& options, const Target& target) {
  std::vector<Tactic> tactics;
  for (const Library* library : libraries) {
    // A library that has started keeps an exclusive GPU for good, and calibration runs on defaults before tuning.
    if (!is_installed(*library, target) || uses_exclusive_gpu()) continue;
    if (std::optional<Tactic> tactic = library->default_tactic(without_tail(step)))
      tactics.push_back(*std::move(tactic));
  }
  add_own_tactics(tactics, step, options, target);
  std::ranges::stable_partition(tactics, usually_wins);
  return tactics;
}

std::vector<Tactic> candidate_tactics(StreamQueue& queue, const Step& step, const StepOptions& options,
                                      const Target& target) {
  std::vector<Tactic> tactics;
  if (options.streams > 1) tactics = tactics_within_share(step, options, target);
  if (!tactics.empty()) return tactics;
  for (const Library* library : libraries) {
    if (!is_installed(*library, target) || failure_to_start(*library, queue.gpu())) continue;
    std::ranges::move(library->candidates(queue, without_tail(step), options), std::back_inserter(tactics));
  }
  add_own_tactics(tactics, step, options, target);
  return tactics;
}

std::string source_of_tactic(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<Recipe> recipe = recipe_of(step, options, target);
  return recipe ? recipe->source : "";
}

Bytes compile_tactic(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<Recipe> recipe = recipe_of(step, options, target);
  return recipe ? compile_cubin(recipe->source, target.architecture) : Bytes();
}

std::unique_ptr<Routine> load_tactic(Gpu& gpu, const Step& step, const StepOptions& options, const Target& target) {
  std::optional<Recipe> recipe = recipe_of(step, options, target);
  std::unique_ptr<Routine> ours = recipe ? load_recipe(gpu, std::move(*recipe), step.code) : nullptr;
  const Library* library = library_of(step.tactic);
  if (library == nullptr) return ours;
  std::unique_ptr<Routine> theirs = library->load(without_tail(step), options);
  if (ours) theirs = std::make_unique<FinishedRoutine>(std::move(theirs), std::move(ours));
  return std::make_unique<RoutineWithFallback>(std::move(theirs), gpu, step, options, target);
}

}  // namespace ingot::cuda
