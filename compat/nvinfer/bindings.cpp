#include "compat/nvinfer/bindings.h"

#include <utility>

#include "api/private_exports.h"

namespace ingot::compat {
namespace {

size_t bytes_of(const TensorView& view) {
  size_t bytes = Tensor(view.type, {}).byte_count();
  for (const int64_t size : view.shape) bytes *= size;
  return bytes;
}

}  // namespace

Bindings::Bindings(const EngineState& state)
    : state_(state), input_count_(std::ssize(state.engine.inputs())), context_(state.engine.create_context()) {
  for (const TensorInfo& tensor : state.tensors) {
    slots_.push_back({{nullptr, tensor.type, declared_shape(tensor), state.engine.device()}});
  }
}

void Bindings::change_shape(int input, const Shape& shape) {
  if (shape == slots_[input].view.shape && is_complete(shape)) return;
  // Checks this input alone, since the others may be about to change too.
  state_.engine.output_shapes({{name(input), shape}});
  slots_[input].view.shape = shape;
  is_inferred_ = false;
}

void Bindings::set_shape(int input, const Shape& shape) {
  if (input >= input_count_) refuse(quoted(name(input).c_str()) + " is an output", "set the shapes of inputs only");
  change_shape(input, shape);
  slots_[input].has_given_shape = true;
}

void Bindings::set_batch(int batch) {
  if (batch < 1) refuse("the batch is " + std::to_string(batch), "give 1 or more");
  bool is_followed = batch == 1;
  for (int input = 0; input < input_count_; ++input) {
    Shape shape = slots_[input].view.shape;
    if (shape.empty()) continue;
    if (!slots_[input].has_given_shape && state_.tensors[input].shape[0].size < 0) {
      shape[0] = batch;
      if (is_complete(shape)) change_shape(input, shape);
    }
    is_followed |= shape[0] >= batch;
  }
  if (is_followed || std::exchange(has_warned_of_batch_, true)) return;
  state_.log.warn("the batch of " + std::to_string(batch) +
                  " is ignored, since the inputs' shapes state a smaller one");
}

std::vector<const char*> Bindings::unspecified_inputs() const {
  std::vector<const char*> names;
  for (int input = 0; input < input_count_; ++input) {
    if (!is_complete(slots_[input].view.shape)) names.push_back(name(input).c_str());
  }
  return names;
}

void Bindings::infer_shapes() {
  if (is_inferred_) return;
  std::map<std::string, Shape> inputs;
  for (int input = 0; input < input_count_; ++input) {
    if (is_complete(slots_[input].view.shape)) inputs[name(input)] = slots_[input].view.shape;
  }
  const std::map<std::string, Shape> outputs = state_.engine.output_shapes(inputs);
  for (int index = input_count_; index < slots_.size(); ++index) {
    slots_[index].view.shape = outputs.at(name(index));
    slots_[index].depends_on_data = !is_complete(slots_[index].view.shape);
  }
  is_inferred_ = true;
}

const Shape& Bindings::shape(int index) {
  if (index >= input_count_) infer_shapes();
  return slots_[index].view.shape;
}

void Bindings::allocate_output(int index, cudaStream_t stream) {
  constexpr uint64_t alignment = 256;
  Slot& slot = slots_[index];
  nv::IOutputAllocator& allocator = *slot.allocator.get();
  const size_t bytes = bytes_of(slot.view);
  slot.address = allocator.reallocateOutputAsync(name(index).c_str(), slot.address, bytes, alignment, stream);
  if (slot.address == nullptr && bytes > 0) {
    throw Error(Error::Code::out_of_memory, "its allocator gave no memory", "output " + quoted(name(index).c_str()));
  }
  allocator.notifyShape(name(index).c_str(), to_dims(slot.view.shape));
}

void Bindings::bind_output(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const bool has_allocator = slot.allocator.get() != nullptr;
  if (has_allocator && !slot.depends_on_data) allocate_output(index, stream);
  if (slot.address == nullptr && !has_allocator && (slot.depends_on_data || bytes_of(slot.view) > 0)) {
    refuse("output " + quoted(name(index).c_str()) + " has no address", "call setTensorAddress or setOutputAllocator");
  }
  slot.view.data = slot.address;
  if (!slot.depends_on_data) {
    context_.bind(name(index), slot.view);
  } else if (has_allocator) {
    context_.bind(name(index), {});
  } else {
    // An address comes without a size. As in TensorRT, the program must provide enough room.
    constexpr int64_t ample = int64_t{1} << 36;
    context_.bind(name(index), {slot.address, slot.view.type, {ample}, slot.view.device});
  }
}

void Bindings::deliver_output(int index, cudaStream_t stream) {
  Slot& slot = slots_[index];
  const TensorView result = context_.output(name(index));
  slot.view.shape = result.shape;
  if (slot.allocator.get() == nullptr) return;
  allocate_output(index, stream);
  slot.view.data = slot.address;
  copy(result, slot.view, stream);
}

void Bindings::start(cudaStream_t stream, bool waits) {
  // A program that never calls `wait` must still see the error.
  if (internal::has_deferred_error(context_)) context_.wait();
  for (const char* input : unspecified_inputs()) {
    refuse("input " + quoted(input) + " has dynamic sizes, and was given no shape", "call setInputShape");
  }
  infer_shapes();
  for (int input = 0; input < input_count_; ++input) {
    slots_[input].view.data = slots_[input].address;
    context_.bind(name(input), slots_[input].view);
  }
  for (int index = input_count_; index < slots_.size(); ++index) bind_output(index, stream);
  // On a CPU the run is over on return either way, so its errors are reported at once.
  if (waits || state_.engine.device().kind == Device::Kind::cpu) {
    context_.run(stream);
  } else {
    context_.enqueue(stream);
  }
  for (int index = input_count_; index < slots_.size(); ++index) {
    if (slots_[index].depends_on_data) deliver_output(index, stream);
  }
}

}  // namespace ingot::compat
