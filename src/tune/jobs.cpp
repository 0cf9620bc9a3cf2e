#include "tune/jobs.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "plan/archive/archive.h"

namespace ingot {
namespace {

void collect_steps(Program& program, std::vector<Step*>& steps) {
  for (Step& step : program.steps) {
    if (auto* branch = std::get_if<Branch>(&step.work)) {
      collect_steps(*branch->then_program, steps);
      collect_steps(*branch->else_program, steps);
    } else if (auto* repeat = std::get_if<Repeat>(&step.work)) {
      collect_steps(*repeat->body, steps);
    } else if (!std::holds_alternative<op::ReadSize>(step.work) && !std::holds_alternative<op::Plugin>(step.work)) {
      steps.push_back(&step);
    }
  }
}

}  // namespace

std::string TuningJob::place() const {
  const std::string first = step().origin.nodes().empty() ? "an unnamed step" : step().origin.text();
  return steps.size() == 1 ? first : fmt::format("{} and {} more like it", first, steps.size() - 1);
}

std::vector<TuningJob> collect_jobs(Plan& plan) {
  std::vector<Step*> steps;
  collect_steps(plan.main, steps);
  std::vector<TuningJob> jobs;
  std::unordered_map<std::string, size_t> job_with_key;
  for (Step* step : steps) {
    const auto [entry, is_new] = job_with_key.emplace(step_key(*step, plan.options), jobs.size());
    if (is_new) jobs.push_back({entry->first, {}});
    jobs[entry->second].steps.push_back(step);
  }
  return jobs;
}

bool is_excluded(const Tactic& tactic, const std::vector<std::string>& globs) {
  const std::string name = to_lower(tactic.name);
  return std::ranges::any_of(globs, [&](const std::string& glob) { return matches_glob(to_lower(glob), name); });
}

}  // namespace ingot
