// A GPU's plan is described on a machine that has none.

#include <gmock/gmock.h>

#include "compile/optimize.h"
#include "import/draft.h"
#include "inspect/description.h"
#include "lower/lower.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

/// A MatMul and a softmax, in which every name starts with `name`.
EngineDescription described_for_hopper(const std::string& name) {
  Draft draft;
  const std::string x = draft.input(name + "x", name + "rows,64");
  draft.node("Softmax", {draft.node("MatMul", {x, draft.constant(random_tensor(DataType::float32, {64, 128}, 1))})});
  for (onnx::Node& node : draft.model.graph.nodes) node.name = name + node.op_type;
  draft.model.graph.nodes.back().outputs[0] = draft.model.graph.outputs[0].name = name + "y";

  const Target hopper = {Device::Kind::cuda, "H100", "", 90, 132, 232448};
  Imported imported = draft.import({.shapes = {{name + "x", {{1, 64}, {256, 64}, {512, 64}}}}});
  Plan plan = {hopper,
               {imported.typical_sizes, true},
               lower(passes::optimize(std::move(imported.graph), {hopper.kind, Precision::fp16}), hopper.kind)};
  for (Step& step : plan.main.steps)
    step.tactic = backend_for(hopper.kind).defaults(step, plan.options, hopper).front();
  return describe_engine(pack_engine(draft.model, {.precision = Precision::fp16}, hopper, &plan), plan);
}

TEST(GpuPlan, ShowsEachStepsPrecisionLayoutAndCuda) {
  const EngineDescription engine = described_for_hopper("");
  const auto matmul = std::ranges::find(engine.steps, "matmul", &StepDescription::kind);
  ASSERT_NE(matmul, engine.steps.end());
  EXPECT_EQ(matmul->precision, "fp16");
  EXPECT_EQ(matmul->layout, "row-major by column-major");
  EXPECT_EQ(engine.memory.weights, 64 * 128 * 2);
  for (const StepDescription& step : engine.steps) {
    EXPECT_EQ(engine.sources.at(step.source.value()).language, "CUDA");
    EXPECT_THAT(engine.sources.at(step.source.value()).text, HasSubstr("__global__"));
  }
}

TEST(GpuPlan, HasTheSameSourceWhateverTheNames) {
  const std::string hostile = "*/\n#error \"\\\n\x1b[2J\xff</script>";
  const EngineDescription plain = described_for_hopper("");
  const EngineDescription named = described_for_hopper(hostile);
  ASSERT_EQ(named.sources.size(), plain.sources.size());
  for (size_t at = 0; at < plain.sources.size(); ++at) EXPECT_EQ(named.sources[at].text, plain.sources[at].text);
  EXPECT_EQ(named.steps.back().nodes.at(0).name, hostile + "Softmax");
}

}  // namespace
}  // namespace ingot::test
