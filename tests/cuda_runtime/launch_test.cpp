#include <thread>

#include "cuda_runtime/fixture.h"

namespace ingot::test {
namespace {

// A context of the classifier, with both tensors on the GPU.
struct BoundRun {
  explicit BoundRun(const Engine& engine, int64_t rows = 3, int skew = 0)
      : input(classifier_input(rows)),
        x(input, skew),
        y(Tensor(DataType::float32, input.shape()), skew),
        context(engine.create_context()) {
    context.bind("x", x.view());
    context.bind("y", y.view());
  }

  testing::AssertionResult is_right(CUstream stream) const { return close_to(y.read(stream), classify(input)); }

  Tensor input;
  DeviceTensor x;
  DeviceTensor y;
  Context context;
};

class Launches : public FakeGpu {
 protected:
  static Engine engine() { return build(classifier(), untimed_on(Device::cuda())); }
};

TEST_F(Launches, AWarmRunIsOneGraphLaunchAndAllocatesNothing) {
  const auto stream = host_stream();
  BoundRun run(engine());
  for (int warm_up = 0; warm_up < 2; ++warm_up) run.context.enqueue(stream.get());
  run.context.wait();

  fake_cuda::reset();
  run.context.enqueue(stream.get());
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 1);
  int64_t bookkeeping = 0;
  for (const char* name :
       {"cuCtxPushCurrent", "cuCtxPopCurrent", "cuStreamIsCapturing", "cuStreamWaitEvent", "cuEventRecord"}) {
    bookkeeping += fake_cuda::calls(name);
  }
  EXPECT_EQ(fake_cuda::calls(), 1 + bookkeeping);
  EXPECT_EQ(fake_cuda::kernels_run(), 0) << "enqueue does not wait";
  EXPECT_TRUE(run.is_right(stream.get()));
  EXPECT_EQ(fake_cuda::kernels_run(), 2);
}

TEST_F(Launches, TwoModelsOnARingOfBuffersNeitherAllocateNorCaptureOnceWarm) {
  std::vector<DeviceTensor> ring;
  for (int slot = 0; slot < 8; ++slot) ring.emplace_back(classifier_input(1, slot));
  std::array runs = {BoundRun(engine(), 1), BoundRun(engine(), 1)};
  const auto go_round_twice = [&] {
    std::vector<std::jthread> threads;
    for (BoundRun& run : runs) {
      threads.emplace_back([&ring, &run] {
        for (int frame = 0; frame < 16; ++frame) {
          run.context.bind("x", ring[frame % 8].view());
          run.context.enqueue();
          run.context.wait();
          EXPECT_TRUE(close_to(run.y.read(), classify(classifier_input(1, frame % 8))));
        }
      });
    }
  };
  go_round_twice();
  fake_cuda::reset();
  go_round_twice();
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 32);
  EXPECT_EQ(fake_cuda::calls("cuStreamBeginCapture") + fake_cuda::calls("cuMemAlloc"), 0);
}

TEST_F(Launches, NewShapesLoadNoCodeAndOldOnesKeepTheirGraphs) {
  const Engine shared = engine();
  fake_cuda::reset();
  for (int round = 0; round < 5; ++round) {
    if (round == 4) {
      EXPECT_EQ(fake_cuda::calls("cuModuleLoadData"), 0);
      fake_cuda::reset();
    }
    for (const int64_t rows : {1, 70, 0, 5}) {
      const Tensor x = classifier_input(rows, round);
      EXPECT_TRUE(close_to(shared.run({{"x", x}}).at("y"), classify(x)));
    }
  }
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 3);
  EXPECT_EQ(fake_cuda::calls("cuStreamBeginCapture") + fake_cuda::calls("cuMemAlloc"), 0);
}

TEST_F(Launches, ACallersCaptureGetsPlainLaunchesWarmOrCold) {
  const auto stream = host_stream();
  for (const int warm_ups : {0, 3}) {
    BoundRun run(engine());
    for (int count = 0; count < warm_ups; ++count) run.context.enqueue();
    run.context.wait();
    const DeviceTensor fresh(Tensor(DataType::float32, run.input.shape()));
    run.context.bind("y", fresh.view());

    const HostContext current;
    fake_cuda::reset();
    ASSERT_EQ(cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_NO_THROW(run.context.enqueue(stream.get()));
    CUgraph graph = nullptr;
    ASSERT_EQ(cuStreamEndCapture(stream.get(), &graph), CUDA_SUCCESS);
    EXPECT_EQ(fake_cuda::calls("cuLaunchKernelEx"), 2);
    EXPECT_EQ(fake_cuda::kernels_run(), 0);

    CUgraphExec executable = nullptr;
    cuGraphInstantiateWithFlags(&executable, graph, 0);
    cuGraphLaunch(executable, stream.get());
    EXPECT_TRUE(close_to(fresh.read(stream.get()), classify(run.input)));
    cuGraphExecDestroy(executable);
    cuGraphDestroy(graph);
  }
}

TEST_F(Launches, ACallersGraphOutlastsTheGrowthOfTheContext) {
  const auto stream = host_stream();
  BoundRun run(engine());
  const HostContext current;
  ASSERT_EQ(cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  run.context.enqueue(stream.get());
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamEndCapture(stream.get(), &graph), CUDA_SUCCESS);

  const DeviceTensor many_x(classifier_input(300));
  const DeviceTensor many_y(classifier_input(300));
  run.context.bind("x", many_x.view());
  run.context.bind("y", many_y.view());
  fake_cuda::reset();
  run.context.enqueue();
  run.context.wait();
  EXPECT_GT(fake_cuda::calls("cuMemAlloc"), 0);
  ASSERT_EQ(fake_cuda::calls("cuMemFree"), 0);

  CUgraphExec executable = nullptr;
  cuGraphInstantiateWithFlags(&executable, graph, 0);
  cuGraphLaunch(executable, stream.get());
  EXPECT_TRUE(run.is_right(stream.get()));
  cuGraphExecDestroy(executable);
  cuGraphDestroy(graph);
}

TEST_F(Launches, ARunThatMustWaitIsRefusedWithoutBreakingTheCallersCapture) {
  const auto stream = host_stream();
  BoundRun run(engine());
  run.context.bind("x", TensorView::of(run.input));
  const HostContext current;
  cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_TRUE(fails_with(Error::Code::invalid_argument, "captured", [&] { run.context.enqueue(stream.get()); }));
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamEndCapture(stream.get(), &graph), CUDA_SUCCESS);
  cuGraphDestroy(graph);
}

TEST_F(Launches, AnEnginesWholeLifeLeavesAnotherThreadsCaptureIntact) {
  const auto stream = host_stream();
  const HostContext current;
  cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  std::thread([] {
    const Engine other = engine();
    const Tensor x = classifier_input(2);
    for (int count = 0; count < 3; ++count) EXPECT_TRUE(close_to(other.run({{"x", x}}).at("y"), classify(x)));
  }).join();
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamEndCapture(stream.get(), &graph), CUDA_SUCCESS);
  cuGraphDestroy(graph);
}

TEST_F(Launches, BrokenCapturesFallBackToPlainLaunchesAndAreTriedAgainLater) {
  const auto stream = host_stream();
  BoundRun run(engine());
  fake_cuda::break_captures();
  for (int count = 0; count < 12; ++count) run.context.enqueue(stream.get());
  EXPECT_TRUE(run.is_right(stream.get()));
  EXPECT_EQ(fake_cuda::kernels_run(), 24);
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 0);
  EXPECT_THAT(fake_cuda::calls("cuStreamBeginCapture"), testing::AllOf(testing::Gt(0), testing::Lt(6)));

  fake_cuda::reset();
  for (int count = 0; count < 12; ++count) run.context.enqueue(stream.get());
  EXPECT_GT(fake_cuda::calls("cuGraphLaunch"), 0);
}

TEST_F(Launches, RunsOfAContextAreOrderedAcrossStreams) {
  const auto first = host_stream();
  const auto second = host_stream();
  BoundRun run(engine());
  const DeviceTensor again(Tensor(DataType::float32, run.input.shape()));
  run.context.enqueue(first.get());
  run.context.bind("x", run.y.view());
  run.context.bind("y", again.view());
  run.context.enqueue(second.get());
  EXPECT_TRUE(close_to(again.read(second.get()), classify(classify(run.input))));
}

TEST_F(Launches, TheLegacyStreamAndMisalignedMemoryWork) {
  BoundRun run(engine(), 3, 4);
  for (int count = 0; count < 3; ++count) run.context.enqueue(nullptr);
  EXPECT_EQ(fake_cuda::calls("cuGraphLaunch"), 2);
  EXPECT_TRUE(run.is_right(nullptr));
}

TEST_F(Launches, GrowingTheArenaWaitsForRunsInFlight) {
  const auto stream = host_stream();
  const Tensor large = classifier_input(300);
  const DeviceTensor x(large);
  const DeviceTensor y(large);
  BoundRun run(engine());
  run.context.enqueue(stream.get());
  run.context.bind("x", x.view());
  run.context.bind("y", y.view());
  run.context.enqueue();
  run.context.wait();
  EXPECT_TRUE(run.is_right(nullptr));
  EXPECT_TRUE(close_to(y.read(), classify(large)));
}

TEST_F(Launches, ABadIndexIsReportedByWaitAndTheContextGoesOn) {
  Network network;
  network.add_constant("table", Tensor::from<float>({3}, {10, 20, 30}));
  network.add_input("ids", DataType::int64, {2});
  network.add_node("Gather", {"table", "ids"}, {"y"});
  network.mark_output("y");
  const Engine lookup = build(network, untimed_on(Device::cuda()));
  const auto run = [&](int64_t id) { return lookup.run({{"ids", Tensor::from<int64_t>({2}, {0, id})}}).at("y"); };
  for (int count = 0; count < 3; ++count) {
    EXPECT_TRUE(fails_with(Error::Code::invalid_argument, "out of range", [&] { run(3); }));
    EXPECT_TRUE(close_to(run(-1), Tensor::from<float>({2}, {10, 30})));
  }
}

TEST_F(Launches, ThreadsShareAnEngine) {
  const Engine shared = engine();
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&, thread] {
      const Tensor x = classifier_input(thread, thread);
      for (int count = 0; count < 10; ++count) EXPECT_TRUE(close_to(shared.run({{"x", x}}).at("y"), classify(x)));
    });
  }
}

}  // namespace
}  // namespace ingot::test
