#include "integrations/triton/request.h"

#include <algorithm>

#include "base/shape.h"
#include "base/text.h"
#include "integrations/triton/conversions.h"

namespace ingot::triton {
namespace {

/// Where Triton is asked to put a tensor, and then where it did.
struct Placement {
  explicit Placement(Device device)
      : kind(device == Device::cpu() ? MemoryKind::host : MemoryKind::gpu), ordinal(device.ordinal) {}

  Region region(const void* data, size_t size) const {
    return {static_cast<std::byte*>(const_cast<void*>(data)), size,
            kind == MemoryKind::gpu ? Device::cuda(static_cast<int>(ordinal)) : Device::cpu()};
  }

  MemoryKind kind;
  int64_t ordinal;
};

}  // namespace

Request::Request(RequestHandle* handle, const Engine& engine, bool has_batch)
    : handle(handle), wants(engine.outputs().size()), outputs_(wants.size()) {
  for (const TensorInfo& input : engine.inputs()) read_input(input, has_batch);
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(handle, &count));
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(handle, index, &name));
    wants.at(std::ranges::find(engine.outputs(), name, &TensorInfo::name) - engine.outputs().begin()) = true;
  }
}

void Request::read_input(const TensorInfo& input, bool has_batch) {
  InputHandle* source = nullptr;
  const int64_t* sizes = nullptr;
  uint32_t rank = 0;
  uint32_t piece_count = 0;
  check(TRITONBACKEND_RequestInput(handle, input.name.c_str(), &source), Code::invalid_argument);
  check(TRITONBACKEND_InputProperties(source, nullptr, nullptr, &sizes, &rank, nullptr, &piece_count));
  Shape& shape = shapes.emplace_back(sizes, sizes + rank);
  if (has_batch && rank > 0) rows = shape[0];
  if (input.shape.empty() && shape == Shape{1}) shape.clear();  // Triton has no scalars.

  std::vector<Region>& pieces = inputs.emplace_back();
  size_t total = 0;
  for (uint32_t index = 0; index < piece_count; ++index) {
    const void* data = nullptr;
    uint64_t size = 0;
    Placement placement(Device::cpu());
    check(TRITONBACKEND_InputBuffer(source, index, &data, &size, &placement.kind, &placement.ordinal));
    pieces.push_back(placement.region(data, size));
    total += size;
  }
  if (total == byte_count(input.type, shape)) return;
  fail(Code::invalid_argument, "input {}: {} {} takes {} bytes, but {} came", quote(input.name), to_string(input.type),
       shape_text(shape), byte_count(input.type, shape), total);
}

ResponseHandle* Request::response() {
  if (!response_) {
    ResponseHandle* created = nullptr;
    check(TRITONBACKEND_ResponseNew(&created, handle));
    response_.reset(created);
  }
  return response_.get();
}

Region Request::output(size_t index, const TensorInfo& info, const Shape& shape, Device preferred) {
  if (outputs_[index]) return *outputs_[index];
  const Shape sizes = shape.empty() ? Shape{1} : shape;
  OutputHandle* added = nullptr;
  check(TRITONBACKEND_ResponseOutput(response(), &added, info.name.c_str(), triton_type(info).number, sizes.data(),
                                     sizes.size()));
  const size_t size = byte_count(info.type, shape);
  void* data = nullptr;
  Placement placement(preferred);
  // It fails where a client's shared memory is too small.
  check(TRITONBACKEND_OutputBuffer(added, &data, size, &placement.kind, &placement.ordinal), Code::invalid_argument);
  if (data == nullptr && size > 0) fail(Code::out_of_memory, "Triton has no memory for output {}", quote(info.name));
  return outputs_[index].emplace(placement.region(data, size));
}

void Request::send() {
  response();
  log_failure(TRITONBACKEND_ResponseSend(response_.release(), final_response, nullptr));
}

void send_current_error(RequestHandle* request) {
  ResponseHandle* response = nullptr;
  log_failure(TRITONBACKEND_ResponseNew(&response, request));
  if (response == nullptr) return;
  Status* status = current_status();
  log_failure(TRITONBACKEND_ResponseSend(response, final_response, status));
  TRITONSERVER_ErrorDelete(status);
}

}  // namespace ingot::triton
