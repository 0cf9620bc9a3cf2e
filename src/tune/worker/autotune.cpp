#include "tune/worker/autotune.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/parallel.h"
#include "tune/jobs.h"
#include "tune/worker/checker.h"
#include "tune/worker/tactic_runner.h"
#include "tune/worker/termination.h"

namespace ingot::worker {
namespace {

/// Enough launches in a row to hide the start of the first.
constexpr double batch_ms = 0.6;
constexpr int most_launches = 16;
/// One plain launch is timed roughly, with up to this much overhead.
constexpr double launch_overhead_ms = 0.1;
constexpr double hopeless_ratio = 2;
/// A device that has idled through compiling needs a moment to raise its clocks and wake its threads.
constexpr double warm_up_ms = 5;
constexpr int most_warm_up_runs = 100;

/// Builds that run at once take turns on a device, since each would spoil the others' timings.
Descriptor await_turn(Device device) {
  const std::string folder = cache_folder();
  if (folder.empty()) return Descriptor();
  Descriptor lock(
      open(fmt::format("{}/{}.lock", folder, to_string(device)).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock) flock(lock.get(), LOCK_EX);
  return lock;
}

WorkerReply reply_to_error(const Tactic& tactic, std::string_view activity) {
  const Error error = current_error();
  if (error.code() == Code::unsupported || error.code() == Code::out_of_memory) {
    return {WorkerReply::Kind::skipped, tactic, error.cause()};
  }
  return {WorkerReply::Kind::rejected, tactic, fmt::format("failed to {}: {}", activity, error.cause())};
}

class Autotuner {
 public:
  Autotuner(const WorkerRequest& request, Backend& backend, Harness& harness, TunerLink& tuner)
      : request_(request),
        backend_(backend),
        harness_(harness),
        tuner_(tuner),
        problem_(read_step(request.step)),
        checker_(problem_),
        plain_(backend.defaults(problem_.step, problem_.options, harness.device().target()).back()),
        best_ms_(request.best_ms) {}

  void run() {
    std::vector<Tactic> tactics = list_candidates();
    // A heavy step is checked against the oracle, since its plain tactic may be a thousand times slower than the rest.
    // For other steps, the plain tactic is the reference.
    const bool needs_reference = !problem_.is_heavy();
    const bool plain_competes = std::erase(tactics, plain_) > 0;
    if (tactics.empty()) return;
    if (needs_reference) tactics.push_back(plain_);
    std::optional<DeviceIdle> idle(std::in_place, harness_.queue());
    std::vector<Step> candidates = compile(tactics);
    if (needs_reference && (candidates.empty() || candidates.back().tactic != plain_)) {
      fail(Code::internal, "the plain tactic {} does not compile", plain_.name);
    }

    tuner_.tell({WorkerReply::Kind::queuing});
    const Descriptor turn = await_turn(harness_.device().id());
    tuner_.tell({WorkerReply::Kind::busy});
    idle.reset();
    is_contended_ = harness_.adapt_to_contention();
    memory_.emplace(harness_, problem_);
    if (needs_reference) {
      run_reference(candidates.back());
      if (!plain_competes) candidates.pop_back();
    }
    has_alternatives_ = candidates.size() > 1 || best_ms_ > 0;
    for (const Step& candidate : candidates) try_candidate(candidate);
    harness_.queue().wait();
  }

 private:
  std::vector<Tactic> list_candidates() {
    std::vector<Tactic> tactics = harness_.device().candidates(problem_.step, problem_.options);
    std::erase_if(tactics, [&](const Tactic& tactic) {
      return is_excluded(tactic, request_.excluded) || std::ranges::count(request_.skipped, tactic.name) > 0;
    });
    return tactics;
  }

  std::vector<LoneStep> upcoming_candidates() const {
    std::vector<LoneStep> candidates;
    for (const std::string& bytes : request_.upcoming_steps) {
      LoneStep lone = read_step(bytes);
      std::vector<Tactic> tactics = backend_.defaults(lone.step, lone.options, harness_.device().target());
      tactics.pop_back();
      for (const Tactic& tactic : tactics) {
        lone.step.tactic = tactic;
        if (!is_excluded(tactic, request_.excluded)) candidates.push_back(lone);
      }
    }
    return candidates;
  }

  /// The back end remembers the code. A failure shows again in the step's own turn, and is reported then.
  void compile_ahead(const LoneStep& lone) {
    try {
      backend_.compile(lone.step, lone.options, harness_.device().target());
    } catch (const Error&) {
      return;
    }
    tuner_.tell({WorkerReply::Kind::busy});
  }

  /// Leaves out those that fail.
  std::vector<Step> compile(const std::vector<Tactic>& tactics) {
    std::vector<std::optional<Step>> steps(tactics.size());
    const auto compile_one = [&](int64_t at) {
      Step step = problem_.step;
      step.tactic = tactics[at];
      try {
        step.code = backend_.compile(step, problem_.options, harness_.device().target());
        steps[at] = std::move(step);
        tuner_.tell({WorkerReply::Kind::busy});
      } catch (const std::exception&) {
        tuner_.tell(reply_to_error(tactics[at], "compile"));
      }
    };
    if (request_.compiles_one_by_one) {
      for (int64_t at = 0; at < std::ssize(tactics); ++at) {
        tuner_.tell({WorkerReply::Kind::trying, tactics[at]});
        compile_one(at);
      }
    } else {
      const std::vector<LoneStep> upcoming = upcoming_candidates();
      run_in_parallel(std::ssize(tactics) + std::ssize(upcoming), [&](int64_t at) {
        at < std::ssize(tactics) ? compile_one(at) : compile_ahead(upcoming[at - tactics.size()]);
      });
    }
    std::vector<Step> compiled;
    for (std::optional<Step>& step : steps) {
      if (step) compiled.push_back(std::move(*step));
    }
    return compiled;
  }

  void poison_outputs() {
    for (const GuardedBuffer& output : memory_->output_buffers()) harness_.fill_with_poison(output);
  }

  void run_reference(const Step& plain) {
    allow_termination(harness_.queue());
    tuner_.tell({WorkerReply::Kind::trying, plain.tactic});
    TacticRunner runner(harness_, *memory_, plain, problem_.options);
    poison_outputs();
    runner.run_once();
    checker_.set_reference(checker_.read_back(harness_, *memory_));
  }

  void try_candidate(const Step& candidate) {
    allow_termination(harness_.queue());
    tuner_.tell({WorkerReply::Kind::trying, candidate.tactic});
    WorkerReply reply;
    try {
      reply = check_and_time(candidate);
    } catch (const std::exception&) {
      reply = reply_to_error(candidate.tactic, "run");
      if (!device_still_works())
        tuner_.tell_and_exit(
            {WorkerReply::Kind::fatal, candidate.tactic, "broke the device: " + current_error().cause()});
    }
    tuner_.tell(reply);
    if (reply.kind == WorkerReply::Kind::timed && (best_ms_ == 0 || reply.ms < best_ms_)) best_ms_ = reply.ms;
    if (reply.kind == WorkerReply::Kind::rejected) {
      // It may have written to the inputs too, for which the next tactic would get the blame.
      memory_.reset();
      memory_.emplace(harness_, problem_);
    }
  }

  bool device_still_works() {
    try {
      harness_.queue().wait();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  WorkerReply check_and_time(const Step& candidate) {
    TacticRunner runner(harness_, *memory_, candidate, problem_.options);
    const auto read_back = [&] {
      // It may have overwritten the worker's own memory too.
      if (!runner.has_intact_guards()) {
        tuner_.tell_and_exit({WorkerReply::Kind::fatal, candidate.tactic, "wrote beyond its buffers"});
      }
      return checker_.read_back(harness_, *memory_);
    };
    poison_outputs();
    const double first_ms = runner.run_once();
    const Checker::Snapshot first = read_back();
    if (const auto fault = checker_.find_fault(first)) return {WorkerReply::Kind::rejected, candidate.tactic, *fault};

    WorkerReply timed = {WorkerReply::Kind::timed, candidate.tactic, " (roughly)",
                         std::min(first_ms, runner.run_once())};
    if (has_alternatives_ && (best_ms_ == 0 || timed.ms < best_ms_ * hopeless_ratio + launch_overhead_ms)) {
      timed = {WorkerReply::Kind::timed, candidate.tactic, "", measure(runner, timed.ms)};
    }
    if (!std::ranges::equal(first, read_back(), {}, Bytes::of, Bytes::of)) {
      return {WorkerReply::Kind::rejected, candidate.tactic, "gave results that vary from run to run"};
    }
    if (is_contended_) timed.text += " (on one thread, since the machine is busy)";
    return timed;
  }

  double measure(TacticRunner& runner, double rough_ms) {
    if (launches_ == 0) {
      double spent_ms = rough_ms;
      for (int runs = 0; spent_ms < warm_up_ms && runs < most_warm_up_runs; ++runs) {
        const double ms = runner.run_once();
        rough_ms = std::min(rough_ms, ms);
        spent_ms += ms;
      }
      // The same for all tactics, so that the start of a batch weighs alike on each.
      launches_ = static_cast<int>(std::ceil(batch_ms / std::max(rough_ms, batch_ms / most_launches)));
    }
    return runner.measure(launches_, best_ms_);
  }

  const WorkerRequest& request_;
  Backend& backend_;
  Harness& harness_;
  TunerLink& tuner_;
  TestProblem problem_;
  Checker checker_;
  Tactic plain_;
  std::optional<TestMemory> memory_;
  double best_ms_;
  bool has_alternatives_ = false;
  bool is_contended_ = false;
  int launches_ = 0;
};

}  // namespace

void autotune(const WorkerRequest& request, Backend& backend, Harness& harness, TunerLink& tuner) {
  Autotuner(request, backend, harness, tuner).run();
}

}  // namespace ingot::worker
