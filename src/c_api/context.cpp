#include <algorithm>
#include <mutex>

#include "base/data_type.h"
#include "base/text.h"
#include "c_api/handles.h"

using namespace ingot;
using namespace ingot::c;

struct IngotContext {
  Engine engine;
  Context context;
  std::mutex mutex = {};  ///< For the rest. `context` guards itself.
  std::map<std::string, Shape> input_shapes = {};
  std::map<std::string, Shape> expected_shapes = {};
  std::map<std::string, Shape> result_shapes = {};
};

namespace {

TensorView view_of(const IngotView& view) {
  constexpr int32_t largest_rank = 1024;
  const std::optional<DataType> type = data_type_from_onnx(view.type);
  const bool is_zeroed = view.data == nullptr && view.rank == 0 && view.type == 0;
  if (is_zeroed) return {};
  if (!type) fail(Code::invalid_argument, Remedy{"use ONNX's number for it"}, "{} is no element type", view.type);
  if (view.rank < 0 || view.rank > largest_rank) fail(Code::invalid_argument, "the rank is {}", view.rank);
  if (view.device < INGOT_CPU) fail(Code::invalid_argument, "{} is no device", view.device);
  if (view.rank > 0) required(view.shape, "shape");
  return {view.data, *type, Shape(view.shape, view.shape + view.rank),
          view.device == INGOT_CPU ? Device::cpu() : Device::cuda(view.device - INGOT_CUDA)};
}

/// Stores a shape for the caller to point to. An equal one stays where it is, so that earlier pointers hold.
const Shape& keep(Shape& kept, const Shape& shape) {
  if (kept != shape) kept = shape;
  return kept;
}

}  // namespace

IngotError* ingot_context_create(const IngotEngine* engine, int32_t threads, IngotContext** context) {
  return creating(context, "context", [&] {
    const Engine& source = required(engine, "engine")->engine;
    return IngotContext{source, source.create_context({.threads = threads})};
  });
}

IngotError* ingot_context_bind(IngotContext* context, const char* name, const IngotView* view) {
  return reporting([&] {
    const std::string key = required(name, "name");
    const TensorView tensor = view_of(*required(view, "view"));
    required(context, "context")->context.bind(key, tensor);
    const auto is_in = [&](const auto& tensors) { return std::ranges::count(tensors, key, &TensorInfo::name) > 0; };
    if (is_in(context->engine.outputs()) && !is_in(context->engine.inputs())) return;
    const std::lock_guard lock(context->mutex);
    if (tensor.data == nullptr && tensor.shape.empty()) {
      context->input_shapes.erase(key);  // An optional input is left out again.
    } else {
      context->input_shapes[key] = tensor.shape;
    }
  });
}

IngotError* ingot_context_output_shape(IngotContext* context, const char* name, const int64_t** shape, int32_t* rank) {
  return reporting([&] {
    const std::lock_guard lock(required(context, "context")->mutex);
    const std::map<std::string, Shape> shapes = context->engine.output_shapes(context->input_shapes);
    const auto found = shapes.find(required(name, "name"));
    if (found == shapes.end()) fail(Code::invalid_argument, "the engine has no output {}", quote(name));
    *required(shape, "shape") = keep(context->expected_shapes[name], found->second).data();
    *required(rank, "rank") = static_cast<int32_t>(found->second.size());
  });
}

IngotError* ingot_context_run(IngotContext* context) {
  return reporting([&] { required(context, "context")->context.run(); });
}

IngotError* ingot_context_run_on(IngotContext* context, void* stream) {
  return reporting([&] { required(context, "context")->context.run(stream); });
}

IngotError* ingot_context_enqueue(IngotContext* context) {
  return reporting([&] { required(context, "context")->context.enqueue(); });
}

IngotError* ingot_context_enqueue_on(IngotContext* context, void* stream) {
  return reporting([&] { required(context, "context")->context.enqueue(stream); });
}

IngotError* ingot_context_wait(IngotContext* context) {
  return reporting([&] { required(context, "context")->context.wait(); });
}

IngotError* ingot_context_output(IngotContext* context, const char* name, IngotView* view) {
  return reporting([&] {
    const TensorView result = required(context, "context")->context.output(required(name, "name"));
    const std::lock_guard lock(context->mutex);
    const Shape& shape = keep(context->result_shapes[name], result.shape);
    *required(view, "view") = {result.data, static_cast<int32_t>(result.type), static_cast<int32_t>(shape.size()),
                               shape.data(), device_number(result.device)};
  });
}

void ingot_context_free(IngotContext* context) {
  delete context;
}

IngotError* ingot_copy(const IngotView* from, const IngotView* to, void* stream) {
  return reporting([&] { copy(view_of(*required(from, "from")), view_of(*required(to, "to")), stream); });
}
