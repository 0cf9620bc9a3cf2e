#pragma once

#include "runtime/lru.h"
#include "runtime/session.h"

namespace ingot {

/// Where a program's buffers lie, and how large they are. Scratch buffers are not in it.
struct Placement {
  std::vector<void*> addresses;
  std::vector<size_t> bytes;
};

/// Runs one segment, caching its launches by sizes and its captured graphs by sizes and addresses.
class SegmentRunner {
 public:
  SegmentRunner(const LoadedProgram& loaded, const Segment& segment);

  /// Tests the checks and readies the launches for the session's sizes. Returns the size of each buffer in
  /// `Segment::first_used`.
  std::span<const size_t> prepare(Session& session);
  /// Runs what was last prepared.
  void run(Session& session, const Placement& placement);

  ArenaLayout lay_out(const Sizes& sizes) const;

 private:
  struct Prepared;
  /// Consecutive launches, by their positions.
  struct LaunchRange {
    size_t begin = 0;
    size_t end = 0;
  };
  /// One combination of sizes and addresses.
  struct GraphCacheEntry {
    std::shared_ptr<Prepared> prepared;                                // Outlives the graphs of its launches.
    std::vector<std::unique_ptr<CapturedGraph>> captured_graphs = {};  // By capturable range; null until captured.
    uint64_t runs = 0;
  };

  std::shared_ptr<Launch> launch_for(Session& session, int position, const Prepared& so_far) const;
  std::shared_ptr<Prepared> make_launches(Session& session) const;
  GraphCacheEntry& find_cache_entry(Session& session, const Placement& placement);
  void capture_missing(Session& session, const Placement& placement, GraphCacheEntry& cached);
  void launch_each(Session& session, const Placement& placement, LaunchRange launches);

  const LoadedProgram& loaded_;
  const Segment& segment_;
  Lru<std::shared_ptr<Prepared>> by_sizes_;
  Lru<GraphCacheEntry> by_addresses_;
  std::shared_ptr<Prepared> current_;
  std::byte* arena_ = nullptr;
  std::byte* workspace_ = nullptr;
  // Members, so that a warm run allocates nothing.
  std::vector<int64_t> key_;
  std::vector<void*> pointers_;
};

}  // namespace ingot
