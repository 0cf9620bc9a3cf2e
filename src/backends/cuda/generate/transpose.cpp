#include <algorithm>
#include <bit>

#include "backends/cuda/generate/schedule.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

constexpr int tile_threads = 256;
constexpr int max_tile_bytes = 40 << 10;

// One axis of a tile, along which the loads or the stores run.
struct Side {
  VectorLanes lanes;
  int length = 1;
};

struct TransposeTiling {
  Registers staged;
  Side loads;
  Side stores;
};

// Pads a line of the tile by one word, to avoid bank conflicts down a column.
int tile_pitch(int length, DataType type) {
  return length + std::max<int>(1, 4 / size_of(type));
}

class TransposeWriter {
 public:
  TransposeWriter(const Problem& problem, const TransposeTiling& tiling) : problem_(problem), tiling_(tiling) {
    Dims tiles = problem.extents();
    for (const Side& side : {tiling.loads, tiling.stores}) {
      tiles[*side.lanes.axis] = ceil_div(tiles[*side.lanes.axis], side.length);
    }
    blocks_ = product(tiles);
    tile_ = unflatten(Expr::index(block_counter, blocks_), tiles);
  }

  void write(Recipe& recipe) {
    writer_.name_index(along_counter, "along");
    writer_.name_index(across_counter, "across");
    for (const Register r : tiling_.staged) {
      const DataType type = problem_.kernel().body[r].type;
      writer_.line("__shared__ {} tile{}[{}][{}];", element_type(type), r, tiling_.stores.length,
                   tile_pitch(tiling_.loads.length, type));
    }
    begin_kernel(writer_, blocks_);
    for (const Expr& coordinate : tile_) writer_.hoist_along(coordinate, block_counter);
    writer_.line("await_previous_kernel();");
    fill_tiles();
    drain_tiles();
    writer_.finish({.entry = "transpose", .grid = wrapped_grid(blocks_), .threads = tile_threads}, recipe);
  }

 private:
  void fill_tiles() {
    BodyPrinter body(writer_, problem_, position(tiling_.loads, tiling_.stores), tiling_.loads.lanes);
    const BodyPrinter::Items items = items_of(tiling_.loads, tiling_.stores);
    body.open("");
    body.fetch(tiling_.staged, items);
    body.for_each_item(items, [&] {
      for (const Register r : tiling_.staged) {
        writer_.line("{}tile{}[y][{}] = {};", body.each_lane(true), r, lane_in_tile(tiling_.loads), body.element(r));
      }
    });
    body.close();
  }

  void drain_tiles() {
    BodyPrinter body(writer_, problem_, position(tiling_.stores, tiling_.loads), tiling_.stores.lanes);
    const BodyPrinter::Items items = items_of(tiling_.stores, tiling_.loads);
    for (const Register r : tiling_.staged) {
      // A Load that all lanes share is read in the first of them.
      const std::string line =
          body.kernel().varies(r) ? lane_in_tile(tiling_.stores) : fmt::format("x * {}", tiling_.stores.lanes.width);
      body.provide(r, fmt::format("tile{}[{}][y]", r, line), true);
    }
    const Registers everything = all_registers(problem_);
    Registers loads = of_kind<kernel::Load>(problem_, body.missing(everything));
    std::erase_if(loads, [&](Register r) { return !kernel::operands_of(problem_.kernel().body[r]).empty(); });
    body.fetch(loads, items);
    writer_.line("__syncthreads();");
    body.for_each_item(items, [&] {
      if (!is_inside_.empty()) writer_.line("if (!({})) continue;", is_inside_);
      body.compute(everything);
      body.store(of_kind<kernel::Store>(problem_, everything), "");
    });
  }

  static std::string lane_in_tile(const Side& side) {
    return side.lanes.width == 1 ? "x" : fmt::format("x * {} + lane", side.lanes.width);
  }

  Position position(const Side& along, const Side& across) const {
    Position result = tile_;
    assign_counter(problem_, {*along.lanes.axis}, along.lanes, along_counter, result);
    assign_counter(problem_, {*across.lanes.axis}, {}, across_counter, result);
    return result;
  }

  BodyPrinter::Items items_of(const Side& along, const Side& across) {
    const int vectors = along.length / along.lanes.width;
    const auto declare = [this](const char* name, const char* in_tile, VectorLanes lanes, int length) {
      const std::string value = fmt::format("Index({}) + {}", writer_.print(tile_[*lanes.axis] * length), in_tile);
      return declare_clamped(writer_, name, value, count_vectors(problem_, {*lanes.axis}, lanes), length);
    };
    return {vectors * across.length / tile_threads, [=, this] {
              writer_.line("const int x = (item * {} + threadIdx.x) % {};", tile_threads, vectors);
              writer_.line("const int y = (item * {} + threadIdx.x) / {};", tile_threads, vectors);
              is_inside_ = declare("along", "x", along.lanes, vectors);
              is_inside_ = both(is_inside_, declare("across", "y", {across.lanes.axis}, across.length));
            }};
  }

  const Problem& problem_;
  const TransposeTiling& tiling_;
  KernelWriter writer_;
  Expr blocks_;
  Position tile_;  // The block's position; along the two tiled axes it counts tiles.
  std::string is_inside_;
};

std::optional<TransposeTiling> plan_tiles(const Problem& problem, int load_axis, int store_axis, int elements) {
  const auto fitting = [&](int axis, int limit) {
    return static_cast<int>(
        std::bit_ceil<uint64_t>(std::clamp<int64_t>(problem.typical(problem.extents()[axis]), 2, limit)));
  };
  TransposeTiling tiling;
  tiling.loads.length = std::max(fitting(load_axis, elements >= 2048 ? 64 : 32), elements / fitting(store_axis, 512));
  tiling.stores.length = elements / tiling.loads.length;

  std::vector<Access> staged;
  std::vector<Access> direct;
  int bytes = 0;
  for (const Access& access : problem.accesses()) {
    const kernel::Instruction& instruction = problem.kernel().body[access.instruction];
    const int tile_bytes =
        tiling.stores.length * tile_pitch(tiling.loads.length, instruction.type) * access.element_bytes;
    const bool stages = !access.is_store && kernel::operands_of(instruction).empty() &&
                        problem.is_contiguous(access, load_axis) && uses_index(access.offset, store_axis) &&
                        !problem.is_contiguous(access, store_axis) && bytes + tile_bytes <= max_tile_bytes;
    (stages ? staged : direct).push_back(access);
    if (!stages) continue;
    tiling.staged.push_back(access.instruction);
    bytes += tile_bytes;
  }
  if (staged.empty()) return {};
  const int widest = std::min(elements / tile_threads, 8);
  tiling.loads.lanes = choose_lanes(problem, load_axis, staged, std::min(widest, tiling.loads.length));
  tiling.stores.lanes = choose_lanes(problem, store_axis, direct, std::min(widest, tiling.stores.length));
  return tiling;
}

}  // namespace

std::vector<Schedule> transpose_schedules(const Problem& problem) {
  std::vector<Access> stores = problem.accesses();
  std::erase_if(stores, [](const Access& access) { return !access.is_store; });
  const std::optional<int> store_axis = problem.contiguous_axis(stores, problem.row_axes());
  // Where a line of the result is short, a warp stores several, and its loads from each plane fill whole sectors.
  if (!store_axis || problem.typical(problem.extents()[*store_axis]) <= 16) return {};

  std::vector<Access> crosswise = problem.accesses();
  std::erase_if(crosswise, [&](const Access& access) {
    return access.is_store || access.traffic * 16 < stores[0].traffic || !uses_index(access.offset, *store_axis) ||
           problem.is_contiguous(access, *store_axis);
  });
  const std::optional<int> load_axis = problem.contiguous_axis(crosswise, problem.row_axes());
  if (!load_axis) return {};

  const bool is_small = problem.typical(product(problem.extents())) < 4 * 4096 * problem.multiprocessors();
  std::vector<Schedule> schedules;
  for (const int elements : {is_small ? 1024 : 4096, 2048}) {
    const std::optional<TransposeTiling> tiling = plan_tiles(problem, *load_axis, *store_axis, elements);
    if (!tiling) continue;
    schedules.push_back({fmt::format("transpose_{}x{}", tiling->loads.length, tiling->stores.length),
                         [tiling, &problem](Recipe& recipe) { TransposeWriter(problem, *tiling).write(recipe); }});
  }
  return schedules;
}

}  // namespace ingot::cuda
