#include "rehearsal/rehearse.h"

#include <gmock/gmock.h>

#include "base/scalar.h"
#include "graph/text.h"
#include "reference/evaluate.h"
#include "rehearsal/outliers.h"
#include "support/random_graph.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t all_rows = int64_t{1} << 40;

/// Hands out samples of the given inputs, and ones for anything else.
class Recorder : public rehearsal::Director {
 public:
  explicit Recorder(std::vector<Tensor> inputs = {}) : inputs_(std::move(inputs)) {}

  std::vector<Tensor> run(const Graph& graph, int64_t rows) {
    Sizes sizes;
    for (size_t at = 0; at < inputs_.size(); ++at) {
      for (int axis = 0; axis < graph.inputs()[at].rank(); ++axis) {
        if (const Atom* size = graph.inputs()[at].shape()[axis].as_atom())
          sizes.set(size->id, inputs_[at].shape()[axis]);
      }
    }
    return rehearsal::rehearse(graph, sizes, rows, *this);
  }

  Tensor make_up(Value value, const Shape& counts) override {
    if (value.as<op::Input>() && !inputs_.empty()) {
      return rehearsal::Swatch(inputs_[given_++ % inputs_.size()]).sample(counts);
    }
    Tensor ones(value.element(), counts);
    for (int64_t at = 0; at < ones.element_count(); ++at) set_element(ones, at, 1);
    return ones;
  }

  void see_value(Value /*value*/, const Tensor& known) override {
    most_elements = std::max(most_elements, known.element_count());
  }

  void see_computation(const rehearsal::Computation& computation) override {
    computed.emplace_back(name_of(computation.node.op));
  }

  void see_failure(const Error& error) override { failures.push_back(error); }

  std::vector<std::string> computed;
  std::vector<Error> failures;
  int64_t most_elements = 0;

 private:
  std::vector<Tensor> inputs_;
  size_t given_ = 0;
};

double first_of(const std::vector<Tensor>& outputs) {
  return element_at(outputs.at(0), 0).real();
}

TEST(Rehearsal, WithAllRowsIsTheOracle) {
  for_each_seed(400, [](uint64_t seed) {
    const RandomGraph random = random_graph(seed);
    Recorder recorder(random.inputs);
    const std::vector<Tensor> got = recorder.run(random.graph, all_rows);
    EXPECT_TRUE(outputs_agree(got, reference::evaluate(random.graph, random.inputs), random.tolerance))
        << to_string(random.graph);
  });
}

TEST(Rehearsal, CutsDownEveryKindOfNode) {
  for_each_seed(400, [](uint64_t seed) {
    const RandomGraph random = random_graph(seed, {.longest_axis = 12, .most_elements = 2000});
    Recorder recorder(random.inputs);
    EXPECT_EQ(recorder.run(random.graph, 1 + seed % 7).size(), random.graph.outputs().size());
    for (const Error& error : recorder.failures) ADD_FAILURE() << error.what() << "\n" << to_string(random.graph);
  });
}

TEST(Rehearsal, ComputesTheSampledRowsOfRowWiseLayersExactly) {
  const Graph graph = parse_graph(R"(
    x = input float32[3, 50, 8]
    w = constant float32[8, 16] random(1)
    h = matmul(x, w) activation=gelu
    squares = mul(h, h)
    total = reduce(squares) reduction=sum axes=[2]
    totals = broadcast(total) [3, 50, 16]
    y = div(h, totals)
    output y)");
  const std::vector<Tensor> inputs = {random_tensor(DataType::float32, {3, 50, 8}, 1)};
  const rehearsal::Swatch want(reference::evaluate(graph, inputs)[0]);
  EXPECT_TRUE(close_to(Recorder(inputs).run(graph, 7).at(0), want.sample({1, 7, 16})));
}

TEST(Rehearsal, OfAHugeImageMakesOnlySmallTensorsAndLosesLittleAtTheBorders) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    x = input float32[64, 4096, 4096, 1]
    w = constant float32[1, 3, 3, 1] {1, 1, 1, 1, 1, 1, 1, 1, 1}
    h = conv(x, w) pads_begin=[1, 1] pads_end=[1, 1]
    y = reduce(h) reduction=sum axes=[1, 2]
    output y)"),
                                                   25);
  EXPECT_GT(first_of(outputs), 0.95 * 9 * 4096 * 4096);
  EXPECT_LT(first_of(outputs), 9 * 4096 * 4096) << "one window meets the padding";
  EXPECT_LE(recorder.most_elements, 25);
}

TEST(Rehearsal, ASampleStandsForTheRowsThatAreFarLouderOrFainter) {
  Tensor known = Tensor::from<float>({6, 2}, {1, 1, 1, 2, 3, 900, 1, 1, 1e-9, 0, 0, 0});
  const auto sample = [] { return Tensor::from<float>({3, 2}, {1, 2, 1, 1, 1, 1}); };
  const Tensor planted = rehearsal::with_outliers_of(known, sample(), rehearsal::Seek::loud_and_faint);
  EXPECT_TRUE(close_to(planted, Tensor::from<float>({3, 2}, {1, 2, 0, 0, 3, 900})));
  EXPECT_FLOAT_EQ(planted.data<float>()[2], 1e-9);
  known = Tensor::from<float>({4, 2}, {1, 1, 1, 5, 0.01, 0, 0, 0});
  EXPECT_TRUE(close_to(rehearsal::with_outliers_of(known, sample(), rehearsal::Seek::loud_and_faint), sample()));
}

TEST(Rehearsal, RunsTheBranchThatIsNotTakenToo) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    c = input bool[]
    x = input float32[1]
    y = if(c, x) float32[1] then_branch={ a = input float32[1]; b = neg(a); output b } else_branch={
      a = input float32[1]; b = exp(a); output b }
    output y)"),
                                                   25);
  EXPECT_THAT(recorder.computed, testing::UnorderedElementsAre("neg", "exp"));
  EXPECT_EQ(first_of(outputs), -1);
}

TEST(Rehearsal, LeavesAnEndlessLoop) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    go = input bool[]
    x = input float32[100000]
    most = constant int64[] {9000000000000000000}
    y = loop(most, go, x) float32[100000] carried=1 body={
      trip = input int64[]; on = input bool[]; a = input float32[100000]; b = add(a, a); output on; output b }
    output y)"),
                                                   25);
  EXPECT_THAT(recorder.failures, testing::IsEmpty());
  EXPECT_GT(first_of(outputs), 1e30);
}

TEST(Rehearsal, RunsALoopThatTheDataWouldSkip) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    steps = input int64[]
    go = input bool[]
    x = input float32[1]
    most = sub(steps, 1)
    y = loop(most, go, x) float32[1] carried=1 body={
      trip = input int64[]; on = input bool[]; a = input float32[1]; b = neg(a); output on; output b }
    output y)"),
                                                   25);
  EXPECT_EQ(std::ranges::count(recorder.computed, "neg"), rehearsal::forced_trips);
  EXPECT_EQ(first_of(outputs), 1);
}

TEST(Rehearsal, CopiesOnlyPartOfAHugeOperand) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    x = input float32[100000, 1]
    across = reindex(x) [1, 100000] source=[i1, 0]
    gram = matmul(x, across)
    y = matmul(across, gram)
    output y)"),
                                                   4);
  EXPECT_THAT(recorder.failures, testing::IsEmpty());
  EXPECT_EQ(first_of(outputs), 100000);
}

TEST(Rehearsal, MakesUpWhatItCannotAffordAndGoesOn) {
  Recorder recorder;
  const std::vector<Tensor> outputs = recorder.run(parse_graph(R"(
    x = input float32[1, 1]
    wide = broadcast(x) [1, 2000000000]
    totals = scan(wide) reduction=sum axis=1
    y = neg(totals)
    output y)"),
                                                   25);
  ASSERT_EQ(recorder.failures.size(), 1);
  EXPECT_THAT(recorder.failures[0].what(), testing::HasSubstr("too long"));
  EXPECT_EQ(first_of(outputs), -1);
}

}  // namespace
}  // namespace ingot::test
