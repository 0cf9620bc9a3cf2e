// Each kind of fault is planted in one layer of a model, and must be found there.

#include "base/text.h"
#include "import/draft.h"
#include "import/order.h"
#include "network/serialize.h"
#include "planting.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using verification::Report;
using Kind = verification::RootCause::Kind;

Tensor scaled(Tensor tensor, float factor) {
  for (float& value : std::span(tensor.data<float>(), tensor.element_count())) value *= factor;
  return tensor;
}

/// Eight residual layers of different widths. Layer K has the nodes "secretK/up", "secretK/tanh", "secretK/down" and
/// "secretK/sum", whose results have the same names with ":0".
Draft layers(float scale_of_fifth = 1) {
  Draft draft;
  std::string x = draft.input("secret_input", "batch,8");
  for (int64_t layer = 0; layer < 8; ++layer) {
    const auto add = [&](const char* name, const char* op_type, std::vector<std::string> inputs) {
      draft.node(op_type, std::move(inputs));
      onnx::Node& node = draft.model.graph.nodes.back();
      node.name = fmt::format("secret{}/{}", layer, name);
      return draft.model.graph.outputs[0].name = node.outputs[0] = node.name + ":0";
    };
    const auto weights = [&](const Shape& shape, float scale) {
      return draft.constant(scaled(random_tensor(DataType::float32, shape, shape[0] + layer), scale));
    };
    const std::string up = add("up", "MatMul", {x, weights({8, 12 + layer}, 0.3F)});
    const std::string down =
        add("down", "MatMul",
            {add("tanh", "Tanh", {up}), weights({12 + layer, 8}, 0.3F * (layer == 5 ? scale_of_fifth : 1))});
    x = add("sum", "Add", {x, down});
  }
  return draft;
}

class Verify : public Planting {
 protected:
  const onnx::Model model_ = layers().model;
};

TEST_F(Verify, PassesACorrectEngineAtEveryPrecision) {
  for (const Precision precision : {Precision::fp32, Precision::fp16, Precision::bf16}) {
    passes_.precision = precision;
    const Report report = verified(model_);
    EXPECT_TRUE(report.matches());
    EXPECT_GT(report.outputs.at(0).error, 0);
    EXPECT_FALSE(report.reduced || report.overflow);
  }
}

TEST_F(Verify, NamesThePassAndTheFirstWrongTensor) {
  for (const std::string pass : {"simplify_concats", "recognize_gelu", "merge_matmuls"}) {
    for (const std::string node : {"secret0/up", "secret3/down", "secret7/up"}) {
      plant_in_pass(pass, node);
      const Report report = verified(model_);
      ASSERT_FALSE(report.matches());
      EXPECT_EQ(report.root_cause->kind, Kind::pass);
      EXPECT_EQ(report.root_cause->name, pass);
      EXPECT_EQ(report.first_wrong->name, node + ":0");
      EXPECT_EQ(report.first_wrong->node, quote(node) + " (MatMul)");
    }
  }
}

TEST_F(Verify, NamesTheTacticEvenIfOneElementIsALittleOff) {
  for (const std::string fault : {"lie", "spoil_input"}) {
    plant_in_tactic(fault, "secret4/up");
    const Report report = verified(model_);
    ASSERT_FALSE(report.matches());
    EXPECT_EQ(report.root_cause->kind, Kind::tactic);
    EXPECT_EQ(report.root_cause->name, "test/" + fault);
    EXPECT_THAT(report.root_cause->place, HasSubstr("secret4/up"));
    EXPECT_EQ(report.first_wrong->name, "secret4/tanh:0") << "which the step writes";
  }
}

TEST_F(Verify, NamesTheTacticOfAGeneratedKernel) {
  Draft draft;
  const std::string softmax = draft.node("Softmax", {draft.input("x", "3,5")});
  draft.node("MatMul", {softmax, draft.constant(random_tensor(DataType::float32, {5, 4}, 1))});
  plant_in_tactic("lie", softmax);
  const Report report = verified(draft.model);
  ASSERT_FALSE(report.matches());
  EXPECT_EQ(report.first_wrong->name, softmax);
  EXPECT_THAT(report.root_cause->detail, HasSubstr("row kernel"));
}

TEST_F(Verify, TellsLoweringFromPassesAndTactics) {
  lower_ = [](const Graph& graph, Device::Kind device) {
    Program program = lower(graph, device);
    for (Step& step : program.steps) {
      auto* matmul = std::get_if<op::MatMul>(&step.work);
      if (matmul != nullptr && step.origin.text().find("secret2/up") != std::string::npos)
        matmul->epilogue.activation = {};
    }
    return program;
  };
  const Report report = verified(model_);
  ASSERT_FALSE(report.matches());
  EXPECT_EQ(report.root_cause->kind, Kind::lowering);
  EXPECT_EQ(report.first_wrong->name, "secret2/tanh:0");
}

TEST_F(Verify, TellsARaceFromAWrongTactic) {
  plant_in_tactic("hasty", "secret4/up");
  const Report report = verified(model_);
  ASSERT_FALSE(report.matches());
  EXPECT_EQ(report.root_cause->kind, Kind::runtime);
}

TEST_F(Verify, BlamesNobodyForAModelThatMagnifiesRounding) {
  Draft draft;
  const std::string sums =
      draft.node("MatMul", {draft.input("x", "4,256"), draft.constant(random_tensor(DataType::float32, {256, 8}, 1))});
  draft.node("Sin", {draft.node("Mul", {sums, draft.constant(Tensor::from<float>({}, {3e5}))})});
  const Report report = verified(draft.model);
  ASSERT_FALSE(report.matches());
  EXPECT_EQ(report.root_cause->kind, Kind::rounding);
}

TEST_F(Verify, NamesTheLayerThatOverflowsInFloat16) {
  Draft draft;
  std::string x = draft.input("x", "4,16");
  std::vector<std::string> matmuls;
  for (int layer = 0; layer < 6; ++layer) {
    matmuls.push_back(
        draft.node("MatMul", {x, draft.constant(scaled(random_tensor(DataType::float32, {16, 16}, layer), 0.75))}));
    x = draft.node("Relu", {matmuls.back()});
  }
  // Far larger than the builder assumes.
  const verification::NamedTensors inputs = {{"x", scaled(random_tensor(DataType::float32, {4, 16}, 9), 20000)}};
  size_t first = 0;
  for (Draft head = draft; first < matmuls.size(); ++first) {
    head.model.graph.outputs[0].name = head.model.graph.nodes[2 * first + 1].outputs[0];
    if (std::ranges::max(verification::reals_in(head.run({inputs.at("x")}))) > 65504) break;
  }
  ASSERT_THAT(first, testing::AllOf(testing::Gt(0), testing::Lt(5)));
  EXPECT_TRUE(verified(draft.model, inputs).matches());

  passes_.precision = Precision::fp16;
  const Report report = verified(draft.model, inputs);
  ASSERT_TRUE(report.overflow);
  EXPECT_THAT(report.overflow->place, HasSubstr(quote(matmuls[first])));
  EXPECT_GT(report.overflow->magnitude, 65504);
  EXPECT_EQ(report.root_cause->name, "use_float16");
  EXPECT_TRUE(report.reduced->has_fresh_weights);
}

TEST_F(Verify, TellsWrongDataFromAWrongEngine) {
  const Tensor x = random_tensor(DataType::float32, {2, 8}, 1);
  const Tensor right = layers().run({x});
  EXPECT_TRUE(verified(model_, {{"secret_input", x}}, {right}).matches());
  EXPECT_EQ(verified(model_, {{"secret_input", x}}, {layers(2).run({x})}).root_cause.value().kind, Kind::reference);
  plant_in_pass("fold_pads", "secret1/up");
  EXPECT_EQ(verified(model_, {{"secret_input", x}}, {right}).root_cause.value().name, "fold_pads");
}

TEST_F(Verify, ReducesToAFewAnonymousNodesThatStillFail) {
  plant_in_pass("recognize_gelu", "secret6/up");
  const verification::Reproducer reduced = verified(model_).reduced.value();
  EXPECT_TRUE(reduced.has_fresh_weights && reduced.has_fresh_inputs);
  ASSERT_EQ(reduced.given.model.graph.nodes.size(), 1);
  const std::string file = onnx::write_model(reduced.given.model);
  EXPECT_THAT(file, Not(HasSubstr("secret")));
  for (const onnx::Initializer& weights : model_.graph.initializers) {
    EXPECT_THAT(file, Not(HasSubstr(std::string(Bytes::of(weights.value).text().substr(0, 8)))));
  }
  const onnx::Model read_back = onnx::read_model(file);
  plant_in_pass("recognize_gelu", read_back.graph.nodes[0].name);
  EXPECT_EQ(verified(read_back, reduced.given.inputs).root_cause.value().name, "recognize_gelu");
}

TEST_F(Verify, KeepsTheWeightsThatAFaultNeeds) {
  const Tensor needed = model_.graph.initializers[4].value;
  plant_in_pass("recognize_gelu", "secret2/up", [&](const Graph& graph) {
    return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
      const auto* constant = std::get_if<op::Constant>(&node.op);
      return constant != nullptr && Bytes::of(constant->value) == Bytes::of(needed);
    });
  });
  const verification::Reproducer reduced = verified(model_).reduced.value();
  EXPECT_FALSE(reduced.has_fresh_weights);
  EXPECT_EQ(Bytes::of(reduced.given.model.graph.initializers.at(0).value), Bytes::of(needed));
}

TEST_F(Verify, JudgesACalibratedEngineByItsOwnScales) {
  passes_.precision = Precision::int8;
  for (const onnx::Node& node : model_.graph.nodes) {
    // So tight that much is clipped, which takes the outputs far from the model's.
    if (node.op_type == "MatMul") passes_.layers.input_ranges[frontend::node_label(node)] = 0.2F;
  }
  const Report correct = verified(model_);
  EXPECT_TRUE(correct.matches());
  EXPECT_GT(correct.quantization_error.value(), correct.tolerance.limit);

  for (const char* pass : {"fold_pads", "fuse_quantizers"}) {  // Before the scales come in, and after.
    plant_in_pass(pass, "secret7/down");
    options_.tolerance = 0.01;
    EXPECT_EQ(verified(model_).root_cause.value().name, pass);
  }
  passes_.after_pass = {};
  options_.tolerance.reset();
  plant_in_tactic("lie", "secret7/down");
  const Report faulty =
      verified(model_, {{"secret_input", scaled(random_tensor(DataType::float32, {1, 8}, 1), 0.05F)}});
  EXPECT_FALSE(faulty.outputs.at(0).exceeds(faulty.tolerance)) << "only the check of each step can see it";
  EXPECT_EQ(faulty.root_cause.value().name, "test/lie");
}

TEST_F(Verify, TheOracleRecomputesWhatItCannotKeep) {
  const verification::Rebuilder rebuilder(subject_for(model_));
  const Tensor x = random_tensor(DataType::float32, {2, 8}, 1);
  verification::TensorOracle small_cache(rebuilder, {model_, {{"secret_input", x}}}, 200);
  for (const std::string name : {"secret7/sum:0", "secret2/tanh:0", "secret5/up:0"}) {
    Draft head = layers();
    head.model.graph.outputs[0].name = name;
    EXPECT_TRUE(close_to(small_cache.values_of({name})[0], head.run({x}), 0));
  }
}

// tests/full names a model, and a MatMul in it.
TEST_F(Verify, FindsAFaultInARealModel) {
  const std::string node = environment("INGOT_TEST_NODE");
  if (node.empty()) GTEST_SKIP() << "optional: set INGOT_TEST_MODEL and INGOT_TEST_NODE";
  plant_in_pass("hoist_rows", node);
  options_.reporter = Reporter([](Severity, const std::string& message) { std::cerr << message << '\n'; });
  const Report report = verified(onnx::read_model_file(environment("INGOT_TEST_MODEL")));
  ASSERT_FALSE(report.matches());
  EXPECT_EQ(report.root_cause->name, "hoist_rows");
  EXPECT_THAT(report.first_wrong->node, HasSubstr(quote(node)));
  EXPECT_TRUE(report.reduced->has_fresh_weights);
  EXPECT_LE(report.reduced->given.model.graph.nodes.size(), 3);
}

}  // namespace
}  // namespace ingot::test
