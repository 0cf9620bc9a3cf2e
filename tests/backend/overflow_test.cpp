#include <cmath>

#include "backend/device_test.h"
#include "base/text.h"
#include "graph/text/text.h"

namespace ingot::test {
namespace {

/// An input's last element, and whether a run with it overflows.
struct Probe {
  int input = 0;
  double value = 0;
  bool overflows = false;
};

class Overflows : public DeviceTest {
 protected:
  /// Runs every tactic on inputs of ones, but for one probe at a time.
  void expect_reports(const std::string& text, const std::vector<Probe>& probes) {
    const Graph graph = parse_graph(text);
    const auto ones = [&] {
      Tensors inputs;
      for (const Value input : graph.inputs()) {
        inputs.push_back(tensor_of(input.element(), *static_shape(input.shape()), {1}));
      }
      return inputs;
    };
    DeviceProgram program(device(), graph, ones(), threads_);
    for (const Probe& probe : probes) {
      Tensors inputs = ones();
      set_element(inputs[probe.input], inputs[probe.input].element_count() - 1, probe.value);
      for (int round = 0; round < program.rounds(); ++round) {
        const DeviceProgram::Outcome outcome = program.run(round, inputs);
        const Tensor& result = outcome.outputs[0];
        EXPECT_EQ(outcome.overflowed, probe.overflows)
            << program.describe_round(round) << "gave " << element_at(result, result.element_count() - 1).real()
            << " with " << probe.value << " in input " << probe.input;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Overflows, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

TEST_P(Overflows, ACheckedCastReportsOnlyWhatWasFinite) {
  const std::vector<Probe> probes = {{0, 65519, false}, {0, 65520, true},      {0, -3e38, true},
                                     {0, NAN, false},   {0, -INFINITY, false}, {0, 1, false}};
  for (const char* reader : {"y = neg(h)", "y = transpose(h) order=[1, 0]", "y = reduce(h) reduction=max axes=[1]"}) {
    expect_reports(
        fmt::format("x = input float32[67, 130]\n h = cast(x) float16 checks_overflow=true\n {}\n output y", reader),
        probes);
  }
  expect_reports("x = input float32[5]\n y = cast(x) float16\n output y", {{0, 1e9, false}});
}

std::string fours(int count) {
  return join(std::vector<std::string>(count, "4"), ", ");
}

/// Input 0 is the left factor, 1 the residual and 2 the bias.
const std::vector<Probe> layer_probes = {{0, 15000, false},    {0, 20000, true}, {0, -20000, true},
                                         {0, NAN, false},      {1, 65504, true}, {1, -INFINITY, false},
                                         {2, -INFINITY, false}};

TEST_P(Overflows, EveryMatMulReportsItsResult) {
  for (const auto& [rows, k, columns] : {std::tuple(300, 512, 136), {5, 19, 47}, {5, 64, 64}}) {
    expect_reports(fmt::format(R"(
      x = input float16[{0}, {1}]
      r = input float16[{0}, {2}]
      b = input float16[{2}]
      w = constant float16[{1}, {2}] {{{3}}}
      y = matmul(x, w, b, r) has_bias=true residual=before_activation checks_overflow=true
      output y)",
                               rows, k, columns, fours(k * columns)),
                   layer_probes);
  }
}

TEST_P(Overflows, EveryConvolutionReportsItsResult) {
  for (const auto& [channels, groups, activation] :
       {std::tuple(64, 1, "none"), {16, 1, "leaky_relu alpha=0.9"}, {32, 32, "none"}}) {
    expect_reports(
        fmt::format(R"(
      x = input float16[2, 12, 12, {0}]
      r = input float16[2, 12, 12, {0}]
      b = input float16[{0}]
      w = constant float16[{0}, 3, 3, {1}] {{{4}}}
      y = conv(x, w, b, r) pads_begin=[1, 1] pads_end=[1, 1] groups={2} has_bias=true activation={3} residual=before_activation checks_overflow=true
      output y)",
                    channels, channels / groups, groups, activation, fours(9 * channels * channels / groups)),
        layer_probes);
  }
}

}  // namespace
}  // namespace ingot::test
