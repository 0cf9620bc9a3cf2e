#pragma once

#include <array>

#include "backends/cpu/interpreter/blocking.h"
#include "backends/cpu/simd/loops.h"

// A kernel as operations on whole blocks, index arithmetic included.

namespace ingot::cpu {

/// Names an array that holds a value for one block.
using Slot = int;
constexpr Slot no_slot = -1;

/// The ways in which a value changes across a block. It has an element only for each place at which it may differ.
struct Form {
  bool by_lane = false;
  bool by_line = false;

  Form operator|(Form other) const { return {by_lane || other.by_lane, by_line || other.by_line}; }
  auto operator<=>(const Form&) const = default;
};

/// Where a slot's elements are just now: in its own storage, or in an input or an output.
struct SlotView {
  std::byte* data = nullptr;
  int64_t line_step = 0;  ///< In elements.
  uint8_t element_bytes = 0;
  bool lane_step = false;
  bool is_dense = true;
  bool is_stored = false;  ///< Whether they are in the output of the operation's Placement.

  std::byte* at(int64_t line, int64_t lane) const {
    return data + (line * line_step + (lane_step ? lane : 0)) * element_bytes;
  }
};

/// `base[line] + stride * lane`, with lanes counted along the whole axis.
struct Linear {
  Slot base = no_slot;
  int64_t stride = 0;
};

/// The lanes for which all of these are at least 0. On each line they are one interval.
using Bounds = std::vector<Linear>;

namespace block {

/// Repeats the element that `bits` starts with.
struct Fill {
  uint64_t bits = 0;

  static Fill of(Scalar value, DataType type);
};

/// Each line's coordinate along an axis.
struct Coordinate {
  Blocking::Axis axis;
};

/// The values of a Linear, lane by lane.
struct Ramp {
  Linear value;
};

/// Repeats a value along the lanes or the lines.
struct Broadcast {
  Slot value = no_slot;
};

struct Map {
  Loop loop = nullptr;
  std::array<Slot, 3> arguments = {no_slot, no_slot, no_slot};
};

/// A Map of two float32 arguments, of which one does not change along the lanes.
struct ScalarMap {
  ScalarLoop loop = nullptr;
  Slot many = no_slot;
  Slot scalars = no_slot;
};

struct Reduce {
  LineReducer reducer = nullptr;
  Slot value = no_slot;
};

struct Choose {
  Bounds bounds;
  Slot inside = no_slot;
  Slot outside = no_slot;
};

/// Gives `outside` beyond the bounds. Lines that are contiguous in the input are seldom copied.
struct Read {
  int input = 0;
  Linear offset;
  Bounds bounds;
  Fill outside = {};
};

struct Write {
  int output = 0;
  Linear offset;
  Slot value = no_slot;
  bool is_placed = false;  ///< Whether the value's operation has this as its Placement.
};

/// Read and Write for any offsets. Gives 0 where there is a mask and it is 0.
struct Gather {
  int input = 0;
  Slot base = no_slot;  ///< Added to each offset of a line.
  Slot offsets = no_slot;
  Slot mask = no_slot;
};

struct Scatter {
  int output = 0;
  Slot offsets = no_slot;
  Slot value = no_slot;
};

/// As `kernel::Subscript`.
struct CheckRange {
  Slot value = no_slot;
  Slot extent = no_slot;
  Slot mask = no_slot;
};

/// Whether a float32 is finite, and too large for float16.
struct CheckOverflow {
  Slot value = no_slot;
};

}  // namespace block

/// The part of an output that a later Write will copy a result to.
struct Placement {
  int output = 0;
  Linear offset;
};

struct Operation {
  using Kind = std::variant<block::Fill, block::Coordinate, block::Ramp, block::Broadcast, block::Map, block::ScalarMap,
                            block::Reduce, block::Choose, block::Read, block::Write, block::Gather, block::Scatter,
                            block::CheckRange, block::CheckOverflow>;

  Kind what;
  int element_bytes = 0;
  Form form;
  Slot result = no_slot;     ///< Stores have one too, which holds nothing.
  bool mixes_forms = false;  ///< Whether an argument changes in only some of the result's ways, but in at least one.
  std::optional<Placement> placement = {};
};

struct Phase {
  std::vector<Operation> operations;
  bool is_sweep = false;  ///< Whether it runs for each step of a sweep, rather than once.
};

struct BlockProgram {
  Blocking blocking;
  std::vector<Operation> invariants;  ///< Run once for each thread's share.
  std::vector<Phase> phases;          ///< Run for each block.
  /// A thread's memory starts with a table of each slot's view. The slots' storage follows, at these offsets.
  std::vector<size_t> slot_offsets;
  size_t bytes_per_thread = 0;
};

/// `kernel` is specialised. `empty_inputs` tells which inputs have no element that could be read.
BlockProgram translate(const kernel::Kernel& kernel, Blocking blocking, const std::vector<bool>& empty_inputs);

/// The slots that an operation reads.
std::vector<Slot> arguments_of(const Operation& operation);
/// Drops the operations that lead to no store and no check.
void drop_unused(BlockProgram& program, int slot_count);
/// Gives a Placement to each operation whose result could be computed where it will be written.
void place_results(BlockProgram& program, int slot_count);
/// Sets `slot_offsets` and `bytes_per_thread`. Slots that are not live at the same time share storage.
void allocate_slots(BlockProgram& program, int slot_count);

}  // namespace ingot::cpu
