#include "base/text.h"
#include "c_api/handles.h"

using namespace ingot;
using namespace ingot::c;

namespace {

BuildOptions for_build(const IngotOptions* options) {
  return options != nullptr ? options->build : BuildOptions();
}

LoadOptions for_load(const IngotOptions* options) {
  if (options == nullptr) return {};
  if (!options->build_only.empty()) {
    fail(Code::invalid_argument, Remedy{"leave it out, or build from the ONNX model"},
         "the option {} cannot change an engine", quote(options->build_only));
  }
  const BuildOptions& given = options->build;
  return {given.device, options->allow_rebuild, given.logger, given.progress, given.plugins};
}

IngotError* list(const IngotEngine* engine, std::vector<IngotTensorInfo> IngotEngine::* which,
                 const IngotTensorInfo** first, size_t* count) {
  return reporting([&] {
    const std::vector<IngotTensorInfo>& tensors = required(engine, "engine")->*which;
    *required(first, "inputs or outputs") = tensors.data();
    *required(count, "count") = tensors.size();
  });
}

}  // namespace

IngotEngine::IngotEngine(const Engine& engine) : engine(engine), ranges(engine.shape_ranges()) {
  const auto describe = [&](const TensorInfo& tensor) {
    Shape& shape = shapes.emplace_back();
    for (const Dimension& dimension : tensor.shape) shape.push_back(dimension.size);
    return IngotTensorInfo{tensor.name.c_str(), static_cast<int32_t>(tensor.type), static_cast<int32_t>(shape.size()),
                           shape.data()};
  };
  for (const TensorInfo& input : engine.inputs()) {
    IngotTensorInfo& info = inputs.emplace_back(describe(input));
    const auto range = ranges.find(input.name);
    if (range == ranges.end()) continue;
    info.min = range->second.min.data();
    info.opt = range->second.opt.data();
    info.max = range->second.max.data();
  }
  for (const TensorInfo& output : engine.outputs()) outputs.push_back(describe(output));
}

IngotError* ingot_build(const char* path, const IngotOptions* options, IngotEngine** engine) {
  return creating(engine, "engine",
                  [&] { return build(Network::from_onnx(required(path, "path")), for_build(options)); });
}

IngotError* ingot_build_from_bytes(const void* data, size_t size, const IngotOptions* options, IngotEngine** engine) {
  return creating(engine, "engine",
                  [&] { return build(Network::from_bytes(required(data, "data"), size), for_build(options)); });
}

IngotError* ingot_load(const char* path, const IngotOptions* options, IngotEngine** engine) {
  return creating(engine, "engine", [&] { return Engine::load(required(path, "path"), for_load(options)); });
}

IngotError* ingot_load_from_bytes(const void* data, size_t size, const IngotOptions* options, IngotEngine** engine) {
  return creating(engine, "engine",
                  [&] { return Engine::from_bytes(required(data, "data"), size, for_load(options)); });
}

IngotError* ingot_engine_save(const IngotEngine* engine, const char* path) {
  return reporting([&] { required(engine, "engine")->engine.save(required(path, "path")); });
}

IngotError* ingot_engine_device(const IngotEngine* engine, int32_t* device) {
  return reporting([&] { *required(device, "device") = device_number(required(engine, "engine")->engine.device()); });
}

IngotError* ingot_engine_inputs(const IngotEngine* engine, const IngotTensorInfo** inputs, size_t* count) {
  return list(engine, &IngotEngine::inputs, inputs, count);
}

IngotError* ingot_engine_outputs(const IngotEngine* engine, const IngotTensorInfo** outputs, size_t* count) {
  return list(engine, &IngotEngine::outputs, outputs, count);
}

void ingot_engine_free(IngotEngine* engine) {
  delete engine;
}
