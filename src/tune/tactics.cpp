#include "tune/tactics.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "plan/operand_elements.h"
#include "tune/plugin_trials.h"
#include "tune/tuner.h"
#include "tune/tuning_sizes.h"
#include "tune/weight_budget.h"

namespace ingot {
namespace {

/// The plain fallback stays whatever is excluded, so that every step can run.
std::vector<Tactic> without_excluded(std::vector<Tactic> defaults, const std::vector<std::string>& globs) {
  ensure(!defaults.empty(), "every step has a plain fallback");
  const auto plain = defaults.end() - 1;
  defaults.erase(std::remove_if(defaults.begin(), plain, [&](const Tactic& t) { return is_excluded(t, globs); }),
                 plain);
  return defaults;
}

bool is_fault_of_tactic(const Error& error) {
  return error.code() == Code::unsupported || error.code() == Code::internal || error.code() == Code::device_failure;
}

/// Takes the first choice that compiles.
void compile_job(TuningJob& job, const Plan& plan, Backend& backend, const Reporter& reporter) {
  Step compiled = job.step();
  for (const Tactic& tactic : job.choices) {
    try {
      compiled.tactic = tactic;
      compiled.code = at_place(job.place(), [&] { return backend.compile(compiled, plan.options, plan.target); });
      break;
    } catch (const Error& error) {
      if (&tactic == &job.choices.back() || !is_fault_of_tactic(error)) throw;
      reporter.warning("{}: dropped the tactic {}, which does not compile: {}", job.place(), tactic.name,
                       error.cause());
      std::erase_if(job.outcomes, [&](const RejectedTactic& outcome) { return outcome.tactic == tactic.name; });
      job.outcomes.push_back({tactic.name, RejectedTactic::Reason::faulty, 0, "it does not compile: " + error.cause()});
    }
  }
  for (Step* step : job.steps) {
    step->tactic = compiled.tactic;
    step->code = compiled.code;
  }
}

/// Records in each step why the other tactics were rejected, the runner-up first. A tactic's first outcome counts.
void record_rejections(const TuningJob& job, const BuildOptions& options) {
  std::vector<RejectedTactic> known = job.outcomes;
  for (const Tactic& tactic : job.defaults) {
    known.push_back({tactic.name, is_excluded(tactic, options.exclude_tactics) ? RejectedTactic::Reason::excluded
                                                                               : RejectedTactic::Reason::untimed});
  }
  double tuned_ms = 0;
  std::vector<RejectedTactic> rejected_tactics;
  std::set<std::string> seen;
  for (RejectedTactic& outcome : known) {
    if (!seen.insert(outcome.tactic).second) continue;
    if (outcome.tactic == job.step().tactic.name) {
      tuned_ms = outcome.ms;
    } else {
      rejected_tactics.push_back(std::move(outcome));
    }
  }
  std::ranges::stable_sort(rejected_tactics, {},
                           [](const RejectedTactic& rejected) { return std::pair(rejected.reason, rejected.ms); });
  for (Step* step : job.steps) {
    step->tuned_ms = tuned_ms;
    step->rejected_tactics = rejected_tactics;
  }
}

void choose_and_compile(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                        const WorkerSetup& worker) {
  std::vector<TuningJob> jobs = collect_jobs(plan);
  std::erase_if(jobs, [](const TuningJob& job) { return !job.step().tactic.name.empty(); });
  std::vector<TuningJob*> tunable;
  for (TuningJob& job : jobs) {
    job.defaults = at_place(job.place(), [&] { return backend.defaults(job.step(), plan.options, plan.target); });
    job.choices = without_excluded(job.defaults, options.exclude_tactics);
    if (backend.is_tunable(job.step())) tunable.push_back(&job);
  }
  tune(std::move(tunable), plan, options, reporter, worker);
  limit_weight_growth(jobs, plan, backend, reporter);

  std::mutex counting;
  int64_t done = 0;
  reporter.progress("compiling", done, std::ssize(jobs));
  run_in_parallel(std::ssize(jobs), [&](int64_t at) {
    compile_job(jobs[at], plan, backend, reporter);
    const std::lock_guard lock(counting);
    reporter.progress("compiling", ++done, std::ssize(jobs));
  });

  for (const TuningJob& job : jobs) {
    record_rejections(job, options);
    if (!is_excluded(job.step().tactic, options.exclude_tactics)) continue;
    reporter.warning("{}: kept the tactic {} although it is excluded, since no other is left", job.place(),
                     job.step().tactic.name);
  }
}

/// Tunes the steps whose work depends on the sizes once more, as a plan of their own.
void add_tuning(Plan& plan, const Sizes& sizes, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                const WorkerSetup& worker) {
  std::vector<TuningJob> jobs = collect_jobs(plan);
  std::erase_if(jobs, [&](const TuningJob& job) {
    const Expr elements = operand_elements(job.step());
    return evaluate(elements, sizes) == evaluate(elements, plan.options.typical_sizes);
  });
  Plan resized = {plan.target, plan.options, {}};
  resized.options.typical_sizes = sizes;
  for (const TuningJob& job : jobs) {
    const Step& step = job.step();
    resized.main.steps.push_back({step.work, step.inputs, step.outputs, {}, step.origin, {}, {}, step.fragment});
  }
  choose_and_compile(resized, backend, options, reporter, worker);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Step& tuned = resized.main.steps[i];
    for (Step* step : jobs[i].steps) step->other_tunings.push_back({sizes, tuned.tactic, tuned.code});
  }
}

}  // namespace

BuildOptions with_time_left(BuildOptions options, std::chrono::steady_clock::time_point start) {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  if (options.time_limit) options.time_limit = std::max(*options.time_limit - spent.count(), 1e-3);
  return options;
}

void reuse_tactics(Plan& plan, Plan earlier) {
  std::map<std::string, const Step*> tuned;
  for (const TuningJob& job : collect_jobs(earlier)) tuned[job.key] = &job.step();
  for (const TuningJob& job : collect_jobs(plan)) {
    if (!tuned.contains(job.key)) continue;
    for (Step* step : job.steps) {
      Step own = std::exchange(*step, *tuned.at(job.key));
      step->work = std::move(own.work);
      step->inputs = std::move(own.inputs);
      step->outputs = std::move(own.outputs);
      step->defines = std::move(own.defines);
      step->origin = std::move(own.origin);
      step->notes = std::move(own.notes);
    }
  }
}

void assign_tactics(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                    const WorkerSetup& worker) {
  try_plugin_steps(plan, options.device.value_or(Device{plan.target.kind}), reporter, worker);
  choose_and_compile(plan, backend, options, reporter, worker);
}

void tune_across_range(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                       const WorkerSetup& worker) {
  const auto start = std::chrono::steady_clock::now();
  for (const Sizes& sizes : other_tuning_sizes(plan)) {
    const auto shape_of = [&](int input) { return shape_text(evaluate(plan.main.buffers[input].type.shape, sizes)); };
    reporter.verbose("also tuning for inputs of {}", join(plan.main.inputs, ", ", shape_of));
    add_tuning(plan, sizes, backend, with_time_left(options, start), reporter, worker);
  }
}

}  // namespace ingot
