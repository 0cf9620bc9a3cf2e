#include "backends/cpu/routines/attention_products.h"

#include <algorithm>
#include <array>

#include "base/shape.h"

namespace ingot::cpu {
namespace {

void pack_whole(MatrixLayout layout, const float* matrix, int64_t k_stride, int64_t column_stride, float* panels) {
  layout.k_stride = k_stride;
  layout.column_stride = column_stride;
  for (int64_t panel = 0; panel < layout.panel_count(); ++panel) {
    layout.pack(matrix, 0, panel, 0, layout.k_size, panels + layout.first_column(panel) * layout.k_size);
  }
}

/// Multiplies the first `k_size` elements of each row by the panels that hold the first `columns` columns.
void multiply_floats(Rows<const float> left, int64_t rows, const MatrixLayout& right, const float* panels,
                     int64_t k_size, int64_t columns, Rows<float> result, bool is_padded) {
  std::array<const float*, most_block_queries> addresses;
  for (int64_t row = 0; row < rows; ++row) addresses[row] = left[row];
  const RowSegment segment = {0, k_size};
  for (int64_t panel = 0; right.first_column(panel) < columns; ++panel) {
    tile_loops().multiply({.rows = std::span(addresses).first(rows),
                           .segments = {&segment, 1},
                           .panel = panels + right.first_column(panel) * right.k_size,
                           .columns = is_padded ? right.width_of(panel) : right.columns_in(panel),
                           .to = {result.from(0, right.first_column(panel))}});
  }
}

}  // namespace

FloatProducts::FloatProducts(const HeadSizes& sizes)
    : keys_{.k_size = sizes.key_size, .columns = sizes.keys},
      values_{.k_size = sizes.keys, .columns = sizes.value_size} {
  layout_.add_floats(keys_.k_size * keys_.padded_columns());
  values_offset_ = layout_.add_floats(values_.k_size * values_.padded_columns());
}

void FloatProducts::pack(Rows<const float> k, Rows<const float> v, void* memory) const {
  pack_whole(keys_, k.data, 1, k.stride, part_at<float>(memory, 0));
  pack_whole(values_, v.data, v.stride, 1, part_at<float>(memory, values_offset_));
}

void FloatProducts::score(Rows<const float> q, int64_t queries, int64_t keys, Rows<float> scores, void* memory) const {
  multiply_floats(q, queries, keys_, part_at<float>(memory, 0), keys_.k_size, keys, scores, true);
}

void FloatProducts::weigh(Rows<const float> scores, int64_t queries, int64_t keys, Rows<float> result,
                          void* memory) const {
  multiply_floats(scores, queries, values_, part_at<float>(memory, values_offset_), keys, values_.columns, result,
                  false);
}

BFloat16Products::BFloat16Products(const HeadSizes& sizes)
    : sizes_(sizes),
      multiplier_(dot_loops().has(Multiplier::amx_bf16) && may_use_amx() ? Multiplier::amx_bf16
                                                                         : Multiplier::bf16_pairs),
      keys_(add_panels(sizes.key_size, sizes.keys)),
      values_(add_panels(sizes.keys, sizes.value_size)),
      left_offset_(layout_.add(most_block_queries * packed_row_stride(std::max(keys_.k_bytes, values_.k_bytes)))) {}

/// Never 0, since a multiplication takes at least one step.
int64_t BFloat16Products::padded_bytes(int64_t elements) const {
  return round_up(std::max<int64_t>(elements, 1) * int64_t{sizeof(BFloat16)},
                  is_amx(multiplier_) ? amx_row_bytes : quad_bytes);
}

BFloat16Products::Panels BFloat16Products::add_panels(int64_t k_size, int64_t columns) {
  Panels panels = {padded_bytes(k_size), columns};
  panels.offset = layout_.add_floats(panels.lines() * round_up(columns, dot_loops().lanes));
  return panels;
}

Rows<uint8_t> BFloat16Products::left_rows(const Panels& right, void* memory) const {
  return {part_at<uint8_t>(memory, left_offset_), packed_row_stride(right.k_bytes)};
}

/// Copies rows of q or of k, padded with zeros.
void BFloat16Products::pack_left(Rows<const BFloat16> rows, int64_t count, void* memory) const {
  std::array<const uint8_t*, most_block_queries> addresses;
  for (int64_t row = 0; row < count; ++row) addresses[row] = reinterpret_cast<const uint8_t*>(rows[row]);
  const RowSegment whole = {0, sizes_.key_size * int64_t{sizeof(BFloat16)}};
  dot_loops().pack_rows(std::span(addresses).first(count), {&whole, 1}, 0, keys_.k_bytes, left_rows(keys_, memory));
}

void BFloat16Products::pack(Rows<const BFloat16> k, Rows<const BFloat16> v, void* memory) const {
  const int64_t width = dot_loops().strip_width(multiplier_), lanes = dot_loops().lanes;
  for (int64_t first = 0; first < keys_.columns; first += width) {
    // A key's quads lie along its row, so they are transposed as if they were floats.
    const int64_t count = std::min(width, keys_.columns - first);
    pack_left(k.from(first, 0), count, memory);
    const Rows<uint8_t> padded = left_rows(keys_, memory);
    int32_t* const quads = std::fill_n(keys_.from(first, memory), round_up(count, lanes), 0);
    tile_loops().pack(reinterpret_cast<float*>(quads), reinterpret_cast<const float*>(padded.data), 1,
                      padded.stride / quad_bytes, keys_.lines() - 1, count);
  }
  for (int64_t first = 0; first < values_.columns; first += width) {
    dot_loops().pack_pairs(values_.from(first, memory), values_.lines(), v.from(0, first), sizes_.keys,
                           std::min(width, values_.columns - first));
  }
}

void BFloat16Products::multiply(const Panels& right, int64_t rows, int64_t k_bytes, int64_t columns,
                                TypedRows<uint8_t> result, void* memory) const {
  static constexpr Epilogue nothing = {};
  const Rows<uint8_t> left = left_rows(right, memory);
  std::array<const uint8_t*, most_block_queries> addresses;
  for (int64_t row = 0; row < rows; ++row) addresses[row] = left[row];
  const RowSegment segment = {0, k_bytes};
  const int64_t width = dot_loops().panel_width;
  for (int64_t first = 0; first < columns; first += width) {
    dot_loops().multiply({.rows = std::span(addresses).first(rows),
                          .segments = {&segment, 1},
                          .panel = right.from(first, memory),
                          .columns = std::min(width, right.columns - first),
                          .to = {result.from(0, first), &nothing},
                          .row_stride = left.stride,
                          .panel_lines = right.lines()},
                         multiplier_);
  }
}

void BFloat16Products::score(Rows<const BFloat16> q, int64_t queries, int64_t keys, Rows<float> scores,
                             void* memory) const {
  pack_left(q, queries, memory);
  multiply(keys_, queries, keys_.k_bytes, keys,
           {reinterpret_cast<uint8_t*>(scores.data), scores.stride, DataType::float32, sizeof(float)}, memory);
}

void BFloat16Products::weigh(Rows<const float> scores, int64_t queries, int64_t keys, Rows<BFloat16> result,
                             void* memory) const {
  const Loop narrow = vector_loops().narrowing_loop(DataType::bfloat16);
  const Rows<uint8_t> weights = left_rows(values_, memory);
  const int64_t k_bytes = padded_bytes(keys);
  for (int64_t query = 0; query < queries; ++query) {
    const void* const row = scores[query];
    narrow(weights[query], &row, keys);
    std::fill(weights[query] + keys * sizeof(BFloat16), weights[query] + k_bytes, 0);
  }
  multiply(values_, queries, k_bytes, values_.columns,
           {reinterpret_cast<uint8_t*>(result.data), result.stride, DataType::bfloat16, sizeof(BFloat16)}, memory);
}

}  // namespace ingot::cpu
