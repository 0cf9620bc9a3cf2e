#include "runtime/profile.h"

#include <algorithm>
#include <map>

#include "runtime/tunings.h"

namespace ingot {
namespace {

void time_step(Session& session, const Dispatch& dispatch, StepProfile& profile) {
  constexpr double batch_ms = 2;
  constexpr int batches = 5;
  Queue& queue = session.queue();
  const auto once = [&] { dispatch.launch.run(dispatch.operands); };
  once();
  const int repeats = static_cast<int>(std::clamp(batch_ms / std::max(queue.time_ms(once), 1e-6), 1.0, 50.0));
  const auto repeated = [&] {
    for (int repeat = 0; repeat < repeats; ++repeat) once();
  };
  // A captured graph keeps the host's launch cost out of the time.
  const std::unique_ptr<CapturedGraph> captured_graph =
      dispatch.launch.is_capturable() ? queue.capture(repeated) : nullptr;
  std::vector<double> times;
  for (int batch = 0; batch < batches; ++batch) {
    times.push_back(queue.time_ms([&] { captured_graph ? captured_graph->replay() : repeated(); }));
  }
  std::ranges::sort(times);
  profile.ms += times[batches / 2] / repeats;
  if (captured_graph) profile.kernels = captured_graph->kernel_count() / repeats;
}

}  // namespace

std::vector<StepProfile> profile_steps(Executor& executor, const std::function<void()>& enqueue) {
  std::map<int, StepProfile> by_number;
  Interceptor before = executor.intercept([&](Session& session, const Dispatch& dispatch) {
    StepProfile& profile = by_number[dispatch.number];
    if (profile.calls++ == 0) {
      profile.step = &dispatch.step;
      profile.number = dispatch.number;
      profile.tactic = tactic_at(dispatch.step, session.executable().plan().options, session.sizes).name;
      for (const View& view : dispatch.step.inputs) profile.inputs.push_back(evaluate(view.shape, session.sizes));
      for (const View& view : dispatch.step.outputs) profile.outputs.push_back(evaluate(view.shape, session.sizes));
    }
    const Workload workload = workload_of(dispatch.step, session.sizes);
    profile.workload.operations += workload.operations;
    profile.workload.bytes += workload.bytes;
    time_step(session, dispatch, profile);
  });
  try {
    enqueue();
  } catch (...) {
    executor.intercept(std::move(before));
    throw;
  }
  executor.intercept(std::move(before));
  executor.wait();

  std::vector<StepProfile> profiles;
  for (auto& [number, profile] : by_number) profiles.push_back(std::move(profile));
  return profiles;
}

}  // namespace ingot
