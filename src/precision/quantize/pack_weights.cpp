#include <atomic>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "graph/packed_weights.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/extract.h"
#include "passes/match.h"
#include "precision/passes.h"
#include "reference/strided_copy.h"

// Weight-only quantisation. A MatMul keeps its float input, and its weights become an Unpack.

namespace ingot::passes {
namespace {

/// Smaller matrices stay in the cache, and gain nothing.
constexpr int64_t least_packed_elements = 1 << 12;
constexpr int64_t int4_block = 32, int8_block = 128;

struct BlockScale {
  float scale = 0;
  float zero_point = 0;

  float code_of(float weight, float top) const {
    constexpr float shifter = 0x1p23F;  // Adding it rounds to an integer.
    return std::min(std::max(weight * (1 / scale) + zero_point, 0.0F), top) + shifter - shifter;
  }
};

/// Tries a few ranges that clip the block's extremes, and takes the one with the least squared error, where each
/// weight's error is multiplied by its gain.
BlockScale fit_block(std::span<const float> weights, const float* gains, float top) {
  const auto [lowest, highest] = std::ranges::minmax(weights);
  const float low = std::min(lowest, 0.0F), high = std::max(highest, 0.0F);
  BlockScale best = {1, 0};
  float least_error = HUGE_VALF;
  for (const float clipped_steps : {0.0F, 0.5F, 1.0F, 1.5F}) {
    const float scale = (high / (top + clipped_steps)) - (low / (top + clipped_steps));
    if (!std::isnormal(scale)) break;
    const BlockScale tried = {scale, std::clamp(std::nearbyint(-low / scale - clipped_steps / 2), 0.0F, top)};
    float error = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const float steps = (tried.code_of(weights[i], top) - tried.zero_point - weights[i] * (1 / scale)) * gains[i];
      error += steps * steps;
    }
    error /= (top + clipped_steps) * (top + clipped_steps);
    if (error < least_error) std::tie(best, least_error) = std::pair(tried, error);
  }
  return best;
}

PackedWeights empty_weights(const op::Unpack& packing, DataType code, int64_t n, int64_t k) {
  const Shape blocks = {n, ceil_div(k, packing.block)};
  return {packing, Tensor(code, {n, ceil_div(k * packing.bits, 8)}), Tensor(DataType::float32, blocks),
          Tensor(DataType::uint8, blocks)};
}

void set_code(uint8_t* row, int bits, int64_t k, int code) {
  row[k * bits / 8] |= static_cast<uint8_t>(code << k * bits % 8);
}

/// From floats [N, K]. Nothing if one is not finite.
std::optional<PackedWeights> quantized(const Tensor& floats, std::span<const float> gains, Weights type) {
  const int64_t n = floats.shape()[0], k = floats.shape()[1];
  const op::Unpack packing = type == Weights::int4 ? op::Unpack{4, int4_block} : op::Unpack{8, int8_block};
  PackedWeights packed = empty_weights(packing, DataType::uint8, n, k);
  const auto top = static_cast<float>((1 << packing.bits) - 1);
  std::atomic<bool> is_finite = true;
  constexpr int64_t band = 64;
  run_in_parallel(ceil_div(n, band), [&](int64_t task) {
    std::vector<float> weights(k);
    for (int64_t row = task * band; row < std::min(n, (task + 1) * band); ++row) {
      visit_type(floats.type(), [&]<typename T>(T) {
        const T* from = static_cast<const T*>(floats.raw_data()) + row * k;
        std::transform(from, from + k, weights.begin(), [](T weight) { return static_cast<float>(weight); });
      });
      if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) is_finite = false;
      uint8_t* codes = packed.codes.data<uint8_t>() + row * packed.codes.shape()[1];
      for (int64_t first = 0; first < k && is_finite; first += packing.block) {
        const int64_t end = std::min(first + packing.block, k),
                      at = row * packed.scales.shape()[1] + first / packing.block;
        const BlockScale block = fit_block(std::span(weights).subspan(first, end - first), &gains[first], top);
        packed.scales.data<float>()[at] = block.scale;
        packed.zero_points.data<uint8_t>()[at] = static_cast<uint8_t>(block.zero_point);
        for (int64_t i = first; i < end; ++i)
          set_code(codes, packing.bits, i, static_cast<int>(block.code_of(weights[i], top)));
      }
    }
  });
  return is_finite ? std::optional(packed) : std::nullopt;
}

/// The longest packable block within which neither of these varies, for positions over [K, N].
std::optional<int64_t> block_of(const ElementRef& scale, const ElementRef& zero_point, const Dims& shape) {
  const Position at = identity_position(shape);
  for (auto block = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(shape[0].offset(), 32)));
       is_packable_block(block); block /= 2) {
    const Position first = {floor_div(at[0], block) * block, at[1]};
    const auto is_even = [&](const ElementRef& x) { return at_position(x.position, first) == x.position; };
    if (is_even(scale) && is_even(zero_point)) return block;
  }
  return std::nullopt;
}

/// From a Dequantize of constants, at positions over [K, N].
std::optional<PackedWeights> repacked(const Graph& graph, const ElementRef& weights, const Dims& shape) {
  const ElementRef scale = weights.argument(1), zero_point = weights.argument(2);
  const DataType type = weights.value.input(0).element();
  const std::optional<int64_t> block = block_of(scale, zero_point, shape);
  if (!block || !is_8bit(type)) return std::nullopt;
  const int64_t k = shape[0].offset(), n = shape[1].offset();
  const auto by_column = [&](const ElementRef& x, int64_t step) {
    const Dims rows = {n, ceil_div(k, step)};
    const Position at = identity_position(rows);
    return constant_elements(graph, x.value, rows, at_position(x.position, {at[1] * step, at[0]}));
  };
  const Tensor codes = by_column(weights.argument(0), 1), zero_points = by_column(zero_point, *block);
  const auto bytes_of = [](const Tensor& x) {
    return std::span(static_cast<const uint8_t*>(x.raw_data()), x.byte_count());
  };
  if (type == DataType::float8e4m3fn) {
    if (std::ranges::max(bytes_of(zero_points)) != 0) return std::nullopt;
    return PackedWeights{{8, *block}, codes, by_column(scale, *block), Tensor(DataType::uint8, zero_points.shape())};
  }

  // Codes and zero points move together, to start from 0. Then their range tells how many bits they need.
  const int sign = type == DataType::int8 ? 0x80 : 0;
  const auto flipped = std::views::transform([&](uint8_t byte) { return byte ^ sign; });
  const auto of_codes = std::ranges::minmax(bytes_of(codes) | flipped),
             of_zeros = std::ranges::minmax(bytes_of(zero_points) | flipped);
  const int lowest = std::min(of_codes.min, of_zeros.min),
            bits = std::max(of_codes.max, of_zeros.max) - lowest < 16 ? 4 : 8;
  PackedWeights packed = empty_weights({bits, *block}, DataType::uint8, n, k);
  packed.scales = by_column(scale, *block);
  std::ranges::transform(bytes_of(zero_points) | flipped, packed.zero_points.data<uint8_t>(),
                         [&](int zero) { return zero - lowest; });
  for (int64_t row = 0; row < n; ++row) {
    uint8_t* to = packed.codes.data<uint8_t>() + row * packed.codes.shape()[1];
    const std::span from = bytes_of(codes).subspan(row * k, k);
    for (int64_t i = 0; i < k; ++i) set_code(to, bits, i, (from[i] ^ sign) - lowest);
  }
  return packed;
}

/// The constant [K, N] as [N, K].
Tensor columns_of(const Graph& graph, Value weights) {
  if (const auto* stored = weights.as<op::Constant>()) return reference::transposed_matrices(stored->value);
  const Dims shape = {weights.shape()[1], weights.shape()[0]};
  const Position at = identity_position(shape);
  return constant_elements(graph, weights, shape, {at[1], at[0]});
}

/// The relative size of each channel of `x`, as far as the model tells: the gains of a norm before it, or else ones.
std::vector<float> input_gains(const Graph& graph, const ValueSet& constants, Value x) {
  const Expr& k = x.shape().back();
  std::vector<float> gains(k.offset(), 1);
  ElementRef product = ElementRef::of(x).at_source();
  while (product.value.is(Function::cast)) product = product.argument(0);
  for (int side = 0; side < 2 && product.value.is(Function::mul); ++side) {
    const ElementRef factor = product.argument(side);
    if (!constants.contains(factor.value) || factor.value.rank() != 1) continue;
    if (factor.position[0] != identity_position(x.shape()).back()) continue;
    const Tensor stored =
        converted(constant_elements(graph, factor.value, {k}, {Expr::index(0, k)}), DataType::float32);
    const std::span values(stored.data<float>(), gains.size());
    const float largest = std::abs(std::ranges::max(values, {}, [](float gain) { return std::abs(gain); }));
    if (!std::isnormal(largest) || std::ranges::any_of(values, [](float gain) { return std::isnan(gain); })) continue;
    std::ranges::transform(values, gains.begin(), [&](float gain) { return gain / largest; });
  }
  return gains;
}

}  // namespace

Graph pack_weights(const Graph& graph, const Options& options, PrecisionLog& /*log*/) {
  const ValueSet constants = constant_values(graph);
  std::map<int, std::optional<PackedWeights>> known;  // By the id of the weights, which layers may share.
  const auto packed_form = [&](Value x, Value weights) -> std::optional<PackedWeights> {
    ElementRef source = ElementRef::of(weights).at_source();
    if (source.value.is(Function::cast)) source = source.argument(0);
    if (source.value.as<op::Dequantize>() != nullptr) return repacked(graph, source, weights.shape());
    if (options.weights == Weights::as_given) return std::nullopt;
    return quantized(columns_of(graph, weights), input_gains(graph, constants, x), options.weights);
  };
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const auto* matmul = old.as<op::MatMul>();
    if (matmul == nullptr || matmul->epilogue.quantized || !is_kernel_float(old.element())) return {};
    const Value weights = old.input(1);
    if (weights.rank() != 2 || !constants.contains(weights) || constants.contains(old.input(0))) return {};
    const std::string label = label_of(old.node().origin);
    if (product(weights.shape()).offset() < least_packed_elements || options.layers.fp32_nodes.contains(label) ||
        options.layers.float_layers.contains(label)) {
      return {};
    }
    if (!known.contains(weights.id())) known[weights.id()] = packed_form(old.input(0), weights);
    const std::optional<PackedWeights>& packed = known[weights.id()];
    if (!packed) return {};
    Values inputs = rewriter.inputs_of(old.node());
    std::ranges::copy(packed_operands(rewriter.builder(), inputs[0], *packed), inputs.begin());
    return rewriter.builder().matmul(inputs, *matmul);
  });
}

}  // namespace ingot::passes
