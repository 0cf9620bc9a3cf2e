#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "base/io/file.h"
#include "base/text.h"
#include "import/draft.h"
#include "import/operators.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

TEST(Import, SortsNodesAndDropsThoseThatNoOutputNeeds) {
  Draft draft;
  const auto x = draft.input("x", "2");
  draft.node("NoSuchOperator", {x});
  draft.node("Neg", {draft.node("Relu", {x})});
  std::ranges::reverse(draft.model.graph.nodes);
  EXPECT_THAT(kinds_in(draft.import().graph), testing::ElementsAre("relu", "neg"));
}

TEST(Import, TakesLongChainsWithoutRecursion) {
  Draft draft;
  std::string last = draft.input("x", "2");
  for (int i = 0; i < 30000; ++i) last = draft.node("Tanh", {last});
  std::ranges::reverse(draft.model.graph.nodes);
  EXPECT_EQ(draft.import().graph.nodes().size(), 30001);
}

TEST(Import, ListsEveryUnsupportedOperatorAtOnce) {
  Draft branch;
  branch.node("Inner", {"x"});
  const auto graph = std::make_shared<const onnx::Graph>(branch.model.graph);
  Draft draft;
  draft.model.opsets[""] = 17;
  const auto late = draft.node("Gelu", {draft.node("Twice", {draft.node("Twice", {draft.input("x", "2")})})});
  draft.node("If", {late}, {{"then_branch", graph}, {"else_branch", graph}});
  for (const char* words : {"\"Inner\"", "\"Twice\" at node \"n0\" (Twice) and 1 more", "\"Gelu\" in opset 17"}) {
    EXPECT_TRUE(fails_with(Code::unsupported, words, [&] { draft.import(); }));
  }
}

TEST(Import, NamesTheNodeTheCauseAndTheShapes) {
  Draft draft;
  draft.node("MatMul", {draft.input("x", "2,16"), draft.input("weight", "12,8")});
  draft.model.graph.nodes[0].name = "encoder/proj";
  EXPECT_TRUE(fails_with(Code::invalid_model,
                         R"(node "encoder/proj" (MatMul): inner sizes differ: "x" is 2x16, "weight" is 12x8)",
                         [&] { draft.import(); }));
}

TEST(Import, RefusesAFunctionThatCallsItself) {
  Draft draft;
  draft.node("Again", {draft.input("x", "2")});
  draft.model.functions = {{"Again", "", {"x"}, {"n0"}, {}, draft.model.graph.nodes}};
  EXPECT_TRUE(fails_with(Code::unsupported, "calls itself", [&] { draft.import(); }));
}

/// Whatever an importer is given, it answers with a valid graph or with a refusal.
TEST(Import, SurvivesInputsOfAnyNumberAndRank) {
  for (const frontend::Family& family : frontend::operator_families()) {
    for (const frontend::Operator& op : family.operators) {
      for (const char* shape : {"", "0", "2", "n,2", "1,2,2", "1,1,n,2"}) {
        Draft draft;
        draft.model.opsets[""] = op.last_opset;
        const auto x = draft.input("x", shape);
        for (int count = 0; count < 5; ++count) {
          draft.node(std::string(op.name), std::vector(count, x));
          try {
            import_model(draft.model);
          } catch (const Error& error) {
            EXPECT_NE(error.code(), Code::internal) << shape << ", " << count << " inputs: " << error.what();
          }
        }
      }
    }
  }
}

TEST(Import, AsksForInputsThatDecideStructure) {
  Draft draft;
  draft.node("ReduceSum", {draft.input("x", "2,3"), draft.node("Neg", {draft.input("axes", "1", DataType::int64)})});
  EXPECT_THAT(std::get<NeedsInputValues>(import_model(draft.model)).names, testing::ElementsAre("axes"));
  const Graph graph = draft.import({.known_inputs = {{"axes", Tensor::from<int64_t>({1}, {1})}}}).graph;
  EXPECT_EQ(output_type(graph), "float32[2, 1]");
  EXPECT_EQ(graph.inputs().size(), 2);
}

TEST(Import, CastsInputsAndOutputsOnRequest) {
  Draft draft;
  const auto y = draft.node("Sqrt", {draft.input("x", "2")});
  const Graph graph = draft.import({.io_types = {{"x", DataType::uint8}, {y, DataType::float16}}}).graph;
  EXPECT_EQ(graph.inputs()[0].element(), DataType::uint8);
  EXPECT_THAT(kinds_in(graph), testing::ElementsAre("cast", "sqrt", "cast"));
  EXPECT_EQ(output_type(graph), "float16[2]");
}

Tensor drawn(const std::string& op_type, Draft::Attributes attributes) {
  Draft draft;
  attributes["shape"] = Shape{4000};
  draft.node(op_type, {}, std::move(attributes));
  return draft.run({});
}

void expect_moments(const Tensor& draws, double mean, double deviation) {
  const auto count = static_cast<double>(draws.element_count());
  double sum = 0, squares = 0, neighbours = 0;
  for (int64_t i = 0; i < draws.element_count(); ++i) {
    const double unit = (element_at(draws, i).real() - mean) / deviation;
    sum += unit;
    squares += unit * unit;
    if (i > 0) neighbours += unit * (element_at(draws, i - 1).real() - mean) / deviation;
  }
  const double noise = 4 / std::sqrt(count);
  EXPECT_NEAR(sum / count, 0, noise);
  EXPECT_NEAR(std::sqrt(squares / count), 1, noise);
  EXPECT_NEAR(neighbours / count, 0, noise);
}

TEST(RandomDraws, FollowTheirDistributions) {
  expect_moments(drawn("RandomUniform", {{"low", 2.0F}, {"high", 8.0F}}), 5, std::sqrt(3.0));
  expect_moments(drawn("RandomNormal", {{"mean", -1.0F}, {"scale", 3.0F}}), -1, 3);

  Draft coin;
  coin.node("Bernoulli", {coin.input("p", "4000")});
  expect_moments(coin.run({Tensor::from({4000}, std::vector(4000, 0.2F))}), 0.2, 0.4);

  Draft die;
  die.node("Multinomial", {die.input("logits", "1,3")}, {{"sample_size", 4000}});
  expect_moments(die.run({Tensor::from<float>({1, 3}, {0, -INFINITY, std::log(3.0F)})}), 1.5, std::sqrt(0.75));

  Draft dropout;
  dropout.node("Dropout", {dropout.input("x", "4000"), "", dropout.constant(Tensor::from<bool>({}, {true}))});
  expect_moments(dropout.run({Tensor::from({4000}, std::vector(4000, 1.0F))}), 1, 1);
}

TEST(RandomDraws, DependOnTheSeedAlone) {
  EXPECT_TRUE(close_to(drawn("RandomNormal", {{"seed", 1.0F}}), drawn("RandomNormal", {{"seed", 1.0F}}), 0));
  EXPECT_FALSE(close_to(drawn("RandomNormal", {{"seed", 1.0F}}), drawn("RandomNormal", {{"seed", 2.0F}})));
}

TEST(RandomDraws, DifferBetweenNodesAndBetweenTrips) {
  const Draft::Attributes many = {{"shape", Shape{4000}}};
  Draft pair;
  pair.node("Sub", {pair.node("RandomNormal", {}, many), pair.node("RandomNormal", {}, many)});
  expect_moments(pair.run({}), 0, std::sqrt(2.0));

  Draft body;
  body.input("trip", "", DataType::int64);
  body.node("RandomNormal", {}, {{"shape", Shape{1}}});
  body.model.graph.outputs.insert(body.model.graph.outputs.begin(), {body.input("more", "", DataType::boolean)});
  Draft loop;
  loop.node("Loop", {loop.integers({500})}, {{"body", std::make_shared<const onnx::Graph>(body.model.graph)}});
  expect_moments(loop.run({}), 0, 1);
}

TEST(OperatorsPage, IsCurrent) {
  const std::string page(read_file(OPERATORS_PAGE).text());
  const std::string marker = "<!-- Generated from here on. -->\n";
  ASSERT_THAT(page, testing::HasSubstr(marker));
  const std::string current = page.substr(0, page.find(marker)) + marker + frontend::operator_tables();
  if (!environment("INGOT_UPDATE_DOCS").empty()) return write_file(OPERATORS_PAGE, current);
  EXPECT_TRUE(page == current) << "run this test with INGOT_UPDATE_DOCS=1 to rewrite " << OPERATORS_PAGE;
}

}  // namespace
}  // namespace ingot::test
