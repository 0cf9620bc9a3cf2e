#pragma once

// Emulates the instructions in kernels/warp_ops.cuh, after the PTX manual.

namespace shim {

/// A thread's `cp.async` copies land only when it waits for them; until then their destinations hold NaN.
struct PendingCopies {
  struct Copy {
    char* to;
    char bytes[16];
    unsigned group;
  };
  Copy copies[256];
  unsigned started, landed, groups;
};

inline PendingCopies& pending_copies() {
  static PendingCopies table[2][1024];
  if (cluster_rank() > 1) fail("only the first two blocks of a cluster can start copies");
  return table[cluster_rank()][threadIdx.x];
}

inline char* aligned_shared(unsigned address, unsigned alignment, int rank = cluster_rank()) {
  if (address % alignment != 0) fail("a shared address is misaligned");
  return shared_pointer(address, rank);
}

/// Element `i` of a word, in the accumulator's type.
template <typename T, typename Accumulator>
Accumulator element_in(u32 word, int i) {
  return widen(bit_cast<T>(Unsigned<T>(word >> 8 * sizeof(T) * i)));
}

/// B's element type where A's is `T`.
template <typename T>
using ElementB = Choose<is_same<T, u8>, i8, T>;

struct Row {
  u16 elements[8];
};

}  // namespace shim

template <bool reused = false>
void cp_async(u32 to, const void* from, bool valid) {
  shim::PendingCopies& pending = shim::pending_copies();
  if (pending.started - pending.landed == 256) shim::fail("too many copies are pending");
  if (valid && reinterpret_cast<u64>(from) % 16 != 0) shim::fail("the source of a copy is misaligned");
  auto& copy = pending.copies[pending.started++ % 256];
  copy = {shim::aligned_shared(to, 16), {}, pending.groups};
  if (valid) memcpy(copy.bytes, from, 16);
  __builtin_memset(copy.to, 0xff, 16);
}

inline void cp_async_commit() {
  ++shim::pending_copies().groups;
}

template <int still_pending>
void cp_async_wait() {
  shim::PendingCopies& pending = shim::pending_copies();
  for (; pending.landed != pending.started; ++pending.landed) {
    const auto& copy = pending.copies[pending.landed % 256];
    if (pending.groups - copy.group <= still_pending) break;
    memcpy(copy.to, copy.bytes, 16);
  }
}

template <bool transposed = false>
Fragment ldmatrix(u32 row) {
  __syncwarp();
  const shim::Row* rows = shim::exchange<32>(*reinterpret_cast<const shim::Row*>(shim::aligned_shared(row, 16)));
  const int y = shim::lane() / 4, x = shim::lane() % 4 * 2;
  Fragment fragment;
  for (int i = 0; i < 4; ++i, rows += 8) {
    fragment.lanes[i] = transposed ? rows[x].elements[y] | u32(rows[x + 1].elements[y]) << 16
                                   : rows[y].elements[x] | u32(rows[y].elements[x + 1]) << 16;
  }
  return fragment;
}

template <typename T, bool may_round = false, typename Accumulator>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void mma(Accumulator (&acc)[4], const Fragment& a,
                                                                        u32 b0, u32 b1) {
  constexpr int per_word = 4 / sizeof(T);
  struct Share {
    Accumulator a[4][per_word], b[2][per_word];
  } mine;
  for (int i = 0; i < per_word; ++i) {
    for (int word = 0; word < 4; ++word) mine.a[word][i] = shim::element_in<T, Accumulator>(a.lanes[word], i);
    mine.b[0][i] = shim::element_in<shim::ElementB<T>, Accumulator>(b0, i);
    mine.b[1][i] = shim::element_in<shim::ElementB<T>, Accumulator>(b1, i);
  }
  const Share* lanes = shim::exchange<32>(mine);
  const int lane = shim::lane();
  for (int i = 0; i < 4; ++i) {
    const Share* row = lanes + lane / 4 * 4;
    const Share* column = lanes + (lane % 4 * 2 + i % 2) * 4;
    for (int k = 0; k < 8 * per_word; ++k) {
      const int word = k / per_word;
      acc[i] += row[word % 4].a[word / 4 * 2 + i / 2][k % per_word] * column[word % 4].b[word / 4][k % per_word];
    }
  }
}
