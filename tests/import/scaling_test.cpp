// Models whose plain translation would take far too much time or memory.

#include <gmock/gmock.h>

#include <algorithm>
#include <complex>
#include <numbers>

#include "base/error.h"
#include "base/reporter.h"
#include "graph/indexing.h"
#include "import/draft.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

Draft sum_of_named_batches(int count) {
  Draft draft;
  std::string total = draft.input("x0", "batch0");
  for (int i = 1; i < count; ++i) {
    total = draft.node("Add", {total, draft.input(fmt::format("x{}", i), fmt::format("batch{}", i))});
  }
  return draft;
}

TEST(Scaling, ChecksStayShortHoweverManyNamesAreBroadcast) {
  const Graph graph = sum_of_named_batches(200).import().graph;
  EXPECT_LE(graph.checks().size(), 400);
  for (const Check& check : graph.checks()) ASSERT_LT(atom_count({&check.condition, 1}, 1000), 1000);
}

TEST(Scaling, AnyOfManyNamedBatchesMayBeTheOnlyOneThatIsNotOne) {
  constexpr int count = 20;
  const Draft draft = sum_of_named_batches(count);
  for (const int odd : {0, 2, 8, 9, count - 1}) {
    std::vector<Tensor> inputs(count, Tensor::from<float>({1}, {1}));
    inputs[odd] = Tensor::from<float>({2}, {1, 2});
    EXPECT_TRUE(close_to(draft.run(inputs), Tensor::from<float>({2}, {count, count + 1})));
    inputs[odd] = Tensor(DataType::float32, {0});
    EXPECT_THAT(draft.run(inputs).shape(), testing::ElementsAre(0));
    inputs[odd] = Tensor(DataType::float32, {2});
    inputs[12] = Tensor(DataType::float32, {3});
    EXPECT_TRUE(fails_with(Code::invalid_argument, "do not broadcast", [&] { draft.run(inputs); }));
  }
}

TEST(Scaling, ALongImportIsCancelledMidway) {
  const Draft draft = sum_of_named_batches(20);
  int reports = 0;
  const Reporter reporter({}, [&](const Progress&) { return ++reports < 2; });
  const auto import_for_long = [&] {
    for (int i = 0; i < 10'000; ++i) draft.import();
  };
  EXPECT_TRUE(fails_with(Code::cancelled, "cancelled while importing",
                         [&] { run_cancellable(reporter, {"importing", 0, 1}, import_for_long); }));
  EXPECT_EQ(reports, 2);
  EXPECT_EQ(draft.import().graph.inputs().size(), 20);
}

int64_t largest_tensor(const Graph& graph) {
  int64_t largest = 0;
  for (const Node& node : graph.nodes()) largest = std::max(largest, product(node.outputs[0].shape).offset());
  return largest;
}

TEST(Scaling, EinsumContractsTheCheapestPairFirst) {
  const std::vector<Tensor> inputs = {random_tensor(DataType::float32, {50, 2}, 1),
                                      random_tensor(DataType::float32, {2, 50}, 2),
                                      random_tensor(DataType::float32, {50, 3}, 3)};
  Draft chain, einsum;
  chain.node("MatMul",
             {chain.node("MatMul", {chain.input("a", "50,2"), chain.input("b", "2,50")}), chain.input("c", "50,3")});
  einsum.node("Einsum", {einsum.input("a", "50,2"), einsum.input("b", "2,50"), einsum.input("c", "50,3")},
              {{"equation", std::string("ij,jk,kl->il")}});
  EXPECT_EQ(largest_tensor(einsum.import().graph), 150);
  EXPECT_TRUE(close_to(einsum.run(inputs), chain.run(inputs), 1e-4));
}

TEST(Scaling, AFourierTransformTakesLinearMemory) {
  for (const int64_t length : {48'000, 100'003, 1 << 20}) {
    Draft draft;
    draft.node("DFT", {draft.input("x", fmt::format("1,{},1", length))});
    EXPECT_LE(largest_tensor(draft.import().graph), 3 * length);
  }
}

/// Compares with the definition, in double precision.
void expect_dft(const std::string& declared, int64_t length, bool inverse) {
  Draft draft;
  draft.node("DFT", {draft.input("x", "1," + declared + ",2")}, {{"inverse", int64_t{inverse}}});
  const Tensor x = random_tensor(DataType::float32, {1, length, 2}, 1), y = draft.run({x});
  ASSERT_EQ(y.shape(), x.shape());
  const auto at = [](const Tensor& z, int64_t i) {
    return std::complex(element_at(z, 2 * i).real(), element_at(z, 2 * i + 1).real());
  };
  const auto n = static_cast<double>(length);
  double error = 0, norm = 0;
  for (int64_t bin = 0; bin < length; bin += 7) {
    std::complex<double> want = 0;
    for (int64_t i = 0; i < length; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i * bin % length) / n;
      want += at(x, i) * (inverse ? std::polar(1 / n, angle) : std::polar(1.0, -angle));
    }
    error += std::norm(at(y, bin) - want);
    norm += std::norm(want);
  }
  EXPECT_LT(std::sqrt(error / norm), 1e-6) << declared << " at " << length;
}

TEST(Scaling, FourierTransformsAreAccurateAtAnyLength) {
  for (const bool inverse : {false, true}) {
    for (const int64_t length : {1031, 1200, 4200}) expect_dft(std::to_string(length), length, inverse);
    for (const int64_t length : {1, 30, 1025}) expect_dft("n", length, inverse);
  }
}

TEST(Scaling, ALongOneSidedTransformIsUndoneByItsInverse) {
  for (const int64_t length : {1031, 2048}) {
    Draft draft;
    const auto spectrum = draft.node("DFT", {draft.input("x", fmt::format("2,{},1", length))}, {{"onesided", 1}});
    draft.node("DFT", {spectrum, draft.constant(Tensor::from<int64_t>({}, {length}))},
               {{"onesided", 1}, {"inverse", 1}});
    const Tensor x = random_tensor(DataType::float32, {2, length, 1}, 1);
    EXPECT_TRUE(close_to(draft.run({x}), x, 1e-5));
  }
}

}  // namespace
}  // namespace ingot::test
