#include "integrations/onnxruntime/kernel.h"

namespace ingot::ort {

Kernel::Kernel(const Engine& engine, const Ort::ConstNode& node, const ContextOptions& options)
    : OrtNodeComputeInfo{api_version}, engine_(engine), options_(options) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return reporting([&] { static_cast<Kernel*>(self)->compute(Ort::KernelContext(call)); });
  };

  std::map<std::string, size_t> positions;
  for (const Ort::ConstValueInfo& input : node.GetInputs()) positions.emplace(input.GetName(), positions.size());
  for (const TensorInfo& input : engine.inputs()) positions_.push_back(positions.at(input.name));
  idle_.push_back(make_runner());
}

std::unique_ptr<Kernel::Runner> Kernel::make_runner() const {
  return std::make_unique<Runner>(engine_.create_context(options_), integration::OutputShapes(engine_),
                                  std::vector<Shape>(positions_.size()));
}

void Kernel::compute(Ort::KernelContext call) {
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    runner = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!runner) runner = make_runner();
  run(*runner, call);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(runner));
}

void Kernel::run(Runner& runner, Ort::KernelContext call) const {
  for (size_t at = 0; at < positions_.size(); ++at) {
    const TensorInfo& input = engine_.inputs()[at];
    const Ort::ConstValue value = call.GetInput(positions_[at]);
    const Shape& shape = runner.input_shapes[at] = value.GetTensorTypeAndShapeInfo().GetShape();
    runner.context.bind(input.name, {const_cast<void*>(value.GetTensorRawData()), input.type, shape});
  }
  const std::vector<TensorInfo>& outputs = engine_.outputs();
  const auto allocate = [&](size_t at, const Shape& shape) {
    Ort::UnownedValue value = call.GetOutput(at, shape);
    // As ONNX Runtime sees it, so that a bind or a copy refuses a result of another type.
    const auto type = static_cast<DataType>(value.GetTensorTypeAndShapeInfo().GetElementType());
    return TensorView{value.GetTensorMutableRawData(), type, shape};
  };
  const integration::OutputShapes::Shapes& shapes = runner.output_shapes(runner.input_shapes);
  for (size_t at = 0; at < outputs.size(); ++at) {
    runner.context.bind(outputs[at].name, shapes[at] ? allocate(at, *shapes[at]) : TensorView());
  }
  runner.context.run();
  for (size_t at = 0; at < outputs.size(); ++at) {
    if (shapes[at]) continue;
    const TensorView result = runner.context.output(outputs[at].name);
    copy(result, allocate(at, result.shape));
  }
}

}  // namespace ingot::ort
