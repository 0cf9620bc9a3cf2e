#include "tune/tuner.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "base/parallel.h"
#include "base/text.h"
#include "plan/archive/archive.h"
#include "plan/joint.h"
#include "plan/text.h"
#include "tune/timing_cache.h"

namespace ingot {
namespace {

/// Candidates come in order of expected speed, so a later one must be faster by more than the noise.
constexpr double winning_margin = 0.99;
/// What even a poor tactic manages on a small processor, over all its runs.
constexpr double slowest_operations_per_second = 5e8;

/// Multiply-adds, or the elements that are touched: enough to order steps, and to tell slow from hanging.
double operations_in(const Step& step, const Sizes& sizes) {
  if (std::holds_alternative<Joint>(step.work)) {
    double total = 0;
    for (const Step& part : parts_of(step)) total += operations_in(part, sizes);
    return total;
  }
  const auto count = [&](std::span<const Expr> dims) {
    double total = 1;
    for (const Expr& size : dims) total *= is_known(size, sizes) ? static_cast<double>(evaluate(size, sizes)) : 0;
    return total;
  };
  const double results = count(step.outputs[0].shape);
  if (std::holds_alternative<op::MatMul>(step.work)) return results * count({&step.inputs[0].shape.back(), 1});
  if (std::holds_alternative<op::Conv>(step.work)) return results * count(std::span(step.inputs[1].shape).subspan(1));
  if (std::holds_alternative<op::Attention>(step.work)) return 2 * results * count({&step.inputs[1].shape[2], 1});
  double touched = results;
  for (const View& input : step.inputs) touched += results > 0 ? count(input.shape) : 0;
  return touched;
}

constexpr const char* banned_before = "it was bad twice before";

RejectedTactic outcome_of(const Verdict& verdict) {
  const std::string& name = verdict.tactic.name;
  switch (verdict.kind) {
    case Verdict::Kind::timed:
      return {name, RejectedTactic::Reason::slower, verdict.ms,
              verdict.why.substr(verdict.why.starts_with(' ') ? 1 : 0)};
    case Verdict::Kind::unsuited: return {name, RejectedTactic::Reason::unsuited, 0, verdict.why};
    case Verdict::Kind::interrupted: return {name, RejectedTactic::Reason::untimed, 0, "the worker " + verdict.why};
    default: return {name, RejectedTactic::Reason::faulty, 0, "it " + verdict.why};
  }
}

class Tuner {
 public:
  Tuner(const Plan& plan, const BuildOptions& options, const Reporter& reporter, const WorkerSetup& setup)
      : plan_(plan),
        options_(options),
        reporter_(reporter),
        target_key_(digest(identity_of(plan.target))),
        cache_(options.time_limit == 0 ? TimingCache::failures_only(options.timing_cache)
                                       : TimingCache(options.timing_cache, reporter)),
        supervisor_(setup, options.device.value_or(Device{plan.target.kind}), identity_of(plan.target),
                    [this] { return should_continue(); }) {}

  void tune(const std::vector<TuningJob*>& jobs) {
    total_ = std::ssize(jobs);
    int64_t untuned = 0;
    bool can_time = true;
    for (TuningJob* job : jobs) {
      can_time = should_continue() && can_time;
      cache_.refresh();
      if (std::optional<Ranking> ranking = cached_ranking(*job)) {
        reporter_.verbose("{}: {} from the timing cache", job->place(), ranking->winner.name);
        adopt(*job, std::move(*ranking));
      } else if (can_time) {
        can_time = time_candidates(*job, steps_to_compile_ahead(jobs));
        untuned += can_time ? 0 : 1;
      } else {
        ++untuned;
      }
      ++done_;
    }
    if (!should_continue() && untuned > 0) {
      reporter_.info("the time limit of {} s left {} of {} distinct steps not fully tuned", *options_.time_limit,
                     untuned, total_);
    }
  }

  void drop_banned(const std::vector<TuningJob*>& jobs) const {
    for (TuningJob* job : jobs) {
      for (const std::string& name : banned_for(*job)) {
        if (drop_choice(*job, name)) job->outcomes.push_back({name, RejectedTactic::Reason::faulty, 0, banned_before});
      }
    }
  }

 private:
  bool should_continue() const {
    reporter_.progress("tuning", done_, total_);
    return !options_.time_limit || std::chrono::steady_clock::now() - start_ < Seconds(*options_.time_limit);
  }

  /// The key covers the exclusions, since a winner under them may not be the best overall, and the tactics on offer, so
  /// that adding or removing one invalidates old winners.
  std::string key_for(const TuningJob& job, const std::vector<std::string>& excluded = {}) const {
    const std::set<std::string> sorted(excluded.begin(), excluded.end());
    std::set<std::string> offered;
    for (const Tactic& tactic : job.defaults) offered.insert(tactic.name);
    return digest(fmt::format("{} {} {} {}", target_key_, job.key, join(offered, " "), join(sorted, " ", quote)));
  }

  /// A tactic that kills the worker is banned for the whole device; one that gives wrong results, only for the step.
  std::vector<std::string> banned_for(const TuningJob& job) const {
    std::vector<std::string> names = cache_.banned(target_key_);
    std::ranges::move(cache_.banned(key_for(job)), std::back_inserter(names));
    return names;
  }

  std::optional<Ranking> cached_ranking(const TuningJob& job) const {
    const std::vector<std::string> banned = banned_for(job);
    for (const std::string& key : {key_for(job, options_.exclude_tactics), key_for(job)}) {
      for (const Ranking& ranking : cache_.winners(key)) {
        const Tactic& tactic = ranking.winner;
        const bool is_last_resort = tactic == job.choices.back() && key == key_for(job, options_.exclude_tactics);
        const bool is_allowed =
            !is_excluded(tactic, options_.exclude_tactics) && std::ranges::count(banned, tactic.name) == 0;
        if (is_allowed || is_last_resort) return ranking;
      }
    }
    return std::nullopt;
  }

  /// The outcomes are cached with the winner, so that warm and cold builds give identical engines.
  static void adopt(TuningJob& job, Ranking ranking) {
    job.choices.insert(job.choices.begin(), std::move(ranking.winner));
    job.outcomes = std::move(ranking.outcomes);
  }

  /// Returns whether the tactic was among the choices. The plain fallback stays.
  static bool drop_choice(TuningJob& job, const std::string& name) {
    const auto last = job.choices.end() - 1;
    const auto kept = std::remove_if(job.choices.begin(), last, [&](const Tactic& t) { return t.name == name; });
    const bool was_choice = kept != last;
    job.choices.erase(kept, last);
    return was_choice;
  }

  /// Returns whether the verdict is final, so that the ranking may be cached.
  bool record_verdict(TuningJob& job, const Verdict& verdict) {
    const std::string& name = verdict.tactic.name;
    if (verdict.kind == Verdict::Kind::timed) {
      reporter_.verbose("  {:9.4f} ms  {}{}", verdict.ms, name, verdict.why);
      return true;
    }
    drop_choice(job, name);
    if (verdict.kind == Verdict::Kind::unsuited) {
      reporter_.verbose("       skipped  {}: {}", name, verdict.why);
      return true;
    }
    reporter_.warning("{}: dropped the tactic {}, which {}", job.place(), name, verdict.why);
    if (verdict.kind == Verdict::Kind::interrupted) return false;
    cache_.add_failure(verdict.kind == Verdict::Kind::fatal ? target_key_ : key_for(job), name);
    return verdict.kind == Verdict::Kind::wrong || std::ranges::count(banned_for(job), name) > 0;
  }

  /// One step has too few tactics to occupy many cores, so every few steps the worker compiles for the next ones too.
  std::vector<std::string> steps_to_compile_ahead(const std::vector<TuningJob*>& jobs) {
    constexpr size_t most_steps = 12;
    std::vector<std::string> steps;
    if (done_ < compiled_ || plan_.target.kind == Device::Kind::cpu) return steps;
    const size_t wanted = std::min<size_t>(available_cores() / 2, most_steps);
    for (compiled_ = done_ + 1; compiled_ < total_ && steps.size() + 1 < wanted; ++compiled_) {
      if (!cached_ranking(*jobs[compiled_])) steps.push_back(write_step(jobs[compiled_]->step(), plan_.options));
    }
    return steps;
  }

  /// Returns whether other steps can still be timed.
  bool time_candidates(TuningJob& job, std::vector<std::string> upcoming_steps) {
    WorkerRequest request = {write_step(job.step(), plan_.options), options_.exclude_tactics, banned_for(job)};
    request.upcoming_steps = std::move(upcoming_steps);
    reporter_.verbose("tuning {}: {}", job.place(), describe(job.step()));
    std::vector<RejectedTactic> outcomes;
    for (const std::string& name : request.skipped) {
      reporter_.verbose("       skipped  {}: {}", name, banned_before);
      if (drop_choice(job, name)) outcomes.push_back({name, RejectedTactic::Reason::faulty, 0, banned_before});
    }

    std::optional<Verdict> best;
    bool is_settled = true;
    const Seconds allowance(operations_in(job.step(), plan_.options.typical_sizes) / slowest_operations_per_second);
    const auto early_exit = supervisor_.run(request, allowance, [&](const Verdict& verdict) {
      outcomes.push_back(outcome_of(verdict));
      is_settled = record_verdict(job, verdict) && is_settled;
      if (verdict.kind == Verdict::Kind::timed && (!best || verdict.ms < best->ms * winning_margin)) best = verdict;
    });

    Ranking ranking = {best ? best->tactic : job.choices.front(), std::move(outcomes)};
    if (!early_exit && is_settled) {
      cache_.add_winner(key_for(job, options_.exclude_tactics), ranking);
      ranking = cached_ranking(job).value_or(ranking);
    }
    if (best) reporter_.verbose("  chose {}", ranking.winner.name);
    adopt(job, std::move(ranking));
    return !early_exit || report(job, *early_exit);
  }

  bool report(const TuningJob& job, const Supervisor::EarlyExit& early_exit) const {
    if (early_exit.kind == Supervisor::EarlyExit::Kind::no_worker) {
      reporter_.warning("no tuning worker could start: {}; untimed default tactics are used, which may be slower",
                        early_exit.why);
    } else if (early_exit.kind == Supervisor::EarlyExit::Kind::step_failed) {
      reporter_.warning("{}: could not be tuned: {}; it takes the tactic {}", job.place(), early_exit.why,
                        job.choices.front().name);
    }
    return early_exit.kind == Supervisor::EarlyExit::Kind::step_failed;
  }

  const Plan& plan_;
  const BuildOptions& options_;
  const Reporter& reporter_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string target_key_;
  TimingCache cache_;
  Supervisor supervisor_;
  int64_t done_ = 0;
  int64_t total_ = 0;
  int64_t compiled_ = 0;  ///< The jobs up to here have had their tactics compiled.
};

}  // namespace

void tune(std::vector<TuningJob*> jobs, const Plan& plan, const BuildOptions& options, const Reporter& reporter,
          const WorkerSetup& setup) {
  const auto weight = [&](const TuningJob* job) {
    return operations_in(job->step(), plan.options.typical_sizes) * static_cast<double>(job->steps.size());
  };
  std::erase_if(jobs, [&](const TuningJob* job) { return weight(job) <= 0; });
  if (jobs.empty()) return;
  // The heaviest first, where a time limit does the least harm.
  std::stable_sort(jobs.begin(), jobs.end(),
                   [&](const TuningJob* a, const TuningJob* b) { return weight(a) > weight(b); });
  Tuner tuner(plan, options, reporter, setup);
  if (options.time_limit != 0) tuner.tune(jobs);
  tuner.drop_banned(jobs);
}

}  // namespace ingot
