#include "engine/execution_context.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "engine/gate.h"
#include "engine/signature.h"
#include "runtime/checking.h"

namespace ingot {
namespace {

std::string place_of(const char* role, std::string_view name) {
  return fmt::format("{} {}", role, quote(name));
}

/// The largest shape of each input, if all are bounded.
std::optional<std::vector<Shape>> largest_shapes(const Program& main) {
  std::vector<Shape> shapes;
  for (const int input : main.inputs) {
    const Buffer& buffer = main.buffers[input];
    if (!is_bounded(buffer.type.shape)) return std::nullopt;
    Shape& shape = shapes.emplace_back();
    for (const Expr& dim : buffer.type.shape) shape.push_back(dim.range().max);
  }
  return shapes;
}

void preallocate(Executor& executor) {
  const auto shapes = largest_shapes(executor.executable().plan().main);
  if (!shapes) return;
  try {
    executor.reserve(*shapes);
  } catch (const std::exception&) {
    const Error error = current_error();
    if (error.code() != Code::out_of_memory && error.code() != Code::invalid_argument) throw;
    fail(error.code(), Remedy{"build the engine with a smaller maximum shape, or free some memory"},
         "cannot preallocate for the largest inputs that the engine takes ({}): {}",
         join(*shapes, ", ", [](const Shape& shape) { return shape_text(shape); }), error.cause());
  }
}

const Buffer& output_buffer(const Executor& executor, int output) {
  const Program& main = executor.executable().plan().main;
  return main.buffers[main.outputs[output]];
}

}  // namespace

ExecutionContext::ExecutionContext(std::shared_ptr<const Compiled> compiled, const ContextOptions& options,
                                   Memory memory)
    : compiled_(std::move(compiled)),
      options_(options),
      device_(compiled_->device().id()),
      inputs_(compiled_->inputs().size()),
      outputs_(compiled_->outputs().size()),
      is_bound_(inputs_.size()),
      bound_types_(outputs_.size()),
      fallback_(compiled_->overflows()) {
  constexpr int most_threads = 1024;
  if (options.threads < 0 || options.threads > most_threads) {
    fail(Code::invalid_argument, Remedy{"use 0 for all cores"}, "a context takes up to {} threads, not {}",
         most_threads, options.threads);
  }
  if (!compiled_->executable()) return;
  add_plan({{}, compiled_->executable()});
  if (memory == Memory::for_largest_inputs) preallocate(executor());
}

void ExecutionContext::add_plan(Specialization specialization) {
  constexpr size_t kept_plans = 4;
  auto added = std::make_unique<Executor>(specialization.executable, options_.threads);
  added->intercept(interceptor_from_environment());
  added->lend_arena(lent_arena_);
  plans_.push_front({std::move(specialization), std::move(added)});
  if (plans_.size() > kept_plans) plans_.pop_back();
}

void ExecutionContext::expect_type(DataType given, DataType wanted, const char* role, std::string_view name) const {
  if (given == wanted) return;
  throw Error(Code::invalid_argument,
              fmt::format("it must be {}, but {} was given", to_string(wanted), to_string(given)), place_of(role, name),
              "convert the data, or change the type when building (io_types)");
}

void ExecutionContext::check_view(const TensorView& view, const char* role, std::string_view name) const {
  try {
    if (byte_count(view.type, view.shape) > 0 && view.data == nullptr) {
      fail(Code::invalid_argument, Remedy{"set the view's data"}, "its view points to nothing");
    }
    if (view.device != device_ && view.device.kind != Device::Kind::cpu) {
      fail(Code::invalid_argument, Remedy{"copy it to the engine's device, or load the engine on that one"},
           "its memory is on {}, and the engine runs on {}", to_string(view.device), to_string(device_));
    }
  } catch (const Error&) {
    throw current_error(place_of(role, name));
  }
}

/// Returns whether there is such an input. A view without data or axes leaves it out again.
bool ExecutionContext::bind_optional(std::string_view name, const TensorView& view) {
  const TensorInfo* input = compiled_->find_optional(name);
  if (input == nullptr) return false;
  const bool is_given = view.data != nullptr || !view.shape.empty();
  if (is_given) {
    expect_type(view.type, input->type, "input", name);
    check_view(view, "input", name);
  }
  Binding binding = {view.data, view.shape, view.device.kind == device_.kind};
  inputs_.reserve(inputs_.size() + 1);  // So that the two lists cannot fall out of step.
  const auto named = std::ranges::lower_bound(feed_.optional, input->name);
  const auto bound = inputs_.begin() + std::ssize(is_bound_) + (named - feed_.optional.begin());
  const bool was_given = named != feed_.optional.end() && *named == name;
  if (is_given != was_given) plan_takes_feed_ = false;
  if (is_given && was_given) {
    *bound = std::move(binding);
  } else if (is_given) {
    feed_.optional.insert(named, input->name);
    inputs_.insert(bound, std::move(binding));
  } else if (was_given) {
    feed_.optional.erase(named);
    inputs_.erase(bound);
  }
  return true;
}

void ExecutionContext::bind(std::string_view name, const TensorView& view) {
  const auto assign = [&](Binding& binding) {
    binding.shape = view.shape;
    binding.data = view.data;
    binding.on_device = view.device.kind == device_.kind;
  };
  if (const int input = compiled_->find_input(name); input >= 0) {
    expect_type(view.type, compiled_->inputs()[input].type, "input", name);
    check_view(view, "input", name);
    assign(inputs_[input]);
    is_bound_[input] = true;
  } else if (const int output = compiled_->find_output(name); output >= 0) {
    if (view.data != nullptr) {
      if (compiled_->executable()) expect_type(view.type, compiled_->outputs()[output].type, "output", name);
      check_view(view, "output", name);
    }
    assign(outputs_[output]);
    bound_types_[output] = view.type;
  } else if (!bind_optional(name, view)) {
    fail(Code::invalid_argument,
         Remedy{fmt::format("its inputs are {}, and its outputs {}", names_text(compiled_->inputs()),
                            names_text(compiled_->outputs()))},
         "the engine has no input or output {}", quote(name));
  }
}

Tensor ExecutionContext::read_input(int input, std::optional<void*> stream) {
  const Binding& binding = inputs_[input];
  const int64_t optional = input - std::ssize(is_bound_);
  const TensorInfo& info =
      optional < 0 ? compiled_->inputs()[input] : *compiled_->find_optional(feed_.optional[optional]);
  Tensor value = uninitialized_tensor(info.type, binding.shape);
  if (value.byte_count() == 0) return value;
  if (!binding.on_device) {
    std::memcpy(value.raw_data(), binding.data, value.byte_count());
    return value;
  }
  if (!reading_queue_) reading_queue_ = compiled_->device().create_queue(1);
  const QueueScope scope(*reading_queue_, stream);
  reading_queue_->copy(value.raw_data(), binding.data, value.byte_count(), Queue::Direction::to_host);
  reading_queue_->wait();
  return value;
}

/// Notes the shapes that are bound, and returns whether the plan of the last run is the one for them.
bool ExecutionContext::keeps_plan() {
  const bool has_same_shapes =
      std::exchange(plan_takes_feed_, false) && std::ranges::equal(inputs_, feed_.shapes, {}, &Binding::shape);
  if (!has_same_shapes) {
    feed_.shapes.resize(inputs_.size());
    for (size_t input = 0; input < inputs_.size(); ++input) feed_.shapes[input] = inputs_[input].shape;
  }
  if (plans_.empty()) return false;
  BoundPlan& last = plans_.front();
  const Specialization& plan = last.specialization;
  if (!plan.known_inputs.empty() || plan.avoids_half != feed_.avoids_half) return false;
  return has_same_shapes || (!plan.fit && plan.optional_inputs == feed_.optional &&
                             !refusal_of(*plan.executable, feed_.shapes, last.sizes));
}

void ExecutionContext::choose_plan(std::optional<void*> stream) {
  wait();  // Each executor has a queue of its own, and runs must stay in order.
  std::map<int, Tensor> values;
  const InputReader read = [&](int input) -> const Tensor& {
    if (!values.contains(input)) values[input] = read_input(input, stream);
    return values[input];
  };
  // A general plan comes before a fitted one, since it is the one that was tuned.
  auto known = plans_.end();
  for (auto each = plans_.begin(); each != plans_.end(); ++each) {
    const Specialization& plan = each->specialization;
    if (plan.avoids_half != feed_.avoids_half || plan.optional_inputs != feed_.optional) continue;
    if (known != plans_.end() && (plan.fit || !known->specialization.fit)) continue;
    if (matches(plan, read) && !refusal_of(*plan.executable, feed_.shapes, each->sizes)) known = each;
  }
  if (known == plans_.end()) {
    add_plan(compiled_->specialize(read, feed_));
  } else {
    plans_.splice(plans_.begin(), plans_, known);
  }
}

void ExecutionContext::start(std::span<const Binding> inputs, std::optional<void*> stream) {
  has_results_ = false;
  for (size_t input = 0; input < is_bound_.size(); ++input) {
    if (is_bound_[input]) continue;
    throw Error(Code::invalid_argument, "nothing is bound to it", place_of("input", compiled_->inputs()[input].name),
                "bind every input before a run");
  }
  if (!keeps_plan()) choose_plan(stream);
  plan_takes_feed_ = true;
  // Without a built plan, `bind` did not know the outputs' types.
  for (int output = 0; !compiled_->executable() && output < outputs_.size(); ++output) {
    const Buffer& buffer = output_buffer(executor(), output);
    if (outputs_[output].data) expect_type(bound_types_[output], buffer.type.element, "output", buffer.name);
  }
  const bool is_first = executor().statistics().preparations == 0;
  executor().enqueue(inputs, outputs_, stream);
  if (is_first) guard_exit();
  has_results_ = true;
}

/// After an overflow it drains the queue, since kernels still in flight would raise the flag again.
const Step* ExecutionContext::take_overflow() {
  const Step* step = plans_.empty() ? nullptr : executor().take_overflow();
  if (step == nullptr) return nullptr;
  try {
    executor().wait();
  } catch (const Error& error) {
    // The overflow may have put an index out of range.
    if (error.code() != Code::invalid_argument) throw;
  }
  executor().take_overflow();
  return step;
}

/// An overflow outranks an error from `work`, which it may have caused.
const Step* ExecutionContext::overflow_after(const auto& work) {
  try {
    work();
  } catch (const Error&) {
    if (const Step* step = take_overflow()) return step;
    throw;
  }
  return take_overflow();
}

void ExecutionContext::refuse_overflow_after(const auto& work) {
  const Step* step = overflow_after(work);
  if (step == nullptr) return;
  has_results_ = false;
  const Error error = overflow_error(*step);
  compiled_->note_overflow(error, false);
  throw Error(error.code(), error.cause() + ", so the results are wrong", error.place(),
              "run again, which now falls back to FP32. To avoid this, " + error.remedy());
}

void ExecutionContext::enqueue(std::optional<void*> stream) {
  refuse_overflow_after([] {});
  // Nothing can wait during a capture, so that takes the precision of the last run.
  if (fallback_.checks_every_run() && (plans_.empty() || !executor().is_captured(stream))) {
    if (!fallback_.skips_half()) return run(stream);
    feed_.avoids_half = true;
  }
  try {
    start(inputs_, stream);
  } catch (const Error&) {
    refuse_overflow_after([] {});
    throw;
  }
  is_in_flight_ = true;
}

void ExecutionContext::wait() {
  is_in_flight_ = false;
  if (!plans_.empty()) refuse_overflow_after([&] { executor().wait(); });
}

void ExecutionContext::run_recovering(std::optional<void*> stream, const auto& finish) {
  // First report the errors of earlier runs, so that they are not blamed on this one.
  refuse_overflow_after([&] {
    if (std::exchange(is_in_flight_, false)) executor().wait();
  });
  feed_.avoids_half = fallback_.skips_half();
  const Step* step = overflow_after([&] {
    start(inputs_, stream);
    finish();
  });
  if (!feed_.avoids_half) fallback_.note_attempt(step != nullptr);
  if (step == nullptr) return;
  compiled_->note_overflow(overflow_error(*step), true);
  feed_.avoids_half = true;
  start(executor().preserved(inputs_), stream);
  finish();
}

void ExecutionContext::run(std::optional<void*> stream) {
  run_recovering(stream, [&] { executor().wait(); });
}

TensorView ExecutionContext::output(std::string_view name) const {
  const int output = compiled_->find_output(name);
  if (output < 0) {
    fail(Code::invalid_argument, Remedy{"its outputs are " + names_text(compiled_->outputs())},
         "the engine has no output {}", quote(name));
  }
  if (!has_results_) {
    throw Error(Code::invalid_argument, "no run has produced it", place_of("output", name), "call enqueue first");
  }
  const auto [data, on_device] = executor().delivered(output);
  return {data, output_buffer(executor(), output).type.element, executor().output_shape(output),
          on_device ? device_ : Device::cpu()};
}

size_t ExecutionContext::memory_bytes() const {
  size_t bytes = 0;
  for (const BoundPlan& plan : plans_) bytes += plan.executor->statistics().held_bytes;
  return bytes;
}

void ExecutionContext::lend_arena(std::span<std::byte> memory) {
  lent_arena_ = memory;
  for (const BoundPlan& plan : plans_) plan.executor->lend_arena(memory);
}

void ExecutionContext::bind_inputs(const Tensors& inputs) {
  const auto remedy = [&] { return "the engine's inputs are " + names_text(compiled_->inputs()); };
  for (const std::string& name : std::vector(feed_.optional)) {
    if (!inputs.contains(name)) bind_optional(name, {});
  }
  for (const auto& [name, tensor] : inputs) {
    if (compiled_->find_input(name) < 0 && compiled_->find_optional(name) == nullptr) {
      fail(Code::invalid_argument, Remedy{remedy()}, "{} is no input", quote(name));
    }
    bind(name, {const_cast<void*>(tensor.raw_data()), tensor.type(), tensor.shape()});
  }
  for (const TensorInfo& input : compiled_->inputs()) {
    if (inputs.contains(input.name)) continue;
    throw Error(Code::invalid_argument, "no tensor was given for it", place_of("input", input.name), remedy());
  }
}

Tensors ExecutionContext::fetch_outputs() {
  std::vector<Tensor> tensors = executor().fetch_outputs();
  Tensors outputs;
  for (size_t output = 0; output < tensors.size(); ++output) {
    outputs.emplace(compiled_->outputs()[output].name, std::move(tensors[output]));
  }
  return outputs;
}

Tensors ExecutionContext::run(const Tensors& inputs) {
  bind_inputs(inputs);
  Tensors outputs;
  run_recovering(std::nullopt, [&] { outputs = fetch_outputs(); });
  return outputs;
}

std::optional<Tensors> ExecutionContext::try_run(const Tensors& inputs) {
  bind_inputs(inputs);
  Tensors outputs;
  const Step* step = overflow_after([&] {
    start(inputs_, std::nullopt);
    outputs = fetch_outputs();
  });
  return step == nullptr ? std::optional(std::move(outputs)) : std::nullopt;
}

}  // namespace ingot
