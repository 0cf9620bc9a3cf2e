#include "backends/cpu/threads/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <new>

namespace ingot::cpu {
namespace {

/// Steps follow each other within microseconds, and waking a thread takes tens of them. A longer wait suggests that
/// the other side has been preempted, and then sleeping saves this thread's share of its core.
constexpr std::chrono::microseconds longest_spin(200);

/// A word that one thread waits on. `std::atomic::wait` would first yield, which forfeits a time slice on a busy core.
template <typename Value>
class Futex {
 public:
  alignas(64) std::atomic<Value> word = Value();

  template <typename Predicate>
  void wait_until(const Predicate& is_ready) {
    const auto deadline = std::chrono::steady_clock::now() + longest_spin;
    for (int spins = 1; !is_ready(word.load(std::memory_order_acquire)); ++spins) {
      relax();
      if (spins % 16 == 0 && std::chrono::steady_clock::now() > deadline) return sleep_until(is_ready);
    }
  }

  /// Sure to wake the waiter if the word was changed with sequential consistency.
  void notify() {
    if (is_asleep_ && is_asleep_.exchange(false)) syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  template <typename Predicate>
  void sleep_until(const Predicate& is_ready) {
    for (;;) {
      is_asleep_ = true;
      const Value seen = word;
      if (is_ready(seen)) break;
      syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, std::bit_cast<uint32_t>(seen), nullptr);
    }
    is_asleep_ = false;
  }

  alignas(64) std::atomic<bool> is_asleep_ = false;
};

/// The pieces of one thread that nobody has begun.
struct alignas(4) Pieces {
  uint8_t begin = 0;
  uint8_t end = 0;
  uint16_t threads = 1;  ///< Of the job, so that a late worker takes nothing from a smaller team. 0 ends the worker.
};

class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() {
    for (int thread = 1; thread < started_; ++thread) {
      workers_[thread].pieces.word = {.threads = 0};
      workers_[thread].pieces.notify();
    }
    for (int thread = 1; thread < started_; ++thread) pthread_join(workers_[thread].handle, nullptr);
  }

  void run(const Job& job) {
    start_workers(job.threads);
    job_ = job;
    unfinished_.word.store(job.threads * job.pieces_per_thread, std::memory_order_relaxed);
    const Pieces all = {0, static_cast<uint8_t>(job.pieces_per_thread), static_cast<uint16_t>(job.threads)};
    // A fence for each would be slow. Without one a worker may rarely sleep through a job, which does no harm.
    for (int thread = 0; thread < job.threads; ++thread) {
      workers_[thread].pieces.word.store(all, std::memory_order_release);
    }
    for (int thread = 1; thread < job.threads; ++thread) workers_[thread].pieces.notify();
    work(0, job.threads);
    unfinished_.wait_until([](int32_t count) { return count == 0; });
  }

 private:
  struct Worker {
    Futex<Pieces> pieces;
    ThreadPool* pool = nullptr;
    pthread_t handle = {};
  };

  void start_workers(int threads) {
    const auto serve = [](void* argument) -> void* {
      auto* worker = static_cast<Worker*>(argument);
      worker->pool->serve(static_cast<int>(worker - worker->pool->workers_.data()));
      return nullptr;
    };
    for (; started_ < threads; ++started_) {
      Worker& worker = workers_[started_];
      worker.pool = this;
      if (pthread_create(&worker.handle, nullptr, serve, &worker) != 0) return;
      pthread_setname_np(worker.handle, "ingot-cpu");
    }
  }

  void serve(int thread) {
    Futex<Pieces>& own = workers_[thread].pieces;
    for (;;) {
      own.wait_until([](Pieces pieces) { return pieces.begin < pieces.end || pieces.threads == 0; });
      const int threads = own.word.load().threads;
      if (threads == 0) return;
      work(thread, threads);
    }
  }

  /// Takes the thread's own pieces from the front, and then the others' from the back.
  void work(int thread, int threads) {
    for (int distance = 0; distance < threads; ++distance) {
      const int owner = (thread + distance) % threads;
      std::atomic<Pieces>& word = workers_[owner].pieces.word;
      int32_t done = 0;
      for (Pieces seen = word.load(std::memory_order_relaxed); seen.begin < seen.end && thread < seen.threads;) {
        Pieces rest = seen;
        const int piece = owner == thread ? rest.begin++ : --rest.end;
        if (!word.compare_exchange_weak(seen, rest)) continue;
        // The job cannot end while this piece is unfinished.
        job_.run(job_.context, thread, owner * job_.pieces_per_thread + piece);
        ++done;
        seen = rest;
      }
      if (done > 0 && unfinished_.word.fetch_sub(done) == done) return unfinished_.notify();
    }
  }

  Job job_;
  int started_ = 1;
  Futex<int32_t> unfinished_;
  std::array<Worker, most_threads> workers_;
};

/// Null if there is no memory for one. A `thread_local` object would be gone before the destructors of the program's
/// globals, which may still run an engine.
ThreadPool* pool_of_this_thread() {
  static pthread_key_t key;
  static const bool has_key =
      pthread_key_create(&key, [](void* pool) { delete static_cast<ThreadPool*>(pool); }) == 0 &&
      // A child process has none of the workers.
      pthread_atfork(nullptr, nullptr, [] { pthread_setspecific(key, nullptr); }) == 0;
  if (!has_key) return nullptr;
  if (void* known = pthread_getspecific(key)) return static_cast<ThreadPool*>(known);
  auto* pool = new (std::nothrow) ThreadPool;
  if (pthread_setspecific(key, pool) == 0) return pool;
  delete pool;
  return nullptr;
}

}  // namespace

void run_on_pool(const Job& job) {
  if (ThreadPool* pool = pool_of_this_thread()) return pool->run(job);
  for (int piece = 0; piece < job.threads * job.pieces_per_thread; ++piece) job.run(job.context, 0, piece);
}

}  // namespace ingot::cpu
