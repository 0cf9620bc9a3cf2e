#include "backends/cpu/interpreter/block_program.h"

#include <map>

#include "backends/cpu/queue.h"
#include "base/overloaded.h"

namespace ingot::cpu {
namespace {

/// For each operation, counted through all phases, the slots that are free after it.
std::vector<std::vector<Slot>> find_last_uses(const BlockProgram& program, int slot_count) {
  constexpr int never = -1;
  std::vector<int> first_use(slot_count, never);
  std::vector<int> last_use(slot_count, never);
  int time = 0;
  for (const Phase& phase : program.phases) {
    const int start = time;
    const int end = start + static_cast<int>(phase.operations.size()) - 1;
    for (const Operation& operation : phase.operations) {
      if (first_use[operation.result] == never) first_use[operation.result] = time;
      std::vector<Slot> used = arguments_of(operation);
      used.push_back(operation.result);
      // A slot that is set before a sweep stays live to the sweep's end, since every step reads it.
      for (const Slot slot : used) last_use[slot] = phase.is_sweep && first_use[slot] < start ? end : time;
      ++time;
    }
  }
  std::vector<std::vector<Slot>> last_uses(time);
  for (Slot slot = 0; slot < slot_count; ++slot) {
    if (first_use[slot] != never) last_uses[last_use[slot]].push_back(slot);
  }
  return last_uses;
}

}  // namespace

block::Fill block::Fill::of(Scalar value, DataType type) {
  alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> element = {};
  store_scalar(type, element.data(), 0, value);
  return {std::bit_cast<uint64_t>(element)};
}

std::vector<Slot> arguments_of(const Operation& operation) {
  using Slots = std::vector<Slot>;
  const auto with_bounds = [](Slots slots, const Bounds& bounds) {
    for (const Linear& bound : bounds) slots.push_back(bound.base);
    return slots;
  };
  Slots slots = std::visit(
      Overloaded{
          [](const block::Fill&) { return Slots(); },
          [](const block::Coordinate&) { return Slots(); },
          [](const block::Ramp& ramp) { return Slots{ramp.value.base}; },
          [](const block::Broadcast& broadcast) { return Slots{broadcast.value}; },
          [](const block::Map& map) { return Slots(map.arguments.begin(), map.arguments.end()); },
          [](const block::ScalarMap& map) { return Slots{map.many, map.scalars}; },
          [](const block::Reduce& reduce) { return Slots{reduce.value}; },
          [&](const block::Choose& choose) { return with_bounds({choose.inside, choose.outside}, choose.bounds); },
          [&](const block::Read& read) { return with_bounds({read.offset.base}, read.bounds); },
          [](const block::Write& write) { return Slots{write.offset.base, write.value}; },
          [](const block::Gather& gather) { return Slots{gather.base, gather.offsets, gather.mask}; },
          [](const block::Scatter& scatter) { return Slots{scatter.offsets, scatter.value}; },
          [](const block::CheckRange& check) { return Slots{check.value, check.extent, check.mask}; },
          [](const block::CheckOverflow& check) { return Slots{check.value}; },
      },
      operation.what);
  std::erase(slots, no_slot);
  return slots;
}

void drop_unused(BlockProgram& program, int slot_count) {
  std::vector<bool> is_used(slot_count);
  const auto sift = [&](std::vector<Operation>& operations) {
    for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
      const auto& what = operation->what;
      if (std::holds_alternative<block::Write>(what) || std::holds_alternative<block::Scatter>(what) ||
          std::holds_alternative<block::CheckRange>(what) || std::holds_alternative<block::CheckOverflow>(what)) {
        is_used[operation->result] = true;
      }
      if (!is_used[operation->result]) continue;
      for (const Slot argument : arguments_of(*operation)) is_used[argument] = true;
    }
    std::erase_if(operations, [&](const Operation& operation) { return !is_used[operation.result]; });
  };
  for (auto phase = program.phases.rbegin(); phase != program.phases.rend(); ++phase) sift(phase->operations);
  sift(program.invariants);
}

void place_results(BlockProgram& program, int slot_count) {
  const auto can_be_placed = [](const Operation& operation) {
    return std::visit(
        []<typename Kind>(const Kind&) {
          return !std::is_same_v<Kind, block::Fill> && !std::is_same_v<Kind, block::Coordinate> &&
                 !std::is_same_v<Kind, block::Reduce>;
        },
        operation.what);
  };
  std::vector<Operation*> sources(slot_count);  // Within the current phase.
  for (Phase& phase : program.phases) {
    for (Operation& operation : phase.operations) {
      sources[operation.result] = &operation;
      auto* write = std::get_if<block::Write>(&operation.what);
      Operation* source = write != nullptr ? sources[write->value] : nullptr;
      if (source == nullptr || source->placement || !can_be_placed(*source) || source->form != operation.form) continue;
      const Operation* base = sources[write->offset.base];
      if (write->offset.stride != (source->form.by_lane ? 1 : 0) || (base != nullptr && base >= source)) continue;
      source->placement = {write->output, write->offset};
      write->is_placed = true;
    }
    for (const Operation& operation : phase.operations) sources[operation.result] = nullptr;
  }
}

void allocate_slots(BlockProgram& program, int slot_count) {
  WorkspaceLayout layout;
  layout.add(slot_count * sizeof(SlotView));
  program.slot_offsets.resize(slot_count);
  std::vector<size_t> bytes(slot_count);
  std::map<size_t, std::vector<size_t>> free_by_size;

  const auto allocate = [&](const Operation& operation) {
    const Slot slot = operation.result;
    if (bytes[slot] != 0) return;
    const Blocking& blocking = program.blocking;
    bytes[slot] = operation.element_bytes * (operation.form.by_line ? blocking.block_lines : 1) *
                  (operation.form.by_lane ? blocking.block_lanes : 1);
    std::vector<size_t>& free_offsets = free_by_size[bytes[slot]];
    if (free_offsets.empty()) free_offsets.push_back(layout.add(bytes[slot]));
    program.slot_offsets[slot] = free_offsets.back();
    free_offsets.pop_back();
  };

  for (const Operation& invariant : program.invariants) allocate(invariant);
  const std::vector<std::vector<Slot>> last_uses = find_last_uses(program, slot_count);
  int time = 0;
  for (const Phase& phase : program.phases) {
    for (const Operation& operation : phase.operations) {
      allocate(operation);
      for (const Slot slot : last_uses[time++]) free_by_size[bytes[slot]].push_back(program.slot_offsets[slot]);
    }
  }
  program.bytes_per_thread = layout.bytes();
}

}  // namespace ingot::cpu
