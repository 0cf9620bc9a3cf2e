#pragma once

#include "cli_support/console.h"
#include "compat/trtexec/inputs.h"

namespace ingot::exec {

/// In milliseconds on the clock that all streams share.
struct Interval {
  double start = 0;
  double end = 0;

  double ms() const { return end - start; }
};

/// One timed run.
struct Query {
  Interval enqueue;
  Interval to_device;
  Interval compute;
  Interval to_host;

  double latency_ms() const { return to_device.ms() + compute.ms() + to_host.ms(); }
};

/// One of --infStreams: a context that runs the same inputs repeatedly, and records the times.
class InferenceStream {
 public:
  virtual ~InferenceStream() = default;

  /// Starts a run. Those that have ended are added to `queries`.
  virtual void start(std::vector<Query>& queries) = 0;
  /// Waits for the rest, and throws an error that one met.
  virtual void finish(std::vector<Query>& queries) = 0;
  /// Its inputs are bound.
  virtual Context& context() = 0;
};

struct InferenceSetup {
  Engine engine;
  Tensors inputs;
  Tensors outputs;  ///< The results of one untimed run.
  TimingSettings timing;
  cli::Stopwatch clock = {};
};

/// The setup must outlive the stream.
std::unique_ptr<InferenceStream> make_cpu_stream(const InferenceSetup& setup);
std::unique_ptr<InferenceStream> make_cuda_stream(const InferenceSetup& setup);

}  // namespace ingot::exec
