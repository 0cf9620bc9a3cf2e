#include "tune/joints.h"

#include <algorithm>
#include <set>

#include "plan/archive/archive.h"
#include "plan/joint.h"
#include "tune/jobs.h"

namespace ingot {
namespace {

/// Longer runs are tried first.
constexpr size_t run_lengths[] = {3, 2};

/// Runs of a program's steps, as the Joints that might replace them.
struct Runs {
  Plan joints;
  std::vector<size_t> firsts = {};  ///< Where each starts in the program.
};

Runs find_runs(const Plan& plan, size_t length, const std::function<bool(const Step& joint)>& is_wanted) {
  std::vector<int> reads(plan.main.buffers.size());
  for (const Step& step : plan.main.steps) {
    for (const View& view : step.inputs) ++reads[view.buffer];
  }
  Runs runs = {{plan.target, plan.options, {}}};
  for (size_t first = 0; first < plan.main.steps.size(); ++first) {
    std::optional<Step> joint = as_joint(plan.main, first, length, reads);
    if (!joint || !is_wanted(*joint)) continue;
    runs.joints.main.steps.push_back(std::move(*joint));
    runs.firsts.push_back(first);
  }
  return runs;
}

/// Of overlapping runs, the first wins.
void replace_runs(std::vector<Step>& steps, Runs runs,
                  const std::function<bool(const Step& joint, std::span<const Step> parts)>& is_better) {
  size_t end = 0;
  size_t removed = 0;
  for (size_t run = 0; run < runs.firsts.size(); ++run) {
    if (runs.firsts[run] < end) continue;
    Step& joint = runs.joints.main.steps[run];
    const size_t length = parts_of(joint).size();
    const auto parts = steps.begin() + static_cast<ptrdiff_t>(runs.firsts[run] - removed);
    if (!is_better(joint, {parts, length})) continue;
    *parts = std::move(joint);
    steps.erase(parts + 1, parts + static_cast<ptrdiff_t>(length));
    end = runs.firsts[run] + length;
    removed += length - 1;
  }
}

}  // namespace

void join_steps(Plan& plan, Backend& backend, const BuildOptions& options, const TuneSteps& tune_steps) {
  const auto tactics_of = [&](const Step& step) { return backend.defaults(step, plan.options, plan.target); };
  const auto has_excluded = [&](const Step& step) {
    return std::ranges::any_of(tactics_of(step),
                               [&](const Tactic& tactic) { return is_excluded(tactic, options.exclude_tactics); });
  };
  // The plain tactic of a Joint runs its parts' default tactics, whatever is excluded.
  const auto is_worth_trying = [&](const Step& joint) {
    return tactics_of(joint).size() > 1 && !has_excluded(joint) && std::ranges::none_of(parts_of(joint), has_excluded);
  };
  // The tuner has compared it with the parts' default tactics, but their tuned ones may be faster still.
  const auto is_faster = [&](const Step& joint, std::span<const Step> parts) {
    if (joint.tuned_ms == 0 || joint.tactic == tactics_of(joint).back()) return false;
    double apart_ms = 0;
    for (const Step& part : parts) {
      if (part.tuned_ms == 0) return true;
      apart_ms += part.tuned_ms;
    }
    return joint.tuned_ms < apart_ms;
  };
  for (const size_t length : run_lengths) {
    Runs runs = find_runs(plan, length, is_worth_trying);
    if (runs.firsts.empty()) continue;
    tune_steps(runs.joints);
    replace_runs(plan.main.steps, std::move(runs), is_faster);
  }
}

void join_as_in(const Plan& earlier, Plan& plan) {
  std::set<std::string> keys;
  for (const Step& step : earlier.main.steps) {
    if (std::holds_alternative<Joint>(step.work)) keys.insert(step_key(step, earlier.options));
  }
  if (keys.empty()) return;
  const auto is_known = [&](const Step& joint) { return keys.contains(step_key(joint, plan.options)); };
  for (const size_t length : run_lengths) {
    replace_runs(plan.main.steps, find_runs(plan, length, is_known), [](const Step&, auto) { return true; });
  }
}

}  // namespace ingot
