#include "compat/core/engine/bindings.h"

#include <utility>

#include "api/compat_exports.h"
#include "api/private_exports.h"
#include "base/shape.h"
#include "compat/core/access.h"
#include "compat/core/engine/layer_info.h"

namespace ingot::compat {
namespace {

size_t bytes_of(const TensorView& view) {
  return byte_count(view.type, view.shape);
}

Context context_for(const Engine& engine, bool preallocates) {
  return preallocates ? engine.create_context() : internal::empty_context(engine);
}

}  // namespace

Bindings::Bindings(const EngineSet& engines, const Log& log, bool preallocates)
    : engines_(engines),
      log_(log),
      preallocates_(preallocates),
      generation_(engines.generation()),
      engine_(engines.engine(0)),
      context_(context_for(engine_, preallocates)),
      slots_(engines.ports.size()) {
  reset_shapes();
}

void Bindings::reset_shapes() {
  auto slot = slots_.begin();
  for (const auto* tensors : {&engine_.inputs(), &engine_.outputs()}) {
    for (const TensorInfo& tensor : *tensors) {
      slot->has_given_shape = false;
      slot++->view = {nullptr, tensor.type, declared_shape(tensor), engines_.device};
    }
  }
  is_inferred_ = false;
}

void Bindings::open(int profile) {
  const int generation = engines_.generation();
  const Engine engine = engines_.engine(profile);
  context_.wait();
  if (generation != generation_) used_contexts_.clear();
  // In two steps, so that memory which is no longer needed goes first.
  context_ = internal::empty_context(engine_);
  const auto used = used_contexts_.find(profile);
  const bool allocates = preallocates_ && lent_memory_.first == nullptr;
  context_ = used != used_contexts_.end() ? used->second : context_for(engine, allocates);
  std::tie(engine_, generation_, profile_) = std::tuple(engine, generation, profile);
  lend_memory(lent_memory_.first, lent_memory_.second);
}

void Bindings::set_profile(int profile) {
  if (profile == profile_) return;
  open(profile);
  reset_shapes();
}

void Bindings::lend_memory(void* memory, size_t bytes) {
  internal::lend_arena(context_, memory, bytes);
  lent_memory_ = {memory, bytes};
}

size_t Bindings::memory_needed() {
  infer_shapes();
  std::vector<Shape> shapes;
  for (int input = 0; input < engines_.input_count; ++input) {
    if (!is_complete(shapes.emplace_back(slots_[input].view.shape))) return engines_.arena_bytes(profile_);
  }
  return internal::arena_bytes(engine_, shapes);
}

void Bindings::change_shape(int input, const Shape& shape) {
  if (shape == slots_[input].view.shape && is_complete(shape)) return;
  // Checks this input alone, since the others may be about to change too.
  engine_.output_shapes({{name(input), shape}});
  slots_[input].view.shape = shape;
  is_inferred_ = false;
}

void Bindings::set_shape(int input, const Shape& shape) {
  const Port& port = engines_.ports[input];
  if (!port.is_input) refuse(quoted(name(input).c_str()) + " is an output", "set the shapes of inputs only");
  if (port.is_shape_tensor || engines_.notes.max_batch > 0) {
    if (shape == port.shape) return;
    refuse(quoted(name(input).c_str()) + " is always " + shape_text(port.shape), "give it that shape");
  }
  change_shape(input, engines_.to_engine(input, shape, 0));
  slots_[input].has_given_shape = true;
}

void Bindings::set_values(int input, const Shape& values) {
  change_shape(input, engines_.to_engine(input, values, 0));
}

void Bindings::read_shape_tensors() {
  for (int input = 0; input < engines_.input_count; ++input) {
    const Port& port = engines_.ports[input];
    if (!port.is_shape_tensor || slots_[input].address == nullptr) continue;
    const auto values = [&](const auto* first) { return Shape(first, first + element_count(port.shape)); };
    set_values(input, port.type == DataType::int32 ? values(static_cast<const int32_t*>(slots_[input].address))
                                                   : values(static_cast<const int64_t*>(slots_[input].address)));
  }
}

void Bindings::set_batch(int batch) {
  const int most = engines_.notes.max_batch;
  if (batch < 1) refuse("the batch is " + std::to_string(batch), "give 1 or more");
  if (most > 0 && batch > most)
    refuse(fmt::format("the batch is {}, and the engine takes {}", batch, most), "build it with setMaxBatchSize");
  bool is_followed = batch == 1;
  for (int input = 0; input < engines_.input_count; ++input) {
    Shape shape = slots_[input].view.shape;
    if (shape.empty()) continue;
    if (!slots_[input].has_given_shape && engine_.inputs()[input].shape[0].size < 0) {
      shape[0] = batch;
      if (is_complete(shape)) change_shape(input, shape);
    }
    is_followed |= shape[0] >= batch;
  }
  if (is_followed || std::exchange(has_warned_of_batch_, true)) return;
  log_.warn("the batch of " + std::to_string(batch) + " is ignored, since the inputs' shapes state a smaller one");
}

std::vector<const char*> Bindings::unspecified_inputs(bool are_shape_tensors) {
  if (are_shape_tensors) read_shape_tensors();
  std::vector<const char*> names;
  for (int input = 0; input < engines_.input_count; ++input) {
    if (engines_.ports[input].is_shape_tensor == are_shape_tensors && !is_complete(slots_[input].view.shape)) {
      names.push_back(name(input).c_str());
    }
  }
  return names;
}

void Bindings::infer_shapes() {
  read_shape_tensors();
  if (is_inferred_) return;
  std::map<std::string, Shape> inputs;
  for (int input = 0; input < engines_.input_count; ++input) {
    if (is_complete(slots_[input].view.shape)) inputs[name(input)] = slots_[input].view.shape;
  }
  const std::map<std::string, Shape> outputs = engine_.output_shapes(inputs);
  for (int index = engines_.input_count; index < slots_.size(); ++index) {
    slots_[index].view.shape = outputs.at(name(index));
    slots_[index].depends_on_data = !is_complete(slots_[index].view.shape);
  }
  is_inferred_ = true;
}

Shape Bindings::shape(int index) {
  if (engines_.ports[index].is_shape_tensor) return engines_.ports[index].shape;
  if (index >= engines_.input_count) infer_shapes();
  return engines_.to_program(index, slots_[index].view.shape);
}

int64_t Bindings::byte_count(int index) {
  infer_shapes();
  const Slot& slot = slots_[index];
  if (slot.depends_on_data) return internal::largest_output_bytes(engine_, index - engines_.input_count);
  return !is_complete(slot.view.shape) ? -1 : static_cast<int64_t>(bytes_of(slot.view));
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
  nv::detail::Access::notify(allocator, name(index).c_str(), to_dims(engines_.to_program(index, slot.view.shape)));
}

void Bindings::bind_output(int index, cudaStream_t stream) {
  if (is_also_input(index)) return;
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
  if (slot.allocator.get() != nullptr) allocate_output(index, stream);
  slot.view.data = slot.address;
  if (slot.address != nullptr && slot.address != result.data) copy(result, slot.view, stream);
}

void Bindings::start(cudaStream_t stream, bool waits, LayerTimes* times) {
  // A program that never calls `wait` must still see the error.
  if (internal::has_deferred_error(context_)) context_.wait();
  if (generation_ != engines_.generation()) open(profile_);
  used_contexts_.try_emplace(profile_, context_);
  for (const char* input : unspecified_inputs(false)) {
    refuse("input " + quoted(input) + " has dynamic sizes, and was given no shape", "call setInputShape");
  }
  for (const char* input : unspecified_inputs(true)) {
    refuse("input " + quoted(input) + " is a shape tensor, and was given no values", "give it an address on the host");
  }
  infer_shapes();
  for (int input = 0; input < engines_.input_count; ++input) {
    Slot& slot = slots_[input];
    if (slot.address == nullptr && bytes_of(slot.view) > 0) {
      refuse("input " + quoted(name(input).c_str()) + " has no address", "call setTensorAddress");
    }
    slot.view.data = engines_.ports[input].is_shape_tensor ? nullptr : slot.address;
    context_.bind(name(input), slot.view);
  }
  for (int index = engines_.input_count; index < slots_.size(); ++index) bind_output(index, stream);
  if (times != nullptr) {
    times->clear();
    for (const auto& [step, ms] : internal::run_timed(engine_, context_, stream))
      times->emplace_back(layer_name(step), ms);
  } else if (waits || engines_.device.kind == Device::Kind::cpu) {
    context_.run(stream);  // On a CPU the run is over on return either way, so its errors are reported at once.
  } else {
    context_.enqueue(stream);
  }
  for (int index = engines_.input_count; index < slots_.size(); ++index) {
    if (slots_[index].depends_on_data || is_also_input(index)) deliver_output(index, stream);
  }
}

}  // namespace ingot::compat
