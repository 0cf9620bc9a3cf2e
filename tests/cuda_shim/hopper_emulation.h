#pragma once

// Emulates the instructions in kernels/hopper/hopper_ops.cuh, after the PTX manual. TMA copies complete at once.

namespace shim {

struct Mbarrier {
  int bytes;
  u8 pending, arrivals, phase;
  u8 mark;  ///< Set by `mbarrier_init`, to a value that fresh shared memory does not hold.
};

inline Mbarrier& barrier_at(u32 address, int rank = cluster_rank()) {
  auto& barrier = *reinterpret_cast<Mbarrier*>(aligned_shared(address, 8, rank));
  if (barrier.mark != 0x5a) fail("an mbarrier is used before it is initialised, or was overwritten");
  return barrier;
}

inline void count_on(Mbarrier& barrier, int arrivals, int bytes) {
  if (barrier.pending < arrivals) fail("an mbarrier has too many arrivals");
  barrier.pending -= arrivals;
  barrier.bytes += bytes;
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.arrivals;
  barrier.phase ^= 1;
}

/// XORs the index of a 16-byte vector with the address's bits from 7 up.
inline u32 swizzle(u32 address, int swizzle_bytes) {
  const u32 vector = address / 16 % 8, line = address / 128 % (swizzle_bytes / 16);
  return address - vector * 16 + (vector ^ line) * 16;
}

/// Moves one row of a box, whose first element has these coordinates.
inline void move_row(const TensorMap& map, const int* at, u32 box, int row, int rank, bool is_store) {
  if (map.box[0] * 2 != map.swizzle_bytes) fail("the rows of a box are not as long as its swizzle");
  if (box % (map.swizzle_bytes * 8) != 0) fail("a box is misaligned");
  bool is_inside = true;
  const int first = at[0] * (map.counts_floats ? 2 : 1);
  i64 offset = 0;
  for (int axis = 1; axis < map.rank; ++axis) {
    is_inside = is_inside && u32(at[axis]) < map.shape[axis];
    offset += at[axis] * map.byte_strides[axis];
  }
  for (int x = 0; x < map.box[0]; x += 8) {
    char* in_shared = shared_pointer(swizzle(box + (row * map.box[0] + x) * 2, map.swizzle_bytes), rank);
    char* in_global = const_cast<char*>(map.address) + offset + (first + x) * 2;
    const int bytes = is_inside ? 2 * most(0, least(8, int(map.shape[0]) - first - x)) : 0;
    if (!is_store) __builtin_memset(in_shared, 0, 16);
    if (bytes > 0) is_store ? memcpy(in_global, in_shared, bytes) : memcpy(in_shared, in_global, bytes);
  }
}

/// Returns the box's bytes.
template <int axes>
int move_box(const TensorMap& map, u32 box, const int (&first)[axes], int rank, bool is_store) {
  if (map.rank != axes || map.is_im2col) fail("the tensor map is not a tiled map of that rank");
  int rows = 1;
  for (int axis = 1; axis < axes; ++axis) {
    if (map.box[axis] > 256) fail("a box is too large");
    rows *= map.box[axis];
  }
  for (int row = 0; row < rows; ++row) {
    int at[axes] = {first[0]};
    for (int axis = 1, rest = row; axis < axes; rest /= map.box[axis++]) at[axis] = first[axis] + rest % map.box[axis];
    move_row(map, at, box, row, rank, is_store);
  }
  return 2 * map.box[0] * rows;
}

template <int axes>
void tma_load_into(int rank, u32 to, const TensorMap& map, u32 barrier, const int (&at)[axes]) {
  count_on(barrier_at(barrier, rank), 0, -move_box(map, to, at, rank, false));
}

}  // namespace shim

inline void mbarrier_init(u32 barrier, int arrivals) {
  *reinterpret_cast<shim::Mbarrier*>(shim::aligned_shared(barrier, 8)) = {0, u8(arrivals), u8(arrivals), 0, 0x5a};
}
inline void fence_mbarrier_init() {}
inline void mbarrier_arrive_remote(u32 barrier, int rank) {
  shim::count_on(shim::barrier_at(barrier, rank), 1, 0);
}
inline void mbarrier_arrive(u32 barrier) {
  mbarrier_arrive_remote(barrier, shim::cluster_rank());
}
inline void mbarrier_arrive_expect_tx(u32 barrier, int bytes) {
  shim::count_on(shim::barrier_at(barrier), 1, bytes);
}
inline void mbarrier_wait(u32 barrier, int parity) {
  while (shim::barrier_at(barrier).phase == parity) shim::yield();
}

inline void named_barrier_sync(int id, int threads) {
  shim::barrier_sync(id, threads);
}
inline void named_barrier_arrive(int id, int threads) {
  shim::barrier_arrive(id, threads);
}
inline void cluster_sync() {
  shim::cluster_sync();
}
inline void store_async_remote(u32 to, const Vector<float, 4>& values, u32 barrier, int rank) {
  memcpy(shim::aligned_shared(to, 16, rank), &values, 16);
  shim::count_on(shim::barrier_at(barrier, rank), 0, -16);
}

inline void prefetch_tensor_map(const TensorMap*) {}
template <int axes>
void tma_prefetch(const TensorMap*, const int (&)[axes]) {}
template <int axes>
void tma_load(u32 to, const TensorMap* map, u32 barrier, const int (&at)[axes]) {
  shim::tma_load_into(shim::cluster_rank(), to, *map, barrier, at);
}
template <int axes>
void tma_load_multicast(u32 to, const TensorMap* map, u32 barrier, const int (&at)[axes], int blocks) {
  for (int rank = 0; rank < blocks; ++rank) shim::tma_load_into(rank, to, *map, barrier, at);
}

template <int axes>
void tma_load_im2col(u32 to, const TensorMap* map, u32 barrier, const int (&first)[axes + 2], const int (&tap)[axes]) {
  if (map->rank != axes + 2 || !map->is_im2col) shim::fail("the tensor map is not an im2col map of that rank");
  const auto last = [&](int axis) { return int(map->shape[axis + 1]) - 1 + map->upper_corner[axis]; };
  int corner[axes + 2];
  memcpy(corner, first, sizeof(corner));
  for (int row = 0; row < map->box[1]; ++row) {
    int at[axes + 2];
    memcpy(at, corner, sizeof(at));
    for (int axis = 0; axis < axes; ++axis) {
      if (at[axis + 1] < map->lower_corner[axis] || at[axis + 1] > last(axis))
        shim::fail("a window lies outside the map's corners");
      at[axis + 1] += tap[axis];
    }
    shim::move_row(*map, at, to, row, shim::cluster_rank(), false);
    int axis = 0;
    for (; axis < axes && (corner[axis + 1] += map->steps[axis + 1]) > last(axis); ++axis)
      corner[axis + 1] = map->lower_corner[axis];
    if (axis == axes) ++corner[axes + 1];
  }
  shim::count_on(shim::barrier_at(barrier), 0, -2 * map->box[0] * map->box[1]);
}

inline void tma_store(const TensorMap* map, u32 from, int x, int y, int z) {
  shim::move_box(*map, from, {x, y, z}, shim::cluster_rank(), true);
}
template <int pending>
void tma_store_wait() {}
inline void fence_proxy_async() {}

inline void stmatrix(u32 row, const Fragment& fragment) {
  const Fragment* lanes = shim::exchange<32>(fragment);
  u32* words = reinterpret_cast<u32*>(shim::aligned_shared(row, 16));
  for (int i = 0; i < 4; ++i) words[i] = lanes[shim::lane() % 8 * 4 + i][shim::lane() / 8];
}

inline bool elect_one() {
  __syncwarp();
  return shim::lane() == 0;
}

template <int count>
void warpgroup_reg_dealloc() {}
template <int count>
void warpgroup_reg_alloc() {}
