#include "tune/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace ingot {
namespace {

/// How often a worker may be lost with no tactic to blame, before the task is given up.
constexpr int most_unattributed_losses = 3;
/// Opening a device and compiling are slow, and waiting for other builds may be slower still.
constexpr int setup_timeout_factor = 6;
constexpr int queuing_timeout_factor = 60;

std::string signal_name(int number) {
  switch (number) {
    case SIGSEGV: return "SIGSEGV";
    case SIGBUS: return "SIGBUS";
    case SIGILL: return "SIGILL";
    case SIGFPE: return "SIGFPE";
    case SIGABRT: return "SIGABRT";
    case SIGKILL: return "SIGKILL";
    case SIGTERM: return "SIGTERM";
    default: return fmt::format("signal {}", number);
  }
}

std::optional<Verdict> verdict_in(const WorkerReply& reply) {
  switch (reply.kind) {
    case WorkerReply::Kind::timed: return Verdict{Verdict::Kind::timed, reply.tactic, reply.text, reply.ms};
    case WorkerReply::Kind::skipped: return Verdict{Verdict::Kind::unsuited, reply.tactic, reply.text};
    case WorkerReply::Kind::rejected: return Verdict{Verdict::Kind::wrong, reply.tactic, reply.text};
    case WorkerReply::Kind::fatal: return Verdict{Verdict::Kind::fatal, reply.tactic, reply.text};
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Supervisor::EarlyExit> Supervisor::run(WorkerRequest request, Seconds allowance,
                                                     const std::function<void(const Verdict&)>& report) {
  const auto conclude = [&](const Verdict& verdict) {
    request.skipped.push_back(verdict.tactic.name);
    if (verdict.kind == Verdict::Kind::timed && (request.best_ms == 0 || verdict.ms < request.best_ms)) {
      request.best_ms = verdict.ms;
    }
    report(verdict);
  };

  for (int unattributed_losses = 0;;) {
    if (auto early_exit = start_worker()) return early_exit;
    // If this fails, the wait for a reply finds out why.
    worker_->channel().send(encode(request), std::chrono::seconds(1));
    for (WorkerReply last; worker_;) {
      const bool is_trying = last.kind == WorkerReply::Kind::trying;
      const int factor = last.kind == WorkerReply::Kind::queuing ? queuing_timeout_factor : setup_timeout_factor;
      Event event = await_event(setup_.timeout * (is_trying ? 1 : factor) + allowance);
      if (std::holds_alternative<Stop>(event)) return EarlyExit{EarlyExit::Kind::stopped};

      if (const auto* ended = std::get_if<WorkerExit>(&event)) {
        // A tactic that already has a verdict runs again only as the reference for the others.
        if (is_trying && std::ranges::count(request.skipped, last.tactic.name) == 0) {
          conclude({ended->cause == WorkerExit::Cause::own ? Verdict::Kind::fatal : Verdict::Kind::interrupted,
                    last.tactic, ended->why});
        } else if (++unattributed_losses == most_unattributed_losses) {
          return EarlyExit{EarlyExit::Kind::step_failed, "the worker " + ended->why};
        } else {
          request.compiles_one_by_one = request.compiles_one_by_one || ended->cause != WorkerExit::Cause::outside;
        }
        continue;
      }

      last = std::get<WorkerReply>(std::move(event));
      if (last.kind == WorkerReply::Kind::done) return std::nullopt;
      if (last.kind == WorkerReply::Kind::fatal || last.kind == WorkerReply::Kind::failed) worker_.reset();
      if (last.kind == WorkerReply::Kind::failed) return EarlyExit{EarlyExit::Kind::step_failed, last.text};
      if (const std::optional<Verdict> verdict = verdict_in(last)) conclude(*verdict);
    }
  }
}

std::optional<Supervisor::EarlyExit> Supervisor::start_worker() {
  const auto no_worker = [&](std::string why) {
    worker_.reset();
    return EarlyExit{EarlyExit::Kind::no_worker, std::move(why)};
  };
  for (int losses = 0; !worker_;) {
    try {
      worker_.emplace(setup_.program, device_);
    } catch (const Error& error) {
      return no_worker(error.cause());
    }
    const Event event = await_event(setup_.timeout * setup_timeout_factor);
    if (std::holds_alternative<Stop>(event)) return EarlyExit{EarlyExit::Kind::stopped};
    if (const auto* greeting = std::get_if<WorkerReply>(&event)) {
      if (greeting->kind != WorkerReply::Kind::ready) return no_worker(greeting->text);
      if (greeting->text != identity_) return no_worker(fmt::format("it found {}, not {}", greeting->text, identity_));
    } else if (++losses == most_unattributed_losses) {
      return no_worker("it " + std::get<WorkerExit>(event).why);
    }
  }
  return std::nullopt;
}

Supervisor::Event Supervisor::await_event(Seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto end_worker = [&](Event event) {
    worker_.reset();
    return event;
  };
  while (should_continue_()) {
    // Asked first: if this process was suspended, the reply may be waiting.
    const bool is_late = std::chrono::steady_clock::now() > deadline;
    if (const std::optional<std::string> message = worker_->channel().receive(std::chrono::milliseconds(50))) {
      try {
        return decode_reply(*message);
      } catch (const Error&) {
        return end_worker(WorkerExit{"sent a garbled message"});
      }
    }
    if (worker_->channel().has_ended()) return end_worker(examine_ended_worker());
    if (is_late) return end_worker(WorkerExit{fmt::format("hung for {:.0f} s", timeout.count())});
  }
  return end_worker(Stop());
}

Supervisor::WorkerExit Supervisor::examine_ended_worker() {
  const std::optional<int> status = worker_->stop();
  if (!status) return {"crashed or was killed", WorkerExit::Cause::unknown};
  if (!WIFSIGNALED(*status)) return {fmt::format("exited with status {}", WEXITSTATUS(*status))};
  const int number = WTERMSIG(*status);
  const bool is_from_outside = number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP;
  return {fmt::format("{} {}", is_from_outside ? "was killed by" : "crashed with", signal_name(number)),
          is_from_outside ? WorkerExit::Cause::outside : WorkerExit::Cause::own};
}

}  // namespace ingot
