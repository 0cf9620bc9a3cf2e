#include "api/compat_exports.h"

#include "api/editor.h"
#include "api/internals.h"
#include "base/shape.h"
#include "engine/gate.h"
#include "engine/signature.h"
#include "runtime/profile.h"

namespace ingot {
namespace {

constexpr size_t arena_alignment = 256;

}  // namespace

Network Internals::make_network(onnx::Model model) {
  return Network(std::make_shared<Editor>(std::move(model)));
}

Context Internals::make_empty_context(std::shared_ptr<const Compiled> compiled) {
  return Context(
      make_gated<Context::State>(std::move(compiled), ContextOptions(), ExecutionContext::Memory::on_demand));
}

Network internal::network_of(onnx::Model model) {
  return translated([&] { return Internals::make_network(std::move(model)); });
}

const onnx::Model& internal::model_of(const Network& network) {
  return Internals::model(network);
}

const EngineImage& internal::image_of(const Engine& engine) {
  return Internals::compiled(engine).image();
}

size_t internal::arena_bytes(const Engine& engine, const std::vector<Shape>& inputs) {
  return gated([&]() -> size_t {
    if (!Internals::compiled(engine).executable()) return 0;
    Executor executor(Internals::compiled(engine).executable());
    std::byte never_touched = {};
    executor.lend_arena({&never_touched, PTRDIFF_MAX});
    executor.reserve(inputs);
    return executor.statistics().arena_bytes + arena_alignment;
  });
}

int64_t internal::largest_output_bytes(const Engine& engine, int output) {
  return gated([&]() -> int64_t {
    if (!Internals::compiled(engine).executable()) return -1;
    const Program& main = Internals::compiled(engine).executable()->plan().main;
    const Type& type = main.buffers[main.outputs[output]].type;
    if (!is_bounded(type.shape)) return -1;
    Shape largest;
    for (const Expr& size : type.shape) largest.push_back(size.range().max);
    return static_cast<int64_t>(byte_count(type.element, largest));
  });
}

Context internal::empty_context(const Engine& engine) {
  return gated([&] { return Internals::make_empty_context(Internals::shared(engine)); });
}

void internal::lend_arena(Context& context, void* memory, size_t bytes) {
  const bool is_usable = memory != nullptr && std::align(arena_alignment, 0, memory, bytes) != nullptr;
  Internals::execution_context(context).lend_arena({static_cast<std::byte*>(memory), is_usable ? bytes : 0});
}

std::vector<internal::StepTime> internal::run_timed(const Engine& engine, Context& context, void* stream) {
  context.run(stream);  // This chooses the plan.
  return gated([&] {
    Executor& executor = Internals::execution_context(context).executor();
    std::vector<StepTime> times;
    for (StepDescription& step : describe_engine(image_of(engine), executor.executable().plan()).steps) {
      times.push_back({std::move(step)});
    }
    for (const StepProfile& step : profile_steps(executor, [&] { context.enqueue(stream); })) {
      times.at(step.number - 1).ms = step.ms;
    }
    context.wait();
    return times;
  });
}

}  // namespace ingot
