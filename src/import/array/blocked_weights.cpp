#include "import/array/blocked_weights.h"

#include <bit>

#include "base/convert.h"
#include "base/reporter.h"
#include "base/shape.h"
#include "graph/inspect.h"
#include "graph/packed_weights.h"
#include "import/array/coded.h"
#include "reference/evaluate.h"

namespace ingot::frontend {
namespace {

int middle_code(const BlockedWeights& weights) {
  return 1 << (weights.bits - 1);
}

bool has_float_zero_points(const BlockedWeights& weights) {
  return weights.zero_points && is_float(weights.zero_points.type());
}

void validate_types(const BlockedWeights& weights) {
  const bool has_bytes = weights.zero_points && !has_float_zero_points(weights);
  if (weights.codes.type() != DataType::uint8 || (has_bytes && weights.zero_points.type() != DataType::uint8)) {
    fail_validation("its packed inputs must be uint8");
  }
  if (!is_float(weights.scales.type())) fail_validation("its scales must be floats");
}

/// The elements of a constant, or of a rearrangement of one.
std::optional<Tensor> stored_elements(const Array& x) {
  const Value value = x.value();
  if (const auto* constant = value.as<op::Constant>()) return constant->value;
  const auto shape = static_shape(value.shape());
  const auto* source = value.as<op::Reindex>() != nullptr ? value.input(0).as<op::Constant>() : nullptr;
  if (source == nullptr || !shape) return std::nullopt;
  if (is_reshape(value)) return source->value.reshaped(*shape);
  Sizes none;
  return reference::evaluate(value.node(), std::span(&source->value, 1), none).front();
}

/// The first `count` fields of each row, with `bits` each and the lowest first.
Tensor with_field_width(const Tensor& bytes, const BlockedWeights& weights, int64_t count, int bits) {
  const int64_t rows = bytes.shape()[0], pitch = ceil_div(count * bits, 8);
  const int from = weights.bits, reversal = weights.has_high_bits_first ? 8 - from : 0;
  if (bits == from && reversal == 0 && pitch == bytes.shape()[1]) return bytes;
  Tensor fields(DataType::uint8, {rows, pitch});
  for (int64_t row = 0; row < rows; ++row) {
    poll_cancellation();
    const uint8_t* source = bytes.data<uint8_t>() + row * bytes.shape()[1];
    uint8_t* target = fields.data<uint8_t>() + row * pitch;
    for (int64_t i = 0; i < count; ++i) {
      const int field = source[i * from / 8] >> (i * from % 8 ^ reversal) & ((1 << from) - 1);
      target[i * bits / 8] |= static_cast<uint8_t>(field << i * bits % 8);
    }
  }
  return fields;
}

/// With the middle code for zero points that are floats.
std::optional<PackedWeights> packed_for_kernels(const BlockedWeights& weights) {
  const int64_t blocks = ceil_div(weights.k, weights.block);
  const auto whole_row = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(weights.k, op::Unpack::k_multiple)));
  const op::Unpack packing = {std::max(weights.bits, 4), blocks == 1 ? whole_row : weights.block};
  if (!is_packable_block(packing.block) || weights.block_numbers) return std::nullopt;
  const auto codes = stored_elements(weights.codes), scales = stored_elements(weights.scales);
  if (!codes || !scales) return std::nullopt;
  Tensor zero_points(DataType::uint8, scales->shape());
  if (weights.codebook) {
    zero_points = stored_elements(unsqueeze(weights.codebook, 0)).value();
  } else if (weights.zero_points && !has_float_zero_points(weights)) {
    const auto stored = stored_elements(weights.zero_points);
    if (!stored) return std::nullopt;
    zero_points = with_field_width(*stored, weights, blocks, 8);
  } else {
    std::fill_n(zero_points.data<uint8_t>(), zero_points.element_count(), middle_code(weights));
  }
  return PackedWeights{packing, with_field_width(*codes, weights, weights.k, packing.bits),
                       scales->type() == DataType::float32 ? *scales : converted(*scales, DataType::float32),
                       zero_points};
}

/// What float zero points add to a product by the middle code: a GEMM with one term for each block.
Array zero_point_correction(const Array& x, const BlockedWeights& weights) {
  const int64_t blocks = ceil_div(weights.k, weights.block);
  const Array by_block = split_axis(pad(promoted(x), -1, 0, blocks * weights.block - weights.k), -1, blocks);
  const Array shifts =
      (middle_code(weights) - cast(weights.zero_points, DataType::float32)) * cast(weights.scales, DataType::float32);
  return matmul(squeeze(sum(by_block, {x.rank()}), {x.rank()}), transpose(shifts, {1, 0}));
}

}  // namespace

Array dequantize_blocked(const BlockedWeights& weights) {
  validate_types(weights);
  Emitter& emitter = weights.codes.emitter();
  const auto fields = [&](const Array& bytes, const Expr& count) {
    const Array by_byte = unpacked(unsqueeze(bytes, 2), weights.bits);
    return slice(merge_axes(weights.has_high_bits_first ? flip(by_byte, 2) : by_byte, 1), 1, 0, count);
  };
  const Array codes = fields(weights.codes, weights.k);
  const auto spread = [&](const Array& by_block) {
    const Array reals = cast(by_block, DataType::float32);
    const Position at = identity_position(codes.shape());
    if (!weights.block_numbers) return reindex(reals, codes.shape(), {{at[0], floor_div(at[1], weights.block)}});
    emitter.require_at_most(weights.k, weights.block_numbers.dim(0), "it needs a block's number for each of K");
    return take(reals, slice(weights.block_numbers, 0, 0, weights.k), 1);
  };
  if (weights.codebook) return take(weights.codebook, cast(codes, DataType::int64), 0) * spread(weights.scales);
  Array zero_points = emitter.full(DataType::float32, {}, middle_code(weights));
  if (const Array& stated = weights.zero_points) {
    zero_points = spread(has_float_zero_points(weights) ? stated : fields(stated, weights.scales.dim(1)));
  }
  return (cast(codes, DataType::float32) - zero_points) * spread(weights.scales);
}

Array multiply_blocked(const Array& x, const BlockedWeights& weights) {
  if (x.rank() == 1) return pick(multiply_blocked(unsqueeze(x, 0), weights), 0, 0);
  validate_types(weights);
  const bool suits_kernels = x.type() == DataType::float32 || is_half(x.type());
  const auto packed = suits_kernels ? packed_for_kernels(weights) : std::nullopt;
  if (!packed) return matmul(x, transpose(cast(dequantize_blocked(weights), x.type()), {1, 0}));
  const Array rows = conformed(x, with_dim(x.shape(), -1, weights.k), "inner sizes differ");
  Builder& builder = x.emitter().builder();
  const Array y = x.emitter().wrap(builder.matmul(packed_operands(builder, rows.value(), *packed)));
  return has_float_zero_points(weights) ? y + cast(zero_point_correction(rows, weights), y.type()) : y;
}

}  // namespace ingot::frontend
