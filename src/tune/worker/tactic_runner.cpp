#include "tune/worker/tactic_runner.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot::worker {
namespace {

/// On a CPU each copy of the weights is packed anew, which takes time and memory.
constexpr int64_t most_packed_copies = 4;
constexpr int64_t most_packed_bytes = 48 << 20;

/// Slow tactics get fewer samples, since their noise is small beside their time.
constexpr size_t fewest_samples = 3;
constexpr size_t most_samples = 7;
constexpr double sampling_ms = 4;
constexpr double out_of_reach = 1.25;

}  // namespace

Runner::Runner(Rig& rig, Stage& stage, const Step& step, const StepOptions& options)
    : rig_(rig), stage_(stage), step_(step), options_(options) {
  add_launch(0);
  const size_t bytes = launches_[0]->workspace_bytes();
  if (bytes > options.workspace_limit) {
    fail(Code::unsupported, "it needs {} of workspace, and the limit is {}", bytes_text(bytes),
         bytes_text(options.workspace_limit));
  }
  workspace_ = rig.workspace(bytes);
}

Runner::~Runner() {
  try {
    rig_.queue().wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing any more.
  }
}

double Runner::run_once() {
  return rig_.queue().time_ms([&] { launch(0); });
}

double Runner::measure(int launches, double best_ms) {
  prepare_copies(launches);
  int next_copy = 0;
  const auto launch_all = [&] {
    for (int launched = 0; launched < launches; ++launched) launch(next_copy++ % copies_);
  };
  const std::unique_ptr<CapturedGraph> captured_graph = rig_.queue().capture(launch_all);
  if (captured_graph) {
    captured_graph->replay();
  } else {
    for (int copy = 1; copy < copies_; ++copy) launch(copy);
  }

  std::vector<double> samples;
  for (double spent_ms = 0; samples.size() < most_samples;) {
    // This also keeps the device busy while the host launches the recording, so that the launch is not timed.
    if (captured_graph) rig_.evict_cache();
    const double ms = rig_.queue().time_ms([&] { captured_graph ? captured_graph->replay() : launch_all(); });
    samples.insert(std::ranges::upper_bound(samples, ms / launches), ms / launches);
    spent_ms += ms;
    if (samples.size() >= 2 && best_ms > 0 && samples.front() > best_ms * out_of_reach) break;
    if (samples.size() >= fewest_samples && spent_ms > sampling_ms) break;
  }
  // Other programs can only add to a time on the host's clock, and they may add to most samples.
  return captured_graph ? samples[(samples.size() - 1) / 2] : samples.front();
}

bool Runner::has_intact_guards() {
  const auto is_intact = [&](const Guarded& buffer) { return rig_.has_intact_guards(buffer); };
  return is_intact(workspace_) && std::ranges::all_of(stage_.output_buffers(), is_intact);
}

void Runner::prepare_copies(int launches) {
  const auto bytes = static_cast<int64_t>(stage_.constant_bytes());
  if (bytes == 0) return;
  const bool packs_weights = rig_.device().id().kind == Device::Kind::cpu;
  const int64_t beyond_cache = ceil_div(2 * static_cast<int64_t>(rig_.device().cache_bytes()), bytes);
  const int64_t affordable = packs_weights ? std::min(most_packed_copies, most_packed_bytes / bytes) : launches;
  copies_ = static_cast<int>(std::max<int64_t>(std::min(beyond_cache, affordable), 1));
  stage_.inputs(copies_ - 1);
  // A GPU's routines read the weights where each launch says they are, so one serves all copies.
  while (packs_weights && std::ssize(launches_) < copies_) add_launch(static_cast<int>(launches_.size()));
}

void Runner::add_launch(int copy) {
  routines_.push_back(rig_.device().load(step_, options_, stage_.constants(copy)));
  launches_.push_back(routines_.back()->prepare(rig_.queue(), options_.typical_sizes));
}

void Runner::launch(int copy) {
  launches_[copy % launches_.size()]->run({stage_.inputs(copy), stage_.outputs(), workspace_.data});
}

}  // namespace ingot::worker
