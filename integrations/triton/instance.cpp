#include "integrations/triton/instance.h"

#include <chrono>
#include <list>
#include <utility>

#include "api/private_exports.h"
#include "base/shape.h"
#include "integrations/triton/conversions.h"

namespace ingot::triton {
namespace {

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::optional<Device> device_of(InstanceHandle* instance) {
  InstanceKind kind = {};
  int32_t ordinal = 0;
  check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  check(TRITONBACKEND_ModelInstanceDeviceId(instance, &ordinal));
  if (kind == InstanceKind::gpu) return Device::cuda(ordinal);
  return kind == InstanceKind::cpu ? std::optional(Device::cpu()) : std::nullopt;
}

/// Whether the shapes differ only in their rows.
bool can_join(const Request& first, const Request& second) {
  return std::ranges::equal(first.shapes, second.shapes, [&](const Shape& a, const Shape& b) {
    return !a.empty() && a.size() == b.size() && a[0] == first.rows && b[0] == second.rows &&
           std::equal(a.begin() + 1, a.end(), b.begin() + 1);
  });
}

int64_t rows_of(std::span<Request* const> batch) {
  int64_t rows = 0;
  for (const Request* request : batch) rows += request->rows;
  return rows;
}

}  // namespace

Instance::Instance(InstanceHandle* handle, Model& model)
    : handle_(handle),
      model_(model),
      engine_(model.engine_on(device_of(handle))),
      staging_(Staging::on(engine_.device())),
      context_(engine_.create_context(model.context_options())),
      output_shapes_(engine_) {}

void Instance::execute(std::span<RequestHandle* const> handles) {
  try {
    answer_all(handles);
  } catch (const std::bad_alloc&) {  // Were it passed on, Triton would answer each request again.
    log_failure(TRITONSERVER_ErrorNew(StatusCode::unavailable, "the host is out of memory"));
  }
  for (RequestHandle* handle : handles) log_failure(TRITONBACKEND_RequestRelease(handle, release_all));
}

void Instance::answer_all(std::span<RequestHandle* const> handles) {
  std::list<Request> requests;
  std::list<std::vector<Request*>> batches;
  for (RequestHandle* handle : handles) {
    try {
      Request& request = requests.emplace_back(handle, engine_, model_.max_batch() > 0);
      const auto batch = std::ranges::find_if(
          batches, [&](const auto& each) { return model_.may_join() && can_join(*each.front(), request); });
      if (batch == batches.end()) {
        batches.push_back({&request});
      } else {
        batch->push_back(&request);
      }
    } catch (...) {
      refuse(handle);
    }
  }
  for (const std::vector<Request*>& batch : batches) answer(batch);
}

void Instance::refuse(RequestHandle* request) {
  log_failure(TRITONBACKEND_ModelInstanceReportStatistics(handle_, request, false, 0, 0, 0, 0));
  send_current_error(request);
}

void Instance::answer(Batch batch) {
  const uint64_t start = now();
  uint64_t compute_start = 0;
  try {
    bind(batch);
    compute_start = now();
    context_.run(staging_->stream());
  } catch (...) {
    drain();
    if (batch.size() == 1) return refuse(batch[0]->handle);
    for (size_t at = 0; at < batch.size(); ++at) answer(batch.subspan(at, 1));  // So that only the one to blame fails.
    return;
  }
  const uint64_t compute_end = now();
  const std::vector<Request*> delivered = deliver(batch);
  const uint64_t end = now();
  log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, rows_of(batch), start, compute_start,
                                                               compute_end, end));
  for (Request* request : delivered) {
    log_failure(TRITONBACKEND_ModelInstanceReportStatistics(handle_, request->handle, true, start, compute_start,
                                                            compute_end, end));
    request->send();
  }
}

/// Copies may still be using a failed request's memory.
void Instance::drain() {
  try {
    staging_->wait();
  } catch (const Error& error) {
    log(Severity::warning, error.what());
  }
}

bool Instance::is_usable(const Region& region) const {
  return region.device == engine_.device() || region.device == Device::cpu();
}

void Instance::bind(Batch batch) {
  const bool is_joined = batch.size() > 1;
  std::vector<Shape> shapes = batch[0]->shapes;
  if (is_joined) {
    for (Shape& shape : shapes) shape[0] = rows_of(batch);
    // Rows are proved independent only in the plan that was built.
    if (!internal::built_plan_takes(engine_, output_shapes_.named(shapes))) {
      fail(Code::invalid_argument, "the joined shapes need another plan");
    }
  }
  const integration::OutputShapes::Shapes& expected = output_shapes_(shapes);
  // A lone request's outputs are written in place. The others stay with the context, and are copied from there.
  for (size_t at = 0; at < expected.size(); ++at) {
    const TensorInfo& output = engine_.outputs()[at];
    TensorView view;
    if (!is_joined && batch[0]->wants[at] && expected[at]) {
      const Region region = batch[0]->output(at, output, *expected[at], engine_.device());
      if (is_usable(region)) view = {region.data, output.type, *expected[at], region.device};
    }
    // An output that is also an input shares its name, which binds the input.
    if (std::ranges::count(engine_.inputs(), output.name, &TensorInfo::name) == 0) context_.bind(output.name, view);
  }
  bind_inputs(batch, shapes);
}

void Instance::bind_inputs(Batch batch, const std::vector<Shape>& shapes) {
  for (size_t at = 0; at < shapes.size(); ++at) {
    const TensorInfo& input = engine_.inputs()[at];
    const std::vector<Region>& first = batch[0]->inputs[at];
    const bool is_in_place = batch.size() == 1 && first.size() == 1 && is_usable(first[0]);
    const Region whole = is_in_place ? first[0] : staging_->reserve(at, byte_count(input.type, shapes[at]));
    size_t offset = 0;
    for (const Request* request : is_in_place ? Batch() : batch) {
      for (const Region& piece : request->inputs[at]) {
        staging_->copy(piece, whole.part(offset, piece.size));
        offset += piece.size;
      }
    }
    context_.bind(input.name, {whole.data, input.type, shapes[at], whole.device});
  }
}

std::vector<Request*> Instance::deliver(Batch batch) {
  std::vector<Request*> delivered;
  int64_t first_row = 0;
  for (Request* request : batch) {
    try {
      for (size_t at = 0; at < request->wants.size(); ++at) {
        if (request->wants[at]) copy_output(at, *request, batch.size() > 1 ? std::optional(first_row) : std::nullopt);
      }
      delivered.push_back(request);
    } catch (...) {
      drain();
      refuse(request->handle);
    }
    first_row += request->rows;
  }
  try {
    staging_->wait();
  } catch (...) {
    for (const Request* request : std::exchange(delivered, {})) refuse(request->handle);
  }
  return delivered;
}

void Instance::copy_output(size_t index, Request& request, std::optional<int64_t> first_row) {
  const TensorInfo& output = engine_.outputs()[index];
  TensorView result = context_.output(output.name);
  auto* data = static_cast<std::byte*>(result.data);
  if (first_row) {
    ensure(!result.shape.empty() && *first_row + request.rows <= result.shape[0], "an output has the batch's rows");
    result.shape[0] = *first_row;
    data += byte_count(result.type, result.shape);
    result.shape[0] = request.rows;
  }
  const Region target = request.output(index, output, result.shape, engine_.device());
  if (target.data != data) staging_->copy({data, target.size, result.device}, target);
}

}  // namespace ingot::triton
