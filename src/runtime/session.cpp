#include "runtime/session.h"

#include <algorithm>
#include <utility>

namespace ingot {

Error overflow_error(const Step& step) {
  return {Code::invalid_argument, "a value is too large for fp16", step.origin.text(),
          "build with samples of such inputs (--calibration), with --float-layer for that layer, or in bf16"};
}

Session::Session(std::shared_ptr<const Executable> executable, int threads)
    : executable_(std::move(executable)), queue_(executable_->device().create_queue(threads)) {}

std::byte* Session::reserve(DeviceBlock& block, size_t bytes, size_t kept) {
  was_captured_ |= queue_->is_captured();
  if (block.memory && bytes <= block.capacity) return block.data();
  // Some slack, so that slowly growing sizes do not allocate on every run or trip.
  const size_t slack = kept > 0 ? block.capacity : block.capacity / 8;
  const size_t capacity = std::max({bytes, block.capacity + slack, size_t{1}});
  const auto release = [&] {
    if (block.memory && was_captured_) {
      outgrown_.push_back(block);
    } else if (block.memory) {
      drain();
      statistics.held_bytes -= block.capacity;
    }
    block = {};
  };
  if (kept == 0) release();
  DeviceBlock larger{executable_->device().allocate(capacity), capacity};
  copy(larger.data(), block.data(), kept);
  release();
  block = std::move(larger);
  statistics.held_bytes += capacity;
  return block.data();
}

std::byte* Session::reserve_arena(const ArenaLayout& layout) {
  if (layout.offsets.empty()) return nullptr;
  const bool is_lent = !lent_arena.empty() && layout.bytes <= lent_arena.size();
  if (!is_lent) reserve(arena_, layout.bytes);
  statistics.arena_bytes = is_lent ? layout.bytes : arena_.capacity;
  statistics.peak_live_bytes = std::max(statistics.peak_live_bytes, layout.peak_live_bytes);
  return is_lent ? lent_arena.data() : arena_.data();
}

std::byte* Session::reserve_workspace(size_t bytes) {
  if (bytes == 0) return nullptr;
  reserve(workspace_, bytes);
  statistics.workspace_bytes = workspace_.capacity;
  return workspace_.data();
}

void Session::copy(void* to, const void* from, size_t bytes, Queue::Direction direction) {
  if (bytes > 0) queue_->copy(to, from, bytes, direction);
}

void Session::read(void* to, const void* from, size_t bytes) {
  copy(to, from, bytes, Queue::Direction::to_host);
  wait();
  if (const Step* step = overflow()) throw overflow_error(*step);
}

const Step* Session::overflow() const {
  const int32_t code = queue_->overflow();
  return code == 0 ? nullptr : &executable_->step(code);
}

void Session::drain() {
  const int32_t fault = queue_->wait();
  if (fault_ == 0) fault_ = fault;
}

void Session::wait() {
  drain();
  if (fault_ == 0) return;
  const Step& step = executable_->step(std::exchange(fault_, 0));
  throw Error(Error::Code::invalid_argument, "an index is out of range", step.origin.text(),
              "check the values of the inputs that it is computed from");
}

}  // namespace ingot
