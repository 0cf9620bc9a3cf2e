// ONNX Runtime's operators whose weights alone are quantised, in blocks.

#include <numeric>

#include "base/shape.h"
#include "import/array/blocked_weights.h"
#include "import/array/coded.h"
#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

struct StatedSizes {
  int64_t k, columns, block;

  explicit StatedSizes(const NodeContext& node)
      : k(node.integer("K")), columns(node.integer("N")), block(node.integer("block_size")) {
    if (std::min({k, columns, block}) < 1 || std::max({k, columns, block}) > any_size.max) {
      fail_validation("K is {}, N is {} and the block size is {}", k, columns, block);
    }
  }
};

Outputs import_matmul_nbits(NodeContext& node) {
  const StatedSizes sizes(node);
  const int64_t bits = node.integer("bits", 4), blocks = ceil_div(sizes.k, sizes.block);
  if ((bits != 2 && bits != 4 && bits != 8) || node.flag("weight_prepacked")) {
    fail(Code::unsupported, Remedy{"quantise it to 2, 4 or 8 bits, with no prepacking"},
         "its weights are packed in a way that is not supported");
  }
  if (sizes.block % 8 != 0) fail_validation("its block size of {} is not a multiple of 8", sizes.block);
  const auto by_column = [&](size_t position, int64_t count) {
    const Array x = node.input(position);
    node.emitter().require_equal(x.count(), Expr(sizes.columns) * count, "an input's size does not fit K and N");
    return reshape(x, {sizes.columns, count});
  };
  BlockedWeights weights = {by_column(1, blocks * sizes.block / 8 * bits), static_cast<int>(bits), sizes.k, sizes.block,
                            by_column(2, blocks)};
  if (node.has_input(3)) {
    weights.zero_points = by_column(3, is_float(node.input(3).type()) ? blocks : ceil_div(blocks * bits, 8));
  }
  if (node.has_input(4)) weights.block_numbers = cast(node.input_of_rank(4, 1), DataType::int64);
  const Array y = multiply_blocked(node.input(0), weights);
  return node.has_input(5) ? y + node.input(5) : y;
}

/// The values of bitsandbytes' 4-bit codes, for a block whose largest magnitude is 1.
Array bnb4_codebook(Emitter& emitter, bool is_nf4) {
  constexpr double fp4[] = {0, 1 / 192., 2 / 3., 1, 1 / 3., 1 / 2., 1 / 6., 1 / 4.};
  constexpr double nf4[] = {-1,
                            -0.6961928009986877,
                            -0.5250730514526367,
                            -0.39491748809814453,
                            -0.28444138169288635,
                            -0.18477343022823334,
                            -0.09105003625154495,
                            0,
                            0.07958029955625534,
                            0.16093020141124725,
                            0.24611230194568634,
                            0.33791524171829224,
                            0.44070982933044434,
                            0.5626170039176941,
                            0.7229568362236023,
                            1};
  std::vector<float> values;
  for (size_t code = 0; code < std::size(nf4); ++code) {
    values.push_back(static_cast<float>(is_nf4 ? nf4[code] : fp4[code % 8] * (code < 8 ? 1 : -1)));
  }
  return emitter.constant(Tensor::from({std::ssize(values)}, values));
}

Outputs import_matmul_bnb4(NodeContext& node) {
  const auto [k, columns, block] = StatedSizes(node);
  const int64_t kind = node.integer("quant_type"), count = k * columns;
  if (kind != 0 && kind != 1) fail_validation("its `quant_type` must be 0 or 1, not {}", kind);
  const Array x = node.input(0), scales = flattened(node.input(2));
  const Array bytes = conformed(flattened(node.input(1)), {ceil_div(count, 2)}, "the weights do not fit K and N");
  node.emitter().require_equal(scales.dim(0), ceil_div(count, block), "it needs one scale a block");
  // Its bytes and blocks run on from row to row, so all the weights are one long row.
  BlockedWeights weights = {.codes = unsqueeze(bytes, 0),
                            .bits = 4,
                            .k = count,
                            .block = block,
                            .scales = unsqueeze(scales, 0),
                            .codebook = bnb4_codebook(node.emitter(), kind == 1),
                            .has_high_bits_first = true};
  if (const bool is_transposed = node.flag("transB", true); !is_transposed || k % 2 != 0) {
    const Array matrix = reshape(cast(dequantize_blocked(weights), x.type()), {columns, k});
    return matmul(x, is_transposed ? transpose(matrix, {1, 0}) : matrix);
  }
  weights.k = k;
  weights.block = std::gcd(k, block);
  weights.codes = reshape(bytes, {columns, k / 2});
  const Dims blocks = {columns, k / weights.block};
  const Position at = identity_position(blocks);
  weights.scales = reindex(scales, blocks, {{floor_div(at[0] * k + at[1] * weights.block, block)}});
  return multiply_blocked(x, weights);
}

Outputs import_gather_block_quantized(NodeContext& node) {
  const Array table = node.input(0);
  const int axis = normalize_axis(node.integer("gather_axis", 0), table.rank());
  const int blocked = normalize_axis(node.integer("quantize_axis", 1), table.rank());
  const int64_t block = node.integer("block_size", 128), bits = node.integer("bits", 4);
  const bool is_packed = table.model_type() == DataType::uint8;
  if (is_float(table.type()) || blocked <= axis || (is_packed && blocked != table.rank() - 1)) {
    fail(Code::unsupported, Remedy{"quantise the table to integers, in blocks along its last axis"},
         "its table is quantised in a way that is not supported");
  }
  if (block < 1 || block > any_size.max || (bits != 2 && bits != 4 && bits != 8)) {
    fail_validation("it has {} bits and a block size of {}", bits, block);
  }
  const Array indices = wrapped(node.input(1), table.dim(axis));
  // Only the chosen rows are decoded.
  const auto rows = [&](size_t position) { return take_clamped(node.input(position), indices, axis); };
  const auto fields = [&](size_t position) {
    if (node.input(position).model_type() != table.model_type()) fail_validation("its zero points are of another type");
    return cast(is_packed ? unpacked(rows(position), static_cast<int>(bits)) : rows(position), DataType::float32);
  };
  const Array codes = fields(0);
  const int along = blocked + indices.rank() - 1;
  const auto spread = [&](const Array& parameter) { return parameter_by_block(parameter, codes, along, block); };
  Array zero_points = node.emitter().full(DataType::float32, {}, is_packed ? 1 << (bits - 1) : 0);
  if (node.has_input(3)) {
    const Array stored = fields(3);
    const Expr blocks = ceil_div(codes.dim(along), block);
    node.emitter().require_at_most(blocks, stored.dim(along), "it needs one zero point a block");
    zero_points = spread(slice(stored, along, 0, blocks));
  }
  const Array y = (codes - zero_points) * cast(spread(rows(2)), DataType::float32);
  // Unlike Gather, it gives zeros for an index out of range.
  const Array is_inside = placed_at((indices >= 0) & (indices < table.dim(axis)), axis, y.rank());
  return cast(where(is_inside, y, 0), node.input(2).type());
}

}  // namespace

Family onnx_runtime_weight_only_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.GatherBlockQuantized", only, import_gather_block_quantized,
       "Integers, in blocks along an axis after the gathered one.", only},
      {"com.microsoft.MatMulBnb4", only, import_matmul_bnb4, "Unpacked in each run unless K is a multiple of 16.",
       only},
      {"com.microsoft.MatMulNBits", only, import_matmul_nbits,
       "2, 4 or 8 bits; 2 are stored as 4. Unpacked in each run if it has `g_idx`. Activations stay floats at every "
       "`accuracy_level`.",
       only},
  };
  return {"ONNX Runtime's quantised weights", table};
}

}  // namespace ingot::frontend
