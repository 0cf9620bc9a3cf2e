#include "backends/cpu/routines/dot_panels.h"

#include <algorithm>
#include <array>

#include "base/io/bytes.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

int64_t quads_in_k(const MatrixLayout& layout, Multiplier multiplier) {
  const int64_t bytes = layout.k_size * (takes_bf16(multiplier) || multiplier == Multiplier::int16_pairs ? 2 : 1);
  return round_up(bytes, is_amx(multiplier) ? amx_row_bytes : quad_bytes) / quad_bytes;
}

}  // namespace

DotPanels::DotPanels(const MatrixLayout& layout, Multiplier multiplier, const void* matrices, int offset)
    : layout_(layout),
      strip_width_(dot_loops().strip_width(multiplier)),
      lines_(1 + quads_in_k(layout, multiplier)),
      padded_columns_(round_up(layout.columns, dot_loops().lanes)),
      storage_(allocate_host(byte_count(DataType::int32, {layout.batches, lines_, padded_columns_}))) {
  const int64_t strips = ceil_div(layout.columns, strip_width_);
  const auto pack_strip = [&](int64_t i) {
    const int64_t batch = i / strips, first = i % strips * strip_width_;
    if (takes_bf16(multiplier)) return pack<uint16_t>(static_cast<const uint16_t*>(matrices), 0, batch, first);
    const auto* integers = static_cast<const int8_t*>(matrices);
    if (multiplier == Multiplier::int16_pairs) return pack<uint16_t>(integers, offset, batch, first);
    pack<uint8_t>(integers, offset, batch, first);
  };
  constexpr int64_t worth_threads = 1 << 16;
  if (layout.batches * lines_ * padded_columns_ >= worth_threads) {
    run_in_parallel(layout.batches * strips, pack_strip);
  } else {
    for (int64_t i = 0; i < layout.batches * strips; ++i) pack_strip(i);
  }
}

int64_t DotPanels::count() const {
  return ceil_div(layout_.columns, dot_loops().panel_width);
}

std::span<const int32_t> DotPanels::after(int64_t batch, int64_t panel) const {
  const int32_t* next = this->panel(batch, panel) + lines_ * width_of(panel);
  return {next, static_cast<size_t>(std::min(lines_ * width_of(0), start_of(layout_.batches, 0) - next))};
}

int64_t DotPanels::width_of(int64_t panel) const {
  return round_up(columns_in(panel), dot_loops().lanes);
}

int32_t* DotPanels::start_of(int64_t batch, int64_t panel) const {
  return static_cast<int32_t*>(storage_.get()) + (batch * padded_columns_ + first_column(panel)) * lines_;
}

template <typename Packed, typename T>
void DotPanels::pack(const T* matrices, int offset, int64_t batch, int64_t first) {
  constexpr int64_t per_quad = quad_bytes / sizeof(Packed);
  const int64_t columns = std::min(strip_width_, layout_.columns - first), width = round_up(columns, dot_loops().lanes);
  const int64_t k_stride = layout_.k_stride, column_stride = layout_.column_stride;
  int32_t* const starts = start_of(batch, 0) + first * lines_;
  std::fill_n(starts, lines_ * width, 0);
  const T* corner = matrices + batch * layout_.batch_stride + first * column_stride;
  for (int64_t k = 0; k < layout_.k_size; k += per_quad) {
    int32_t* const line = starts + (1 + k / per_quad) * width;
    const int64_t present = std::min(per_quad, layout_.k_size - k);
    for (int64_t column = 0; column < columns; ++column) {
      const T* weights = corner + k * k_stride + column * column_stride;
      uint32_t quad = 0;
      int sum = 0;
#pragma GCC unroll 4
      for (int64_t i = 0; i < per_quad; ++i) {
        const T weight = i < present ? weights[i * k_stride] : 0;
        quad |= static_cast<uint32_t>(static_cast<Packed>(weight)) << (8 * sizeof(Packed) * i);
        sum += weight;
      }
      line[column] = static_cast<int32_t>(quad);
      // This wraps, as the accumulators do.
      if (offset != 0) starts[column] = static_cast<int32_t>(int64_t{starts[column]} - int64_t{offset} * sum);
    }
  }
}

}  // namespace ingot::cpu
