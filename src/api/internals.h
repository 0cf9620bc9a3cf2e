#pragma once

#include <ingot/ingot.h>

#include <atomic>

#include "engine/execution_context.h"

// The state behind the public handles, and access to it for Ingot's own tools.

namespace ingot {

struct Engine::State {
  std::shared_ptr<const Compiled> compiled;
  Device device;
  std::string rebuild_reason;
  std::mutex mutex;
  std::vector<std::unique_ptr<ExecutionContext>> idle;  ///< Left by earlier calls of `run`.

  State(std::shared_ptr<const Compiled> compiled, std::string rebuild_reason)
      : compiled(std::move(compiled)),
        device(this->compiled->device().id()),
        rebuild_reason(std::move(rebuild_reason)) {}
};

struct Context::State {
  ExecutionContext execution_context;
  std::atomic_flag is_entered;

  State(std::shared_ptr<const Compiled> compiled, const ContextOptions& options,
        ExecutionContext::Memory memory = ExecutionContext::Memory::for_largest_inputs)
      : execution_context(std::move(compiled), options, memory) {}
};

struct Internals {
  static const onnx::Model& model(const Network& network);
  static Network make_network(onnx::Model model);
  static Editor& editor(const Network& network) { return *network.editor_; }
  /// `options`, with the network's plugins put first.
  static BuildOptions with_plugins_of(const Network& network, BuildOptions options);
  static const Compiled& compiled(const Engine& engine) { return *engine.state_->compiled; }
  static const std::shared_ptr<const Compiled>& shared(const Engine& engine) { return engine.state_->compiled; }
  static ExecutionContext& execution_context(const Context& context) { return context.state_->execution_context; }

  static Engine make_engine(std::shared_ptr<const Compiled> compiled, std::string rebuild_reason = {});
  static Context make_context(std::shared_ptr<const Compiled> compiled, const ContextOptions& options);
  static Context make_empty_context(std::shared_ptr<const Compiled> compiled);
};

}  // namespace ingot
