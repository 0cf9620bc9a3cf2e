#include "backends/cpu/interpreter/machine.h"

#include <algorithm>

#include "backends/cpu/simd/elements.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

/// Lanes, counted within the block.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
  bool operator==(const Interval&) const = default;
};

/// Lines of a block that are evenly spaced in memory, and have the same lanes within the bounds.
struct Band {
  int64_t first = 0;
  int64_t lines = 0;
  Interval lanes;
  int64_t start = 0;  ///< The offset of the first line's first lane.
  int64_t line_step = 0;
};

class Machine {
 public:
  Machine(const BlockProgram& program, const Operands& operands, int thread)
      : program_(program),
        blocking_(program.blocking),
        operands_(operands),
        loops_(element_loops()),
        memory_(part_at<std::byte>(operands.workspace, thread * program.bytes_per_thread)),
        views_(part_at<SlotView>(memory_, 0)),
        block_lines_(blocking_.block_lines),
        block_lanes_(blocking_.block_lanes) {
    run(program.invariants);
  }

  bool faulted() const { return faulted_; }
  bool overflowed() const { return overflowed_; }

  void run_blocks(int64_t begin, int64_t end) {
    const bool sweeps_lanes = blocking_.lanes_are_columns();
    const int64_t lane_blocks = blocking_.lane_blocks();
    const int64_t across = sweeps_lanes ? 1 : lane_blocks;
    for (int64_t number = begin, down = begin / across, along = begin % across; number < end; ++number) {
      first_line_ = down * blocking_.block_lines;
      block_lines_ = std::min(blocking_.block_lines, blocking_.line_count - first_line_);
      move_to_lanes(along);
      for (const Phase& phase : program_.phases) {
        phase.is_sweep ? sweep(phase, sweeps_lanes ? lane_blocks : 0) : run(phase.operations);
      }
      if (++along == across) along = 0, ++down;
    }
  }

 private:
  void sweep(const Phase& phase, int64_t lane_blocks) {
    for (column_position_ = 0; column_position_ < blocking_.column_positions; ++column_position_) {
      if (lane_blocks == 0) run(phase.operations);
      for (int64_t part = 0; part < lane_blocks; ++part) {
        move_to_lanes(part);
        run(phase.operations);
      }
    }
  }

  void move_to_lanes(int64_t lane_block) {
    first_lane_ = lane_block * blocking_.block_lanes;
    block_lanes_ = std::min(blocking_.block_lanes, blocking_.lane_count - first_lane_);
  }

  void run(const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
      operation_ = &operation;
      lines_ = operation.form.by_line ? block_lines_ : 1;
      width_ = operation.form.by_lane ? block_lanes_ : 1;
      bytes_ = operation.element_bytes;
      result_ = &views_[operation.result];
      *result_ = {.data = memory_ + program_.slot_offsets[operation.result],
                  .line_step = operation.form.by_line ? width_ : 0,
                  .element_bytes = static_cast<uint8_t>(bytes_),
                  .lane_step = operation.form.by_lane};
      if (operation.placement) place_result(*operation.placement);
      // Most operations are Maps, which are spared an indirect call.
      if (const auto* map = std::get_if<block::Map>(&operation.what)) {
        execute(*map);
      } else {
        std::visit([this](const auto& what) { execute(what); }, operation.what);
      }
    }
  }

  // Slots.

  template <typename T = void>
  const T* line_of(Slot slot, int64_t line) const {
    return slot == no_slot ? nullptr : reinterpret_cast<const T*>(views_[slot].at(line, 0));
  }

  template <typename T>
  Rows<const T> rows_of(Slot slot) const {
    return {line_of<T>(slot, 0), slot == no_slot ? 0 : views_[slot].line_step};
  }

  Source source(Slot slot, int64_t line = 0, int64_t lane = 0) const {
    return {views_[slot].at(line, lane), views_[slot].line_step, views_[slot].lane_step};
  }

  /// Copies those lanes of some lines into the result.
  void take(Source from, const Band& band, Interval lanes) const {
    if (lanes.begin == lanes.end) return;
    loops_.copy({result_->at(band.first, lanes.begin), result_->line_step, 1}, from, band.lines,
                lanes.end - lanes.begin, bytes_);
  }

  /// Makes memory with a lane stride of 1 the result, if its lines are evenly spaced and worth reading where they are.
  bool use_as_result(const void* memory, Linear offset) {
    const auto* base = line_of<int64_t>(offset.base, 0);
    const int64_t base_step = views_[offset.base].line_step;
    const int64_t line_step = lines_ > 1 ? base[base_step] - base[0] : result_->line_step;
    const bool is_dense = line_step == result_->line_step;
    if (!is_dense && !blocking_.has_long_lines()) return false;
    for (int64_t line = 2; line < lines_; ++line) {
      if (base[line * base_step] != base[0] + line * line_step) return false;
    }
    result_->data = static_cast<std::byte*>(const_cast<void*>(memory)) + start_of(offset, 0) * bytes_;
    result_->line_step = line_step;
    result_->is_dense = is_dense;
    return true;
  }

  void place_result(const Placement& placement) {
    result_->is_stored = use_as_result(operands_.outputs[placement.output], placement.offset);
  }

  /// Calls `visit(out, in, count)` once for the whole block if all its operands are dense, or else for each line.
  template <typename Visitor>
  void for_each_run(const std::array<Slot, 3>& arguments, const Visitor& visit) const {
    const void* in[3] = {};
    bool is_one_run = !operation_->mixes_forms && result_->is_dense;
    for (size_t i = 0; i < arguments.size() && arguments[i] != no_slot; ++i) {
      in[i] = views_[arguments[i]].data;
      is_one_run &= views_[arguments[i]].is_dense;
    }
    if (is_one_run) return visit(result_->data, in, lines_ * width_);
    for (int64_t line = 0; line < lines_; ++line) {
      for (size_t i = 0; i < arguments.size(); ++i) in[i] = line_of(arguments[i], line);
      visit(result_->at(line, 0), in, width_);
    }
  }

  // Indices.

  int64_t base_of(Linear value, int64_t line) const {
    const SlotView& view = views_[value.base];
    return reinterpret_cast<const int64_t*>(view.data)[line * view.line_step];
  }

  /// The value at the block's first lane.
  int64_t start_of(Linear value, int64_t line) const { return base_of(value, line) + value.stride * first_lane_; }

  Interval within(const Bounds& bounds, int64_t line) const {
    Interval lanes = {0, width_};
    for (const Linear& bound : bounds) {
      const int64_t start = start_of(bound, line);
      if (start < 0 && bound.stride <= 0) return {};
      if (start < 0) lanes.begin = std::max(lanes.begin, bound.stride == 1 ? -start : ceil_div(-start, bound.stride));
      if (bound.stride < 0) lanes.end = std::min(lanes.end, (bound.stride == -1 ? start : start / -bound.stride) + 1);
    }
    return lanes.begin < lanes.end ? lanes : Interval{};
  }

  /// Whether bands would be short, to judge by the first lines.
  bool starts_unevenly(Linear offset) const {
    if (lines_ < 4 || views_[offset.base].line_step != 1) return false;
    const auto* base = line_of<int64_t>(offset.base, 0);
    return base[1] - base[0] != base[2] - base[1] || base[2] - base[1] != base[3] - base[2] || base[1] == base[0];
  }

  /// The first line after `first`, up to `end`, that one of the bounds may cut differently.
  int64_t end_of_equal_cuts(const Bounds& bounds, int64_t first, int64_t end) const {
    for (const Linear& bound : bounds) {
      if (views_[bound.base].line_step == 0) continue;
      const Rows<const int64_t> bases = rows_of<int64_t>(bound.base);
      const int64_t base = *bases[first];
      int64_t line = first + 1;
      if (bound.stride == 0) {
        while (line < end && (*bases[line] ^ base) >= 0) ++line;
      } else {
        while (line < end && *bases[line] == base) ++line;
      }
      end = line;
    }
    return end;
  }

  template <typename Visitor>
  void for_each_band(Linear offset, const Bounds& bounds, const Visitor& visit) const {
    for (int64_t first = 0, even_end = 0, step = 0; first < lines_;) {
      if (first == even_end) {
        even_end = offset.base == no_slot ? lines_ : first + 1;
        if (even_end < lines_) step = base_of(offset, first + 1) - base_of(offset, first);
        while (even_end < lines_ && base_of(offset, even_end) - base_of(offset, even_end - 1) == step) ++even_end;
      }
      const int64_t end = end_of_equal_cuts(bounds, first, even_end);
      visit(
          Band{first, end - first, within(bounds, first), offset.base == no_slot ? 0 : start_of(offset, first), step});
      first = end;
    }
  }

  // Operations.

  Band whole() const { return {0, lines_, {0, width_}}; }

  void execute(const block::Fill& fill) { take({&fill.bits}, whole(), {0, width_}); }

  void execute(const block::Broadcast& broadcast) {
    const bool is_index = !operation_->form.by_lane && bytes_ == sizeof(int64_t) && !result_->is_stored;
    if (!is_index) return take(source(broadcast.value), whole(), {0, width_});
    // This happens often, and to so few elements that a general copy would spend its time choosing a method.
    loops_.ramp(reinterpret_cast<uint64_t*>(result_->data), *line_of<uint64_t>(broadcast.value, 0), 0, lines_);
  }

  void execute(const block::Coordinate& coordinate) {
    const auto [extent, divisor, is_column] = coordinate.axis;
    auto* values = reinterpret_cast<int64_t*>(result_->data);
    const int64_t first = is_column ? column_position_ : first_line_;
    const int64_t quotient = divisor == 1 ? first : first / divisor;
    int64_t value = quotient < extent ? quotient : quotient % extent;
    int64_t until_next = divisor - (first - quotient * divisor);
    for (int64_t line = 0, lines = lines_; line < lines; ++line) {
      values[line] = value;
      if (--until_next > 0) continue;
      until_next = divisor;
      if (++value == extent) value = 0;
    }
  }

  void execute(const block::Ramp& ramp) {
    // An Iota may span all of int64, so this wraps.
    const auto stride = static_cast<uint64_t>(ramp.value.stride);
    for (int64_t line = 0; line < lines_; ++line) {
      loops_.ramp(reinterpret_cast<uint64_t*>(result_->at(line, 0)), base_of(ramp.value, line) + stride * first_lane_,
                  stride, width_);
    }
  }

  void execute(const block::Map& map) { for_each_run(map.arguments, map.loop); }

  void execute(const block::ScalarMap& map) {
    map.loop({reinterpret_cast<float*>(result_->data), result_->line_step}, rows_of<float>(map.many),
             rows_of<float>(map.scalars), lines_, width_);
  }

  void execute(const block::Reduce& reduce) {
    if (views_[reduce.value].is_dense)
      return reduce.reducer(result_->data, line_of(reduce.value, 0), lines_, block_lanes_);
    for (int64_t line = 0; line < lines_; ++line) {
      reduce.reducer(result_->at(line, 0), line_of(reduce.value, line), 1, block_lanes_);
    }
  }

  void execute(const block::Choose& choose) {
    for_each_band({}, choose.bounds, [&](const Band& band) {
      const auto [begin, end] = band.lanes;
      take(source(choose.outside, band.first), band, {0, begin});
      take(source(choose.inside, band.first, begin), band, band.lanes);
      take(source(choose.outside, band.first, end), band, {end, width_});
    });
  }

  void execute(const block::Read& read) {
    const auto* input = static_cast<const std::byte*>(operands_.inputs[read.input]);
    const int64_t stride = read.offset.stride;
    const bool is_plain = read.bounds.empty() && (stride == 1 || !operation_->form.by_lane);
    if (is_plain && !result_->is_stored && use_as_result(input, read.offset)) return;
    const bool is_scattered = stride == 1 && starts_unevenly(read.offset);
    for_each_band(is_scattered ? Linear() : read.offset, read.bounds, [&](const Band& band) {
      const auto [begin, end] = band.lanes;
      take({&read.outside.bits}, band, {0, begin});
      if (begin < end && is_scattered) {
        loops_.gather_lines({result_->at(band.first, begin), result_->line_step, 1}, input, first_lane_ + begin,
                            line_of<int64_t>(read.offset.base, band.first), band.lines, end - begin, bytes_);
      } else if (begin < end) {
        take({input + (band.start + begin * stride) * bytes_, band.line_step, stride}, band, band.lanes);
      }
      take({&read.outside.bits}, band, {end, width_});
    });
  }

  void execute(const block::Write& write) {
    if (write.is_placed && views_[write.value].is_stored) return;
    auto* output = static_cast<std::byte*>(operands_.outputs[write.output]);
    for_each_band(write.offset, {}, [&](const Band& band) {
      loops_.copy({output + band.start * bytes_, band.line_step, write.offset.stride}, source(write.value, band.first),
                  band.lines, width_, bytes_);
    });
  }

  void execute(const block::Gather& gather) {
    const GatherIndices at = {rows_of<int64_t>(gather.base), rows_of<int64_t>(gather.offsets),
                              rows_of<uint8_t>(gather.mask)};
    loops_.gather_loop(bytes_)({result_->data, result_->line_step, 1}, operands_.inputs[gather.input], at, lines_,
                               width_);
  }

  void execute(const block::Scatter& scatter) {
    auto* output = static_cast<std::byte*>(operands_.outputs[scatter.output]);
    for (int64_t line = 0; line < lines_; ++line) {
      const auto* offsets = line_of<int64_t>(scatter.offsets, line);
      const auto* values = line_of<std::byte>(scatter.value, line);
      const auto store = [&]<size_t bytes>(std::integral_constant<size_t, bytes>) {
        for (int64_t i = 0; i < width_; ++i) std::memcpy(output + offsets[i] * bytes, values + i * bytes, bytes);
      };
      switch (bytes_) {
        case 1: store(std::integral_constant<size_t, 1>()); break;
        case 2: store(std::integral_constant<size_t, 2>()); break;
        case 4: store(std::integral_constant<size_t, 4>()); break;
        default: store(std::integral_constant<size_t, 8>()); break;
      }
    }
  }

  void execute(const block::CheckRange& check) {
    for_each_run({check.value, check.extent, check.mask}, [&](void* out, const void* const* in, int64_t count) {
      faulted_ |= loops_.check_range(out, in, count);
    });
  }

  void execute(const block::CheckOverflow& check) {
    for_each_run({check.value, no_slot, no_slot}, [&](void* /*out*/, const void* const* in, int64_t count) {
      overflowed_ |= loops_.overflows_half(static_cast<const float*>(in[0]), count);
    });
  }

  const BlockProgram& program_;
  const Blocking& blocking_;
  const Operands& operands_;
  const ElementLoops& loops_;
  std::byte* memory_;
  SlotView* views_;

  // The current block.
  int64_t first_line_ = 0;
  int64_t block_lines_;
  int64_t first_lane_ = 0;
  int64_t block_lanes_;
  int64_t column_position_ = 0;

  // The current operation, and the size of its result.
  const Operation* operation_ = nullptr;
  SlotView* result_ = nullptr;
  int64_t lines_ = 1;
  int64_t width_ = 1;
  int bytes_ = 0;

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
  machine.run_blocks(share.begin, share.end);
  if (machine.faulted()) queue.raise_fault(operands.fault_code);
  if (machine.overflowed()) queue.raise_overflow(operands.fault_code);
}

}  // namespace ingot::cpu
