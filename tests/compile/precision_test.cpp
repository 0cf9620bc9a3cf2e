#include <gtest/gtest.h>

#include <cstdlib>

#include "compile/compile.h"
#include "compile/fastest_precision.h"

namespace ingot::test {
namespace {

struct LayerMs {
  double in_bytes = 0;
  double in_halves = 0;
};

/// The bits that each layer reads in the plan that is chosen, where the tuner finds these times.
std::vector<int> chosen_widths(const std::vector<LayerMs>& layers) {
  const auto make_plan = [&](const FloatLayers& float_layers) {
    Plan plan;
    plan.main.buffers.resize(1);
    for (const LayerMs& layer : layers) {
      const std::string label = std::to_string(plan.main.steps.size());
      const bool is_float = float_layers.contains(label);
      plan.main.steps.push_back({.work = op::MatMul{},
                                 .inputs = {{0, is_float ? DataType::float16 : DataType::int8, {}, {}}},
                                 .outputs = {},
                                 .origin = Origin({label}),
                                 .tuned_ms = is_float ? layer.in_halves : layer.in_bytes});
    }
    return plan;
  };
  std::vector<int> widths;
  const Plan chosen = fastest_precision(make_plan({}), make_plan, Reporter());
  for (const Step& step : chosen.main.steps) widths.push_back(step.inputs[0].element == DataType::int8 ? 8 : 16);
  return widths;
}

TEST(FastestPrecision, ALayerGoesBackTo16BitsOnlyIfItClearlyLoses) {
  EXPECT_EQ(chosen_widths({{1, 2}, {1.05, 1}, {1.5, 1}}), (std::vector{8, 8, 16}));
}

TEST(FastestPrecision, TheModelGoesBackTo16BitsUnlessItClearlyWins) {
  EXPECT_EQ(chosen_widths({{0.99, 1}, {0.98, 1}}), (std::vector{16, 16}));
  EXPECT_EQ(chosen_widths({{0.9, 1}, {0.98, 1}}), (std::vector{8, 8}));
}

TEST(FastestPrecision, NothingGoesBackWithoutTimes) {
  EXPECT_EQ(chosen_widths({{2, 1}, {0, 1}}), (std::vector{8, 8}));
  EXPECT_EQ(chosen_widths({{2, 1}, {2, 0}}), (std::vector{8, 8}));
}

TEST(Precision, Int8NeedsACpuThatMultipliesItFast) {
  const auto on = [](const char* name) { return precision_on({Device::Kind::cpu, name}, Precision::int8, Reporter()); };
  unsetenv("INGOT_CPU_EMULATE_HALF");
  for (const char* fast : {"AVX2", "AVX3 with VNNI", "NEON with DotProd"}) EXPECT_EQ(on(fast), Precision::int8);
  for (const char* slow : {"SCALAR", "NEON"}) EXPECT_EQ(on(slow), Precision::fp32);
  setenv("INGOT_CPU_EMULATE_HALF", "1", 1);
}

}  // namespace
}  // namespace ingot::test
