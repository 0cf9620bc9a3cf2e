#pragma once

#include <NvInferRuntime.h>

#include <mutex>

#include "compat/nvinfer/types.h"

namespace ingot::compat {

/// What an engine's object and its contexts share. Thread-safe.
struct EngineState {
  EngineState(const Engine& engine, Log log);

  /// The position of that tensor, or -1.
  int find(const char* name) const;
  /// Like `find`, but throws for an unknown name.
  int index_of(const char* name) const;
  bool is_input(int index) const { return index < std::ssize(engine.inputs()); }
  int layer_count() const;

  Engine engine;
  Log log;
  std::vector<TensorInfo> tensors;  ///< The inputs, then the outputs.
  Profile ranges;

 private:
  mutable std::once_flag counted_;
  mutable int layer_count_ = 0;
};

using SharedEngine = std::shared_ptr<const EngineState>;

nv::ICudaEngine* new_engine(SharedEngine state);
nv::IExecutionContext* new_context(SharedEngine state);
nv::IEngineInspector* new_inspector(const EngineState& state);
nv::IHostMemory* new_serialized(const Engine& engine);

}  // namespace ingot::compat
