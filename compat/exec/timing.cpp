#include "exec/timing.h"

#include <algorithm>
#include <future>
#include <thread>

namespace ingot::exec {
namespace {

Trace keep_busy(Lane& lane, const LaneSetup& setup) {
  const TimingSettings& timing = setup.timing;
  const auto run_for = [&](double ms, int64_t fewest) {
    std::vector<Query> queries;
    const cli::Stopwatch stopwatch;
    for (int64_t started = 0; started < fewest || stopwatch.ms() < ms; ++started) {
      lane.start(queries);
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(timing.idle_ms));
    }
    lane.finish(queries);
    return queries;
  };
  const int64_t warm_up_queries = std::ssize(run_for(timing.warm_up_ms, 0));
  return {run_for(1000 * timing.seconds, std::max<int64_t>(timing.iterations, 1)), warm_up_queries};
}

}  // namespace

std::unique_ptr<Lane> make_lane(const LaneSetup& setup) {
#ifdef INGOT_HAS_CUDA
  if (setup.engine.device().kind == Device::Kind::cuda) return make_cuda_lane(setup);
#endif
  return make_cpu_lane(setup);
}

Trace measure(const LaneSetup& setup) {
  std::vector<std::unique_ptr<Lane>> lanes;
  for (int stream = 0; stream < setup.timing.streams; ++stream) lanes.push_back(make_lane(setup));
  // The first lane stays on this thread, whose OpenMP team has started already.
  std::vector<std::future<Trace>> others;
  for (size_t lane = 1; lane < lanes.size(); ++lane) {
    others.push_back(std::async(std::launch::async, keep_busy, std::ref(*lanes[lane]), std::cref(setup)));
  }
  Trace trace = keep_busy(*lanes[0], setup);
  for (std::future<Trace>& other : others) {
    const Trace more = other.get();
    trace.queries.insert(trace.queries.end(), more.queries.begin(), more.queries.end());
    trace.warm_up_queries += more.warm_up_queries;
  }
  std::ranges::sort(trace.queries, {}, [](const Query& query) { return query.to_device.start; });
  return trace;
}

}  // namespace ingot::exec
