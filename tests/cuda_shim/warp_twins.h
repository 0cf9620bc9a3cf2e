#pragma once

// Host twins of the instructions in kernels/warp_ops.cuh, after the PTX manual.

namespace shim {

/// A thread's copies land only when it waits for them, and their places hold NaN until then.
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

/// Element `i` of a word, as a term of a sum.
template <typename T, typename Sum>
Sum term_in(u32 word, int i) {
  return widen(bit_cast<T>(Unsigned<T>(word >> 8 * sizeof(T) * i)));
}

/// What the right factor holds where the left holds `T`.
template <typename T>
using RightOf = Choose<is_same<T, u8>, i8, T>;

struct Row {
  u16 elements[8];
};

}  // namespace shim

template <bool reused = false>
void copy_async(u32 to, const void* from, bool valid) {
  shim::PendingCopies& pending = shim::pending_copies();
  if (pending.started - pending.landed == 256) shim::fail("too many copies are pending");
  if (valid && reinterpret_cast<u64>(from) % 16 != 0) shim::fail("the source of a copy is misaligned");
  auto& copy = pending.copies[pending.started++ % 256];
  copy = {shim::aligned_shared(to, 16), {}, pending.groups};
  if (valid) memcpy(copy.bytes, from, 16);
  __builtin_memset(copy.to, 0xff, 16);
}

inline void commit_copies() {
  ++shim::pending_copies().groups;
}

template <int still_pending>
void await_copies() {
  shim::PendingCopies& pending = shim::pending_copies();
  for (; pending.landed != pending.started; ++pending.landed) {
    const auto& copy = pending.copies[pending.landed % 256];
    if (pending.groups - copy.group <= still_pending) break;
    memcpy(copy.to, copy.bytes, 16);
  }
}

template <bool transposed = false>
Fragment load_fragment(u32 row) {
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

template <typename T, typename Sum>
__attribute__((no_sanitize("address", "alignment", "bounds"))) void mma(Sum (&sums)[4], const Fragment& a, u32 b0,
                                                                        u32 b1) {
  constexpr int each = 4 / sizeof(T);
  struct Share {
    Sum a[4][each], b[2][each];
  } mine;
  for (int i = 0; i < each; ++i) {
    for (int word = 0; word < 4; ++word) mine.a[word][i] = shim::term_in<T, Sum>(a.lanes[word], i);
    mine.b[0][i] = shim::term_in<shim::RightOf<T>, Sum>(b0, i);
    mine.b[1][i] = shim::term_in<shim::RightOf<T>, Sum>(b1, i);
  }
  const Share* lanes = shim::exchange<32>(mine);
  const int lane = shim::lane();
  for (int i = 0; i < 4; ++i) {
    const Share* row = lanes + lane / 4 * 4;
    const Share* column = lanes + (lane % 4 * 2 + i % 2) * 4;
    for (int k = 0; k < 8 * each; ++k) {
      const int word = k / each;
      sums[i] += row[word % 4].a[word / 4 * 2 + i / 2][k % each] * column[word % 4].b[word / 4][k % each];
    }
  }
}
