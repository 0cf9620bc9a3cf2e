// Attention, one block of queries of one head at a time: its scores never leave the thread's caches.

#include <algorithm>
#include <array>

#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/routines.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_queries = 9 * tile_rows;

/// One of the operands [B, H, rows, columns].
struct Heads {
  Shape shape;
  Shape strides;

  Heads() = default;
  Heads(const View& view, const Sizes& sizes)
      : shape(evaluate(view.shape, sizes)), strides(evaluate(view.strides, sizes)) {}

  template <typename Float>
  Rows<Float> head(Float* data, int64_t batch, int64_t head) const {
    return {data + batch * strides[0] + head * strides[1], strides[2]};
  }
};

class AttentionLaunch final : public Launch {
 public:
  AttentionLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Attention>(step.work)),
        q_(step.inputs[0], sizes),
        k_(step.inputs[1], sizes),
        v_(step.inputs[2], sizes),
        bias_(how_.has_bias ? Heads(step.inputs[3], sizes) : Heads()),
        result_(step.outputs[0], sizes),
        keys_{.k_size = k_.shape[3], .columns = k_.shape[2], .k_stride = 1, .column_stride = k_.strides[2]},
        values_{.k_size = v_.shape[2], .columns = v_.shape[3], .k_stride = v_.strides[2], .column_stride = 1},
        heads_(q_.shape[0] * q_.shape[1]),
        team_(queue.team_for(static_cast<double>(heads_ * q_.shape[2]) * static_cast<double>(keys_.columns) *
                             static_cast<double>(32 + keys_.k_size + values_.columns) / 32)),
        blocks_(q_.shape[2], {most_block_queries}, heads_, team_.size()) {
    per_thread_.add_floats(keys_.k_size * keys_.padded_columns());
    values_offset_ = per_thread_.add_floats(values_.k_size * values_.padded_columns());
    scores_offset_ = per_thread_.add_floats(blocks_.most_rows() * keys_.padded_columns());
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(
        heads_ * blocks_.count(),
        [&](Share share) {
          void* memory = part_at<std::byte>(operands.workspace, share.thread * per_thread_.bytes());
          for (int64_t task = share.begin; task < share.end; ++task) {
            const int64_t block = task % blocks_.count();
            const int64_t head = task / blocks_.count() % q_.shape[1];
            const int64_t batch = task / blocks_.count() / q_.shape[1];
            if (block == 0 || task == share.begin) pack_head(operands, batch, head, memory);
            attend(operands, batch, head, block, memory);
          }
        },
        blocks_.count() / 4 + 1);
  }

 private:
  static const float* input(const Operands& operands, int number) {
    return static_cast<const float*>(operands.inputs[number]);
  }

  static void pack_whole(const MatrixLayout& layout, const float* matrix, float* panels) {
    for (int64_t panel = 0; panel < layout.panel_count(); ++panel) {
      layout.pack(matrix, 0, panel, 0, layout.k_size, panels + layout.first_column(panel) * layout.k_size);
    }
  }

  /// Multiplies the first `k_size` elements of each row by the panels that hold the first `columns` columns.
  static void multiply(Rows<const float> left, int64_t rows, const MatrixLayout& right, const float* panels,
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

  void pack_head(const Operands& operands, int64_t batch, int64_t head, void* memory) const {
    const int64_t key_head = head / (q_.shape[1] / k_.shape[1]);
    pack_whole(keys_, k_.head(input(operands, 1), batch, key_head).data, part_at<float>(memory, 0));
    pack_whole(values_, v_.head(input(operands, 2), batch, key_head).data, part_at<float>(memory, values_offset_));
  }

  void attend(const Operands& operands, int64_t batch, int64_t head, int64_t block, void* memory) const {
    const int64_t first = blocks_.first_row(block);
    const int64_t queries = blocks_.rows_in(block);
    const int64_t keys = how_.causal ? std::min(keys_.columns, first + queries) : keys_.columns;
    const Rows<float> scores = {part_at<float>(memory, scores_offset_), keys_.padded_columns()};
    const Rows<const float> q = q_.head(input(operands, 0), batch, head).from(first, 0);
    multiply(q, queries, keys_, part_at<float>(memory, 0), keys_.k_size, keys, scores, true);

    Rows<const float> bias;
    if (how_.has_bias) bias = bias_.head(input(operands, 3), batch % bias_.shape[0], head);
    if (how_.causal) {
      for (int64_t query = 0; query < queries; ++query) {
        const int64_t seen = std::min(keys, first + query + 1);
        vector_loops().softmax(scores.from(query, 0), 1, seen, how_, bias.from(first + query, 0));
        std::fill(scores[query] + seen, scores[query] + keys, 0.0F);
      }
    } else {
      vector_loops().softmax(scores, queries, keys, how_, bias.from(first, 0));
    }

    const Rows<float> result = result_.head(static_cast<float*>(operands.outputs[0]), batch, head).from(first, 0);
    multiply({scores.data, scores.stride}, queries, values_, part_at<float>(memory, values_offset_), keys,
             values_.columns, result, false);
  }

  op::Attention how_;
  Heads q_;
  Heads k_;
  Heads v_;
  Heads bias_;
  Heads result_;
  MatrixLayout keys_;
  MatrixLayout values_;
  int64_t heads_;
  Team team_;
  RowBlocks blocks_;
  WorkspaceLayout per_thread_;
  size_t values_offset_ = 0;
  size_t scores_offset_ = 0;
};

}  // namespace

std::unique_ptr<Routine> load_attention(const LoadRequest& request) {
  return std::make_unique<StepRoutine<AttentionLaunch>>(request.step);
}

}  // namespace ingot::cpu
