#include "tune/worker/tactic_runner.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "tune/worker/termination.h"

namespace ingot::worker {
namespace {

/// On a CPU each copy of the weights is packed anew, which takes time and memory.
constexpr int64_t most_packed_copies = 4;
constexpr int64_t most_packed_bytes = 48 << 20;

/// Slow tactics get fewer samples, since their noise is small beside their time.
constexpr size_t fewest_samples = 3;
constexpr size_t most_samples = 7;
constexpr double sampling_ms = 4;
constexpr double out_of_reach_ratio = 1.25;

}  // namespace

TacticRunner::TacticRunner(Harness& harness, TestMemory& memory, const Step& step, const StepOptions& options)
    : harness_(harness), memory_(memory), step_(step), options_(options) {
  add_launch(0);
  const size_t bytes = launches_[0]->workspace_bytes();
  if (bytes > options.workspace_limit) {
    fail(Code::unsupported, "it needs {} of workspace, and the limit is {}", bytes_text(bytes),
         bytes_text(options.workspace_limit));
  }
  workspace_ = harness.workspace(bytes);
}

TacticRunner::~TacticRunner() {
  try {
    harness_.queue().wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing any more.
  }
}

double TacticRunner::run_once() {
  allow_termination(harness_.queue());
  return harness_.queue().time_ms([&] { launch(0); });
}

double TacticRunner::measure(int launches, double best_ms) {
  prepare_copies(launches);
  int next_copy = 0;
  const auto launch_all = [&] {
    for (int launched = 0; launched < launches; ++launched) launch(next_copy++ % copies_);
  };
  const std::unique_ptr<CapturedGraph> captured_graph = harness_.queue().capture(launch_all);
  if (captured_graph) {
    captured_graph->replay();
  } else {
    for (int copy = 1; copy < copies_; ++copy) launch(copy);
  }

  std::vector<double> samples;
  for (double spent_ms = 0; samples.size() < most_samples;) {
    allow_termination(harness_.queue());
    // This also keeps the device busy while the host launches the graph, so that the launch is not timed.
    if (captured_graph) harness_.evict_cache();
    const double ms = harness_.queue().time_ms([&] { captured_graph ? captured_graph->replay() : launch_all(); });
    samples.insert(std::ranges::upper_bound(samples, ms / launches), ms / launches);
    spent_ms += ms;
    if (samples.size() >= 2 && best_ms > 0 && samples.front() > best_ms * out_of_reach_ratio) break;
    if (samples.size() >= fewest_samples && spent_ms > sampling_ms) break;
  }
  // Other programs can only add to a time on the host's clock, and they may add to most samples.
  return captured_graph ? samples[(samples.size() - 1) / 2] : samples.front();
}

bool TacticRunner::has_intact_guards() {
  const auto is_intact = [&](const GuardedBuffer& buffer) { return harness_.has_intact_guards(buffer); };
  return is_intact(workspace_) && std::ranges::all_of(memory_.output_buffers(), is_intact);
}

void TacticRunner::prepare_copies(int launches) {
  const auto bytes = static_cast<int64_t>(memory_.constant_bytes());
  if (bytes == 0) return;
  const bool packs_weights = harness_.device().id().kind == Device::Kind::cpu;
  const int64_t beyond_cache = ceil_div(2 * static_cast<int64_t>(harness_.device().cache_bytes()), bytes);
  const int64_t affordable = packs_weights ? std::min(most_packed_copies, most_packed_bytes / bytes) : launches;
  copies_ = static_cast<int>(std::max<int64_t>(std::min(beyond_cache, affordable), 1));
  memory_.inputs(copies_ - 1);
  // A GPU's routines read the weights where each launch says they are, so one serves all copies.
  while (packs_weights && std::ssize(launches_) < copies_) add_launch(static_cast<int>(launches_.size()));
}

void TacticRunner::add_launch(int copy) {
  routines_.push_back(harness_.device().load(step_, options_, memory_.constants(copy)));
  launches_.push_back(routines_.back()->prepare(harness_.queue(), options_.typical_sizes));
}

void TacticRunner::launch(int copy) {
  launches_[copy % launches_.size()]->run({memory_.inputs(copy), memory_.outputs(), workspace_.data});
}

}  // namespace ingot::worker
