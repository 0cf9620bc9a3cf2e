#include "plugins.h"

namespace yolo {
namespace {

const ingot::plugin::Type& only_input(const Types& inputs) {
  if (inputs.size() != 1 || inputs[0].type != ingot::DataType::float32) {
    throw std::invalid_argument("it takes one float32 tensor");
  }
  return inputs[0];
}

}  // namespace

Types LeakyRelu::outputs(const Types& inputs) const {
  return {only_input(inputs)};
}

void LeakyRelu::cpu(const Call& call) const {
  const float* x = call.input(0).data<float>();
  std::transform(x, x + call.input(0).element_count(), call.output(0).data<float>(),
                 [slope = slope](float value) { return value < 0 ? slope * value : value; });
}

Types Upsample::outputs(const Types& inputs) const {
  const auto& [type, shape] = only_input(inputs);
  if (shape.size() != 4 || factor < 1) throw std::invalid_argument("it takes [N, C, H, W] and a factor of at least 1");
  return {{type, {shape[0], shape[1], shape[2] * factor, shape[3] * factor}}};
}

void Upsample::cpu(const Call& call) const {
  const float* x = call.input(0).data<float>();
  float* y = call.output(0).data<float>();
  const int64_t width = call.output(0).size(3);
  const int64_t rows = call.output(0).element_count() / width;
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = x + row / factor * (width / factor);
    for (int64_t column = 0; column < width; ++column) *y++ = source[column / factor];
  }
}

}  // namespace yolo
