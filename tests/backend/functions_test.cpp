#include <cmath>

#include "backend/device_test.h"
#include "base/data_type.h"
#include "graph/builder.h"
#include "graph/domain.h"
#include "graph/text/text.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(Functions);

std::vector<Scalar> special_values(DataType type) {
  if (!is_float(type)) {
    return {0,
            1,
            -1,
            2,
            -2,
            3,
            7,
            -7,
            8,
            15,
            16,
            31,
            32,
            63,
            64,
            100,
            -100,
            12345678901,
            lowest_of(type),
            highest_of(type)};
  }
  return {0.0,   -0.0, 1.0,  -1.0,  0.5,  -0.5, 1.5,   2.0,   -2.5,     3.0,       -3.0,        0.3,
          0.7,   -0.9, 1e-3, -1e-6, 5.25, -6.0, 10.0,  -20.0, 80.0,     -95.0,     200.0,       -200.0,
          255.9, 6e4,  3e9,  -1e19, 1e19, 1e30, -1e30, 1e-30, HUGE_VAL, -HUGE_VAL, std::nan("")};
}

/// Unlike `close_to`, it holds small results to their own size.
testing::AssertionResult each_close(const Tensor& got, const Tensor& want, double slack) {
  const DataType type = want.type();
  const double relative = type == DataType::bfloat16  ? 0x1p-7
                          : type == DataType::float16 ? 0x1p-10
                          : type == DataType::float32 ? 1e-6
                                                      : 1e-13;
  const double absolute = slack + (type == DataType::float16 ? 0x1p-24 : type == DataType::float64 ? 1e-300 : 2e-38);
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const Scalar a = element_at(got, i);
    const Scalar b = element_at(want, i);
    if (a == b || (std::isnan(a.real()) && std::isnan(b.real()))) continue;
    const bool is_finite = is_float(type) && std::isfinite(b.real());
    if (is_finite && std::abs(a.real() - b.real()) <= relative * std::abs(b.real()) + absolute) continue;
    return testing::AssertionFailure() << "element " << i << " is " << to_string(a) << ", not " << to_string(b);
  }
  return testing::AssertionSuccess();
}

Comparison each_close_in(const Graph& graph) {
  return [&graph](const Tensors& got, const Tensors& want) {
    std::string problems;
    for (size_t k = 0; k < want.size(); ++k) {
      const std::string& name = graph.outputs()[k].name;
      // As it is defined, GELU's left tail is a difference of numbers near 1.
      const double slack = !name.starts_with("gelu") ? 0 : want[k].type() == DataType::float64 ? 1e-15 : 3e-7;
      if (auto result = each_close(got[k], want[k], slack); !result) problems += name + ": " + result.message() + "\n";
    }
    return problems.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << problems;
  };
}

Graph every_function(DataType type, int64_t count) {
  Builder builder;
  const Value a = builder.input("a", {type, {count}});
  const Value b = builder.input("b", {type, {count}});
  for (int number = 0; number < static_cast<int>(Function::select); ++number) {
    const auto function = static_cast<Function>(number);
    if (!is_defined_for(function, type)) continue;
    const Value result = builder.map(function, arity_of(function) == 1 ? Values{a} : Values{a, b});
    builder.output(std::string(name_of(function)), result);
  }
  builder.output("select", builder.map(Function::select, {builder.map(Function::less, {b, a}), a, b}));
  return builder.finish();
}

Tensors all_pairs(DataType type) {
  const std::vector<Scalar> values = special_values(type);
  std::vector<Scalar> repeated;
  for (const Scalar value : values) repeated.insert(repeated.end(), values.size(), value);
  const Shape shape = {std::ssize(repeated)};
  return {tensor_of(type, shape, values), tensor_of(type, shape, repeated)};
}

TEST_P(Functions, HandleSpecialValuesOfEveryType) {
  for (const DataType type : all_types()) {
    const Tensors inputs = all_pairs(type);
    const Graph graph = every_function(type, inputs[0].element_count());
    expect_matches(graph, {inputs}, each_close_in(graph));
  }
}

TEST_P(Functions, AreAccurateAcrossTheirRange) {
  std::vector<Scalar> values;
  for (int step = -2000; step <= 2000; ++step) {
    for (const double spacing : {1e-5, 0.00401, 0.0521}) values.emplace_back(step * spacing);
  }
  Builder builder;
  const Value x = builder.input("x", {DataType::float32, {std::ssize(values)}});
  using enum Function;
  for (const Function function :
       {exp, tanh, erf, sigmoid, gelu, gelu_tanh, sqrt, rsqrt, log, log1p, expm1, sin, cos, atan}) {
    builder.output(std::string(name_of(function)), builder.map(function, {x}));
  }
  const Graph graph = builder.finish();
  expect_matches(graph, {{tensor_of(DataType::float32, {std::ssize(values)}, values)}}, each_close_in(graph));
}

TEST_P(Functions, CastBetweenAllTypes) {
  std::vector<DataType> types = all_types();
  types.push_back(DataType::float8e4m3fn);
  for (const DataType from : types) {
    const std::vector<Scalar> values = special_values(from);
    Builder builder;
    const Value x = builder.input("x", {from, {std::ssize(values)}});
    for (const DataType to : types) builder.output(to_string(to), builder.cast(x, to));
    const Graph graph = builder.finish();
    expect_matches(graph, {{tensor_of(from, {std::ssize(values)}, values)}}, each_close_in(graph));
  }
}

TEST_P(Functions, BitcastBetweenTypesOfOneWidth) {
  for (const DataType from : all_types()) {
    if (from == DataType::boolean) continue;
    std::vector<Scalar> values = special_values(from);
    std::erase_if(values, [](Scalar value) { return std::isnan(value.real()); });  // Its bits are not fixed.
    Builder builder;
    const Value x = builder.input("x", {from, {std::ssize(values)}});
    for (const DataType to : all_types()) {
      if (size_of(to) == size_of(from) && to != DataType::boolean) {
        builder.output(to_string(to), builder.bitcast(x, to));
      }
    }
    const Graph graph = builder.finish();
    expect_matches(graph, {{tensor_of(from, {std::ssize(values)}, values)}}, each_close_in(graph));
  }
}

TEST_P(Functions, QuantizeExactlyAtTiesAndBeyondTheRange) {
  for (const double scale : {0.25, 0.37}) {
    std::vector<Scalar> values = special_values(DataType::float32);
    for (int half_steps = -1000; values.size() < 2048; ++half_steps) values.emplace_back(half_steps * scale / 2);
    for (int eighths = 0; values.size() < 4096; ++eighths) values.emplace_back(eighths * scale / 4096);
    Builder builder;
    const Value x = builder.input("x", {DataType::float32, {4096}});
    const Value step = builder.full({DataType::float32, {}}, scale);
    using enum DataType;
    for (const auto& [type, zero] : {std::pair(int8, 0), {int8, -3}, {uint8, 0}, {uint8, 127}, {float8e4m3fn, 0}}) {
      builder.output(fmt::format("{} at {}", to_string(type), zero),
                     builder.quantize(x, step, builder.full({type, {}}, zero)));
    }
    const Graph graph = builder.finish();
    expect_matches(graph, {{tensor_of(float32, {4096}, values)}}, each_close_in(graph));
  }
}

TEST_P(Functions, DequantizeEveryCode) {
  Tensor codes(DataType::uint8, {256});
  for (int code = 0; code < 256; ++code) set_element(codes, code, code);
  for (const DataType type : {DataType::int8, DataType::uint8, DataType::float8e4m3fn}) {
    const Graph graph = parse_graph(fmt::format(
        "x = input {0}[256]; s = full f32[] value=0.37; z = full {0}[] value=3; y = dequantize(x, s, z); output y",
        to_string(type)));
    expect_matches(graph, {{Bytes::of(codes).to_tensor(type, {256})}}, each_close_in(graph));
  }
}

TEST_P(Functions, ReduceInt8WithoutLosingBits) {
  for (const DataType type : {DataType::int8, DataType::uint8}) {
    const Graph graph = parse_graph(fmt::format(R"(
      x = input {}[3, n]
      a = reduce(x) reduction=sum axes=[1]
      b = reduce(x) reduction=product axes=[1]
      c = reduce(x) reduction=min axes=[1]
      d = reduce(x) reduction=max axes=[1]
      output a; output b; output c; output d)",
                                                to_string(type)));
    const std::vector<Scalar> odd = {-127, 127, 101, -3, 77};
    expect_matches(graph, {{tensor_of(type, {3, 5003}, odd)}, {tensor_of(type, {3, 2}, odd)}, {Tensor(type, {3, 0})}},
                   each_close_in(graph));
  }
}

TEST_P(Functions, WrapNarrowIntegersBetweenSteps) {
  expect_matches(R"(
    x = input int8[4]
    square = mul(x, x)
    y = div(square, 3)
    output y)",
                 {Tensor::from<int8_t>({4}, {100, -128, 12, 127})});
}

TEST_P(Functions, ReadAnyNonZeroByteAsTrue) {
  Tensor bytes = Tensor::from<uint8_t>({4}, {0, 1, 2, 255});
  expect_matches(R"(
    x = input bool[4]
    opposite = bit_not(x)
    number = cast(x) int32
    output opposite
    output number)",
                 {Bytes::of(bytes).to_tensor(DataType::boolean, {4})});
}

}  // namespace
}  // namespace ingot::test
