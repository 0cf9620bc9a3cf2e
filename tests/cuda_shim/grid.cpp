#include "cuda_shim/grid.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "cuda_shim/fibre.h"

namespace ingot::test {
namespace {

constexpr int max_idle_rounds = 1000;

struct Barrier {
  int members = 0;   // The threads that have not returned.
  int expected = 0;  // If not 0, it counts instead of the members.
  int arrived = 0;
  int generation = 0;

  void open_if_complete() {
    if (arrived == 0 || arrived < (expected != 0 ? expected : members)) return;
    arrived = 0;
    ++generation;
  }
};

// A warp or a warpgroup. Exchanges alternate between two tables, as a thread can be one ahead of the slowest reader.
struct Team {
  Barrier barrier;
  std::array<std::vector<std::max_align_t>, 2> tables;
};

struct Block {
  std::array<Barrier, 16> barriers;
  std::array<Team, 32> warps;
  std::array<Team, 8> warpgroups;
  std::unique_ptr<char, decltype(&std::free)> shared = {nullptr, std::free};
};

struct Thread {
  Fibre fibre;
  int rank = 0;
  int index = 0;
  bool has_returned = false;
  bool is_polling = false;
  const Barrier* waits_at = nullptr;
  int waits_for = 0;

  bool can_run() const { return !has_returned && (waits_at == nullptr || waits_at->generation != waits_for); }
};

class Scheduler {
 public:
  static Scheduler& instance() {
    static auto* const scheduler = new Scheduler;
    return *scheduler;
  }

  const shim::Runtime& runtime() const { return runtime_; }

  void run(const shim::Entry& entry, const GridLaunch& launch) {
    const std::lock_guard lock(mutex_);
    entry_ = &entry;
    launch_ = &launch;
    failure_.clear();
    has_awaited_ = false;
    const auto [x, y, z] = launch.blocks;
    runtime_.block_size = {static_cast<unsigned>(launch.threads), 1, 1};
    runtime_.grid_size = {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
    while (threads_.size() < launch.threads * launch.cluster) threads_.emplace_back();
    for (int rank = 0; rank < launch.cluster; ++rank) {
      void* memory = nullptr;
      ensure(posix_memalign(&memory, 1024, launch.shared_bytes) == 0, "there is room for shared memory");
      blocks_[rank].shared.reset(static_cast<char*>(memory));
      shared_[rank] = blocks_[rank].shared.get();
    }

    const int64_t across = (x - launch.first_block) / launch.cluster;
    const int64_t clusters = across * y * z;
    for (int64_t turn = 0; turn < clusters; ++turn) {
      const int64_t cluster = turn % 2 == 0 ? turn / 2 : clusters - 1 - turn / 2;
      first_block_ = {static_cast<unsigned>(launch.first_block + cluster % across * launch.cluster),
                      static_cast<unsigned>(cluster / across % y), static_cast<unsigned>(cluster / across / y)};
      start_cluster();
      finish_cluster(turn % 2 == 1);
    }
    if (!has_awaited_) fail(Code::internal, "the kernel never awaits the previous one");
  }

 private:
  Scheduler() {
    runtime_.shared = shared_.data();
    runtime_.exchange = [](int threads, const void* mine, int bytes) {
      return instance().exchange(threads, mine, bytes);
    };
    runtime_.barrier = [](int id, int threads, bool waits) {
      Barrier& barrier = instance().block().barriers.at(id);
      barrier.expected = threads;
      instance().arrive(barrier, waits);
    };
    runtime_.cluster_barrier = [] { instance().arrive(instance().cluster_barrier_, true); };
    runtime_.yield = [] {
      instance().current_->is_polling = true;
      instance().current_->fibre.pause();
    };
    runtime_.await_previous_kernel = [] {
      Scheduler& self = instance();
      if (!std::exchange(self.has_awaited_, true) && self.launch_->on_await) self.launch_->on_await();
    };
    runtime_.fail = [](const char* message) {
      instance().failure_ = message;
      instance().current_->fibre.pause();
    };
    runtime_.float_from_half = [](uint16_t bits) { return static_cast<float>(std::bit_cast<Half>(bits)); };
    runtime_.half_from_float = [](float value) { return Half(value).bits; };
  }

  Block& block() { return blocks_[current_->rank]; }

  std::array<Barrier*, 4> barriers_of(const Thread& thread) {
    Block& home = blocks_[thread.rank];
    return {&cluster_barrier_, home.barriers.data(), &home.warps[thread.index / 32].barrier,
            &home.warpgroups[thread.index / 128].barrier};
  }

  void start_cluster() {
    cluster_barrier_ = {};
    for (int rank = 0; rank < launch_->cluster; ++rank) {
      blocks_[rank].barriers = {};
      for (Team& warp : blocks_[rank].warps) warp.barrier = {};
      for (Team& warpgroup : blocks_[rank].warpgroups) warpgroup.barrier = {};
      std::memset(shared_[rank], static_cast<int>(launch_->shared_fill), launch_->shared_bytes);
    }
    for (int number = 0; number < launch_->threads * launch_->cluster; ++number) {
      Thread& thread = threads_[number];
      thread.rank = number / launch_->threads;
      thread.index = number % launch_->threads;
      thread.has_returned = thread.is_polling = false;
      thread.waits_at = nullptr;
      thread.fibre.start([] { instance().run_thread(); });
      for (Barrier* barrier : barriers_of(thread)) ++barrier->members;
    }
  }

  void run_thread() {
    entry_->call(launch_->arguments);
    current_->has_returned = true;
    for (Barrier* barrier : barriers_of(*current_)) {
      --barrier->members;
      barrier->open_if_complete();
    }
  }

  void finish_cluster(bool backwards) {
    const int threads = launch_->threads * launch_->cluster;
    const int warps = (threads + 31) / 32;
    for (int idle_rounds = 0; cluster_barrier_.members > 0; ++idle_rounds) {
      if (idle_rounds == max_idle_rounds) fail(Code::internal, "the threads of a block wait for each other for ever");
      for (int turn = 0; turn < warps; ++turn) {
        const int first = (backwards ? warps - 1 - turn : turn) * 32;
        while (advance(first, std::min(first + 32, threads))) idle_rounds = 0;
      }
    }
  }

  // Gives each thread of a range one turn. Returns whether any did more than poll.
  bool advance(int first, int end) {
    bool made_progress = false;
    for (int number = first; number < end; ++number) {
      Thread& thread = threads_[number];
      if (!thread.can_run()) continue;
      const bool was_polling = std::exchange(thread.is_polling, false);
      thread.waits_at = nullptr;
      current_ = &thread;
      runtime_.thread_index = {static_cast<unsigned>(thread.index), 0, 0};
      runtime_.block_index = {first_block_.x + thread.rank, first_block_.y, first_block_.z};
      runtime_.cluster_rank = thread.rank;
      thread.fibre.resume();
      if (!failure_.empty()) fail(Code::internal, "the kernel failed: {}", failure_);
      made_progress |= !was_polling || !thread.is_polling;
    }
    return made_progress;
  }

  void arrive(Barrier& barrier, bool waits) {
    const int generation = barrier.generation;
    ++barrier.arrived;
    barrier.open_if_complete();
    if (!waits || barrier.generation != generation) return;
    current_->waits_at = &barrier;
    current_->waits_for = generation;
    current_->fibre.pause();
  }

  const void* exchange(int threads, const void* mine, int bytes) {
    const int index = current_->index;
    Team& team = threads == 32 ? block().warps[index / 32] : block().warpgroups[index / 128];
    auto& table = team.tables[team.barrier.generation % 2];
    if (team.barrier.arrived == 0) {
      table.resize(std::max(table.size(), threads * bytes / sizeof(std::max_align_t) + 1));
      std::memset(table.data(), 0xff, threads * bytes);
    }
    std::memcpy(reinterpret_cast<char*>(table.data()) + index % threads * bytes, mine, bytes);
    arrive(team.barrier, true);
    return table.data();
  }

  std::mutex mutex_;
  shim::Runtime runtime_;
  std::deque<Thread> threads_;
  std::array<Block, 8> blocks_;
  std::array<char*, 8> shared_ = {};
  Barrier cluster_barrier_;
  const shim::Entry* entry_ = nullptr;
  const GridLaunch* launch_ = nullptr;
  shim::Dim3 first_block_;
  Thread* current_ = nullptr;
  bool has_awaited_ = false;
  std::string failure_;
};

}  // namespace

const shim::Runtime& kernel_runtime() {
  return Scheduler::instance().runtime();
}

void run_grid(const shim::Entry& entry, const GridLaunch& launch) {
  const auto [x, y, z] = launch.blocks;
  ensure(x > 0 && x <= INT32_MAX && y > 0 && y <= 65535 && z > 0 && z <= 65535, "the grid is within CUDA's limits");
  ensure(launch.threads > 0 && launch.threads <= 1024, "a block has 1 to 1024 threads");
  ensure(launch.shared_bytes >= 0 && launch.shared_bytes <= 227 << 10, "a block's shared memory fits");
  ensure(launch.cluster > 0 && launch.cluster <= 8 && x % launch.cluster == 0, "clusters of up to 8 tile the grid");
  Scheduler::instance().run(entry, launch);
}

}  // namespace ingot::test
