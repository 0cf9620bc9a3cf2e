#include <malloc.h>

#include <algorithm>
#include <barrier>
#include <random>
#include <thread>

#include "base/io/bytes.h"
#include "helpers.h"
#include "host_driver.h"

namespace ingot::test {
namespace {

constexpr int thread_count = 8;
constexpr int sample_count = 6;
// Results may depend on how a run is split.
constexpr ContextOptions one_thread = {.threads = 1};

void on_threads_at_once(const std::function<void(int thread)>& work, int count = thread_count) {
  std::barrier start(count);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

/// Inputs of several shapes, with the outputs that a single thread gets.
class Threads : public testing::Test {
 protected:
  Threads() {
    Context context = engine.create_context(one_thread);
    for (int sample = 0; sample < sample_count; ++sample) {
      images.push_back(example::tiny_image(sample).at("image"));
      outputs.push_back(run(context, sample));
    }
  }

  Tensor start(Context& context, int sample) {
    const Shape& shape = images[sample].shape();
    Tensor output(DataType::float32, {shape[0], shape[2] * shape[3], 32});
    context.bind("image", TensorView::of(images[sample]));
    context.bind("y", TensorView::of(output));
    context.enqueue();
    return output;
  }
  Tensor run(Context& context, int sample) {
    const Tensor output = start(context, sample);
    context.wait();
    return output;
  }
  bool gives_same_bits(Context& context, int sample) {
    return Bytes::of(run(context, sample)) == Bytes::of(outputs[sample]);
  }
  void run_many(const Engine& own, int thread, const ContextOptions& options = one_thread) {
    Context context = own.create_context(options);
    for (int round = 0; round < rounds(hardware() == Hardware::fake_gpu ? 12 : 200, 10'000); ++round) {
      ASSERT_TRUE(gives_same_bits(context, (round * (thread + 1) + thread) % sample_count));
    }
  }
  Engine load() const { return Engine::from_bytes(file.data(), file.size()); }

  const Engine engine = build_quickly(example::tiny_transformer());
  const std::vector<std::byte> file = engine.to_bytes();
  std::vector<Tensor> images;
  std::vector<Tensor> outputs;
};

TEST_F(Threads, ShareOneEngine) {
  on_threads_at_once([&](int thread) { run_many(engine, thread); });
}

TEST_F(Threads, ShareOutTheirRunsAmongWorkers) {
  constexpr ContextOptions team = {.threads = 3};
  Context first = engine.create_context(team);
  for (int sample = 0; sample < sample_count; ++sample) outputs[sample] = run(first, sample);
  on_threads_at_once([&](int thread) { run_many(engine, thread, team); }, 3);
}

TEST_F(Threads, UseAnEngineEach) {
  on_threads_at_once([&](int thread) { run_many(load(), thread); });
}

TEST_F(Threads, TuneWhileOthersLoadAndRun) {
  std::atomic<int> tuners = 2;
  const auto work = [&](int thread) {
    if (thread < 2) {
      EXPECT_NO_THROW(EXPECT_TRUE(computes_dense_layer(build(example::dense_layer(), example::tuning_options()))));
      --tuners;
      return;
    }
    for (int round = 0; round == 0 || tuners > 0; ++round) {
      Context context = load().create_context(one_thread);
      for (int repeat = 0; repeat < 2; ++repeat) ASSERT_TRUE(gives_same_bits(context, round % sample_count));
    }
  };
  on_threads_at_once(work, rounds(3, thread_count));
}

TEST_F(Threads, CallRunAtOnce) {
  on_threads_at_once([&](int thread) {
    for (int round = 0; round < rounds(hardware() == Hardware::fake_gpu ? 3 : 10, 200); ++round) {
      const int sample = (round + thread) % sample_count;
      ASSERT_TRUE(close_to(engine.run({{"image", images[sample]}}).at("y"), outputs[sample]));
    }
  });
}

TEST_F(Threads, InOneContextGetBusyOrTheRightAnswer) {
  Context context = engine.create_context(one_thread);
  const Tensor output = run(context, 5);
  std::atomic<int> refusals = 0;
  std::atomic<int> runs = 0;
  const int least_runs = hardware() == Hardware::fake_gpu ? 10 : 200;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  const auto contend = [&](int) {
    while ((refusals < 20 || runs < least_runs) && std::chrono::steady_clock::now() < deadline) {
      try {
        context.enqueue();
        ++runs;
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), Code::busy);
        ++refusals;
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  };
  on_threads_at_once(contend, 2);
  context.wait();
  EXPECT_GE(refusals, 20);
  EXPECT_EQ(Bytes::of(output), Bytes::of(outputs[5]));
}

int64_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

TEST_F(Threads, CreateAndDestroyInAnyOrderOnAnyThreadAndMemoryStaysFlat) {
  std::atomic<int> cycles_begun = 0;
  std::mutex mutex;
  std::vector<std::shared_ptr<void>> orphans;  // Whichever thread comes by releases them.
  const auto cycle = [&](std::minstd_rand& random) {
    const int sample = static_cast<int>(random() % sample_count);
    auto own = std::make_shared<Engine>(cycles_begun++ % 50 == 0 ? build_quickly(example::tiny_transformer()) : load());
    auto context = std::make_shared<Context>(own->create_context(one_thread));
    if (random() % 2 == 0) own.reset();
    for (int repeat = 0; repeat < 2; ++repeat) ASSERT_TRUE(gives_same_bits(*context, sample));
    context->bind("y", {});
    context->enqueue();  // Left in flight.

    std::vector<std::shared_ptr<void>> released;
    const std::lock_guard lock(mutex);
    orphans.insert(orphans.end(), {own, context});
    std::ranges::shuffle(orphans, random);
    for (; orphans.size() > 5; orphans.pop_back()) released.push_back(orphans.back());
  };
  // Pools, ours and the driver's, grow now and then. A leak grows in every window.
  constexpr int windows = 5;
  const int cycles = rounds(hardware() == Hardware::fake_gpu ? 8 : 48, 200);
  int64_t least_on_host = INT64_MAX;
  const int64_t on_gpu = gpu_bytes_in_use();
  for (int window = 0; window < windows; ++window) {
    const int64_t on_host = heap_in_use();
    on_threads_at_once([&](int thread) {
      std::minstd_rand random(1 + window * thread_count + thread);
      for (int done = 0; done < cycles / thread_count; ++done) cycle(random);
    });
    orphans.clear();
    least_on_host = std::min(least_on_host, heap_in_use() - on_host);
    EXPECT_EQ(gpu_bytes_in_use(), on_gpu);
  }
  RecordProperty("least_heap_growth", std::to_string(least_on_host));
  // The fake driver keeps a record of all that was released.
  if (hardware() == Hardware::fake_gpu) return;
  // The allocator's own bookkeeping varies a little; a context or an engine takes many kilobytes.
  EXPECT_LE(least_on_host, 200 * cycles);
}

}  // namespace
}  // namespace ingot::test
