#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "compile/optimize.h"
#include "lower/lower.h"
#include "models/models.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

/// "k" for a kernel, "a" for attention, and for a MatMul or Conv the bits of its input, residual and result: "8+8>8".
std::string widths_of(const Step& step) {
  const Epilogue* epilogue = epilogue_in(step.work);
  if (epilogue == nullptr) return std::holds_alternative<op::Attention>(step.work) ? "a" : "k";
  const auto bits = [](const View& view) { return 8 * size_of(view.element); };
  const std::string residual = epilogue->has_residual() ? fmt::format("+{}", bits(step.inputs.back())) : "";
  return fmt::format("{}{}>{}", bits(step.inputs[0]), residual, bits(step.outputs[0]));
}

/// Compiles a model whose tensors all stay within 4, expects about the oracle's results, and gives the steps.
std::string quantized_steps(Graph graph, Device::Kind device, Precision precision,
                            const std::string& float_layer = {}) {
  passes::Options options = {device, precision};
  options.layers.has_fp8 = device == Device::Kind::cuda;
  options.layers.float_layers[float_layer] = "asked";
  for (const Node& node : graph.nodes()) {
    for (const std::string& label : node.origin.nodes()) options.layers.input_ranges[label] = 4;
  }
  options.layers.result_ranges = options.layers.input_ranges;
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const std::vector<Tensor> want = reference::evaluate(graph, inputs);
  const Program program = lower(passes::optimize(std::move(graph), options), device);
  EXPECT_TRUE(outputs_agree(run_program(program, inputs), want, precision == Precision::fp8 ? 0.2 : 0.08));
  return join(program.steps, " ", widths_of);
}

constexpr auto on_gpu = Device::Kind::cuda;
constexpr auto on_cpu = Device::Kind::cpu;

TEST(QuantizedModels, ResNetStaysInInt8FromItsFirstConvolutionToItsLast) {
  EXPECT_EQ(quantized_steps(small_resnet(16), on_gpu, Precision::int8),
            "k 16>8 k 8>8 8>8 8>8 8+8>8 8>8 8>8 8+8>16 k 8>16 k");
  EXPECT_EQ(quantized_steps(small_resnet(16), on_cpu, Precision::int8),
            "k 32>32 k 8>8 8>8 8>8 8+8>8 8>8 8>8 8+8>32 k 8>32");
}

TEST(QuantizedModels, YoloUpsamplesAndConcatenatesInInt8) {
  EXPECT_EQ(quantized_steps(small_yolo(16), on_gpu, Precision::int8), "k 16>8 8>8 8+8>8 8>8 8>16 k 8>8 k 8>8 8>16 k");
  EXPECT_EQ(quantized_steps(small_yolo(16), on_cpu, Precision::int8),
            "k 32>32 k 8>8 8+8>8 8>8 8>32 k 8>8 k 8>8 8>32 k");
}

TEST(QuantizedModels, AFloatLayerAmongOthersCostsNoKernel) {
  EXPECT_EQ(quantized_steps(small_resnet(16), on_gpu, Precision::int8, "2"),
            "k 16>8 k 8>16 16>8 8>8 8+8>8 8>8 8>8 8+8>16 k 8>16 k");
}

TEST(QuantizedModels, TransformersAddOnlyAKernelAfterAttention) {
  EXPECT_EQ(quantized_steps(small_vit(2), on_gpu, Precision::fp8),
            "k 8>16 k 8>16 a k 8+16>16 k 8>8 8+16>16 k 8>16 a k 8+16>16 k 8>8 8+16>16 k 8>16 k");
  EXPECT_EQ(quantized_steps(small_bert(2), on_gpu, Precision::fp8),
            "k k 8>16 a k 8+32>16 k 8>8 8+16>16 k 8>16 a k 8+16>16 k 8>8 8+16>16 k k 8>16 k");
  EXPECT_EQ(quantized_steps(small_bert(2), on_cpu, Precision::int8),
            "k k 8>32 a k 8+32>32 k 8>8 8+32>32 k 8>32 a k 8+32>32 k 8>8 8+32>32 k k 8>32");
}

TEST(QuantizedModels, SwinQuantizesWithinItsLayerNorms) {
  const std::string steps = quantized_steps(small_swin(), on_gpu, Precision::int8);
  EXPECT_EQ(std::ranges::count(steps, 'k'), 4 * 3 + 5) << steps;
}

TEST(QuantizedModels, WithoutFp8NothingIsQuantized) {
  EXPECT_EQ(quantized_steps(small_vit(1), on_cpu, Precision::fp8).find('8'), std::string::npos);
}

}  // namespace
}  // namespace ingot::test
