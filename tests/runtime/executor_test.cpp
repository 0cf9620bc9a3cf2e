#include <cmath>
#include <cstring>

#include "graph/text/text.h"
#include "lazy_device.h"
#include "reference/evaluate.h"
#include "runtime/checking.h"
#include "runtime/profile.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

// Sums along alternating axes cannot share a kernel, so this has several steps and temporaries.
constexpr std::string_view sums = R"(
  size n min=0 max=400
  x = input float32[n, 4]
  a = reduce(x) reduction=sum axes=[0]; wide = broadcast(a) [n, 4]; b = add(x, wide)
  c = reduce(b) reduction=sum axes=[1]; tall = broadcast(c) [n, 4]; d = mul(b, tall)
  e = reduce(d) reduction=sum axes=[0]; all = broadcast(e) [n, 4]; y = add(d, all)
  output y)";

constexpr std::string_view lookup = R"(
  table = input float32[3]; ids = input int64[n]
  y = gather(table, ids) source=[d0]
  output y)";

Tensor rows(int64_t count, uint64_t seed = 1) {
  return random_tensor(DataType::float32, {count, 4}, seed);
}

Binding on_device(const Tensor& tensor) {
  return {const_cast<void*>(tensor.raw_data()), tensor.shape()};
}

class Executing : public testing::Test {
 protected:
  void TearDown() override {
    executor_.reset();
    EXPECT_EQ(log.live_allocations + log.live_launches + log.live_graphs, 0);
  }
  Executor& start(std::string_view graph) {
    graph_ = parse_graph(graph);
    return executor_.emplace(load_on_lazy_device(graph, log));
  }
  std::vector<Tensor> expected(const std::vector<Tensor>& inputs) const { return reference::evaluate(graph_, inputs); }
  void expect_right(const std::vector<Tensor>& inputs) {
    const std::vector<Tensor> got = run_once(*executor_, inputs);
    const std::vector<Tensor> want = expected(inputs);
    for (size_t output = 0; output < want.size(); ++output) EXPECT_TRUE(close_to(got[output], want[output], 1e-4));
  }
  void enqueue(const Binding& input, const Binding& output) { executor_->enqueue({&input, 1}, {&output, 1}); }
  testing::AssertionResult refuses(const std::vector<Tensor>& inputs, const std::string& words,
                                   Error::Code code = Error::Code::invalid_argument) {
    return fails_with(code, words, [&] { run_once(*executor_, inputs); });
  }

  DeviceLog log;

 private:
  Graph graph_;
  std::optional<Executor> executor_;
};

TEST_F(Executing, ShapesMayChangeFromRunToRun) {
  const Executor& executor = start(sums);
  for (const int64_t count : {3, 1, 0, 40, 3, 3, 40, 40}) expect_right({rows(count, log.waits)});
  EXPECT_EQ(executor.statistics().preparations, 4);
  EXPECT_GT(executor.statistics().peak_live_bytes, 0);
}

TEST_F(Executing, RefusesShapesThatDoNotFit) {
  start(R"(size n min=2 max=8
           x = input float32[n, 4]; z = input float32[n, 4]
           require 6 - n "too many rows"
           y = add(x, z); output y)");
  EXPECT_TRUE(refuses({rows(9), rows(9)},
                      "input \"x\": its shape is 9x4, but the size 9 of axis 0 is outside the range 2 to 8"));
  EXPECT_TRUE(refuses({rows(3), rows(4)}, "input \"z\": its shape is 4x4, but axis 0 is \"n\", which is 3 elsewhere"));
  EXPECT_TRUE(refuses({rows(3).reshaped({4, 3}), rows(4)}, "its shape is 4x3, but the engine takes [n, 4]"));
  EXPECT_TRUE(refuses({rows(3).reshaped({12}), rows(3)}, "its shape is 12, but the engine takes [n, 4]"));
  EXPECT_TRUE(refuses({rows(7), rows(7)}, "too many rows"));
  EXPECT_TRUE(refuses({rows(7), rows(7)}, "too many rows"));
  expect_right({rows(3), rows(3, 2)});
}

TEST_F(Executing, ARingOfBuffersIsCapturedOnceAndThenOnlyReplayed) {
  Executor& executor = start(sums);
  std::vector<std::pair<Tensor, Tensor>> ring;
  for (int slot = 0; slot < 8; ++slot) ring.emplace_back(rows(5, slot), rows(5));
  const auto go_round = [&] {
    for (const auto& [input, output] : ring) enqueue(on_device(input), on_device(output));
  };
  go_round();
  EXPECT_EQ(log.capture_attempts, 0);
  go_round();
  const DeviceLog warm = log;
  for (auto& [input, output] : ring) std::memset(output.raw_data(), 0, output.byte_count());
  go_round();
  EXPECT_EQ(log.capture_attempts, 8);
  EXPECT_EQ(log.replays, warm.replays + 8);
  EXPECT_EQ(log.plain_launches, warm.plain_launches);
  EXPECT_EQ(log.allocations, warm.allocations);
  EXPECT_EQ(log.waits, 0);
  executor.wait();
  for (const auto& [input, output] : ring) EXPECT_TRUE(close_to(output, expected({input})[0], 1e-4));
}

TEST_F(Executing, LaunchesPlainlyWhileCaptureFailsAndTriesAgainLater) {
  start(sums);
  log.can_capture = false;
  for (int run = 0; run < 30; ++run) expect_right({rows(2, run)});
  EXPECT_LE(log.capture_attempts, 5);
  log.can_capture = true;
  for (int run = 0; run < 30; ++run) expect_right({rows(2, run)});
  EXPECT_GT(log.replays, 20);
}

TEST_F(Executing, NeverReplaysIntoTheCallersCapture) {
  start(sums);
  for (int run = 0; run < 3; ++run) expect_right({rows(2)});
  const int64_t replays = log.replays;
  log.is_captured = true;
  expect_right({rows(2)});
  EXPECT_EQ(log.replays, replays);
}

TEST_F(Executing, CachesAreBoundedAndReleaseNothingInUse) {
  start("size n min=0 max=400\n x = input float32[n]; y = neg(x); output y");
  const Tensor input = random_tensor(DataType::float32, {300}, 1);
  Tensor output(DataType::float32, {300});
  for (int64_t count = 300; count > 0; --count) {
    for (int run = 0; run < 2; ++run) enqueue({const_cast<void*>(input.raw_data()), {count}}, on_device(output));
  }
  EXPECT_EQ(log.capture_attempts, 300);
  EXPECT_LE(log.live_graphs, 128);
  EXPECT_LE(log.live_launches, 128);
  expect_right({input});
}

TEST_F(Executing, GrowsItsArenaWithWorkInFlight) {
  Executor& executor = start(sums);
  const std::vector<Tensor> inputs = {rows(2), rows(2), rows(300), rows(2)};
  const std::vector<Tensor> outputs = {rows(2), rows(2), rows(300), rows(2)};
  for (size_t run = 0; run < inputs.size(); ++run) enqueue(on_device(inputs[run]), on_device(outputs[run]));
  executor.wait();
  for (size_t run = 0; run < inputs.size(); ++run) {
    EXPECT_TRUE(close_to(outputs[run], expected({inputs[run]})[0], 1e-4));
  }
}

TEST_F(Executing, ReservingForTheLargestShapeFixesTheArena) {
  Executor& executor = start(sums);
  executor.reserve(std::vector<Shape>{{400, 4}});
  const size_t reserved = executor.statistics().arena_bytes;
  for (const int64_t count : {1, 400}) expect_right({rows(count)});
  EXPECT_EQ(executor.statistics().arena_bytes, reserved);
}

TEST_F(Executing, StagesMisalignedAndOverlappingMemory) {
  Executor& executor = start(sums);
  const Tensor input = rows(3);
  Tensor memory(DataType::float32, {40});
  float* start = memory.data<float>();
  for (const auto& [from, to] : {std::pair(1, 21), std::pair(0, 0), std::pair(0, 4)}) {
    std::memcpy(start + from, input.raw_data(), input.byte_count());
    enqueue({start + from, {3, 4}}, {start + to, {3, 4}});
    executor.wait();
    EXPECT_TRUE(close_to(Tensor::from({3, 4}, std::vector(start + to, start + to + 12)), expected({input})[0], 1e-4));
  }
}

TEST_F(Executing, ItsOwnOutputMayBeTheNextInput) {
  Executor& executor = start("x = input int64[4]; y = reindex(x) [4] source=[3 - i0]; output y");
  run_once(executor, {Tensor::from<int64_t>({4}, {1, 2, 3, 4})});
  enqueue({executor.delivered(0).data, {4}}, {});
  EXPECT_TRUE(close_to(executor.fetch_outputs()[0], Tensor::from<int64_t>({4}, {1, 2, 3, 4})));
}

TEST_F(Executing, RefusesAnOutputWithTooLittleRoomAndLeavesItAlone) {
  Executor& executor = start(sums);
  const Tensor input = rows(3);
  const Tensor output = rows(2);
  EXPECT_TRUE(fails_with(Error::Code::invalid_argument, "its shape is 3x4, but the memory bound to it holds only 2x4",
                         [&] { enqueue(on_device(input), on_device(output)); }));
  executor.wait();
  EXPECT_TRUE(close_to(output, rows(2), 0));
}

TEST_F(Executing, AFaultNamesItsNodesAndSurvivesAnInternalWait) {
  Executor& executor = start(lookup);
  const Tensor table = Tensor::from<float>({3}, {1, 2, 3});
  const std::vector<Binding> unbound(1);
  executor.enqueue(host_bindings({table, Tensor::from<int64_t>({1}, {3})}), unbound);
  executor.enqueue(host_bindings({table, Tensor(DataType::int64, {50})}), unbound);
  EXPECT_GT(log.waits, 0);
  EXPECT_TRUE(fails_with(Error::Code::invalid_argument, "node \"step1\" (Test): an index is out of range",
                         [&] { executor.wait(); }));
  expect_right({table, Tensor::from<int64_t>({1}, {2})});
}

TEST_F(Executing, SizesMayComeFromData) {
  start(R"(count = input int64[]; x = input float32[4]
           early = exp(x)
           size k min=0 max=100
           read_size(count) defines=[k]
           require 50 - k "too long"
           y = reindex(early) [k] source=[i0 % 4]
           output y)");
  const auto with_count = [](int64_t count) {
    return std::vector{Tensor::from<int64_t>({}, {count}), rows(1).reshaped({4})};
  };
  for (const int64_t count : {3, 0, 40, 3, 3}) expect_right(with_count(count));
  EXPECT_TRUE(refuses(with_count(101), "a computed size is 101, outside the range 0 to 100"));
  EXPECT_TRUE(refuses(with_count(-1), "a computed size is -1"));
  EXPECT_TRUE(refuses(with_count(60), "too long"));
}

TEST_F(Executing, BranchesMayDifferInShape) {
  start(R"(c = input bool[]; x = input float32[n, 4]
           kept = exp(x)
           y = if(c, kept) float32[m, 4] defines=[m] then_branch={
             a = input float32[n, 4]; b = concat(a, a); output b
           } else_branch={
             a = input float32[n, 4]; b = reduce(a) reduction=sum axes=[0]; output b
           }
           z = neg(y); w = neg(kept)
           output z, w)");
  for (const bool condition : {true, false, true, true, false}) {
    expect_right({Tensor::from<bool>({}, {condition}), rows(2 + log.waits % 2, log.waits)});
  }
}

constexpr std::string_view growing_loop = R"(
  most = input int64[]; go = input bool[]; x = input int64[2]; stop = input int64[]
  y, s = loop(most, go, x, stop) int64[n], int64[trips] defines=[n, trips] carried=1 body={
    trip = input int64[]; again = input bool[]; a = input int64[m]; last = input int64[]
    b = concat(a, a); length = iota int64[] value=m; total = add(length, trip); more = less(trip, last)
    output more, b, total
  }
  output y, s)";

std::vector<Tensor> loop_inputs(int64_t most, bool go, int64_t stop) {
  return {Tensor::from<int64_t>({}, {most}), Tensor::from<bool>({}, {go}), Tensor::from<int64_t>({2}, {5, 7}),
          Tensor::from<int64_t>({}, {stop})};
}

TEST_F(Executing, LoopsCarryGrowingValuesAndStackTheRest) {
  start(growing_loop);
  for (const int64_t most : {3, 0, 1, 6, 6, -1}) expect_right(loop_inputs(most, true, 100));
  expect_right(loop_inputs(9, true, 2));
  expect_right(loop_inputs(9, false, 2));
}

TEST_F(Executing, RecoversFromTheFailureOfEachAllocation) {
  int64_t failures = 0;
  for (bool failed = true; failed; ++failures) {
    Executor& executor = start(growing_loop);
    log.failing_allocation = log.allocations + failures;
    failed = fails_with(Error::Code::out_of_memory, "the device is full",
                        [&] { run_once(executor, loop_inputs(4, true, 100)); });
    log.failing_allocation = -1;
    expect_right(loop_inputs(4, true, 100));
  }
  EXPECT_GT(failures, 10);
}

TEST_F(Executing, AProfileTimesEachStep) {
  Executor& executor = start(sums);
  const Tensor input = rows(3);
  const std::vector<StepProfile> steps = profile_steps(executor, [&] { enqueue(on_device(input), {}); });
  ASSERT_EQ(steps.size(), executor.executable().plan().main.steps.size());
  for (const StepProfile& step : steps) EXPECT_EQ(step.ms, 1);
  EXPECT_EQ(steps.back().outputs.at(0), (Shape{3, 4}));
  EXPECT_TRUE(close_to(executor.fetch_outputs()[0], expected({input})[0], 1e-4));
}

TEST_F(Executing, CheckingChangesNoResult) {
  start(growing_loop).intercept(checking_interceptor(Checks::bounds_and_nans));
  expect_right(loop_inputs(3, true, 100));
  start("x = input float32[n, 4]; a = reduce(x) reduction=sum axes=[0]; b = exp(x); y = concat(a, b); output y")
      .intercept(checking_interceptor(Checks::bounds_and_nans));
  expect_right({rows(3)});
}

TEST_F(Executing, CheckingNamesAStepThatWritesOutOfBounds) {
  start("x = input float32[n, 4]; y = exp(x); output y").intercept(checking_interceptor(Checks::bounds));
  const auto plant = [&](bool in_workspace, int offset) {
    log.after_kernel = [=](const Step&, const Operands& operands) {
      static_cast<char*>(in_workspace ? operands.workspace : operands.outputs[0])[offset] = 0;
    };
  };
  plant(false, 16);
  EXPECT_TRUE(refuses({rows(1)}, "node \"step1\" (Test): step 1 (lazy/kernel) wrote after its output 0",
                      Error::Code::internal));
  plant(false, -1);
  EXPECT_TRUE(refuses({rows(1)}, "wrote before its output 0", Error::Code::internal));
  plant(true, 100);
  EXPECT_TRUE(refuses({rows(1)}, "wrote after its workspace", Error::Code::internal));
}

TEST_F(Executing, CheckingNamesTheFirstStepThatWritesNan) {
  Executor& executor = start("x = input float32[2]; y = sqrt(x); output y");
  const Tensor negative = Tensor::from<float>({2}, {1, -1});
  executor.intercept(checking_interceptor(Checks::bounds_and_nans));
  EXPECT_TRUE(refuses({negative}, "node \"step1\" (Test): step 1 (lazy/kernel) wrote NaN into 1 of"));
  executor.intercept(checking_interceptor(Checks::bounds));
  EXPECT_TRUE(std::isnan(run_once(executor, {negative})[0].data<float>()[1]));
}

}  // namespace
}  // namespace ingot::test
