#pragma once

#include <ingot/engine.h>

#include "integrations/triton/staging.h"
#include "integrations/triton/triton_api.h"

namespace ingot::triton {

/// One of Triton's requests, and the response that is being written. Its lists follow the engine's inputs and outputs.
class Request {
 public:
  /// Throws for a request that does not fit the engine. The caller keeps `handle`.
  Request(RequestHandle* handle, const Engine& engine, bool has_batch);

  /// An output's memory in the response. The first call adds it, on `preferred` if Triton has memory there.
  Region output(size_t index, const TensorInfo& info, const Shape& shape, Device preferred);
  void send();

  RequestHandle* handle;
  int64_t rows = 1;
  std::vector<Shape> shapes;
  std::vector<std::vector<Region>> inputs;  ///< Triton may deliver an input in several pieces.
  std::vector<bool> wants;

 private:
  void read_input(const TensorInfo& input, bool has_batch);
  ResponseHandle* response();

  std::vector<std::optional<Region>> outputs_;
  std::unique_ptr<ResponseHandle, Status* (*)(ResponseHandle*)> response_{nullptr, TRITONBACKEND_ResponseDelete};
};

/// Answers with the exception being handled.
void send_current_error(RequestHandle* request);

}  // namespace ingot::triton
