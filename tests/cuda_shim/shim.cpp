#include "cuda_shim/shim.h"

#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

#include "base/data_type.h"
#include "base/overloaded.h"
#include "cuda_shim/host_module.h"

#ifndef __SANITIZE_ADDRESS__
// The program has the sanitizer for the kernels' sake alone.
extern "C" INGOT_API const char* __asan_default_options() {
  return "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16";
}
#endif

namespace ingot::test {
namespace {

// Memory of an exact size, filled with NaN.
class Allocation {
 public:
  Allocation(size_t bytes, size_t alignment, bool is_constant) : bytes_(bytes), is_constant_(is_constant) {
    ensure(posix_memalign(&data_, alignment, bytes) == 0, "there is room for a buffer");
    std::memset(data_, 0xff, bytes);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { std::free(data_); }

  char* data() const { return static_cast<char*>(data_); }
  void forbid() const {
    if (!is_constant_) __asan_poison_memory_region(data_, bytes_);
  }
  void allow() const { __asan_unpoison_memory_region(data_, bytes_); }

 private:
  void* data_ = nullptr;
  size_t bytes_;
  bool is_constant_;
};

// Copies of a step's buffers, and its workspace.
class StepMemory {
 public:
  StepMemory(const Step& step, const Sizes& sizes, std::span<Tensor> buffers, int64_t workspace_bytes)
      : step_(step), sizes_(sizes) {
    allocations_.try_emplace(workspace, workspace_bytes, 256, false);
    for (const auto* views : {&step.outputs, &step.inputs}) {
      for (const View& view : *views) {
        const Tensor& tensor = buffers[view.buffer];
        const auto& copy =
            allocations_.try_emplace(view.buffer, tensor.byte_count(), 16, view.is_constant).first->second;
        if (tensor.byte_count() > 0) std::memcpy(copy.data(), tensor.raw_data(), tensor.byte_count());
      }
    }
  }

  char* find(const cuda::Address& address) const {
    const int64_t extra = evaluate(address.byte_offset, sizes_);
    if (address.of == cuda::Address::Of::workspace) return allocations_.at(workspace).data() + extra;
    const View& view = (address.of == cuda::Address::Of::input ? step_.inputs : step_.outputs).at(address.operand);
    return allocations_.at(view.buffer).data() + evaluate(view.offset, sizes_) * size_of(view.element) + extra;
  }

  void forbid() const {
    for (const auto& [buffer, allocation] : allocations_) allocation.forbid();
  }
  void allow() const {
    for (const auto& [buffer, allocation] : allocations_) allocation.allow();
  }

  void copy_outputs_to(std::span<Tensor> buffers) const {
    for (const View& view : step_.outputs) {
      Tensor& tensor = buffers[view.buffer];
      if (tensor.byte_count() == 0) continue;
      std::memcpy(tensor.raw_data(), allocations_.at(view.buffer).data(), tensor.byte_count());
    }
  }

 private:
  static constexpr int workspace = -1;

  const Step& step_;
  const Sizes& sizes_;
  std::map<int, Allocation> allocations_;
};

shim::TensorMap encode(const cuda::TensorMap& map, const StepMemory& memory, const Sizes& sizes) {
  shim::TensorMap encoded = {.address = memory.find(map.address), .byte_strides = {2}};
  ensure(reinterpret_cast<uintptr_t>(encoded.address) % 16 == 0, "a tensor map's address is aligned");
  ensure(map.shape.size() <= 5, "a tensor map has at most five axes");
  encoded.rank = map.shape.size();
  encoded.swizzle_bytes = map.swizzle_bytes;
  encoded.counts_floats = map.rounds_to_tf32;
  encoded.is_im2col = !map.lower_corner.empty();
  for (size_t axis = 0; axis < map.shape.size(); ++axis) {
    encoded.shape[axis] = evaluate(map.shape[axis], sizes);
    ensure(encoded.shape[axis] > 0, "a tensor map is not empty");
    if (axis > 0) encoded.byte_strides[axis] = evaluate(map.byte_strides.at(axis - 1), sizes);
    ensure(axis == 0 || encoded.byte_strides[axis] % 16 == 0, "a tensor map's strides are aligned");
    if (axis < map.box.size()) encoded.box[axis] = evaluate(map.box[axis], sizes);
    encoded.steps[axis] = axis < map.steps.size() ? map.steps[axis] : 1;
  }
  for (size_t axis = 0; axis < map.lower_corner.size(); ++axis) {
    encoded.lower_corner[axis] = static_cast<short>(evaluate(Expr(map.lower_corner[axis]), sizes));
    encoded.upper_corner[axis] = static_cast<short>(evaluate(Expr(map.upper_corner[axis]), sizes));
  }
  return encoded;
}

class ArgumentList {
 public:
  explicit ArgumentList(const shim::Entry& entry) : next_bytes_(entry.parameter_bytes) {}

  template <typename T>
  void add(const T& value) {
    ensure(*next_bytes_++ == sizeof(T),
           "each argument has its parameter's size");  // NOLINT(bugprone-sizeof-expression)
    addresses_.push_back(&slots_.emplace_back());
    new (addresses_.back()) T(value);
  }

  void* const* finish() const {
    ensure(*next_bytes_ == 0, "each parameter has an argument");
    return addresses_.data();
  }

 private:
  const int* next_bytes_;
  std::deque<shim::TensorMap> slots_;  // The largest kind of argument.
  std::vector<void*> addresses_;
};

void keep_one_width(cuda::Recipe& recipe, bool prefers_wide) {
  auto& calls = recipe.calls;
  for (size_t narrow = 0; narrow + 1 < calls.size(); ++narrow) {
    if (calls[narrow + 1].entry != calls[narrow].entry + "_wide") continue;
    if (prefers_wide) calls[narrow + 1].grid[0] = calls[narrow + 1].grid[0] + calls[narrow].grid[0];
    calls.erase(calls.begin() + narrow + (prefers_wide ? 0 : 1));
  }
}

}  // namespace

Target cuda_target(int architecture) {
  const int shared_kib = architecture == 90   ? 227
                         : architecture < 70  ? 48
                         : architecture == 75 ? 64
                         : architecture == 80 ? 163
                                              : 99;
  return {.kind = Device::Kind::cuda,
          .name = "shim",
          .architecture = architecture,
          .multiprocessors = 132,
          .shared_bytes = shared_kib << 10};
}

HostRecipes::HostRecipes(std::vector<cuda::Recipe> recipes, bool prefers_wide) : recipes_(std::move(recipes)) {
  std::vector<HostSource> sources;
  for (cuda::Recipe& recipe : recipes_) {
    keep_one_width(recipe, prefers_wide);
    sources.push_back({recipe.source});
    for (const cuda::KernelCall& call : recipe.calls) sources.back().entries.push_back(call.entry);
  }
  module_ = std::make_shared<HostModule>(sources);
}

int HostRecipes::run(size_t recipe, const Step& step, const Sizes& sizes, std::span<Tensor> buffers,
                     SharedFill shared_fill) const {
  const auto& calls = recipes_.at(recipe).calls;
  const StepMemory memory(step, sizes, buffers, evaluate(recipes_[recipe].workspace_bytes, sizes));
  std::array<int, cuda::FaultSlot::words> faults = {};
  for (size_t number = 0; number < calls.size(); ++number) {
    const cuda::KernelCall& call = calls[number];
    GridLaunch launch = {.threads = call.threads, .cluster = call.cluster, .shared_fill = shared_fill, .on_await = [&] {
                           memory.allow();
                         }};
    for (int axis = 0; axis < 3; ++axis) launch.blocks[axis] = evaluate(call.grid[axis], sizes);
    if (launch.blocks[0] * launch.blocks[1] * launch.blocks[2] == 0) continue;
    launch.shared_bytes = evaluate(call.shared_bytes, sizes);

    const shim::Entry& entry = module_->entry(recipe, number);
    for (int repetition = 0; repetition < evaluate(call.repeats, sizes); ++repetition) {
      ArgumentList arguments(entry);
      const auto add = Overloaded{
          [&](const cuda::Address& address) { arguments.add(memory.find(address)); },
          [&](const cuda::TensorMap& map) { arguments.add(encode(map, memory, sizes)); },
          [&](cuda::Repetition) { arguments.add(repetition); },
          [&](cuda::Backwards) { arguments.add(static_cast<int>((recipe + number) % 2)); },
          [&](const cuda::FaultSlot&) {
            arguments.add(faults.data());
            arguments.add(1);
          },
          [&](const cuda::Integer& integer) {
            const int64_t value = evaluate(integer.value, sizes);
            integer.is_wide ? arguments.add(value) : arguments.add(static_cast<int>(value));
          },
      };
      for (const cuda::Argument& argument : call.arguments) std::visit(add, argument);
      launch.arguments = arguments.finish();
      memory.forbid();
      at_place(call.entry, [&] { run_grid(entry, launch); });
    }
  }
  memory.copy_outputs_to(buffers);
  return faults[0] + 2 * faults[1];
}

}  // namespace ingot::test
