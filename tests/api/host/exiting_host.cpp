// Ends in the way that its argument names, always with status 42 unless Ingot gets in the way.

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "leftovers.h"

namespace {

constexpr int own_status = 42;
constexpr int wrong_status = 1;

example::Leftovers leftovers;
std::atomic<int> started_threads = 0;
std::atomic<int> begun_rounds = 0;

ingot::Engine build_tiny() {
  return ingot::build(example::tiny_transformer(), example::quick_options());
}

/// Lets threads do `work` for ever, catching nothing, and exits in the middle of it.
template <typename Work>
[[noreturn]] void exit_during(const Work& work, int delay_us) {
  constexpr int threads = 3;
  for (int thread = 0; thread < threads; ++thread) {
    std::thread([work] {
      ++started_threads;
      for (;;) work(begun_rounds++);
    }).detach();
  }
  while (started_threads < threads) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(delay_us));
  std::exit(own_status);
}

/// Gives other threads time to trip over whatever the exit has destroyed. Each may only begin the round that stops it.
void linger() {
  const int before = begun_rounds;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (begun_rounds > before + started_threads) std::_Exit(wrong_status);
}

/// As libraries do when they start, a call in flight registers an exit handler, which must not run during that call.
[[noreturn]] void exit_while_a_library_starts() {
  static std::atomic<bool> is_in_use = false;
  std::thread([] {
    ingot::BuildOptions options = example::quick_options();
    options.progress = [](const ingot::Progress&) {
      std::atexit([] {
        if (is_in_use) std::_Exit(wrong_status);
      });
      is_in_use = true;
      ++started_threads;
      linger();
      is_in_use = false;
      return false;
    };
    try {
      ingot::build(example::dense_layer(), options);
    } catch (const ingot::Error&) {  // NOLINT(bugprone-empty-catch): it was cancelled.
    }
  }).detach();
  while (started_threads == 0) std::this_thread::yield();
  std::exit(own_status);
}

}  // namespace

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  if (count != 3) return wrong_status;
  const std::string way = words[1];
  const int delay_us = std::atoi(words[2]);
  // Handlers run in reverse order, so those registered here follow every library's.
  std::atexit(linger);
  if (way == "atexit") std::atexit([] { leftovers.release(); });

  if (way == "running")
    exit_during([engine = build_tiny()](int round) { engine.run(example::tiny_image(round)); }, delay_us);
  if (way == "building") exit_during([](int round) { build_tiny().run(example::tiny_image(round)); }, delay_us);
  if (way == "tuning") {
    exit_during([](int) { ingot::build(example::tiny_transformer(), example::tuning_options()); }, 3 * delay_us);
  }
  if (way == "running_off_main") {
    const auto run = [engine = build_tiny()](int round) { engine.run(example::tiny_image(round)); };
    run(0);
    std::thread([&] { exit_during(run, delay_us); }).join();
  }
  if (way == "late_library") exit_while_a_library_starts();
  if (way == "main_thread_ended") {
    leftovers.fill();
    std::thread([] {
      linger();
      leftovers.run();
      std::exit(own_status);
    }).detach();
    pthread_exit(nullptr);
  }
  if (way == "callback") {
    ingot::BuildOptions options = example::quick_options();
    options.progress = [](const ingot::Progress&) -> bool { std::exit(own_status); };
    ingot::build(example::tiny_transformer(), options);
    return wrong_status;
  }
  leftovers.fill();
  return own_status;
}
