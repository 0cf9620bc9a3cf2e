#include "tune/joints.h"

#include <algorithm>

#include "plan/joint.h"
#include "tune/jobs.h"

namespace ingot {
namespace {

constexpr size_t most_parts = 3;

class Joiner {
 public:
  Joiner(Plan& plan, Backend& backend, const BuildOptions& options, size_t count)
      : plan_(plan), backend_(backend), options_(options), count_(count), trials_{plan.target, plan.options, {}} {
    std::vector<int> reads(plan.main.buffers.size());
    for (const Step& step : plan.main.steps) {
      for (const View& view : step.inputs) ++reads[view.buffer];
    }
    for (size_t first = 0; first < plan.main.steps.size(); ++first) {
      std::optional<Step> joint = as_joint(plan.main, first, count, reads);
      if (!joint || !is_worth_trying(*joint)) continue;
      trials_.main.steps.push_back(std::move(*joint));
      firsts_.push_back(first);
    }
  }

  Plan& trials() { return trials_; }

  /// Of overlapping runs, the first wins.
  void replace_slower_runs() {
    std::vector<Step>& steps = plan_.main.steps;
    size_t end = 0;
    size_t removed = 0;
    for (size_t trial = 0; trial < firsts_.size(); ++trial) {
      const auto parts = steps.begin() + static_cast<ptrdiff_t>(firsts_[trial] - removed);
      if (firsts_[trial] < end || !beats(trials_.main.steps[trial], {parts, count_})) continue;
      *parts = std::move(trials_.main.steps[trial]);
      steps.erase(parts + 1, parts + static_cast<ptrdiff_t>(count_));
      end = firsts_[trial] + count_;
      removed += count_ - 1;
    }
  }

 private:
  std::vector<Tactic> tactics_of(const Step& step) const {
    return backend_.defaults(step, plan_.options, plan_.target);
  }

  /// The plain tactic of a Joint runs its parts' default tactics, whatever is excluded.
  bool is_worth_trying(const Step& joint) const {
    const auto has_excluded = [&](const Step& step) {
      return std::ranges::any_of(tactics_of(step),
                                 [&](const Tactic& tactic) { return is_excluded(tactic, options_.exclude_tactics); });
    };
    return tactics_of(joint).size() > 1 && !has_excluded(joint) && std::ranges::none_of(parts_of(joint), has_excluded);
  }

  /// The tuner has compared it with the parts' default tactics, but their tuned ones may be faster still.
  bool beats(const Step& joint, std::span<const Step> parts) const {
    if (joint.tuned_ms == 0 || joint.tactic == tactics_of(joint).back()) return false;
    double apart_ms = 0;
    for (const Step& part : parts) {
      if (part.tuned_ms == 0) return true;
      apart_ms += part.tuned_ms;
    }
    return joint.tuned_ms < apart_ms;
  }

  Plan& plan_;
  Backend& backend_;
  const BuildOptions& options_;
  size_t count_;
  Plan trials_;
  std::vector<size_t> firsts_;  ///< Of each trial, in the plan.
};

}  // namespace

void join_steps(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                const Plan* earlier, const WorkerSetup& worker) {
  const auto start = std::chrono::steady_clock::now();
  for (size_t count = most_parts; count > 1; --count) {
    Joiner joiner(plan, backend, options, count);
    if (joiner.trials().main.steps.empty()) continue;
    if (earlier != nullptr) {
      reuse_tactics(joiner.trials(), *earlier);
    } else {
      assign_tactics(joiner.trials(), backend, with_time_left(options, start), reporter, worker);
    }
    joiner.replace_slower_runs();
  }
}

}  // namespace ingot
