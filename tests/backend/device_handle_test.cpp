#include <algorithm>
#include <thread>

#include "backend/device_test.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

INGOT_DEVICE_SUITE(DeviceHandles);

constexpr const char* one_matmul = R"(
  x = input float32[m, 64]
  w = constant float32[64, 96] random(1)
  y = matmul(x, w)
  output y)";

TEST_P(DeviceHandles, DescribeWhatTheyFound) {
  const std::vector<Finding> findings = backend_for(GetParam()).diagnose();
  EXPECT_TRUE(std::ranges::any_of(findings, &Finding::found));
  for (const Finding& finding : findings) EXPECT_NE(finding.detail, "") << finding.name;
}

TEST_P(DeviceHandles, RefuseADeviceThatIsNotThere) {
  EXPECT_TRUE(fails_with(Error::Code::device_unavailable, "99", [&] { backend_for(GetParam()).open(99); }));
}

TEST_P(DeviceHandles, AlignTheirMemory) {
  for (const size_t bytes : {1, 100, 70'000}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(device().allocate(bytes).get()) % 256, 0);
  }
}

TEST_P(DeviceHandles, RefuseAnUnknownTactic) {
  Step step = lower(parse_graph(one_matmul), GetParam()).steps.at(0);
  step.tactic.name = "nobody/nothing";
  const void* constants[] = {nullptr, nullptr};
  EXPECT_THROW(device().load(step, {}, constants), Error);
}

TEST_P(DeviceHandles, ShareARoutineBetweenThreads) {
  const Graph graph = parse_graph(one_matmul);
  const Program program = lower(graph, GetParam());
  Step step = program.steps.at(0);
  StepOptions options;
  options.typical_sizes.set(0, 8);
  const auto weights = device().upload({&program.buffers[step.inputs[1].buffer].constant, 1})[0];
  const void* constants[] = {nullptr, weights.get()};

  const auto multiply = [&](const Routine& routine, int64_t rows) {
    const Tensor x = random_tensor(DataType::float32, {rows, 64}, rows);
    Tensor y(DataType::float32, {rows, 96});
    Sizes sizes;
    sizes.set(0, rows);
    const std::unique_ptr<Queue> queue = device().create_queue(2);
    const auto x_memory = device().allocate(x.byte_count());
    const auto y_memory = device().allocate(y.byte_count());
    const QueueScope scope(*queue);
    const std::unique_ptr<Launch> launch = routine.prepare(*queue, sizes);
    const auto workspace = device().allocate(launch->workspace_bytes() + 1);
    const void* inputs[] = {x_memory.get(), weights.get()};
    void* outputs[] = {y_memory.get()};
    queue->copy(x_memory.get(), x.raw_data(), x.byte_count(), Queue::Direction::to_device);
    for (int run = 0; run < 5; ++run) launch->run({inputs, outputs, workspace.get()});
    queue->copy(y.raw_data(), y_memory.get(), y.byte_count(), Queue::Direction::to_host);
    queue->wait();
    EXPECT_TRUE(close_to(y, reference::evaluate(graph, {&x, 1})[0])) << step.tactic.name;
  };

  Backend& backend = backend_for(GetParam());
  for (const Tactic& tactic : backend.defaults(step, options, device().target())) {
    step.tactic = tactic;
    step.code = backend.compile(step, options, device().target());
    const std::unique_ptr<Routine> routine = device().load(step, options, constants);
    std::vector<std::jthread> callers;
    for (const int64_t rows : {1, 8, 8, 150}) {
      callers.emplace_back([&, rows] { EXPECT_NO_THROW(multiply(*routine, rows)); });
    }
  }
}

}  // namespace
}  // namespace ingot::test
