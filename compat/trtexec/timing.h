#pragma once

#include "compat/trtexec/inference_stream.h"

namespace ingot::exec {

struct Trace {
  std::vector<Query> queries;  ///< Those after the warm-up, in order of their start.
  int64_t warm_up_queries = 0;
};

std::unique_ptr<InferenceStream> make_stream(const InferenceSetup& setup);
/// Runs each stream on a thread of its own.
Trace measure(const InferenceSetup& setup);

/// Prints trtexec's performance summary, and exports the times if asked.
void report_times(const Trace& trace, const TimingSettings& timing, const ReportSettings& report);

}  // namespace ingot::exec
