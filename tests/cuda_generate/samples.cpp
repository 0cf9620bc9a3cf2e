#include "cuda_generate/samples.h"

#include <cmath>
#include <numeric>

#include "base/data_type.h"
#include "graph/builder.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor tensor_of(DataType type, const std::vector<Scalar>& values) {
  Tensor tensor(type, {std::ssize(values)});
  for (size_t i = 0; i < values.size(); ++i) set_element(tensor, i, values[i]);
  return tensor;
}

std::vector<Scalar> edge_values(DataType type) {
  if (is_float(type)) return {0.0, -0.0, 1.0, -1.0, 0.5, -0.75, 2.5, -1.5, 3.0, infinity, -infinity, not_a_number};
  return {0, 1, -1, 2, -3, 7, 8 * size_of(type), 8 * size_of(type) - 1, lowest_of(type), highest_of(type)};
}

bool applies_to(Function function, DataType type) {
  if (function <= Function::pow) return type != DataType::boolean;
  if (function >= Function::floor && function <= Function::gelu_tanh) return is_float(type);
  if (function >= Function::bit_not && function <= Function::bit_xor) return !is_float(type);
  return is_integer(type) || (function != Function::shift_left && function != Function::shift_right);
}

}  // namespace

void add_pointwise_samples(Trials& trials) {
  trials.add(R"(
    x = input float16[n, 48]
    b = constant float16[48] random(1)
    wide = broadcast(b) [n, 48]
    s = add(x, wide)
    y = gelu(s)
    output y)",
             {{700}, {1}, {0}});
  trials.add(R"(
    a = input float16[n, 3, 3, 16]
    b = input float16[n, 6, 6, 8]
    up = reindex(a) [n, 6, 6, 16] source=[i0, i1/2, i2/2, i3]
    c = concat(up, b) axis=3
    y = relu(c)
    output y)",
             {{2}, {5}});
  trials.add(R"(
    x = input float32[n, m]
    p = reindex(x) [n, m + 3] source=[i0, m - i1] guards=[i1 - 1, m - i1] fill=-2
    y = exp(p)
    output y)",
             {{50, 61}, {3, 0}});
  trials.add(R"(
    table = constant bfloat16[8, 32] random(2)
    ids = input int64[n]
    each = reindex(ids) [n, 32] source=[i0]
    y = gather(table, each) source=[d0, i1]
    output y)",
             {{9}});
  trials.add(R"(
    x = input int8[4, 8]
    ids = input int64[4, 16]
    y = gather(x, ids) source=[i0, d0]
    output y)");
}

void add_quantize_samples(Trials& trials) {
  std::vector<Scalar> values = edge_values(DataType::float32);
  for (int step = 0; values.size() < 1024; ++step) values.emplace_back((step % 2 == 0 ? 0.125 : -0x1p-12) * step);
  for (const std::string zero_point : {"int8[] value=0", "uint8[] value=3", "f8[] value=0"}) {
    trials.add_with(
        "x = input f32[1024]; s = full f32[] value=0.25; z = full " + zero_point + "; y = quantize(x, s, z); output y",
        {tensor_of(DataType::float32, values)});
  }
  Tensor codes(DataType::float8e4m3fn, {256});
  std::iota(static_cast<uint8_t*>(codes.raw_data()), static_cast<uint8_t*>(codes.raw_data()) + 256, 0);
  trials.add_with("x = input f8[256]; y = cast(x) float32; output y", {codes});
  trials.add(R"(
    x = input float16[n, 4, 64]
    largest = reduce(x) reduction=max axes=[1]
    s = full float32[] value=0.01
    z = full f8[] value=0
    y = quantize(largest, s, z)
    output y)",
             {{5}});
}

void add_transpose_samples(Trials& trials) {
  trials.add(R"(
    x = input float32[n, 3, 8, 12]
    p = reindex(x) [n, 8, 12, 8] source=[i0, i3, i1, i2] guards=[2 - i3]
    y = cast(p) float16
    output y)",
             {{2}});
  trials.add(R"(
    x = input float16[n, 13, 13, 72]
    t = reindex(x) [n, 69, 13, 13] source=[i0, i2, i3, i1]
    y = cast(t) float32
    output y)",
             {{2}, {1}});
  trials.add(R"(
    x = input float32[n, m]
    z = input float32[m, n]
    t = transpose(x) order=[1, 0]
    y = sub(t, z)
    output y)",
             {{70, 45}, {1, 130}, {3, 1}});
  trials.add(R"(
    x = input float16[2, 520, 4]
    y = transpose(x) order=[0, 2, 1]
    output y)");
}

void add_row_samples(Trials& trials) {
  trials.add(R"(
    x = input float16[n, 768]
    r = input float16[n, 768]
    g = constant float16[768] random(1)
    s = add(x, r)
    t = normalize(s) axes=[1] epsilon=0.00001
    wide = broadcast(g) [n, 768]
    y = mul(t, wide)
    output s
    output y)",
             {{13}, {1}});
  trials.add(R"(
    x = input float32[n, m]
    y = softmax(x) axis=1
    output y)",
             {{5, 100}, {2, 1031}, {3, 1}});
  trials.add(R"(
    size m min=0 max=40
    x = input int32[21, m]
    y = reduce(x) reduction=max axes=[1]
    output y)",
             {{24}, {40}, {0}});
  trials.add(R"(
    x = input float64[3, 2500]
    y = reduce(x) reduction=sum axes=[0, 1]
    output y)");
  trials.add(R"(
    x = input float16[n, 4, 4, 32]
    w = reindex(x) [n, 2, 2, 128] source=[i0, i1*2 + i3/32%2, (i2*2 + i3/64 + 1)%4, i3%32]
    y = normalize(w) axes=[3] epsilon=0.00001
    output y)",
             {{3}});
}

void add_column_samples(Trials& trials) {
  trials.add(R"(
    x = input float16[n, 9, 9, 16]
    w = reindex(x) [n, 5, 5, 3, 3, 16] source=[i0, i1*2 + i3 - 1, i2*2 + i4 - 1, i5] guards=[i1*2 + i3 - 1, 9 - i1*2 - i3, i2*2 + i4 - 1, 9 - i2*2 - i4] fill=-inf
    y = reduce(w) reduction=max axes=[3, 4]
    output y)",
             {{2}});
  trials.add(R"(
    x = input float16[n, 49, 320]
    s = reduce(x) reduction=sum axes=[1]
    y = mul(s, 0.02)
    output y)",
             {{1}, {3}});
  trials.add(R"(
    x = input float32[m, 6]
    y = softmax(x) axis=0
    output y)",
             {{900}, {2}});
  trials.add(R"(
    x = input boolean[40, 64]
    y = reduce(x) reduction=min axes=[0]
    output y)");
  trials.add(R"(
    x = input float32[1, 5, 5, 4]
    w = constant float32[6, 3, 3, 4] random(1)
    b = constant float32[6] random(2)
    y = conv(x, w, b) strides=[2, 2] pads_begin=[1, 1] pads_end=[1, 1] has_bias=true activation=relu
    output y)");
  trials.add(R"(
    x = input float16[n, 32]
    w = constant float16[32, 12] random(1)
    y = matmul(x, w)
    output y)",
             {{3}});
}

void add_long_row_samples(Trials& trials) {
  trials.add(R"(
    x = input float32[n, m]
    y = softmax(x) axis=1
    output y)",
             {{1, 70001}, {3, 5}});
  trials.add(R"(
    x = input float32[4500, 32]
    y = reduce(x) reduction=max axes=[0]
    output y)");
  trials.add(R"(
    table = constant int64[8] {3, 1, 4, 1, 5, 9, 2, 6}
    ids = input int64[66000]
    x = gather(table, ids) source=[d0]
    s = reduce(x) reduction=sum axes=[0]
    y = neg(s)
    output x
    output y)");
}

void add_moments_samples(Trials& trials) {
  // The mean is large beside the deviation, which a plain sum of squares would lose.
  trials.add(R"(
    x = input float32[n, m, 2, 10]
    g = constant float32[2, 10] random(1)
    shifted = add(x, 30)
    t = normalize(shifted) axes=[1, 3] epsilon=0.00001
    wide = broadcast(g) [n, m, 2, 10]
    y = mul(t, wide)
    output y)",
             {{1, 2501}, {2, 3}});
  trials.add(R"(
    x = input float16[1700, 16]
    y = normalize(x) axes=[0] epsilon=0.00001
    output y)");
  trials.add(R"(
    x = input float32[2, 25000]
    y = normalize(x) axes=[1] epsilon=0.00001
    output y)");
}

void add_handwritten_samples(Trials& trials) {
  trials.add("x = input float32[n, m, 3]\n v, p = top_k(x) k=2 axis=1\n output v\n output p",
             {{2, 600}, {3, 2}, {1, 9}});
  trials.add("x = input int16[m]\n v, p = top_k(x) k=m axis=0 largest=false\n output v\n output p", {{700}, {1}, {64}});
  trials.add_with("x = input float16[12]\n v, p = top_k(x) k=12 axis=0\n output v\n output p",
                  {tensor_of(DataType::float16, edge_values(DataType::float16))});
  for (const std::string how : {"", "combine=sum"}) {
    trials.add(R"(
      x = input float32[8, 5]
      u = input float32[n, 5]
      ids = input int64[n, 5]
      y = scatter(x, u, ids) target=[d0, i1] )" +
                   how + "\n output y",
               {{70}, {0}, {1}});
  }
  trials.add("x = input float32[2, m, 3]\n y = scan(x) axis=1 exclusive=true reverse=true\n output y", {{2100}, {5}});
  trials.add("x = input uint8[3, 50]\n y = scan(x) reduction=max axis=1\n output y");

  Tensor boxes = random_tensor(DataType::float32, {2, 300, 4}, 1);
  auto* corners = boxes.data<float>();
  for (int i = 0; i < boxes.element_count(); ++i) {
    if (i % 4 >= 2) corners[i] = corners[i - 2] + std::abs(corners[i]);
  }
  for (const int64_t most : {20, 1000}) {
    trials.add_with(R"(
      boxes = input float32[2, 300, 4]
      eligible = input boolean[2, 300]
      limit = input float32[]
      most = input int64[]
      y = nms(boxes, eligible, limit, most)
      output y)",
                    {boxes, random_tensor(DataType::boolean, {2, 300}, 2), Tensor::from<float>({}, {0.3F}),
                     Tensor::from<int64_t>({}, {most})});
  }
}

void add_function_samples(Trials& trials, DataType type) {
  std::vector<Scalar> firsts;
  std::vector<Scalar> seconds;
  for (const Scalar first : edge_values(type)) {
    for (const Scalar second : edge_values(type)) {
      firsts.push_back(first);
      seconds.push_back(second);
    }
  }
  Builder builder;
  const Value a = builder.input("a", {type, {std::ssize(firsts)}});
  const Value b = builder.input("b", a.type());
  int outputs = 0;
  const auto output = [&](Value value) { builder.output("y" + std::to_string(outputs++), value); };
  for (int number = 0; number < static_cast<int>(Function::select); ++number) {
    const auto function = static_cast<Function>(number);
    if (applies_to(function, type)) output(builder.map(function, arity_of(function) == 1 ? Values{a} : Values{a, b}));
  }
  output(builder.map(Function::select, {builder.map(Function::less, {a, b}), a, b}));
  for (int number = 1; number <= static_cast<int>(DataType::bfloat16); ++number) {
    const std::optional<DataType> other = data_type_from_onnx(number);
    if (!other || other == type) continue;
    output(builder.cast(a, *other));
    const bool is_plain = is_integer(type) && other != DataType::boolean;  // A NaN's bits are not specified.
    if (is_plain && size_of(*other) == size_of(type)) output(builder.bitcast(a, *other));
  }
  const double tolerance = type == DataType::bfloat16 ? 8e-3 : type == DataType::float16 ? 1e-3 : 1e-6;
  trials.add("functions of " + to_string(type), builder.finish(), {{tensor_of(type, firsts), tensor_of(type, seconds)}},
             tolerance);
}

}  // namespace ingot::test
