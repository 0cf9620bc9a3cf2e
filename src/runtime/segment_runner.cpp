#include "runtime/segment_runner.h"

#include <algorithm>
#include <bit>

#include "base/data_type.h"
#include "base/shape.h"
#include "graph/check.h"
#include "runtime/nvtx.h"

namespace ingot {
namespace {

constexpr size_t cached_sizes = 128;
constexpr size_t cached_addresses = 128;

size_t bytes_at(const Buffer& buffer, const Sizes& sizes) {
  return byte_count(buffer.type.element, evaluate(buffer.type.shape, sizes));
}

bool writes_nothing(const Step& step, const Sizes& sizes) {
  return std::ranges::all_of(step.outputs,
                             [&](const View& view) { return element_count(evaluate(view.shape, sizes)) == 0; });
}

bool is_in_place(const Step& step, const Operands& operands, const Sizes& sizes) {
  if (operands.inputs[0] != operands.outputs[0]) return false;
  const auto count = [&](const View& view) {
    int64_t elements = 1;
    for (const Expr& dim : view.shape) elements *= evaluate(dim, sizes);
    return elements;
  };
  if (count(step.inputs[0]) == count(step.outputs[0])) return true;
  if (count(step.inputs[0]) == 0) return false;
  fail(Code::invalid_argument, Remedy{"bind the output to memory of its own"},
       "a cache cannot change its size in place");
}

}  // namespace

struct SegmentRunner::Prepared {
  struct Operand {
    int buffer = 0;
    int scratch = -1;  ///< Its index in the layout, if it lies in the arena.
    size_t offset = 0;
  };
  struct Entry {
    int step = 0;
    Launch* launch = nullptr;
    std::vector<Operand> operands = {};  ///< The inputs, then the outputs.
  };

  ArenaLayout layout;
  Sizes sizes;
  std::vector<std::shared_ptr<Launch>> launches;  ///< By step of the segment; null for one that is skipped.
  std::vector<size_t> first_used_bytes;
  std::vector<Entry> entries;
  std::vector<LaunchRange> capturable;  ///< One range, unless a plugin cannot be captured.
  size_t workspace_bytes = 0;
};

SegmentRunner::SegmentRunner(const LoadedProgram& loaded, const Segment& segment)
    : loaded_(loaded), segment_(segment), by_sizes_(cached_sizes), by_addresses_(cached_addresses) {}

ArenaLayout SegmentRunner::lay_out(const Sizes& sizes) const {
  std::vector<Lifetime> lifetimes = segment_.lifetimes;
  for (size_t index = 0; index < lifetimes.size(); ++index) {
    try {
      lifetimes[index].bytes = bytes_at(loaded_.program.buffers[segment_.scratch[index]], sizes);
    } catch (const Error&) {
      throw current_error(loaded_.program.steps[lifetimes[index].first].origin.text());
    }
  }
  return lay_out_arena(lifetimes);
}

/// The layers of a model repeat, and many steps depend on only some of its sizes, so few launches are new.
std::shared_ptr<Launch> SegmentRunner::launch_for(Session& session, int position, const Prepared& so_far) const {
  if (!loaded_.sharing.empty()) {
    const LaunchSharing& sharing = loaded_.sharing[position];
    if (sharing.twin != position) return so_far.launches[sharing.twin - segment_.begin];
    const auto is_unchanged = [&](int id) { return current_->sizes.find(id) == session.sizes.find(id); };
    if (current_ && std::ranges::all_of(sharing.sizes, is_unchanged))
      return current_->launches[position - segment_.begin];
  }
  if (writes_nothing(loaded_.program.steps[position], session.sizes)) return nullptr;
  return loaded_.routines[position]->prepare(session.queue(), session.sizes);
}

std::shared_ptr<SegmentRunner::Prepared> SegmentRunner::make_launches(Session& session) const {
  const Program& program = loaded_.program;
  const Sizes& sizes = session.sizes;
  for (const Check* check : segment_.checks) ensure(test_if_known(*check, sizes), "a check's sizes are known");

  auto prepared = std::make_shared<Prepared>();
  prepared->layout = lay_out(sizes);
  prepared->sizes = sizes;
  prepared->launches.reserve(segment_.end - segment_.begin);
  prepared->entries.reserve(segment_.end - segment_.begin);
  for (const int buffer : segment_.first_used) {
    prepared->first_used_bytes.push_back(bytes_at(program.buffers[buffer], sizes));
  }
  const auto locate = [&](const View& view) {
    const auto found = std::ranges::lower_bound(segment_.scratch, view.buffer);
    const bool is_scratch = found != segment_.scratch.end() && *found == view.buffer;
    return Prepared::Operand{view.buffer, is_scratch ? static_cast<int>(found - segment_.scratch.begin()) : -1,
                             evaluate(view.offset, sizes) * size_of(view.element)};
  };
  for (int position = segment_.begin; position < segment_.end; ++position) {
    const Step& step = program.steps[position];
    try {
      Prepared::Entry entry{position, prepared->launches.emplace_back(launch_for(session, position, *prepared)).get()};
      if (entry.launch == nullptr) continue;
      entry.operands.reserve(step.inputs.size() + step.outputs.size());
      for (const View& view : step.inputs) entry.operands.push_back(locate(view));
      for (const View& view : step.outputs) entry.operands.push_back(locate(view));
      prepared->workspace_bytes = std::max(prepared->workspace_bytes, entry.launch->workspace_bytes());
      if (const size_t at = prepared->entries.size(); entry.launch->is_capturable()) {
        std::vector<LaunchRange>& ranges = prepared->capturable;
        if (ranges.empty() || ranges.back().end != at) ranges.push_back({at, at});
        ++ranges.back().end;
      }
      prepared->entries.push_back(std::move(entry));
    } catch (const std::exception&) {
      throw current_error(step.origin.text());
    }
  }
  return prepared;
}

std::span<const size_t> SegmentRunner::prepare(Session& session) {
  key_.clear();
  for (const int id : segment_.sizes) {
    const std::optional<int64_t> size = session.sizes.find(id);
    ensure(size.has_value(), "a size is known before a step needs it");
    key_.push_back(*size);
  }
  if (const auto* known = by_sizes_.find(key_)) {
    current_ = *known;
  } else {
    ++session.statistics.preparations;
    std::shared_ptr<Prepared> prepared = make_launches(session);
    if (by_sizes_.next_evicted()) session.drain();
    current_ = by_sizes_.add(key_, std::move(prepared));
  }
  return current_->first_used_bytes;
}

SegmentRunner::GraphCacheEntry& SegmentRunner::find_cache_entry(Session& session, const Placement& placement) {
  const auto number = [](const void* address) { return reinterpret_cast<int64_t>(address); };
  key_ = {number(current_.get()), number(arena_), number(workspace_)};
  for (const int buffer : segment_.persistent) key_.push_back(number(placement.addresses[buffer]));
  if (GraphCacheEntry* known = by_addresses_.find(key_)) return *known;
  // Launches that only this cache still holds were drained when `by_sizes_` evicted them.
  if (const GraphCacheEntry* oldest = by_addresses_.next_evicted();
      oldest && std::ranges::any_of(oldest->captured_graphs, &std::unique_ptr<CapturedGraph>::get))
    session.drain();
  return by_addresses_.add(key_, {current_, std::vector<std::unique_ptr<CapturedGraph>>(current_->capturable.size())});
}

void SegmentRunner::run(Session& session, const Placement& placement) {
  if (current_->entries.empty()) return;
  arena_ = session.reserve_arena(current_->layout);
  workspace_ = session.reserve_workspace(current_->workspace_bytes);
  size_t next = 0;
  const auto launch_until = [&](size_t end) {
    launch_each(session, placement, {next, end});
    session.statistics.kernels += static_cast<int64_t>(end - next);
  };
  if (!session.interceptor && !session.queue().is_captured() && !nvtx::wants_launches()) {
    GraphCacheEntry& cached = find_cache_entry(session, placement);
    // The first run is not captured: libraries load lazily, and addresses may never recur. Failed captures are retried
    // with exponential back-off.
    if (std::has_single_bit(cached.runs++)) capture_missing(session, placement, cached);
    for (size_t at = 0; at < cached.captured_graphs.size(); ++at) {
      CapturedGraph* captured_graph = cached.captured_graphs[at].get();
      if (captured_graph == nullptr) continue;
      launch_until(current_->capturable[at].begin);
      captured_graph->replay();
      session.statistics.kernels += captured_graph->kernel_count();
      next = current_->capturable[at].end;
    }
  }
  launch_until(current_->entries.size());
}

void SegmentRunner::capture_missing(Session& session, const Placement& placement, GraphCacheEntry& cached) {
  for (size_t at = 0; at < cached.captured_graphs.size(); ++at) {
    if (cached.captured_graphs[at]) continue;
    const auto launches = [&] { launch_each(session, placement, current_->capturable[at]); };
    cached.captured_graphs[at] = session.queue().capture(std::ref(launches));
    if (cached.captured_graphs[at]) ++session.statistics.captured_graphs;
  }
}

void SegmentRunner::launch_each(Session& session, const Placement& placement, LaunchRange launches) {
  const auto start_of = [&](const Prepared::Operand& operand) {
    if (operand.scratch >= 0) return arena_ + current_->layout.offsets[operand.scratch];
    return static_cast<std::byte*>(placement.addresses[operand.buffer]);
  };
  for (const Prepared::Entry& entry :
       std::span(current_->entries).subspan(launches.begin, launches.end - launches.begin)) {
    const Step& step = loaded_.program.steps[entry.step];
    const int number = loaded_.first_step_number + entry.step;
    pointers_.clear();
    for (const Prepared::Operand& operand : entry.operands) pointers_.push_back(start_of(operand) + operand.offset);
    const std::span<void* const> pointers = pointers_;
    const Operands operands{pointers.first(step.inputs.size()), pointers.last(step.outputs.size()), workspace_, number};
    try {
      if (step.carries_state && is_in_place(step, operands, session.sizes)) continue;
      const nvtx::StepRange range(step, number, session.executable().plan().options, session.sizes);
      if (!session.interceptor) {
        entry.launch->run(operands);
        continue;
      }
      std::vector<WrittenBuffer> written;
      for (const Prepared::Operand& operand : std::span(entry.operands).last(step.outputs.size())) {
        written.push_back({start_of(operand), bytes_at(loaded_.program.buffers[operand.buffer], session.sizes)});
      }
      session.interceptor(session, {number, step, *entry.launch, operands, written});
    } catch (const std::exception&) {
      throw current_error(step.origin.text());
    }
  }
}

}  // namespace ingot
