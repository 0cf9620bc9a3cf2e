#pragma once

#include "chunk_epilogue.cuh"
#include "stage_ring.cuh"
#include "wgmma_pipeline.cuh"

// Up to three GEMMs over the same rows, whose time alone would go to moving the wide tensor between them: `side`, whose
// result is the residual of `main`, whose result is the A of `next`. That is the end of one bottleneck block and the
// start of the following one, or an MLP.
//
// A tile of rows of A stays in shared memory while the block goes along `main`'s columns. A stage of the ring has all
// that one chunk of 128 bytes of those needs: the weights of each layer, and a slot. TMA loads any residual into the
// slot, the results replace it, and from there they are stored, and multiplied as one K tile of `next`. Each consumer
// warpgroup has 64 of the rows, and runs its epilogues while the others multiply.

/// One of the GEMMs. Its operands lie at the offsets `L::..._at`.
template <typename L>
struct ChainedLayer {
  using T = typename L::Element;
  using Accumulators = AccumulatorOf<T>[L::tile_n / 2];
  static constexpr int k_bytes = L::tile_k * sizeof(T), k_tiles = (L::channels + L::tile_k - 1) / L::tile_k;
  static constexpr int a_tile_bytes = L::tile_m * k_bytes, b_tile_bytes = L::tile_n * k_bytes;
  static constexpr int row_bytes = L::chunk_n * sizeof(typename L::Result);
  static constexpr int chunks = (L::n + L::chunk_n - 1) / L::chunk_n;

  const L& p;
  const int warp;
  ChunkEpilogue<L, chunks * L::chunk_n> epilogue = {p, shared_address(dynamic_shared()) + L::column_params_at};

  INGOT_DEVICE int a_bytes() const { return k_tiles * p.box_rows * k_bytes; }
  INGOT_DEVICE int residual_bytes() const { return L::loads_residual ? p.box_rows * row_bytes : 0; }

  INGOT_DEVICE void load_a(u32 stage, u32 barrier, int row) const {
#pragma unroll
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
      load_a_tile(p, stage + L::a_at + k_tile * a_tile_bytes, barrier, {0, row, 0}, k_tile);
    }
  }

  INGOT_DEVICE void load_b(u32 stage, u32 barrier, int column, int first_k_tile, int count) const {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      tma_load(stage + L::b_at + i * b_tile_bytes, p.b_map, barrier, {(first_k_tile + i) * k_bytes / 2, column, 0});
    }
  }

  INGOT_DEVICE void load_residual(u32 slot, u32 barrier, int row, int chunk) const {
    if constexpr (L::loads_residual) tma_load(slot, p.residual_map, barrier, {chunk * row_bytes / 2, row, 0});
  }

  /// Issues the `wgmma`s of `count` K tiles for this warpgroup's rows.
  INGOT_DEVICE void multiply(Accumulators& acc, u32 a_stage, u32 b_stage, int count, bool accumulates) const {
    const u64 a = smem_descriptor<k_bytes>(a_stage + L::a_at + warp / 4 * 64 * k_bytes);
    const u64 b = smem_descriptor<k_bytes>(b_stage + L::b_at);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int k = 0; k < k_bytes; k += 32) {
        wgmma<T>(acc, a + (i * a_tile_bytes + k) / 16, b + (i * b_tile_bytes + k) / 16, accumulates || i + k > 0);
      }
    }
    wgmma_commit();
  }

  // `row` is the tile's first, and `slot` holds all of its rows.

  INGOT_DEVICE void finish(const AccumulatorOf<T>* acc, u32 slot, int row, int chunk) const {
    epilogue.finish(acc, row + warp * 16, chunk * L::chunk_n, slot + warp * 16 * row_bytes);
    fence_proxy_async();
    __syncwarp();
  }

  INGOT_DEVICE void store(u32 slot, int row, int chunk) const {
    if (L::stores_result && elect_one()) {
      tma_store(p.out_map, slot + warp * 16 * row_bytes, chunk * row_bytes / 2, row + warp * 16, 0);
    }
  }

  INGOT_DEVICE void set_up() {
    if (warp == 0) epilogue.fetch_column_params(0, 0);
    epilogue.read_quant_params();
  }
};

template <typename P>
struct ChainedGemms {
  // An absent layer is a copy of `main`, and is never used.
  using Side = ChainedLayer<decltype(P::side)>;
  using Main = ChainedLayer<decltype(P::main)>;
  using Next = ChainedLayer<decltype(P::next)>;
  static constexpr int consumer_warps = P::tile_m / 16;

  const P& p;
  const int warp = warp_index();
  Side side = {p.side, warp};
  Main main = {p.main, warp};
  Next next = {p.next, warp};
  const u32 shared = shared_address(dynamic_shared());
  StageRing<P::a_stages> a_ring = {shared + P::barriers_at};
  StageRing<P::stages> ring = {a_ring.barriers + a_ring.barrier_bytes};
  u32 held = 0;  ///< The empty mbarrier of the last stage, until this warp has released it.

  INGOT_DEVICE u32 a_stage() const { return shared + a_ring.stage * P::a_stage_bytes; }
  /// It starts with the slot.
  INGOT_DEVICE u32 stage() const { return shared + P::a_stages * P::a_stage_bytes + ring.stage * P::stage_bytes; }

  /// The last tile is shifted back; see `Pipeline::shifted_in_bounds`.
  INGOT_DEVICE int first_row_of(int tile) const {
    return most(0, least(in_direction(p.main.backwards, tile, p.tiles) * P::tile_m, p.main.m - P::tile_m));
  }

  INGOT_DEVICE void produce(int row) {
    a_ring.acquire(main.a_bytes() + (P::has_side ? side.a_bytes() : 0));
    if constexpr (P::has_side) side.load_a(a_stage(), a_ring.full(), row);
    main.load_a(a_stage(), a_ring.full(), row);
    a_ring.advance();
#pragma unroll 1
    for (int chunk = 0; chunk < Main::chunks; ++chunk, ring.advance()) {
      const int column = chunk * decltype(P::main)::tile_n;
      ring.acquire(P::stage_bytes - P::tile_m * 128 + main.residual_bytes());
      main.load_residual(stage(), ring.full(), row, chunk);
      if constexpr (P::has_side) side.load_b(stage(), ring.full(), column, 0, Side::k_tiles);
      main.load_b(stage(), ring.full(), column, 0, Main::k_tiles);
      if constexpr (P::has_next) next.load_b(stage(), ring.full(), 0, chunk, 1);
    }
#pragma unroll 1
    for (int chunk = 0; P::has_next && chunk < Next::chunks; ++chunk, ring.advance()) {
      ring.acquire(next.residual_bytes());
      next.load_residual(stage(), ring.full(), row, chunk);
    }
  }

  /// The last stage's `wgmma`s must have completed.
  INGOT_DEVICE void release_held() {
    if (held != 0 && elect_one()) {
      tma_store_wait<0>();
      mbarrier_arrive(held);
    }
    __syncwarp();
    held = 0;
  }

  INGOT_DEVICE void hold_and_advance() {
    held = ring.empty();
    ring.advance();
  }

  template <typename Layer>
  INGOT_DEVICE void compute_chunk(const Layer& layer, int row, int chunk) {
    typename Layer::Accumulators acc;
    layer.multiply(acc, a_stage(), stage(), Layer::k_tiles, false);
    wgmma_wait<0>();
    fence_operand(acc);
    release_held();
    layer.finish(acc, stage(), row, chunk);
  }

  INGOT_DEVICE void consume(int row) {
    typename Next::Accumulators acc;
    a_ring.await();
#pragma unroll 1
    for (int chunk = 0; chunk < Main::chunks; ++chunk, hold_and_advance()) {
      ring.await();
      if constexpr (P::has_side) compute_chunk(side, row, chunk);
      compute_chunk(main, row, chunk);
      main.store(stage(), row, chunk);
      if constexpr (P::has_next) {
        named_barrier_sync(2 + warp / 4, 128);
        next.multiply(acc, stage(), stage(), 1, chunk > 0);
      }
    }
    a_ring.release();
    if constexpr (P::has_next) {
      wgmma_wait<0>();
      fence_operand(acc);
#pragma unroll
      for (int chunk = 0; chunk < Next::chunks; ++chunk, hold_and_advance()) {
        ring.await();
        next.finish(acc + chunk * decltype(P::next)::chunk_n / 2, stage(), row, chunk);
        release_held();
        next.store(stage(), row, chunk);
      }
    }
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    if (warp == 0) {
      a_ring.set_up(consumer_warps);
      ring.set_up(consumer_warps);
      fence_mbarrier_init();
    }
    __syncthreads();
    await_previous_kernel();
    if (warp >= consumer_warps) {
      if constexpr (P::consumer_registers > 0) warpgroup_reg_dealloc<P::producer_registers>();
      if (warp != consumer_warps || !elect_one()) return;
#pragma unroll 1
      for (int tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) produce(first_row_of(tile));
      return;
    }
    if constexpr (P::consumer_registers > 0) warpgroup_reg_alloc<P::consumer_registers>();
    if constexpr (P::has_side) side.set_up();
    main.set_up();
    if constexpr (P::has_next) next.set_up();
    cp_async_wait<0>();
    named_barrier_sync(1, consumer_warps * 32);
#pragma unroll 1
    for (int tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) consume(first_row_of(tile));
    release_held();
  }
};

template <typename P>
INGOT_DEVICE void wgmma_chain(const P& p) {
  ChainedGemms<P>{p}.run();
}
