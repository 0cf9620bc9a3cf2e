// Ingot beside a host that uses CUDA itself.

#include <future>
#include <thread>

#include "base/io/bytes.h"
#include "helpers.h"
#include "host_driver.h"

namespace ingot::test {
namespace {

using Handle = void*;
constexpr Handle legacy_stream = nullptr;

class SharedGpu : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    if (hardware() == Hardware::cpu) GTEST_SKIP() << "this needs INGOT_DEVICE=cuda";
    call_driver("cuDevicePrimaryCtxRetain", &primary, example::device().ordinal);
  }

  /// Builds, loads, runs until a graph is replayed, and destroys. `look` comes after each call.
  Tensor live_once(const std::function<void()>& look = [] {}) {
    const std::vector<std::byte> file = build(example::tiny_transformer(), options).to_bytes();
    look();
    Tensor result;
    {
      const Engine engine = Engine::from_bytes(file.data(), file.size());
      for (int run = 0; run < 3; ++run) {
        look();
        result = engine.run({{"image", image}}).at("y");
      }
      look();
    }
    look();
    return result;
  }

  static Handle current_context() {
    Handle context = nullptr;
    call_driver("cuCtxGetCurrent", &context);
    return context;
  }

  /// Device memory for a tensor like that.
  static std::pair<TensorView, std::shared_ptr<void>> room_for(const Tensor& like) {
    void* memory = nullptr;
    call_driver("cuMemAlloc_v2", &memory, like.byte_count());
    return {{memory, like.type(), like.shape(), example::device()},
            {memory, [](void* used) { call_driver("cuMemFree_v2", used); }}};
  }

  static std::shared_ptr<void> new_stream(bool is_blocking) {
    Handle stream = nullptr;
    call_driver("cuStreamCreate", &stream, is_blocking ? 0U : 1U);
    return {stream, [](Handle used) { call_driver("cuStreamDestroy_v2", used); }};
  }

  BuildOptions options = quick_options();
  Tensor image = example::tiny_image(5).at("image");
  Handle primary = nullptr;
};

/// The host works in the context that Ingot uses too, as CUDA's runtime does.
class SharedContext : public SharedGpu {
 protected:
  void SetUp() override {
    SharedGpu::SetUp();
    if (!IsSkipped()) call_driver("cuCtxPushCurrent_v2", primary);
  }
  void TearDown() override {
    if (primary != nullptr) call_driver("cuCtxPopCurrent_v2", &primary);
    SharedGpu::TearDown();
  }

  /// In the global mode, which restricts every thread.
  static std::shared_ptr<void> capture(Handle stream, const std::function<void()>& work) {
    call_driver("cuStreamBeginCapture_v2", stream, 0);
    EXPECT_NO_THROW(work());
    Handle graph = nullptr;
    call_driver("cuStreamEndCapture", stream, &graph);
    return {graph, [](Handle used) { call_driver("cuGraphDestroy", used); }};
  }
};

TEST_F(SharedGpu, TheHostsContextAndDeviceStayCurrent) {
  const Tensor want = live_once([] { EXPECT_EQ(current_context(), nullptr); });

  int devices = 0;
  call_driver("cuDeviceGetCount", &devices);
  Handle own = nullptr;
  call_driver("cuCtxCreate_v2", &own, 0U, devices - 1);
  const Tensor got = live_once([&] {
    EXPECT_EQ(current_context(), own);
    int device = -1;
    call_driver("cuCtxGetDevice", &device);
    EXPECT_EQ(device, devices - 1);
  });
  EXPECT_EQ(Bytes::of(got), Bytes::of(want));
  call_driver("cuCtxDestroy_v2", own);
  EXPECT_EQ(current_context(), nullptr);
}

/// The host has a context of its own, as after `import pycuda.autoinit`.
TEST_F(SharedGpu, AnEngineWorksInTheHostsOwnContext) {
  const Tensor want = live_once();
  Handle own = nullptr;
  call_driver("cuCtxCreate_v2", &own, 0U, example::device().ordinal);
  {
    const auto stream = new_stream(true);
    const auto [input, input_memory] = room_for(image);
    const auto [output, output_memory] = room_for(want);
    Context context = build(example::tiny_transformer(), options).create_context();
    context.bind("image", input);
    context.bind("y", output);
    // The later runs replay a graph, and the last comes from a thread with no current context.
    for (int run = 0; run < 4; ++run) {
      call_driver("cuMemcpyHtoDAsync_v2", input.data, image.raw_data(), image.byte_count(), stream.get());
      std::async(run < 3 ? std::launch::deferred : std::launch::async, [&] { context.enqueue(stream.get()); }).get();
      Tensor got(want.type(), want.shape());
      call_driver("cuMemcpyDtoHAsync_v2", got.raw_data(), output.data, got.byte_count(), stream.get());
      call_driver("cuStreamSynchronize", stream.get());
      EXPECT_EQ(Bytes::of(got), Bytes::of(want));
    }
  }
  call_driver("cuCtxDestroy_v2", own);
}

TEST_F(SharedGpu, AnEngineThatOutlivesTheHostsContextFailsAndHarmsNoOther) {
  const Tensor want = live_once();
  std::vector<Context> orphans;
  // Each context may take the handle and the addresses of the one before it.
  for (int round = 0; round < 3; ++round) {
    Handle own = nullptr;
    call_driver("cuCtxCreate_v2", &own, 0U, example::device().ordinal);
    const Engine engine = build(example::tiny_transformer(), options);
    for (Context& orphan : orphans) {
      EXPECT_TRUE(fails_with(Code::device_failure, "has been destroyed", [&] { orphan.enqueue(); }));
    }
    orphans.clear();
    Context& context = orphans.emplace_back(engine.create_context());
    context.bind("image", TensorView{image.raw_data(), image.type(), image.shape(), Device::cpu()});
    for (int run = 0; run < 3; ++run) {
      context.run();
      EXPECT_EQ(Bytes::of(engine.run({{"image", image}}).at("y")), Bytes::of(want));
    }
    call_driver("cuCtxDestroy_v2", own);
    EXPECT_TRUE(fails_with(Code::device_failure, "has been destroyed", [&] { context.wait(); }));
    EXPECT_TRUE(fails_with(Code::device_failure, "has been destroyed", [&] { engine.run({{"image", image}}); }));
  }
  orphans.clear();
  EXPECT_EQ(Bytes::of(live_once()), Bytes::of(want));
}

TEST_F(SharedGpu, AnAllocationThatFailsIsAnErrorAndLeaksNothing) {
  const Tensor want = live_once();
  const int64_t in_use = gpu_bytes_in_use();
  int failures = 0;
  // An fp16 build that cannot measure its error goes on, so not every failed allocation is an error.
  for (int allocation = 0;; ++allocation) {
    fail_gpu_allocation(allocation);
    try {
      EXPECT_EQ(Bytes::of(live_once()), Bytes::of(want));
    } catch (const Error&) {
      EXPECT_TRUE(fails_with(Code::out_of_memory, "on the GPU", [] { throw; }));
      ++failures;
    }
    EXPECT_EQ(gpu_bytes_in_use(), in_use) << "allocation " << allocation;
    if (fail_gpu_allocation(-1)) break;
  }
  EXPECT_GE(failures, 4);
  EXPECT_EQ(Bytes::of(live_once()), Bytes::of(want));
}

TEST_F(SharedContext, WarmRunsDoNotWaitForTheLegacyStream) {
  const Engine engine = build(example::tiny_transformer(), options);
  const auto run = [&] { return engine.run({{"image", image}}).at("y"); };
  const Tensor want = run();
  for (int warm_up = 0; warm_up < 2; ++warm_up) run();

  struct Blockage {
    std::promise<void> release;
    bool was_released = false;
  } blockage;
  const auto block = +[](Blockage* own) {
    own->was_released = own->release.get_future().wait_for(std::chrono::seconds(9)) == std::future_status::ready;
  };
  call_driver("cuLaunchHostFunc", legacy_stream, block, &blockage);
  EXPECT_EQ(Bytes::of(run()), Bytes::of(want));
  blockage.release.set_value();
  call_driver("cuStreamSynchronize", legacy_stream);
  EXPECT_TRUE(blockage.was_released);
}

TEST_F(SharedContext, TheHostsCaptureSurvivesAnEnginesWholeLife) {
  for (const bool is_blocking : {true, false}) {
    SCOPED_TRACE(is_blocking ? "a blocking stream" : "a non-blocking stream");
    const auto stream = new_stream(is_blocking);
    Tensor on_another_thread;
    Tensor on_this_thread;
    capture(stream.get(),
            [&] { on_another_thread = std::async(std::launch::async, [&] { return live_once(); }).get(); });
    capture(stream.get(), [&] { on_this_thread = live_once(); });
    EXPECT_EQ(Bytes::of(on_another_thread), Bytes::of(live_once()));
    EXPECT_EQ(Bytes::of(on_this_thread), Bytes::of(on_another_thread));
  }
}

TEST_F(SharedContext, ARunGoesToTheLegacyStreamOrIntoTheHostsGraph) {
  const Tensor want = live_once();
  const auto stream = new_stream(true);
  const auto [input, input_memory] = room_for(image);
  call_driver("cuMemcpyHtoDAsync_v2", input.data, image.raw_data(), image.byte_count(), legacy_stream);
  const auto expect_result = [&](const TensorView& output, Handle written_on) {
    Tensor got(want.type(), want.shape());
    call_driver("cuMemcpyDtoHAsync_v2", got.raw_data(), output.data, got.byte_count(), written_on);
    call_driver("cuStreamSynchronize", written_on);
    EXPECT_EQ(Bytes::of(got), Bytes::of(want));
  };
  const auto [first, first_memory] = room_for(want);
  const auto [second, second_memory] = room_for(want);
  Context context = build(example::tiny_transformer(), options).create_context();
  context.bind("image", input);
  context.bind("y", first);
  for (int run = 0; run < 3; ++run) context.enqueue(legacy_stream);
  expect_result(first, legacy_stream);

  context.bind("y", second);
  const auto graph = capture(stream.get(), [&] { context.enqueue(stream.get()); });
  Handle executable = nullptr;
  call_driver("cuGraphInstantiateWithFlags", &executable, graph.get(), 0ULL);
  call_driver("cuGraphLaunch", executable, stream.get());
  expect_result(second, stream.get());
  call_driver("cuGraphExecDestroy", executable);
}

TEST_F(SharedContext, ASecondCopyOfCudnnWorksBesideOurs) {
  void* ours = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD);
  if (ours == nullptr) GTEST_SKIP() << "this needs cuDNN";
  options.exclude_tactics = {"ingot/*"};
  const std::vector<std::byte> file = build(example::tiny_transformer(), options).to_bytes();
  ASSERT_NE(Bytes::copy_of(file.data(), file.size()).text().find("cudnn/"), std::string::npos);
  const Tensor want = live_once();

  Dl_info original = {};
  dladdr(dlsym(ours, "cudnnCreate"), &original);
  std::filesystem::copy_file(original.dli_fname, folder + "/libcudnn.so.9");
  void* theirs = dlopen((folder + "/libcudnn.so.9").c_str(), RTLD_NOW | RTLD_NODELETE);
  ASSERT_THAT(theirs, testing::AllOf(testing::NotNull(), testing::Ne(ours)));

  const auto stream = new_stream(true);
  const auto [cell, cell_memory] = room_for(Tensor(DataType::float32, {1}));
  Handle handle = nullptr;
  Handle layout = nullptr;
  call_in(theirs, "cudnnCreate", &handle);
  call_in(theirs, "cudnnSetStream", handle, stream.get());
  call_in(theirs, "cudnnCreateTensorDescriptor", &layout);
  call_in(theirs, "cudnnSetTensor4dDescriptor", layout, /*NCHW*/ 0, /*float*/ 0, 1, 1, 1, 1);
  float written = 0;
  const Tensor got = live_once([&, address = cell.data] {
    float read = 0;
    call_in(theirs, "cudnnSetTensor", handle, layout, address, &++written);
    call_driver("cuMemcpyDtoHAsync_v2", &read, address, sizeof(read), stream.get());
    call_driver("cuStreamSynchronize", stream.get());
    EXPECT_EQ(read, written);
  });
  EXPECT_EQ(Bytes::of(got), Bytes::of(want));
  call_in(theirs, "cudnnDestroyTensorDescriptor", layout);
  call_in(theirs, "cudnnDestroy", handle);
  EXPECT_EQ(Bytes::of(live_once()), Bytes::of(want));
}

}  // namespace
}  // namespace ingot::test
