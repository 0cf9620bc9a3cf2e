#pragma once

#include <cxxabi.h>
#include <ingot/c_api.h>
#include <ingot/ingot.h>

#include "base/error.h"

// What the C interface's handles hold, and the way from exceptions to its errors.

struct IngotError {
  ingot::Error error;
};

struct IngotOptions {
  ingot::BuildOptions build;
  bool allow_rebuild = true;
  std::string build_only;  ///< The first option that a load cannot honour.
};

struct IngotEngine {
  explicit IngotEngine(const ingot::Engine& engine);

  ingot::Engine engine;
  std::map<std::string, ingot::ShapeRange> ranges;
  std::vector<ingot::Shape> shapes;
  std::vector<IngotTensorInfo> inputs;  ///< These two point into the members above.
  std::vector<IngotTensorInfo> outputs;
};

namespace ingot::c {

/// The exception being handled.
IngotError* current_c_error() noexcept;

/// Runs the body of a function that returns an error.
template <typename Work>
IngotError* reporting(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled.
  } catch (...) {
    return current_c_error();
  }
}

template <typename T>
T* required(T* argument, const char* name) {
  if (argument == nullptr) fail(Code::invalid_argument, "the argument `{}` is NULL", name);
  return argument;
}

/// Runs the body of a function that makes a handle, from the value that `make` returns.
template <typename Handle, typename Make>
IngotError* creating(Handle** handle, const char* name, const Make& make) {
  return reporting([&] {
    *required(handle, name) = nullptr;
    *handle = new Handle(make());
  });
}

inline int32_t device_number(Device device) {
  return device.kind == Device::Kind::cpu ? INGOT_CPU : INGOT_CUDA + device.ordinal;
}

}  // namespace ingot::c
