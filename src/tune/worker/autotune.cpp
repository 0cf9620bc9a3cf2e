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

namespace ingot::worker {
namespace {

/// Enough launches in a row to hide the start of the first.
constexpr double batch_ms = 0.6;
constexpr int most_launches = 16;
/// One plain launch is timed roughly, with up to this much overhead.
constexpr double launch_overhead_ms = 0.1;
constexpr double hopeless = 2;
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

Reply reply_to_error(const Tactic& tactic, std::string_view activity) {
  const Error error = current_error();
  if (error.code() == Code::unsupported || error.code() == Code::out_of_memory)
    return {Reply::Kind::skipped, tactic, error.cause()};
  return {Reply::Kind::rejected, tactic, fmt::format("failed to {}: {}", activity, error.cause())};
}

class Contest {
 public:
  Contest(const Request& request, Backend& backend, Rig& rig, TunerLink& tuner)
      : request_(request),
        backend_(backend),
        rig_(rig),
        tuner_(tuner),
        specimen_(read_step(request.step)),
        examiner_(specimen_),
        plain_(backend.defaults(specimen_.step, specimen_.options, rig.device().target()).back()),
        best_ms_(request.best_ms) {}

  void hold() {
    std::vector<Tactic> tactics = list_candidates();
    // A product's plain tactic may be a thousand times slower than the rest. Other steps' is the model to match.
    const bool needs_model = !specimen_.is_product();
    const bool plain_competes = std::erase(tactics, plain_) > 0;
    if (tactics.empty()) return;
    if (needs_model) tactics.push_back(plain_);
    std::vector<Step> entrants = compile(tactics);
    if (needs_model && (entrants.empty() || entrants.back().tactic != plain_)) {
      fail(Code::internal, "the plain tactic {} does not compile", plain_.name);
    }

    tuner_.tell({Reply::Kind::queuing});
    const Descriptor turn = await_turn(rig_.device().id());
    tuner_.tell({Reply::Kind::busy});
    is_crowded_ = rig_.adapt_to_crowding();
    stage_.emplace(rig_, specimen_);
    if (needs_model) {
      run_model(entrants.back());
      if (!plain_competes) entrants.pop_back();
    }
    has_rivals_ = entrants.size() > 1 || best_ms_ > 0;
    for (const Step& entrant : entrants) try_out(entrant);
    rig_.queue().wait();
  }

 private:
  std::vector<Tactic> list_candidates() {
    std::vector<Tactic> tactics = rig_.device().candidates(specimen_.step, specimen_.options);
    std::erase_if(tactics, [&](const Tactic& tactic) {
      return is_excluded(tactic, request_.excluded) || std::ranges::count(request_.skipped, tactic.name) > 0;
    });
    return tactics;
  }

  /// Leaves out those that fail.
  std::vector<Step> compile(const std::vector<Tactic>& tactics) {
    std::vector<std::optional<Step>> steps(tactics.size());
    const auto compile_one = [&](int64_t at) {
      Step step = specimen_.step;
      step.tactic = tactics[at];
      try {
        step.code = backend_.compile(step, specimen_.options, rig_.device().target());
        steps[at] = std::move(step);
        tuner_.tell({Reply::Kind::busy});
      } catch (const std::exception&) {
        tuner_.tell(reply_to_error(tactics[at], "compile"));
      }
    };
    if (request_.compiles_one_by_one) {
      for (int64_t at = 0; at < std::ssize(tactics); ++at) {
        tuner_.tell({Reply::Kind::trying, tactics[at]});
        compile_one(at);
      }
    } else {
      run_in_parallel(std::ssize(tactics), compile_one);
    }
    std::vector<Step> compiled;
    for (std::optional<Step>& step : steps) {
      if (step) compiled.push_back(std::move(*step));
    }
    return compiled;
  }

  void poison_outputs() {
    for (const Guarded& output : stage_->output_buffers()) rig_.fill_with_poison(output);
  }

  void run_model(const Step& plain) {
    tuner_.tell({Reply::Kind::trying, plain.tactic});
    Runner runner(rig_, *stage_, plain, specimen_.options);
    poison_outputs();
    runner.run_once();
    examiner_.take_as_model(examiner_.look(rig_, *stage_));
  }

  void try_out(const Step& entrant) {
    tuner_.tell({Reply::Kind::trying, entrant.tactic});
    Reply reply;
    try {
      reply = check_and_time(entrant);
    } catch (const std::exception&) {
      reply = reply_to_error(entrant.tactic, "run");
      if (!device_still_works())
        tuner_.tell_and_exit({Reply::Kind::fatal, entrant.tactic, "broke the device: " + current_error().cause()});
    }
    tuner_.tell(reply);
    if (reply.kind == Reply::Kind::timed && (best_ms_ == 0 || reply.ms < best_ms_)) best_ms_ = reply.ms;
    if (reply.kind == Reply::Kind::rejected) {
      // It may have written to the inputs too, for which the next tactic would get the blame.
      stage_.reset();
      stage_.emplace(rig_, specimen_);
    }
  }

  bool device_still_works() {
    try {
      rig_.queue().wait();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  Reply check_and_time(const Step& entrant) {
    Runner runner(rig_, *stage_, entrant, specimen_.options);
    const auto look = [&] {
      // Whatever else it has overwritten may be the worker's own.
      if (!runner.has_intact_guards())
        tuner_.tell_and_exit({Reply::Kind::fatal, entrant.tactic, "wrote beyond its buffers"});
      return examiner_.look(rig_, *stage_);
    };
    poison_outputs();
    const double first_ms = runner.run_once();
    const Examiner::Snapshot first = look();
    if (const auto fault = examiner_.find_fault(first)) return {Reply::Kind::rejected, entrant.tactic, *fault};

    Reply timed = {Reply::Kind::timed, entrant.tactic, " (roughly)", std::min(first_ms, runner.run_once())};
    if (has_rivals_ && (best_ms_ == 0 || timed.ms < best_ms_ * hopeless + launch_overhead_ms)) {
      timed = {Reply::Kind::timed, entrant.tactic, "", measure(runner, timed.ms)};
    }
    if (!std::ranges::equal(first, look(), {}, Bytes::of, Bytes::of)) {
      return {Reply::Kind::rejected, entrant.tactic, "gave results that vary from run to run"};
    }
    if (is_crowded_) timed.text += " (on one thread, since the machine is busy)";
    return timed;
  }

  double measure(Runner& runner, double rough_ms) {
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

  const Request& request_;
  Backend& backend_;
  Rig& rig_;
  TunerLink& tuner_;
  Specimen specimen_;
  Examiner examiner_;
  Tactic plain_;
  std::optional<Stage> stage_;
  double best_ms_;
  bool has_rivals_ = false;
  bool is_crowded_ = false;
  int launches_ = 0;
};

}  // namespace

void hold_contest(const Request& request, Backend& backend, Rig& rig, TunerLink& tuner) {
  Contest(request, backend, rig, tuner).hold();
}

}  // namespace ingot::worker
