#include "support/quantized.h"

#include "backend/device_test.h"
#include "base/data_type.h"
#include "base/shape.h"
#include "graph/builder.h"

namespace ingot::test {
namespace {

using enum DataType;

struct QuantizedLayer {
  DataType operand, result;
  std::optional<DataType> residual = {};
  Activation activation = {};
  Shape input;  ///< Of a MatMul, or of a Conv if there is a window. The first size is dynamic.
  int64_t columns = 0;
  int64_t window = 0, stride = 1, groups = 1;
};

class QuantizedLayers : public DeviceTest {
 protected:
  void expect_right(const QuantizedLayer& layer) {
    const Graph graph = graph_of(layer);
    std::vector<Tensors> input_sets;
    for (const int64_t first : {layer.input[0], int64_t{1}}) {
      Sizes sizes;
      sizes.set(0, first);
      Tensors& inputs = input_sets.emplace_back();
      for (const Value input : graph.inputs()) {
        inputs.push_back(random_quantized(input.element(), evaluate(input.shape(), sizes), inputs.size()));
      }
    }
    const double tolerance = layer.result == float16 || layer.result == float8e4m3fn ? 0x1p-9 : 1e-5;
    expect_matches(graph, input_sets,
                   [&](const Tensors& got, const Tensors& want) { return within_a_step(got[0], want[0], tolerance); });
  }

 private:
  static Graph graph_of(const QuantizedLayer& layer) {
    Builder builder;
    Dims shape = to_dims(layer.input);
    shape[0] = Expr::size(0, "first");
    const int64_t channels = layer.input.back() / layer.groups;
    const Shape weights =
        layer.window > 0 ? Shape{layer.columns, layer.window, layer.window, channels} : Shape{channels, layer.columns};
    Values inputs = {builder.input("x", {layer.operand, shape}),
                     builder.constant(random_quantized(is_integer(layer.operand) ? int8 : layer.operand, weights, 7))};
    for (const Tensor& term : quantized_epilogue_inputs(layer.operand, layer.residual.value_or(float32), layer.result,
                                                        layer.columns, element_count(weights) / layer.columns)) {
      inputs.push_back(builder.constant(term));
    }

    Epilogue epilogue = {.has_bias = true, .activation = layer.activation, .quantized = true, .result = layer.result};
    if (layer.residual) {
      const bool is_first = layer.activation.kind == Activation::Kind::relu;
      epilogue.residual = is_first ? Epilogue::Residual::before_activation : Epilogue::Residual::after_activation;
      for (size_t axis = 1; axis + 1 < shape.size(); ++axis) shape[axis] = ceil_div(shape[axis], layer.stride);
      shape.back() = layer.columns;
      inputs.push_back(builder.input("r", {*layer.residual, shape}));
    }
    const Dims pads(2, layer.window / 2);
    const op::Conv conv = {{layer.stride, layer.stride}, {1, 1}, pads, pads, layer.groups, false, epilogue};
    builder.output("y", layer.window > 0 ? builder.conv(inputs, conv) : builder.matmul(inputs, {epilogue}));
    return builder.finish();
  }
};

INSTANTIATE_TEST_SUITE_P(, QuantizedLayers, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

constexpr Activation relu = {Activation::Kind::relu};
constexpr Activation leaky = {Activation::Kind::leaky_relu, 0.1F};
constexpr Activation gelu = {Activation::Kind::gelu};

TEST_P(QuantizedLayers, MultiplyIntegers) {
  expect_right(
      {.operand = uint8, .result = uint8, .residual = int8, .activation = relu, .input = {300, 64}, .columns = 272});
  expect_right({.operand = int8, .result = int8, .activation = gelu, .input = {70, 400}, .columns = 48});
}

TEST_P(QuantizedLayers, MixTheTypesOfResidualAndResult) {
  expect_right({.operand = int8, .result = float16, .residual = uint8, .input = {130, 96}, .columns = 64});
  expect_right({.operand = uint8, .result = int8, .residual = float16, .input = {130, 32}, .columns = 96});
  expect_right({.operand = int8, .result = float32, .residual = float32, .input = {130, 160}, .columns = 40});
}

TEST_P(QuantizedLayers, MultiplyEightBitFloats) {
  expect_right(
      {.operand = float8e4m3fn, .result = float8e4m3fn, .activation = gelu, .input = {140, 128}, .columns = 144});
  expect_right({.operand = float8e4m3fn, .result = float16, .residual = float16, .input = {70, 272}, .columns = 64});
  // The FP8 instructions keep only 14 bits of a sum, which is too few for this.
  expect_right({.operand = float8e4m3fn, .result = float32, .input = {70, 272}, .columns = 64});
}

TEST_P(QuantizedLayers, TakeOddSizes) {
  expect_right({.operand = uint8, .result = int8, .residual = int8, .input = {9, 19}, .columns = 47});
  expect_right({.operand = int8, .result = uint8, .input = {5, 32}, .columns = 13});
  expect_right({.operand = int8, .result = int8, .input = {2, 7, 6, 3}, .columns = 5, .window = 3});
}

TEST_P(QuantizedLayers, Convolve) {
  expect_right({.operand = int8,
                .result = int8,
                .residual = int8,
                .activation = leaky,
                .input = {2, 13, 11, 32},
                .columns = 64,
                .window = 3});
  expect_right({.operand = uint8,
                .result = uint8,
                .activation = relu,
                .input = {2, 9, 9, 144},
                .columns = 32,
                .window = 3,
                .stride = 2});
  expect_right({.operand = uint8, .result = float16, .input = {2, 8, 8, 16}, .columns = 24, .window = 1, .stride = 2});
}

TEST_P(QuantizedLayers, ConvolveInGroups) {
  expect_right({.operand = uint8,
                .result = uint8,
                .residual = uint8,
                .input = {2, 9, 7, 24},
                .columns = 24,
                .window = 3,
                .groups = 24});
  expect_right({.operand = int8, .result = int8, .input = {2, 6, 7, 32}, .columns = 16, .window = 3, .groups = 2});
}

TEST_P(QuantizedLayers, ClipAndCoverSeveralBlocksOfRows) {
  constexpr Activation relu6 = {Activation::Kind::clip, 0, 0.6F};
  expect_right({.operand = uint8,
                .result = uint8,
                .activation = relu6,
                .input = {1, 40, 38, 3},
                .columns = 16,
                .window = 7,
                .stride = 2});
  expect_right({.operand = int8,
                .result = int8,
                .activation = relu6,
                .input = {1, 13, 9, 83},
                .columns = 83,
                .window = 3,
                .groups = 83});
}

// Instructions that add two products in 16 bits would saturate here.
TEST_P(QuantizedLayers, SumTheLargestProductsExactly) {
  for (const DataType type : {uint8, int8}) {
    Builder builder;
    const Values inputs = {
        builder.input("x", {type, {8, 256}}), builder.constant(tensor_of(int8, {256, 32}, {-128, 127})),
        builder.constant(tensor_of(float32, {32}, {0})), builder.constant(tensor_of(float32, {32}, {1})),
        builder.constant(tensor_of(float32, {4}, {1, 0}))};
    builder.output("y", builder.matmul(inputs, {{.has_bias = true, .quantized = true}}));
    expect_matches(builder.finish(),
                   {{tensor_of(type, {8, 256}, {highest_of(type)})}, {tensor_of(type, {8, 256}, {lowest_of(type)})}},
                   [](const Tensors& got, const Tensors& want) { return within_a_step(got[0], want[0], 0); });
  }
}

TEST_P(QuantizedLayers, WriteEightBitsFromFloats) {
  expect_right(
      {.operand = float16, .result = uint8, .activation = relu, .input = {2, 20, 17, 8}, .columns = 32, .window = 3});
  expect_right({.operand = float32, .result = int8, .residual = int8, .input = {33, 24}, .columns = 32});
}

}  // namespace
}  // namespace ingot::test
