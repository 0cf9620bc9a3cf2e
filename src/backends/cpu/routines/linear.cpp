// A Linear with packed weights. A task takes one block of rows through one panel, or through two with a gate. A few
// rows are multiplied by the codes as they are; more share a panel that is unpacked in the cache.

#include <cstring>

#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/simd/decoding.h"
#include "backends/cpu/simd/tiles.h"
#include "base/io/bytes.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_direct_rows = 3;
constexpr int64_t most_unpacked_rows = 44 * tile_rows;
/// No block is longer here, so that this much of K is a whole number of them.
constexpr int64_t unpacked_k = 256;

CodePanel::Format format_of(const Step& step) {
  using enum CodePanel::Format;
  if (step.inputs[3].element == DataType::float32) return codebook;
  if (step.inputs[1].element == DataType::float8e4m3fn) return float8;
  return std::get<op::Linear>(step.work).packing.bits == 8 ? uint8 : uint4;
}

/// The weights as `CodePanel`s. With a gate, each panel of it is followed by the one that it multiplies.
class CodePanels {
 public:
  CodePanels(const Step& step, std::span<const void* const> operands)
      : how_(std::get<op::Linear>(step.work)),
        width_(tile_loops().panel_width),
        columns_(step.outputs[0].shape[1].offset()),
        whole_{.format = format_of(step),
               .block = std::min(how_.packing.block, unpacked_k),
               .k_size = step.inputs[0].shape[1].offset()},
        panel_bytes_(bytes_before(whole_.k_size)),
        storage_(allocate_host(count() * halves() * panel_bytes_)) {
    if (has_codebook()) std::memcpy(codebook_.data(), operands[3], sizeof(codebook_));
    const int64_t pitch = step.inputs[2].shape[1].offset();
    const auto fill_share = [&](int64_t first) {
      for (int64_t i = first * panels_a_thread; i < std::min((first + 1) * panels_a_thread, count() * halves()); ++i) {
        fill(i, operands, pitch);
      }
    };
    run_in_parallel(ceil_div(count() * halves(), panels_a_thread), fill_share);
  }

  int64_t count() const { return ceil_div(columns_, width_); }
  int halves() const { return how_.gated ? 2 : 1; }
  const CodePanel& format() const { return whole_; }

  /// The row of the weights, or the element of the bias, with which a panel starts.
  int64_t first_row(int64_t panel, int half) const {
    return panel * width_ + (how_.gated && (half == 1) != how_.gate_is_last ? columns_ : 0);
  }

  CodePanel part(int64_t panel, int half, int64_t first_k, int64_t k_size) const {
    return {data(panel * halves() + half) + bytes_before(first_k), whole_.format, whole_.block, k_size,
            codebook_.data()};
  }

 private:
  static constexpr int64_t panels_a_thread = 32;

  bool has_codebook() const { return whole_.format == CodePanel::Format::codebook; }
  uint8_t* data(int64_t number) const { return static_cast<uint8_t*>(storage_.get()) + number * panel_bytes_; }
  int64_t bytes_before(int64_t k) const { return (ceil_div(k, whole_.block) * 5 + k * how_.packing.bits / 8) * width_; }

  void fill(int64_t number, std::span<const void* const> operands, int64_t pitch) const {
    const int64_t panel = number / halves(), bits = how_.packing.bits;
    for (int64_t k = 0; k < whole_.k_size; k += whole_.block) {
      uint8_t* header = data(number) + bytes_before(k);
      for (int64_t column = 0; column < width_; ++column) {
        // Columns beyond the last repeat it.
        const int64_t row = first_row(panel, number % halves()) + std::min(column, columns_ - 1 - panel * width_);
        const int64_t block = row * pitch + k / how_.packing.block;
        std::memcpy(header + 4 * column, static_cast<const float*>(operands[2]) + block, 4);
        header[4 * width_ + column] = has_codebook() ? 0 : static_cast<const uint8_t*>(operands[3])[block];
        const uint8_t* codes = static_cast<const uint8_t*>(operands[1]) + (row * whole_.k_size + k) * bits / 8;
        for (int64_t byte = 0; byte < std::min(whole_.block, whole_.k_size - k) * bits / 8; byte += 4) {
          std::memcpy(header + (5 + byte) * width_ + 4 * column, codes + byte, 4);
        }
      }
    }
  }

  op::Linear how_;
  int64_t width_;
  int64_t columns_;
  CodePanel whole_;
  int64_t panel_bytes_;
  std::shared_ptr<void> storage_;
  std::array<float, 16> codebook_ = {};
};

class LinearLaunch final : public Launch {
 public:
  LinearLaunch(const Step& step, const CodePanels& panels, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Linear>(step.work)),
        panels_(panels),
        input_type_(step.inputs[0].element),
        rows_(evaluate(step.inputs[0].shape[0], sizes)),
        k_size_(panels.format().k_size),
        columns_(step.outputs[0].shape[1].offset()),
        width_(tile_loops().panel_width),
        pitch_(k_size_ + round_up(ceil_div(k_size_, panels.format().block), 16)),
        block_rows_(ceil_div(rows_, ceil_div(rows_, most_unpacked_rows))),
        team_(queue.team_for(static_cast<double>((rows_ + 2) * k_size_) *
                             static_cast<double>(columns_ * panels.halves()) / 32)),
        input_team_(queue.team_for(static_cast<double>(rows_ * k_size_))) {
    shared_.add_floats(rows_ * pitch_);
    per_thread_.add_floats(panels.halves() * block_rows_ * width_);
    residual_offset_ = per_thread_.add_floats(width_);
    panel_offset_ = per_thread_.add_floats(is_direct() ? 0 : unpacked_k * width_);
  }

  size_t workspace_bytes() const override { return shared_.bytes() + team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    input_team_.share_out(rows_, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) prepare_input(operands, row);
    });
    team_.share_out(ceil_div(rows_, block_rows_) * panels_.count(), [&](Share share) {
      auto* scratch = part_at<float>(operands.workspace, shared_.bytes() + share.thread * per_thread_.bytes());
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t panel = task % panels_.count(), first_row = task / panels_.count() * block_rows_;
        const int64_t rows = std::min(block_rows_, rows_ - first_row);
        const Rows<const float> x = {part_at<float>(operands.workspace, 0) + first_row * pitch_, pitch_};
        for (int half = 0; half < panels_.halves(); ++half) multiply(x, rows, panel, half, scratch);
        for (int64_t row = 0; row < rows; ++row)
          finish(operands, first_row + row, panel, scratch + row * width_, scratch);
      }
    });
  }

  void watch_overflow(CpuQueue& queue) { overflow_queue_ = &queue; }

 private:
  bool is_direct() const { return rows_ <= most_direct_rows; }

  static const float* vector_at(const Operands& operands, bool is_present, int input, int64_t first = 0) {
    return is_present ? static_cast<const float*>(operands.inputs[input]) + first : nullptr;
  }

  void prepare_input(const Operands& operands, int64_t row) const {
    float* x = part_at<float>(operands.workspace, 0) + row * pitch_;
    read_floats(input_type_, operands.inputs[0], row * k_size_, {x, static_cast<size_t>(k_size_)});
    if (how_.normalizes) {
      decoding_loops().normalize(x, k_size_, how_, vector_at(operands, how_.has_gain, how_.gain_input()),
                                 vector_at(operands, how_.has_shift, how_.shift_input()));
    }
    if (is_direct()) decoding_loops().prepare_row(x, panels_.format());
  }

  void multiply(Rows<const float> x, int64_t rows, int64_t panel, int half, float* scratch) const {
    const Rows<float> sums = {scratch + half * block_rows_ * width_, width_};
    if (is_direct()) {
      const CodePanel codes = panels_.part(panel, half, 0, k_size_);
      for (int64_t row = 0; row < rows; ++row) decoding_loops().multiply_row(x[row], codes, sums[row]);
      return;
    }
    std::array<const float*, most_unpacked_rows> addresses;
    for (int64_t row = 0; row < rows; ++row) addresses[row] = x[row];
    auto* unpacked = part_at<float>(scratch, panel_offset_);
    for (int64_t first = 0; first < k_size_; first += unpacked_k) {
      const RowSegment segment = {first, std::min(unpacked_k, k_size_ - first)};
      decoding_loops().unpack(panels_.part(panel, half, first, segment.length), unpacked);
      tile_loops().multiply({std::span(addresses).first(rows), {&segment, 1}, unpacked, width_, {sums}, first > 0});
    }
  }

  void finish(const Operands& operands, int64_t row, int64_t panel, float* sums, float* scratch) const {
    const Epilogue& epilogue = how_.epilogue;
    const int64_t first = row * columns_ + panel * width_, count = std::min(width_, columns_ - panel * width_);
    const auto bias_of = [&](int half) {
      return vector_at(operands, epilogue.has_bias, how_.bias_input(), panels_.first_row(panel, half));
    };
    const std::span residual(part_at<float>(scratch, residual_offset_), count);
    if (epilogue.has_residual()) read_floats(epilogue.result, operands.inputs.back(), first, residual);
    if (!epilogue.is_empty()) {
      const Destination to = {{sums}, &epilogue, bias_of(0), {epilogue.has_residual() ? residual.data() : nullptr}};
      vector_loops().finish({sums}, 1, count, to);
    }
    if (how_.gated) {
      const float *gated = sums + block_rows_ * width_, *bias = bias_of(1);
      for (int64_t i = 0; i < count; ++i) sums[i] *= bias != nullptr ? gated[i] + bias[i] : gated[i];
    }
    const auto overflows = [](float y) { return std::abs(y) >= half_overflow && std::isfinite(y); };
    if (overflow_queue_ != nullptr && std::any_of(sums, sums + count, overflows)) {
      overflow_queue_->raise_overflow(operands.fault_code);
    }
    write_floats(epilogue.result, operands.outputs[0], first, {sums, static_cast<size_t>(count)});
  }

  op::Linear how_;
  const CodePanels& panels_;
  DataType input_type_;
  int64_t rows_;
  int64_t k_size_;
  int64_t columns_;
  int64_t width_;
  int64_t pitch_;  // Of the prepared rows of x.
  int64_t block_rows_;
  Team team_;
  Team input_team_;
  CpuQueue* overflow_queue_ = nullptr;
  WorkspaceLayout shared_;
  WorkspaceLayout per_thread_;
  size_t residual_offset_ = 0;
  size_t panel_offset_ = 0;
};

class LinearRoutine final : public Routine {
 public:
  explicit LinearRoutine(const LoadRequest& request) : step_(request.step), panels_(step_, request.constants) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    auto launch = std::make_unique<LinearLaunch>(step_, panels_, CpuQueue::of(queue), sizes);
    const Epilogue& epilogue = std::get<op::Linear>(step_.work).epilogue;
    if (epilogue.checks_overflow && epilogue.result == DataType::float16) launch->watch_overflow(CpuQueue::of(queue));
    return launch;
  }

 private:
  Step step_;
  CodePanels panels_;
};

}  // namespace

bool suits_linear(const Step& step) {
  const auto* how = std::get_if<op::Linear>(&step.work);
  return how != nullptr && how->is_packed() && std::ranges::all_of(std::span(step.inputs).subspan(1, 3), is_fixed);
}

std::unique_ptr<Routine> load_linear(const LoadRequest& request) {
  return std::make_unique<LinearRoutine>(request);
}

}  // namespace ingot::cpu
