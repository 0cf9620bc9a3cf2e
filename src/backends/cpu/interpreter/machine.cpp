#include "backends/cpu/interpreter/machine.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

/// An element that is only moved. Bytes may alias any type.
template <int bytes>
using Word = std::array<std::byte, bytes>;

/// Lanes, counted within the block.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};

template <typename T>
void copy_strided(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
    std::memmove(to, from, count * sizeof(T));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

class Machine {
 public:
  Machine(const BlockProgram& program, const Operands& operands, int thread)
      : program_(program),
        blocking_(program.blocking),
        operands_(operands),
        memory_(part_at<std::byte>(operands.workspace, thread * program.bytes_per_thread)),
        addresses_(part_at<const void*>(memory_, 0)),
        lines_(blocking_.block_lines),
        lanes_(blocking_.block_lanes) {
    run(program.constants);
  }

  bool faulted() const { return faulted_; }
  bool overflowed() const { return overflowed_; }

  void run_block(int64_t number) {
    const bool sweeps_lanes = blocking_.lanes_are_columns();
    const int64_t lane_blocks = blocking_.lane_blocks();
    first_line_ = (sweeps_lanes ? number : number / lane_blocks) * blocking_.block_lines;
    lines_ = std::min(blocking_.block_lines, blocking_.line_count - first_line_);
    move_to_lanes(sweeps_lanes ? 0 : number % lane_blocks);
    for (const Phase& phase : program_.phases) {
      if (!phase.is_sweep) {
        run(phase.operations);
        continue;
      }
      for (column_position_ = 0; column_position_ < blocking_.column_positions; ++column_position_) {
        for (int64_t part = 0; part < (sweeps_lanes ? lane_blocks : 1); ++part) {
          if (sweeps_lanes) move_to_lanes(part);
          run(phase.operations);
        }
      }
    }
  }

 private:
  void move_to_lanes(int64_t lane_block) {
    first_lane_ = lane_block * blocking_.block_lanes;
    lanes_ = std::min(blocking_.block_lanes, blocking_.lane_count - first_lane_);
  }

  void run(const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
      switch (operation.element_bytes) {
        case 1: run_as<Word<1>>(operation); break;
        case 2: run_as<Word<2>>(operation); break;
        case 4: run_as<Word<4>>(operation); break;
        default: run_as<Word<8>>(operation); break;
      }
    }
  }

  template <typename T>
  void run_as(const Operation& operation) {
    T* result = part_at<T>(memory_, program_.slot_offsets[operation.result]);
    result_ = operation.result;
    addresses_[result_] = result;
    const int64_t width = operation.is_per_lane ? lanes_ : 1;
    std::visit([&](const auto& what) { execute(what, result, width); }, operation.what);
  }

  template <typename T = int64_t>
  const T* elements(Slot slot) const {
    return slot == no_slot ? nullptr : static_cast<const T*>(addresses_[slot]);
  }

  /// The value at the block's first lane.
  int64_t start_of(Linear value, int64_t line) const { return elements(value.base)[line] + value.stride * first_lane_; }

  Interval within(const Bounds& bounds, int64_t line, int64_t width) const {
    Interval lanes = {0, width};
    for (const Linear& bound : bounds) {
      const int64_t start = start_of(bound, line);
      if (start < 0 && bound.stride <= 0) return {};
      if (start < 0) lanes.begin = std::max(lanes.begin, ceil_div(-start, bound.stride));
      if (bound.stride < 0) lanes.end = std::min(lanes.end, start / -bound.stride + 1);
    }
    return lanes.begin < lanes.end ? lanes : Interval{};
  }

  bool is_contiguous(Linear offset, int64_t width) const {
    if (offset.stride != 1 && width > 1) return false;
    const int64_t* base = elements(offset.base);
    for (int64_t line = 1; line < lines_; ++line) {
      if (base[line] != base[0] + line * width) return false;
    }
    return true;
  }

  template <typename T>
  static void broadcast(T* result, const T* values, int64_t lines, int64_t width) {
    if constexpr (sizeof(T) == 4) {
      vector_loops().broadcast_words(result, values, lines, width);
    } else {
      for (int64_t line = 0; line < lines; ++line) std::fill_n(result + line * width, width, values[line]);
    }
  }

  template <typename T>
  void execute(const block::Fill& fill, T* result, int64_t width) {
    broadcast(result, reinterpret_cast<const T*>(&fill.bits), 1, lines_ * width);
  }

  void execute(const block::Coordinate& coordinate, void* result, int64_t /*width*/) {
    const auto [extent, divisor, is_column] = coordinate.axis;
    auto* values = static_cast<int64_t*>(result);
    if (is_column) {
      std::fill_n(values, lines_, column_position_ / divisor % extent);
      return;
    }
    int64_t value = first_line_ / divisor % extent;
    int64_t until_next = divisor - first_line_ % divisor;
    for (int64_t line = 0; line < lines_; ++line) {
      values[line] = value;
      if (--until_next > 0) continue;
      until_next = divisor;
      if (++value == extent) value = 0;
    }
  }

  void execute(const block::Ramp& ramp, void* result, int64_t width) {
    for (int64_t line = 0; line < lines_; ++line) {
      int64_t* values = static_cast<int64_t*>(result) + line * width;
      // An Iota may span all of int64, so this wraps.
      const auto stride = static_cast<uint64_t>(ramp.value.stride);
      const uint64_t start = elements(ramp.value.base)[line] + stride * first_lane_;
      for (int64_t lane = 0; lane < width; ++lane) values[lane] = static_cast<int64_t>(start + stride * lane);
    }
  }

  template <typename T>
  void execute(const block::Broadcast& operation, T* result, int64_t width) {
    broadcast(result, elements<T>(operation.value), lines_, width);
  }

  void execute(const block::Map& map, void* result, int64_t width) {
    const auto [a, b, c] = map.arguments;
    const void* arguments[] = {elements<void>(a), elements<void>(b), elements<void>(c)};
    map.loop(result, arguments, lines_ * width);
  }

  void execute(const block::Reduce& reduce, void* result, int64_t /*width*/) {
    reduce.reducer(result, elements<void>(reduce.value), lines_, lanes_);
  }

  template <typename T>
  void execute(const block::Choose& choose, T* result, int64_t width) {
    for (int64_t line = 0; line < lines_; ++line) {
      const auto [begin, end] = within(choose.bounds, line, width);
      const auto take = [&](Slot source, int64_t from, int64_t to) {
        const int64_t first = line * width + from;
        if (from < to) std::memcpy(result + first, elements<T>(source) + first, (to - from) * sizeof(T));
      };
      take(choose.outside, 0, begin);
      take(choose.inside, begin, end);
      take(choose.outside, end, width);
    }
  }

  template <typename T>
  void execute(const block::Read& read, T* result, int64_t width) {
    const auto* input = static_cast<const T*>(operands_.inputs[read.input]);
    if (read.bounds.empty() && is_contiguous(read.offset, width)) {
      addresses_[result_] = input + start_of(read.offset, 0);
      return;
    }
    const int64_t stride = read.offset.stride;
    for (int64_t line = 0; line < lines_; ++line, result += width) {
      const auto [begin, end] = within(read.bounds, line, width);
      if (end - begin < width) broadcast(result, reinterpret_cast<const T*>(&read.outside.bits), 1, width);
      if (begin == end) continue;
      copy_strided(result + begin, 1, input + (start_of(read.offset, line) + begin * stride), stride, end - begin);
    }
  }

  template <typename T>
  void execute(const block::Write& write, T* /*result*/, int64_t width) {
    auto* output = static_cast<T*>(operands_.outputs[write.output]);
    const T* values = elements<T>(write.value);
    if (is_contiguous(write.offset, width)) {
      return copy_strided(output + start_of(write.offset, 0), 1, values, 1, lines_ * width);
    }
    for (int64_t line = 0; line < lines_; ++line) {
      copy_strided(output + start_of(write.offset, line), write.offset.stride, values + line * width, 1, width);
    }
  }

  template <typename T>
  void execute(const block::Gather& gather, T* result, int64_t width) {
    const auto* input = static_cast<const T*>(operands_.inputs[gather.input]);
    const int64_t* offsets = elements(gather.offsets);
    const int64_t* mask = elements(gather.mask);
    const int64_t count = lines_ * width;
    for (int64_t i = 0; i < count; ++i) result[i] = mask == nullptr || mask[i] != 0 ? input[offsets[i]] : T{};
  }

  template <typename T>
  void execute(const block::Scatter& scatter, T* /*result*/, int64_t width) {
    auto* output = static_cast<T*>(operands_.outputs[scatter.output]);
    const int64_t* offsets = elements(scatter.offsets);
    const T* values = elements<T>(scatter.value);
    const int64_t count = lines_ * width;
    for (int64_t i = 0; i < count; ++i) output[offsets[i]] = values[i];
  }

  void execute(const block::CheckRange& check, void* result, int64_t width) {
    const int64_t* values = elements(check.value);
    const int64_t* extents = elements(check.extent);
    const int64_t* mask = elements(check.mask);
    for (int64_t i = 0; i < lines_ * width; ++i) {
      const bool fits = values[i] >= 0 && values[i] < extents[i];
      static_cast<int64_t*>(result)[i] = fits ? values[i] : 0;
      if (!fits && (mask == nullptr || mask[i] != 0)) faulted_ = true;
    }
  }

  void execute(const block::CheckOverflow& check, void* /*result*/, int64_t width) {
    const auto* values = elements<float>(check.value);
    const int64_t count = lines_ * width;
    int found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t i = 0; i < count; ++i) {
      const float magnitude = std::abs(values[i]);
      found |= static_cast<int>(magnitude >= half_overflow) & static_cast<int>(magnitude < HUGE_VALF);
    }
    overflowed_ |= found != 0;
  }

  const BlockProgram& program_;
  const Blocking& blocking_;
  const Operands& operands_;
  std::byte* memory_;
  const void** addresses_;

  int64_t first_line_ = 0;
  int64_t lines_;
  int64_t first_lane_ = 0;
  int64_t lanes_;
  int64_t column_position_ = 0;
  Slot result_ = no_slot;
  bool faulted_ = false;
  bool overflowed_ = false;
};

}  // namespace

int64_t count_blocks(const Blocking& blocking) {
  const int64_t line_blocks = ceil_div(blocking.line_count, blocking.block_lines);
  return blocking.lanes_are_columns() ? line_blocks : line_blocks * blocking.lane_blocks();
}

void run_blocks(const BlockProgram& program, const Operands& operands, Share share, CpuQueue& queue) {
  Machine machine(program, operands, share.thread);
  for (int64_t number = share.begin; number < share.end; ++number) machine.run_block(number);
  if (machine.faulted()) queue.raise_fault(operands.fault_code);
  if (machine.overflowed()) queue.raise_overflow(operands.fault_code);
}

}  // namespace ingot::cpu
