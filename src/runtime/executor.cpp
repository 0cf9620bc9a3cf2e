#include "runtime/executor.h"

#include <utility>

#include "base/data_type.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

bool overlap(const void* first, size_t first_bytes, const void* second, size_t second_bytes) {
  const auto a = reinterpret_cast<uintptr_t>(first);
  const auto b = reinterpret_cast<uintptr_t>(second);
  return a < b + second_bytes && b < a + first_bytes;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Executable> executable, int threads)
    : session_(std::move(executable), threads),
      main_(session_.executable().main()),
      staged_inputs_(program().inputs.size()),
      is_staged_(program().inputs.size()),
      output_capacities_(program().outputs.size()),
      delivered_(program().outputs.size()),
      alignment_(session_.executable().device().alignment()) {}

Executor::~Executor() {
  try {
    const QueueScope scope(session_.queue());
    session_.drain();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed runs nothing any more.
  }
}

bool Executor::is_usable(const Binding& binding, DataType type) const {
  const auto address = reinterpret_cast<uintptr_t>(binding.data);
  return binding.on_device && address != 0 && address % std::max(alignment_, size_of(type)) == 0;
}

bool Executor::is_overwritten(int number, const Binding& input, size_t bytes, std::span<const Binding> outputs) const {
  for (int output = 0; output < outputs.size(); ++output) {
    const bool is_in_place = output == executable().main().schedule.updated_as[number] && outputs[output].on_device &&
                             outputs[output].data == input.data && output_capacities_[output] == bytes;
    if (is_in_place) continue;
    const DeviceBlock& own = main_.output_block(output);
    if (overlap(input.data, bytes, outputs[output].data, output_capacities_[output])) return true;
    if (overlap(input.data, bytes, own.data(), own.capacity)) return true;
  }
  return false;
}

void Executor::enqueue(std::span<const Binding> inputs, std::span<const Binding> outputs, std::optional<void*> stream) {
  ensure(inputs.size() == program().inputs.size() && outputs.size() == program().outputs.size(),
         "there is a binding for each input and output");
  for (int input = 0; input < inputs.size(); ++input) main_.set_input(input, inputs[input].data, inputs[input].shape);
  main_.bind_sizes(session_.sizes);

  for (int output = 0; output < outputs.size(); ++output) {
    const Binding& binding = outputs[output];
    const DataType type = program().buffers[program().outputs[output]].type.element;
    output_capacities_[output] = binding.data ? byte_count(type, binding.shape) : 0;
    main_.offer_output(output, is_usable(binding, type) ? binding.data : nullptr, output_capacities_[output]);
  }

  std::optional<QueueScope> scope;
  if (!is_timing_) scope.emplace(session_.queue(), stream);
  for (int input = 0; input < inputs.size(); ++input) {
    const Binding& binding = inputs[input];
    const DataType type = program().buffers[program().inputs[input]].type.element;
    const size_t bytes = byte_count(type, binding.shape);
    is_staged_[input] = !is_usable(binding, type) || is_overwritten(input, binding, bytes, outputs);
    if (!is_staged_[input]) continue;
    void* staged = session_.reserve(staged_inputs_[input], bytes);
    session_.copy(staged, binding.data, bytes,
                  binding.on_device ? Queue::Direction::within_device : Queue::Direction::to_device);
    main_.set_input(input, staged, binding.shape);
  }
  session_.statistics.kernels = 0;
  main_.run(session_);
  for (int output = 0; output < outputs.size(); ++output) deliver(output, outputs[output]);
}

void Executor::deliver(int output, const Binding& binding) {
  void* written = main_.output_address(output);
  delivered_[output] = binding.data ? Delivered{binding.data, binding.on_device} : Delivered{written};
  if (delivered_[output].data == written) return;
  const size_t bytes = main_.output_bytes(output);
  if (bytes > output_capacities_[output]) {
    throw Error(Code::invalid_argument,
                fmt::format("its shape is {}, but the memory bound to it holds only {}",
                            shape_text(output_shape(output)), shape_text(binding.shape)),
                "output " + quote(program().buffers[program().outputs[output]].name),
                "bind more memory, or leave the output unbound");
  }
  session_.copy(binding.data, written, bytes,
                binding.on_device ? Queue::Direction::within_device : Queue::Direction::to_host);
}

void Executor::wait() {
  std::optional<QueueScope> scope;
  if (!is_timing_) scope.emplace(session_.queue());
  session_.wait();
}

bool Executor::is_captured(std::optional<void*> stream) {
  if (!stream || is_timing_) return false;
  const QueueScope scope(session_.queue(), stream);
  return session_.queue().is_captured();
}

const Step* Executor::take_overflow() {
  const Step* step = session_.overflow();
  if (step != nullptr) session_.queue().clear_overflow();
  return step;
}

std::vector<Binding> Executor::preserved(std::span<const Binding> inputs) const {
  std::vector<Binding> bindings(inputs.begin(), inputs.end());
  for (size_t input = 0; input < bindings.size(); ++input) {
    if (is_staged_[input]) bindings[input] = {staged_inputs_[input].data(), inputs[input].shape};
  }
  return bindings;
}

std::vector<Tensor> Executor::fetch_outputs() {
  std::vector<Tensor> tensors;
  for (int output = 0; output < program().outputs.size(); ++output) {
    const DataType type = program().buffers[program().outputs[output]].type.element;
    tensors.push_back(uninitialized_tensor(type, output_shape(output)));
  }
  const QueueScope scope(session_.queue());
  for (int output = 0; output < tensors.size(); ++output) {
    Tensor& tensor = tensors[output];
    session_.copy(tensor.raw_data(), main_.output_address(output), tensor.byte_count(), Queue::Direction::to_host);
  }
  session_.wait();
  return tensors;
}

void Executor::reserve(std::span<const Shape> shapes) {
  for (int input = 0; input < shapes.size(); ++input) main_.set_input(input, nullptr, shapes[input]);
  main_.bind_sizes(session_.sizes);
  const QueueScope scope(session_.queue());
  main_.reserve_arena(session_);
}

double Executor::time_ms(const std::function<void()>& work) {
  const QueueScope scope(session_.queue());
  is_timing_ = true;
  try {
    const double time = session_.queue().time_ms(work);
    is_timing_ = false;
    return time;
  } catch (...) {
    is_timing_ = false;
    throw;
  }
}

Interceptor Executor::intercept(Interceptor interceptor) {
  return std::exchange(session_.interceptor, std::move(interceptor));
}

}  // namespace ingot
