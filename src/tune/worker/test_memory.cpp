#include "tune/worker/test_memory.h"

#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::worker {

Stage::Stage(Rig& rig, const Specimen& specimen) : rig_(rig), specimen_(specimen) {
  for (const Layout& layout : specimen.outputs)
    output_addresses_.push_back(outputs_.emplace_back(allocate(layout)).data);
  inputs(0);
}

std::span<const void* const> Stage::inputs(int copy) {
  while (std::ssize(input_addresses_) <= copy) {
    std::vector<const void*> addresses;
    for (size_t input = 0; input < specimen_.inputs.size(); ++input) {
      if (!input_addresses_.empty() && !specimen_.step.inputs[input].is_constant) {
        addresses.push_back(input_addresses_[0][input]);
        continue;
      }
      const Guarded& buffer = input_buffers_.emplace_back(allocate(specimen_.inputs[input]));
      rig_.fill(buffer, specimen_.blocks[input]);
      addresses.push_back(buffer.data);
    }
    rig_.queue().wait();
    input_addresses_.push_back(std::move(addresses));
  }
  return input_addresses_[copy];
}

std::vector<const void*> Stage::constants(int copy) {
  std::vector<const void*> addresses;
  for (const void* address : inputs(copy)) {
    addresses.push_back(specimen_.step.inputs[addresses.size()].is_constant ? address : nullptr);
  }
  return addresses;
}

size_t Stage::constant_bytes() const {
  size_t bytes = 0;
  for (size_t input = 0; input < specimen_.inputs.size(); ++input) {
    if (specimen_.step.inputs[input].is_constant) bytes += input_buffers_[input].bytes;
  }
  return bytes;
}

Guarded Stage::allocate(const Layout& layout) {
  return rig_.allocate(byte_count(layout.element, {layout.span}), layout.misalignment);
}

}  // namespace ingot::worker
