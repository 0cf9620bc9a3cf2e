#include "reference/walk.h"

#include <gmock/gmock.h>

#include "graph/text/text.h"
#include "reference/evaluate.h"

namespace ingot::reference {
namespace {

using testing::ElementsAre;

class Walk : public testing::Test {
 protected:
  /// Evaluates each node but the one of the kind `failing`, and notes its kind.
  NodeEvaluator evaluator(std::string_view failing = {}) {
    return [this, failing](const Node& node, std::span<const Tensor> operands) -> std::optional<std::vector<Tensor>> {
      visited_.emplace_back(name_of(node.op));
      Sizes sizes;
      return name_of(node.op) == failing ? std::nullopt : std::optional(evaluate(node, operands, sizes));
    };
  }

  const Graph graph_ = parse_graph("x = input f32[1]; a = neg(x); b = mul(a, a); c = abs(x); output b, c");
  const Value b_ = graph_.outputs()[0].value;
  const Value c_ = graph_.outputs()[1].value;
  const std::vector<Tensor> inputs_ = {Tensor::from<float>({1}, {3})};
  std::vector<std::string> visited_;
};

TEST_F(Walk, FreesEachTensorAfterItsLastRead) {
  const TensorTable tensors = walk(graph_, inputs_, evaluator());
  EXPECT_EQ(*tensors[b_.id()].value().data<float>(), 9);
  EXPECT_TRUE(tensors[c_.id()]);
  EXPECT_FALSE(tensors[b_.input(0).id()]);
  EXPECT_FALSE(tensors[graph_.inputs()[0].id()]);
}

TEST_F(Walk, RunsOnlyWhatLiesBetweenTheKnownAndTheWanted) {
  TensorTable known(graph_.value_count());
  known[b_.input(0).id()] = Tensor::from<float>({1}, {5});
  EXPECT_EQ(*walk(graph_, {{b_}, known}, evaluator())[b_.id()].value().data<float>(), 25);
  EXPECT_THAT(visited_, ElementsAre("mul"));
}

TEST_F(Walk, SkipsWhatDependsOnANodeWithoutResults) {
  const TensorTable tensors = walk(graph_, inputs_, evaluator("neg"));
  EXPECT_THAT(visited_, ElementsAre("neg", "abs"));
  EXPECT_FALSE(tensors[b_.id()]);
  EXPECT_TRUE(tensors[c_.id()]);
}

}  // namespace
}  // namespace ingot::reference
