#include "backend/device_program.h"

#include <algorithm>
#include <cstring>

#include "base/data_type.h"
#include "base/shape.h"
#include "lower/lower.h"
#include "plan/text.h"

namespace ingot::test {

class DeviceProgram::GuardedMemory {
 public:
  /// The content starts on a multiple of `alignment`, and of nothing larger.
  GuardedMemory(DeviceHandle& device, Queue& queue, size_t bytes, size_t alignment, const void* content = nullptr)
      : queue_(queue), bytes_(bytes), guard_(1024 + alignment), memory_(device.allocate(bytes + 2 * guard_)) {
    std::string image(bytes + 2 * guard_, poison);
    if (content != nullptr) std::memcpy(&image[guard_], content, bytes);
    queue.copy(memory_.get(), image.data(), image.size(), Queue::Direction::to_device);
  }

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()) + guard_; }

  /// Also checks the guards.
  std::string read() const {
    std::string image(bytes_ + 2 * guard_, 0);
    queue_.copy(image.data(), memory_.get(), image.size(), Queue::Direction::to_host);
    queue_.wait();
    const std::string intact(guard_, poison);
    if (!image.starts_with(intact)) fail(Code::internal, "bytes before a buffer were overwritten");
    if (!image.ends_with(intact)) fail(Code::internal, "bytes after a buffer were overwritten");
    return image.substr(guard_, bytes_);
  }

 private:
  static constexpr char poison = '\xff';

  Queue& queue_;
  size_t bytes_;
  size_t guard_;
  std::shared_ptr<void> memory_;
};

DeviceProgram::DeviceProgram(DeviceHandle& device, const Graph& graph, std::span<const Tensor> typical_inputs,
                             int threads)
    : device_(device),
      backend_(backend_for(device.id().kind)),
      program_(lower(graph, device.id().kind)),
      options_{sizes_of(typical_inputs)},
      queue_(device.create_queue(threads)) {
  for (int number = 0; number < program_.buffers.size(); ++number) {
    const Buffer& buffer = program_.buffers[number];
    if (buffer.role == Buffer::Role::constant) constants_[number] = device.upload({&buffer.constant, 1})[0];
  }
  for (const Step& step : program_.steps) {
    std::vector<Tactic>& tactics = tactics_.emplace_back(backend_.defaults(step, options_, device.target()));
    if (tactics.empty()) fail(Code::internal, "{} has no default tactic", describe(step));
    const auto is_empty = [&](const View& view) {
      return element_count(evaluate(view.shape, options_.typical_sizes)) == 0;
    };
    if (std::ranges::all_of(step.outputs, is_empty)) continue;
    for (const Tactic& candidate : device.candidates(step, options_)) {
      if (std::ranges::count(tactics, candidate) == 0) tactics.push_back(candidate);
    }
  }
}

Sizes DeviceProgram::sizes_of(std::span<const Tensor> inputs) const {
  Sizes sizes;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Dims& dims = program_.buffers[program_.inputs[k]].type.shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!is_known(dims[axis], sizes)) sizes.set(dims[axis].as_atom()->id, inputs[k].shape()[axis]);
    }
  }
  return sizes;
}

int DeviceProgram::rounds() const {
  size_t most = 1;
  for (const std::vector<Tactic>& tactics : tactics_) most = std::max(most, tactics.size());
  return static_cast<int>(most);
}

int DeviceProgram::tactic_in(int round, size_t step) const {
  return std::min(round, static_cast<int>(tactics_[step].size()) - 1);
}

std::string DeviceProgram::describe_round(int round) const {
  std::string text;
  for (size_t step = 0; step < tactics_.size(); ++step) {
    text += fmt::format("  {}: {}\n", tactics_[step][tactic_in(round, step)].name, describe(program_.steps[step]));
  }
  return text;
}

const Routine& DeviceProgram::routine(size_t number, int tactic) {
  std::unique_ptr<Routine>& routine = routines_[{number, tactic}];
  if (routine) return *routine;
  Step step = program_.steps[number];
  step.tactic = tactics_[number][tactic];
  step.code = backend_.compile(step, options_, device_.target());
  std::vector<const void*> constants(step.inputs.size());
  for (size_t k = 0; k < constants.size(); ++k) {
    const View& view = step.inputs[k];
    if (!view.is_constant) continue;
    const int64_t offset = evaluate(view.offset, options_.typical_sizes);
    constants[k] = static_cast<const std::byte*>(constants_.at(view.buffer).get()) + offset * size_of(view.element);
  }
  routine = device_.load(step, options_, constants);
  return *routine;
}

bool DeviceProgram::run_step(const Step& step, const Routine& routine, const Sizes& sizes,
                             std::map<int, GuardedMemory>& memory) {
  constexpr int32_t fault_code = 7;
  const auto offset_of = [&](const View& view) { return evaluate(view.offset, sizes) * size_of(view.element); };
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const View& view : step.inputs) {
    const void* buffer = view.is_constant ? constants_.at(view.buffer).get() : memory.at(view.buffer).data();
    inputs.push_back(static_cast<const std::byte*>(buffer) + offset_of(view));
  }
  for (const View& view : step.outputs) outputs.push_back(memory.at(view.buffer).data() + offset_of(view));

  const std::unique_ptr<Launch> launch = routine.prepare(*queue_, sizes);
  const GuardedMemory workspace(device_, *queue_, launch->workspace_bytes(), 256);
  const auto run_launch = [&] { launch->run({inputs, outputs, workspace.data(), fault_code}); };
  const auto read_outputs = [&] {
    std::string bytes;
    for (const View& view : step.outputs) bytes += memory.at(view.buffer).read();
    return bytes;
  };
  run_launch();
  const int32_t fault = queue_->wait();
  if (fault != 0 && fault != fault_code) fail(Code::internal, "the queue reports fault {}, not {}", fault, fault_code);
  const std::string first = read_outputs();

  const std::unique_ptr<CapturedGraph> captured_graph = queue_->capture(run_launch);
  captured_graph ? captured_graph->replay() : run_launch();
  if (queue_->wait() != fault) fail(Code::internal, "only one of two runs raised a fault");
  if (fault == 0 && read_outputs() != first) fail(Code::internal, "a second run gave other bytes");
  workspace.read();
  return fault != 0;
}

DeviceProgram::Outcome DeviceProgram::run(int round, std::span<const Tensor> inputs) {
  const Sizes sizes = sizes_of(inputs);
  const auto is_idle = [&](const Step& step) {
    return std::ranges::all_of(step.outputs,
                               [&](const View& view) { return element_count(evaluate(view.shape, sizes)) == 0; });
  };
  std::vector<const Routine*> routines;
  for (size_t step = 0; step < program_.steps.size(); ++step) {
    routines.push_back(
        &at_place(describe(program_.steps[step]), [&]() -> auto& { return routine(step, tactic_in(round, step)); }));
  }

  const QueueScope scope(*queue_);
  std::map<int, GuardedMemory> memory;
  for (int number = 0; number < program_.buffers.size(); ++number) {
    const Type& type = program_.buffers[number].type;
    if (constants_.contains(number)) continue;
    const auto input = std::ranges::find(program_.inputs, number) - program_.inputs.begin();
    memory.try_emplace(number, device_, *queue_, byte_count(type.element, evaluate(type.shape, sizes)),
                       std::max(device_.alignment(), size_of(type.element)),
                       input < inputs.size() ? inputs[input].raw_data() : nullptr);
  }

  Outcome outcome;
  for (size_t number = 0; number < routines.size(); ++number) {
    const Step& step = program_.steps[number];
    if (is_idle(step)) continue;
    outcome.faulted |= at_place(describe(step), [&] { return run_step(step, *routines[number], sizes, memory); });
  }
  outcome.overflowed = queue_->overflow() != 0;
  queue_->clear_overflow();
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (memory.at(program_.inputs[k]).read() != Bytes::of(inputs[k]).text())
      fail(Code::internal, "input {} changed", k);
  }
  for (const int number : program_.outputs) {
    const Type& type = program_.buffers[number].type;
    const Bytes elements = Bytes::copy_of(memory.at(number).read());
    outcome.outputs.push_back(elements.to_tensor(type.element, evaluate(type.shape, sizes)));
  }
  return outcome;
}

}  // namespace ingot::test
