#include "helpers.h"

namespace ingot::test {
namespace {

/// y = x * [[2, 0], [0, 2]] in fp16, which 40,000 overflows.
class Overflow : public testing::Test {
 protected:
  Engine build_engine() {
    Network network;
    network.add_input("x", DataType::float32, {1, 2});
    network.add_constant("w", Tensor::from<float>({2, 2}, {2, 0, 0, 2}));
    network.add_node("MatMul", {"x", "w"}, {"y"});
    network.mark_output("y");
    BuildOptions options = quick_options();
    options.precision = Precision::fp16;
    options.logger = logger;
    return build(network, options);
  }

  Context context_on(const Engine& engine, Tensor& input) {
    Context context = engine.create_context();
    context.bind("x", TensorView::of(input));
    context.bind("y", TensorView::of(output));
    return context;
  }

  /// Runs on 2049, which fp16 rounds to 2048.
  bool runs_in_fp16(Context& context, bool waits) {
    context.bind("x", TensorView::of(odd));
    waits ? context.run() : context.enqueue();
    context.wait();
    context.bind("x", TensorView::of(large));
    return output.data<float>()[0] == 4096;
  }

  Tensor odd = Tensor::from<float>({1, 2}, {2049, 1});
  std::vector<std::string> warnings;
  Logger logger = [this](Severity severity, const std::string& message) {
    if (severity == Severity::warning) warnings.push_back(message);
  };
  Tensor large = Tensor::from<float>({1, 2}, {40001, 1});
  Tensor doubled = Tensor::from<float>({1, 2}, {80002, 2});
  Tensor output = Tensor(DataType::float32, {1, 2});
};

TEST_F(Overflow, ARunGivesTheRightAnswerAndWarnsOnce) {
  const std::vector<std::byte> bytes = build_engine().to_bytes();
  for (const Engine& engine : {build_engine(), Engine::from_bytes(bytes.data(), bytes.size(), {.logger = logger})}) {
    warnings.clear();
    Context earlier = context_on(engine, large);
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(close_to(engine.run({{"x", large}}).at("y"), doubled, 1e-3));
    earlier.enqueue();
    earlier.wait();
    EXPECT_TRUE(close_to(output, doubled, 1e-3));
    EXPECT_THAT(warnings, testing::ElementsAre(testing::ContainsRegex("\"y\".*too large for fp16.*--calibration")));
  }
}

TEST_F(Overflow, ARunThatOverwritesItsInputIsRepeatedOnTheOriginal) {
  Context context = context_on(build_engine(), large);
  context.bind("y", TensorView::of(large));
  context.run();
  EXPECT_TRUE(close_to(large, doubled, 1e-3));
}

TEST_F(Overflow, AfterEnqueueWaitThrowsAndLaterRunsAreRight) {
  Context context = context_on(build_engine(), large);
  context.enqueue();
  EXPECT_TRUE(fails_with(Code::invalid_argument, "\"y\" (MatMul): a value is too large", [&] { context.wait(); }));
  context.enqueue();
  context.wait();
  EXPECT_TRUE(close_to(output, doubled, 1e-3));
}

TEST_F(Overflow, OneOverflowLeavesNoContextInFp32) {
  const Engine engine = build_engine();
  Context context = context_on(engine, large), other = context_on(engine, large);
  for (const bool waits : {true, false, true}) {
    waits ? context.run() : context.enqueue();
    EXPECT_TRUE(close_to(output, doubled, 1e-3));
    EXPECT_TRUE(runs_in_fp16(context, waits));
    EXPECT_TRUE(runs_in_fp16(other, waits));
  }
}

TEST_F(Overflow, RunsThatKeepOverflowingSeldomTryFp16) {
  Context context = context_on(build_engine(), large);
  for (int run = 0; run < 32; ++run) context.run();  // Those at 0, 1, 3, 7, 15 and 31 try it.
  int runs_in_fp32 = 0;
  while (runs_in_fp32 < 100 && !runs_in_fp16(context, runs_in_fp32 % 2 == 0)) ++runs_in_fp32;
  EXPECT_EQ(runs_in_fp32, 31);
}

TEST_F(Overflow, EnqueueChecksForLongerAfterEachWrongResult) {
  Context context = context_on(build_engine(), large);
  const auto is_right_after = [&](int calm_runs) {
    for (int run = 0; run < calm_runs; ++run) runs_in_fp16(context, false);
    context.enqueue();
    return !fails_with(Code::invalid_argument, "too large for fp16", [&] { context.wait(); });
  };
  EXPECT_FALSE(is_right_after(0));
  EXPECT_TRUE(is_right_after(255));
  EXPECT_FALSE(is_right_after(256));
  EXPECT_TRUE(is_right_after(300));
}

TEST_F(Overflow, TheNextEnqueueOrRunThrowsForAnEarlierOne) {
  for (const bool waits : {false, true}) {
    Context context = context_on(build_engine(), large);
    context.enqueue();
    // A GPU may not have got there yet, but finishes before it copies the next input from the host.
    EXPECT_TRUE(fails_with(Code::invalid_argument, "too large for fp16", [&] {
      if (waits) context.run();
      for (int run = 0; run < 2 && !waits; ++run) context.enqueue();
    }));
  }
}

}  // namespace
}  // namespace ingot::test
