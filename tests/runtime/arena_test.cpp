#include "runtime/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace ingot {
namespace {

void expect_no_overlap(const std::vector<Lifetime>& buffers, const ArenaLayout& layout) {
  for (size_t a = 0; a < buffers.size(); ++a) {
    ASSERT_EQ(layout.offsets[a] % 256, 0);
    ASSERT_LE(layout.offsets[a] + buffers[a].bytes, layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      const bool meet = buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
      const bool overlap = layout.offsets[a] < layout.offsets[b] + buffers[b].bytes &&
                           layout.offsets[b] < layout.offsets[a] + buffers[a].bytes;
      ASSERT_FALSE(meet && overlap) << a << " and " << b;
    }
  }
}

TEST(Arena, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain;
  for (int step = 0; step < 10; ++step) chain.push_back({step, step + 1, 1024});
  const ArenaLayout layout = lay_out_arena(chain);
  EXPECT_EQ(layout.bytes, 2048);
  EXPECT_EQ(layout.peak_live_bytes, 2048);
}

TEST(Arena, NetworkLikeLifetimesStayNearTheLiveSet) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<Lifetime> buffers;
    for (int step = 0; step < 120; ++step) {
      const int reach = random() % 8 == 0 ? random() % 40 : random() % 3;  // Now and then, a skip connection.
      buffers.push_back({step, step + 1 + reach, (1 + random() % 4) * (size_t{1} << (20 - step / 30)) + random() % 99});
    }
    const ArenaLayout layout = lay_out_arena(buffers);
    expect_no_overlap(buffers, layout);
    EXPECT_GE(layout.bytes, layout.peak_live_bytes);
    EXPECT_LE(layout.bytes, layout.peak_live_bytes * 1.2) << "seed " << seed;
  }
}

TEST(Arena, StillReusesMemoryWhereThousandsLiveAtOnce) {
  std::vector<Lifetime> buffers;
  for (int step = 0; step < 1600; ++step) {
    buffers.push_back({step, 1600, 256});
    buffers.push_back({step, step + 1, 1 << 20});
  }
  const ArenaLayout layout = lay_out_arena(buffers);
  expect_no_overlap(buffers, layout);
  EXPECT_LE(layout.bytes, layout.peak_live_bytes * 1.5);
}

}  // namespace
}  // namespace ingot
