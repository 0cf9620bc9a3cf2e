#include "tune/weight_budget.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "plan/nesting.h"

namespace ingot {
namespace {

size_t constant_bytes(const Program& program, std::set<const void*>& counted) {
  size_t bytes = 0;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.role != Buffer::Role::constant) continue;
    if (counted.insert(Bytes::of(buffer.constant).data()).second) bytes += buffer.constant.byte_count();
  }
  for (const Step& step : program.steps) {
    for (const Program* nested : programs_in(step)) bytes += constant_bytes(*nested, counted);
  }
  return bytes;
}

/// Leaves the choices that grow less than the first, the fastest of them first.
void prefer_leaner(TuningJob& job, Backend& backend) {
  const size_t too_much = backend.weight_growth(job.step(), job.choices.front());
  std::erase_if(job.choices, [&](const Tactic& tactic) {
    if (backend.weight_growth(job.step(), tactic) < too_much) return false;
    std::erase_if(job.outcomes, [&](const RejectedTactic& outcome) { return outcome.tactic == tactic.name; });
    job.outcomes.push_back(
        {tactic.name, RejectedTactic::Reason::unsuited, 0, "its form of the weights takes too much memory"});
    return true;
  });
  std::ranges::stable_sort(job.choices, {}, [&](const Tactic& tactic) {
    const auto outcome = std::ranges::find(job.outcomes, tactic.name, &RejectedTactic::tactic);
    return outcome != job.outcomes.end() && outcome->reason == RejectedTactic::Reason::slower ? outcome->ms : HUGE_VAL;
  });
}

}  // namespace

void limit_weight_growth(std::vector<TuningJob>& jobs, const Plan& plan, Backend& backend, const Reporter& reporter,
                         size_t spare_bytes) {
  // The largest weights lose their tactic first: their steps are memory-bound, and so gain least.
  std::multimap<size_t, TuningJob*, std::greater<>> by_growth;
  size_t total = 0;
  const auto count = [&](TuningJob& job) {
    const size_t growth = backend.weight_growth(job.step(), job.choices.front());
    if (growth > 0) by_growth.emplace(growth, &job);
    total += growth * job.steps.size();
  };
  for (TuningJob& job : jobs) count(job);

  std::set<const void*> counted;
  const size_t budget = constant_bytes(plan.main, counted) + spare_bytes;
  while (total > budget) {
    const auto [growth, job] = *by_growth.begin();
    by_growth.erase(by_growth.begin());
    total -= growth * job->steps.size();
    prefer_leaner(*job, backend);
    reporter.verbose("{}: takes {} instead, to save memory", job->place(), job->choices.front().name);
    count(*job);
  }
}

}  // namespace ingot
