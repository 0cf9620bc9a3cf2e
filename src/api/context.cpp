#include "api/exclusive.h"
#include "api/internals.h"
#include "api/private_exports.h"
#include "engine/gate.h"

namespace ingot {
namespace {

template <typename State, typename Work>
auto inside(State& state, const Work& work) {
  return gated([&] {
    const Exclusive exclusive(state.is_entered, "context");
    return work(state.execution_context);
  });
}

}  // namespace

Context Internals::make_context(std::shared_ptr<const Compiled> compiled, const ContextOptions& options) {
  return Context(make_gated<Context::State>(std::move(compiled), options));
}

void Context::bind(std::string_view name, const TensorView& view) {
  inside(*state_, [&](ExecutionContext& context) { context.bind(name, view); });
}

void Context::enqueue() {
  inside(*state_, [](ExecutionContext& context) { context.enqueue(std::nullopt); });
}

void Context::enqueue(void* stream) {
  inside(*state_, [&](ExecutionContext& context) { context.enqueue(stream); });
}

void Context::wait() {
  inside(*state_, [](ExecutionContext& context) { context.wait(); });
}

void Context::run() {
  inside(*state_, [](ExecutionContext& context) { context.run(std::nullopt); });
}

void Context::run(void* stream) {
  inside(*state_, [&](ExecutionContext& context) { context.run(stream); });
}

bool internal::has_deferred_error(const Context& context) {
  return Internals::execution_context(context).has_fault();
}

TensorView Context::output(std::string_view name) const {
  return inside(*state_, [&](const ExecutionContext& context) { return context.output(name); });
}

size_t Context::memory_bytes() const {
  return inside(*state_, [](const ExecutionContext& context) { return context.memory_bytes(); });
}

}  // namespace ingot
