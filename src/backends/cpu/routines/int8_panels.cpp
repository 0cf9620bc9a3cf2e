#include "backends/cpu/routines/int8_panels.h"

#include <algorithm>
#include <array>

#include "base/io/bytes.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace ingot::cpu {

Int8Runs::Int8Runs(const Step& step) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  const auto* conv = std::get_if<op::Conv>(&step.work);
  if (conv == nullptr) {
    length = weights[1];
    return;
  }
  const size_t last_space = weights.size() - 2;
  const View& x = step.inputs[0];
  const bool pixels_adjoin = x.strides[last_space] == x.shape.back() && conv->groups == 1;
  taps_each = pixels_adjoin && conv->dilations.back() == 1 ? weights[last_space] : 1;
  length = taps_each * weights.back();
  count = element_count(weights) / weights[0] / length;
}

int64_t Int8Runs::padded_length() const {
  return round_up(length, quad_bytes);
}

Int8Panels::Int8Panels(const MatrixLayout& layout, const Int8Runs& runs, const int8_t* matrices, int offset)
    : layout_(layout),
      runs_(runs),
      lines_(1 + runs.padded_k_size() / quad_bytes),
      padded_columns_(round_up(layout.columns, int8_loops().lanes)),
      storage_(allocate_host(byte_count(DataType::int32, {layout.batches, lines_, padded_columns_}))) {
  const auto pack_panel = [&](int64_t i) { pack(matrices, offset, i / count(), i % count()); };
  constexpr int64_t worth_threads = 1 << 16;
  if (layout.batches * lines_ * padded_columns_ >= worth_threads) {
    run_in_parallel(layout.batches * count(), pack_panel);
  } else {
    for (int64_t i = 0; i < layout.batches * count(); ++i) pack_panel(i);
  }
}

int64_t Int8Panels::count() const {
  return ceil_div(layout_.columns, int8_loops().panel_width);
}

std::span<const int32_t> Int8Panels::after(int64_t batch, int64_t panel) const {
  const int32_t* next = this->panel(batch, panel) + lines_ * width_of(panel);
  return {next, static_cast<size_t>(std::min(lines_ * width_of(0), start_of(layout_.batches, 0) - next))};
}

int64_t Int8Panels::width_of(int64_t panel) const {
  return round_up(columns_in(panel), int8_loops().lanes);
}

int32_t* Int8Panels::start_of(int64_t batch, int64_t panel) const {
  return static_cast<int32_t*>(storage_.get()) + (batch * padded_columns_ + first_column(panel)) * lines_;
}

void Int8Panels::pack(const int8_t* matrices, int offset, int64_t batch, int64_t panel) {
  const int64_t width = width_of(panel);
  const int64_t columns = columns_in(panel);
  const int64_t k_stride = layout_.k_stride;
  const int64_t column_stride = layout_.column_stride;
  int32_t* const starts = start_of(batch, panel);
  std::fill_n(starts, lines_ * width, 0);
  const int8_t* corner = matrices + batch * layout_.batch_stride + first_column(panel) * column_stride;
  int32_t* line = starts;
  for (int64_t run = 0; run < runs_.count; ++run) {
    for (int64_t k = 0; k < runs_.length; k += quad_bytes) {
      line += width;
      const int64_t present = std::min<int64_t>(quad_bytes, runs_.length - k);
      for (int64_t column = 0; column < columns; ++column) {
        const int8_t* weights = corner + (run * runs_.length + k) * k_stride + column * column_stride;
        std::array<int8_t, quad_bytes> quad = {};
        if (present == quad_bytes && k_stride == 1) {
          std::copy_n(weights, quad_bytes, quad.begin());
        } else {
          for (int64_t i = 0; i < present; ++i) quad[i] = weights[i * k_stride];
        }
        line[column] = std::bit_cast<int32_t>(quad);
        // This wraps, as the accumulators do.
        starts[column] =
            static_cast<int32_t>(int64_t{starts[column]} - offset * (quad[0] + quad[1] + quad[2] + quad[3]));
      }
    }
  }
}

}  // namespace ingot::cpu
