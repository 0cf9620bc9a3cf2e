#include "backends/cpu/threads/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <exception>
#include <new>
#include <utility>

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
    // Others may have done the work that this thread was woken for. It spins again, or it would miss the next too.
    while (!spin_until(is_ready)) {
      is_asleep_ = true;
      const Value seen = word;
      if (!is_ready(seen)) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, std::bit_cast<uint32_t>(seen), nullptr);
      is_asleep_ = false;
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

  /// Spinning is in vain if the other side needs this thread's core, or has nothing more for it. So after a few such
  /// waits in a row, only one in eight tries again.
  template <typename Predicate>
  bool spin_until(const Predicate& is_ready) {
    if (is_ready(word.load(std::memory_order_acquire))) return true;
    ++vain_waits_;
    if (vain_waits_ > 3 && vain_waits_ % 8 != 0) return false;
    const auto deadline = std::chrono::steady_clock::now() + longest_spin;
    for (int spins = 1; !is_ready(word.load(std::memory_order_acquire)); ++spins) {
      relax();
      if (spins % 16 == 0 && std::chrono::steady_clock::now() > deadline) return false;
    }
    vain_waits_ = 0;
    return true;
  }

  alignas(64) std::atomic<bool> is_asleep_ = false;
  alignas(64) uint64_t vain_waits_ = 0;
};

// The rounding mode, and whether subnormals are flushed. A worker takes the caller's, or a result would depend on which
// thread computed it.
#ifdef __x86_64__
uint64_t float_mode() {
  constexpr unsigned raised_flags = 0x3f;
  return __builtin_ia32_stmxcsr() & ~raised_flags;
}

void set_float_mode(uint64_t mode) {
  __builtin_ia32_ldmxcsr(mode);
}
#else
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void set_float_mode(uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode));
}
#endif

/// A new thread inherits this mask. The host's signals then go to the host's threads, which may be waiting for them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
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
    if (started_ < job.threads) start_workers(job.threads);
    job_ = job;
    float_mode_ = float_mode();
    unfinished_.word.store(job.threads * job.pieces_per_thread, std::memory_order_relaxed);
    const Pieces all = {0, static_cast<uint8_t>(job.pieces_per_thread), static_cast<uint16_t>(job.threads)};
    // A fence for each would be slow. Without one a worker may rarely sleep through a job, which does no harm.
    for (int thread = 0; thread < job.threads; ++thread) {
      workers_[thread].pieces.word.store(all, std::memory_order_release);
    }
    for (int thread = 1; thread < job.threads; ++thread) workers_[thread].pieces.notify();
    work(0, job.threads);
    unfinished_.wait_until([](int32_t count) { return count == 0; });
    if (!has_failed_.load(std::memory_order_relaxed)) return;
    has_failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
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
    const SignalsBlocked while_starting;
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
        run_piece(thread, owner * job_.pieces_per_thread + piece);
        ++done;
        seen = rest;
      }
      if (done > 0 && unfinished_.word.fetch_sub(done) == done) return unfinished_.notify();
    }
  }

  void run_piece(int thread, int piece) {
    if (float_mode() != float_mode_) set_float_mode(float_mode_);
    try {
      if (!has_failed_.load(std::memory_order_relaxed)) job_.run(job_.context, thread, piece);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  Job job_;
  uint64_t float_mode_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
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
