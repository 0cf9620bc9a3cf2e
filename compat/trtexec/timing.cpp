#include "compat/trtexec/timing.h"

#include <algorithm>
#include <future>
#include <thread>

namespace ingot::exec {
namespace {

Trace run_repeatedly(InferenceStream& stream, const InferenceSetup& setup) {
  const TimingSettings& timing = setup.timing;
  const auto run_for = [&](double ms, int64_t fewest) {
    std::vector<Query> queries;
    const cli::Stopwatch stopwatch;
    for (int64_t started = 0; started < fewest || stopwatch.ms() < ms; ++started) {
      stream.start(queries);
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(timing.idle_ms));
    }
    stream.finish(queries);
    return queries;
  };
  const int64_t warm_up_queries = std::ssize(run_for(timing.warm_up_ms, 0));
  return {run_for(1000 * timing.seconds, std::max<int64_t>(timing.iterations, 1)), warm_up_queries};
}

}  // namespace

std::unique_ptr<InferenceStream> make_stream(const InferenceSetup& setup) {
#ifdef INGOT_HAS_CUDA
  if (setup.engine.device().kind == Device::Kind::cuda) return make_cuda_stream(setup);
#endif
  return make_cpu_stream(setup);
}

Trace measure(const InferenceSetup& setup) {
  std::vector<std::unique_ptr<InferenceStream>> streams;
  for (int count = 0; count < setup.timing.streams; ++count) streams.push_back(make_stream(setup));
  // The first stream runs on this thread, whose workers have already started.
  std::vector<std::future<Trace>> others;
  for (size_t index = 1; index < streams.size(); ++index) {
    others.push_back(std::async(std::launch::async, run_repeatedly, std::ref(*streams[index]), std::cref(setup)));
  }
  Trace trace = run_repeatedly(*streams[0], setup);
  for (std::future<Trace>& other : others) {
    const Trace more = other.get();
    trace.queries.insert(trace.queries.end(), more.queries.begin(), more.queries.end());
    trace.warm_up_queries += more.warm_up_queries;
  }
  std::ranges::sort(trace.queries, {}, [](const Query& query) { return query.to_device.start; });
  return trace;
}

}  // namespace ingot::exec
