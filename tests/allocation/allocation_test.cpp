#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>

#include <atomic>
#include <climits>
#include <cstring>
#include <span>

#include "api/helpers.h"

namespace {

// Of the calling thread, which does all the work where a context has one thread.
thread_local int64_t allocation_count = 0;
thread_local int64_t failing_allocation = -1;
std::atomic<int64_t> live_allocations = 0;

/// Libraries are spared: a driver is not C++ to its callers.
bool is_inside_library() {
  void* frames[64];
  for (void* frame : std::span(frames, backtrace(frames, std::size(frames)))) {
    Dl_info object{};
    if (dladdr(frame, &object) == 0) continue;
    for (const char* library : {"libcuda.", "libcudnn", "libcublas", "libnvrtc"}) {
      if (std::strstr(object.dli_fname, library) != nullptr) return true;
    }
  }
  return false;
}

bool next_allocation_fails() {
  return allocation_count++ == failing_allocation && !is_inside_library();
}

}  // namespace

// Where tensors and files get their memory. LeakSanitizer watches for leaks of it.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved ones.
extern "C" [[gnu::visibility("default")]] int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = next_allocation_fails() ? nullptr : memalign(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}

void* operator new(size_t bytes) {
  void* memory = next_allocation_fails() ? nullptr : std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) throw std::bad_alloc();
  ++live_allocations;
  return memory;
}

// A sanitizer would otherwise bring its own, whose memory our operator delete may not free.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_allocations;
  std::free(memory);
}

void operator delete(void* memory, size_t) noexcept {
  operator delete(memory);
}

namespace ingot::test {
namespace {

/// Fails the allocations of `work` in turn: 300 of them, or all under stress. It must then throw `out_of_memory` or
/// succeed, and leak nothing.
void fail_each_allocation(const std::function<void()>& work) {
  work();
  const int64_t start = allocation_count;
  work();
  const int64_t count = allocation_count - start;
  ASSERT_GT(count, 0);
  const int64_t stride = count / rounds(300, INT_MAX) + 1;
  for (int64_t position = 0; position < count; position += stride) {
    const int64_t live = live_allocations;
    failing_allocation = allocation_count + position;
    try {
      work();
      failing_allocation = -1;
    } catch (const Error& error) {
      failing_allocation = -1;
      ASSERT_EQ(error.code(), Code::out_of_memory) << "allocation " << position << ": " << error.what();
    }
    ASSERT_LE(live_allocations, live) << "allocation " << position;
  }
}

TEST(Allocation, AWarmRunMakesNone) {
  Context context = build_quickly(example::tiny_transformer()).create_context({.threads = 1});
  std::vector<Tensor> ring;
  std::vector<TensorView> views;
  for (int slot = 0; slot < 8; ++slot) {
    views.push_back(TensorView::of(ring.emplace_back(example::tiny_image(slot).at("image"))));
  }
  const auto allocations_in_a_round = [&] {
    const int64_t before = allocation_count;
    for (const TensorView& view : views) {
      context.bind("image", view);
      context.enqueue();
    }
    context.wait();
    return allocation_count - before;
  };
  EXPECT_GT(allocations_in_a_round(), 0);
  for (int round = 0; round < 2; ++round) allocations_in_a_round();
  for (int round = 0; round < 10; ++round) EXPECT_EQ(allocations_in_a_round(), 0);
}

TEST(Allocation, ThoseOfTensorsAreAmongTheFailing) {
  const Shape shape = {1000};
  std::string causes;
  for (int position = 0; position < 8; ++position) {
    Shape copy = shape;
    failing_allocation = allocation_count + position;
    try {
      const Tensor tensor(DataType::float32, std::move(copy));
    } catch (const std::exception& error) {
      causes += error.what();
    }
    failing_allocation = -1;
  }
  EXPECT_THAT(causes, testing::HasSubstr("of host memory"));
}

TEST(Allocation, FailuresWhileReadingAndBuildingAreErrors) {
  const std::vector<std::byte> model = example::tiny_transformer().to_bytes();
  const BuildOptions options = quick_options();
  fail_each_allocation([&] { build(Network::from_bytes(model.data(), model.size()), options).to_bytes(); });
}

TEST(Allocation, FailuresWhileLoadingAndRunningAreErrors) {
  const std::vector<std::byte> file = build_quickly(example::tiny_transformer()).to_bytes();
  Tensor image = example::tiny_image(1).at("image");
  const TensorView view = TensorView::of(image);
  fail_each_allocation([&] {
    Context context = Engine::from_bytes(file.data(), file.size()).create_context({.threads = 1});
    context.bind("image", view);
    context.enqueue();
    context.wait();
  });
}

TEST(Allocation, AContextIsStillRightAfterAFailure) {
  const Engine engine = build_quickly(example::tiny_transformer());
  Tensor image = example::tiny_image(1).at("image");
  const Tensor want = engine.run({{"image", image}}).at("y");
  bool failed = true;
  for (int64_t position = 0; failed; position += rounds(7, 1)) {
    Tensor got(want.type(), want.shape());
    Context context = engine.create_context({.threads = 1});
    context.bind("image", TensorView::of(image));
    context.bind("y", TensorView::of(got));
    failing_allocation = allocation_count + position;
    try {
      context.enqueue();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    failed = allocation_count > std::exchange(failing_allocation, -1);
    context.enqueue();
    context.wait();
    ASSERT_TRUE(close_to(got, want)) << "allocation " << position;
  }
}

}  // namespace
}  // namespace ingot::test
