#include "backend/device_test.h"

#include <hwy/targets.h>

#include "base/data_type.h"
#include "base/text.h"
#include "graph/text/text.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

/// INGOT_TEST_INSTRUCTIONS is "avx2" or "baseline" to keep the CPU from anything better.
void limit_instruction_set() {
  const std::string limit = environment("INGOT_TEST_INSTRUCTIONS");
  if (limit == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  if (limit == "baseline") hwy::DisableTargets(HWY_STATIC_TARGET - 1);
}

testing::AssertionResult close_by_type(const Tensors& got, const Tensors& want) {
  for (size_t k = 0; k < want.size(); ++k) {
    const DataType type = want[k].type();
    const double tolerance = type == DataType::bfloat16  ? 0x1p-6
                             : type == DataType::float16 ? 0x1p-9
                             : type == DataType::float32 ? 1e-5
                                                         : 1e-12;
    if (auto result = close_to(got[k], want[k], tolerance); !result) return result << ", in output " << k;
  }
  return testing::AssertionSuccess();
}

}  // namespace

void DeviceTest::SetUp() {
  limit_instruction_set();
  try {
    device_ = backend_for(GetParam()).open(0);
  } catch (const Error& error) {
    if (GetParam() == Device::Kind::cpu || error.code() != Code::device_unavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

void DeviceTest::expect_matches(const Graph& graph, const std::vector<Tensors>& input_sets, const Comparison& compare) {
  std::optional<DeviceProgram> program;
  ASSERT_NO_THROW(program.emplace(device(), graph, input_sets[0], threads_)) << to_string(graph);
  for (const Tensors& inputs : input_sets) {
    const Tensors want = reference::evaluate(graph, inputs);
    for (int round = 0; round < program->rounds(); ++round) {
      testing::AssertionResult result = testing::AssertionFailure();
      try {
        const DeviceProgram::Outcome outcome = program->run(round, inputs);
        result = outcome.faulted ? result << "a fault was raised" : compare(outcome.outputs, want);
      } catch (const Error& error) {
        result << error.what();
      }
      EXPECT_TRUE(result) << program->describe_round(round) << "with inputs of "
                          << join(inputs, ", ", [](const Tensor& input) { return shape_text(to_dims(input.shape())); })
                          << " for\n"
                          << to_string(graph);
    }
  }
}

void DeviceTest::expect_matches(const std::string& text, const Tensors& inputs) {
  expect_matches(parse_graph(text), {inputs}, close_by_type);
}

void DeviceTest::expect_matches(const std::string& text, const std::vector<SizeValues>& sizes) {
  const Graph graph = parse_graph(text);
  std::vector<Tensors> input_sets;
  for (const SizeValues& values : sizes) {
    Sizes known;
    for (int id = 0; id < values.size(); ++id) known.set(id, values[id]);
    Tensors& inputs = input_sets.emplace_back();
    for (const Value input : graph.inputs()) {
      inputs.push_back(random_tensor(input.element(), evaluate(input.shape(), known), 1000 + inputs.size()));
    }
  }
  expect_matches(graph, input_sets, close_by_type);
}

void DeviceTest::expect_matches_in(const std::vector<DataType>& types, const std::string& text,
                                   const std::vector<SizeValues>& sizes) {
  constexpr std::string_view mark = "TYPE";
  for (const DataType type : types) {
    std::string typed = text;
    for (size_t at = typed.find(mark); at != std::string::npos; at = typed.find(mark, at)) {
      typed.replace(at, mark.size(), to_string(type));
    }
    expect_matches(typed, sizes);
  }
}

void DeviceTest::expect_fault(const std::string& text, const Tensors& inputs) {
  DeviceProgram program(device(), parse_graph(text), inputs, threads_);
  for (int round = 0; round < program.rounds(); ++round) {
    EXPECT_TRUE(program.run(round, inputs).faulted) << program.describe_round(round);
  }
}

std::vector<DataType> all_types() {
  using enum DataType;
  return {float32, float64, float16, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32, uint64, boolean};
}

std::vector<DataType> gemm_types() {
  return {DataType::float32, DataType::float16, DataType::bfloat16};
}

Tensor tensor_of(DataType type, const Shape& shape, const std::vector<Scalar>& values) {
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) set_element(tensor, i, values[i % values.size()]);
  return tensor;
}

std::string device_name(const testing::TestParamInfo<Device::Kind>& info) {
  return info.param == Device::Kind::cpu ? "cpu" : "cuda";
}

}  // namespace ingot::test
