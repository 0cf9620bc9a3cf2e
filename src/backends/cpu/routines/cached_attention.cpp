// CachedAttention. A task takes a few queries that share a key head, so that they read its cache once. With one token a
// sequence, its keys are split among several tasks, by their number and not by that of the threads.

#include <cmath>
#include <limits>

#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/simd/decoding.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t keys_per_split = 2 * most_run_keys;

class CachedAttentionLaunch final : public Launch {
  using enum op::CachedAttention::Operand;

 public:
  CachedAttentionLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::CachedAttention>(step.work)),
        queue_(queue),
        type_(step.outputs[0].element),
        cache_type_(step.outputs[1].element),
        batches_(evaluate(step.outputs[0].shape[0], sizes)),
        tokens_(evaluate(step.outputs[0].shape[1], sizes)),
        heads_(step.outputs[0].shape[2].offset()),
        size_(step.outputs[0].shape[3].offset()),
        groups_(step.outputs[1].shape[1].offset()),
        capacity_(evaluate(step.outputs[1].shape[2], sizes)),
        turned_(how_.rotates ? step.inputs[cosines].shape[2].offset() : 0),
        rows_(tokens_ * heads_ / groups_),
        row_blocks_(ceil_div(rows_, most_query_rows)) {
    for (const View& view : step.inputs) strides_.push_back(evaluate(view.strides, sizes));
    shared_.add_floats(batches_ * tokens_ * heads_ * (tokens_ == 1 ? ceil_div(capacity_, keys_per_split) : 1) *
                       (size_ + 2));
    per_thread_.add_floats((most_query_rows + 1) * size_);
    bias_offset_ = per_thread_.add_floats(most_query_rows * most_run_keys);
    widened_offset_ = per_thread_.add_floats(cache_type_ == DataType::float32 ? 0 : 2 * most_run_keys * size_);
  }

  size_t workspace_bytes() const override {
    return shared_.bytes() + queue_.team_for(HUGE_VAL).size() * per_thread_.bytes();
  }

  void run(const Operands& operands) override {
    if (tokens_ == 0) return;
    const auto share_out = [&](int64_t tasks, int64_t cycles_each, const auto& work) {
      queue_.team_for(static_cast<double>(tasks) * static_cast<double>(cycles_each)).share_out(tasks, [&](Share share) {
        auto* scratch = part_at<float>(operands.workspace, shared_.bytes() + share.thread * per_thread_.bytes());
        for (int64_t task = share.begin; task < share.end; ++task) work(task, scratch);
      });
    };
    int64_t most_keys = 1;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      const Sequence sequence = sequence_of(operands, batch);
      most_keys = std::max(most_keys, sequence.end_key(tokens_ - 1) - sequence.first_key(0));
    }
    splits_ = tokens_ == 1 ? ceil_div(most_keys, keys_per_split) : 1;
    share_out(batches_ * groups_ * tokens_, 8 * size_,
              [&](int64_t task, float* scratch) { append(operands, task, scratch); });
    share_out(batches_ * groups_ * splits_ * row_blocks_, most_keys / splits_ * size_,
              [&](int64_t task, float* scratch) { attend(operands, task, scratch); });
    share_out(batches_ * tokens_ * heads_, splits_ * size_, [&](int64_t task, float*) { merge(operands, task); });
  }

 private:
  struct Sequence {
    const op::CachedAttention& how;
    int64_t start, end, first_position;

    int64_t first_key(int64_t token) const {
      return how.window > 0 ? std::max(first_position + token + 1, how.window) - how.window : 0;
    }
    int64_t end_key(int64_t token) const { return how.causal ? std::min(first_position + token + 1, end) : end; }
  };

  Sequence sequence_of(const Operands& operands, int64_t batch) const {
    const auto length = [&](int operand, int64_t most) {
      return std::clamp<int64_t>(static_cast<const int64_t*>(operands.inputs[operand])[batch], 0, most);
    };
    const int64_t start = length(starts, capacity_ - tokens_), end = length(ends, capacity_);
    return {how_, start, end, how_.counts_from_end ? end - tokens_ : start};
  }

  int64_t offset_in(int operand, int64_t batch, int64_t head, int64_t token) const {
    return batch * strides_[operand][0] + head * strides_[operand][1] + token * strides_[operand][2];
  }

  /// One head of q or k, after RoPE.
  void read_rotated(const Operands& operands, int operand, int64_t batch, int64_t head, int64_t token, float* x) const {
    read_floats(type_, operands.inputs[operand], offset_in(operand, batch, head, token),
                {x, static_cast<size_t>(size_)});
    if (!how_.rotates) return;
    const auto table = [&](int input) {
      return static_cast<const float*>(operands.inputs[input]) + offset_in(input, batch, token, 0);
    };
    const float *cos = table(cosines), *sin = table(sines);
    for (int64_t pair = 0; pair < turned_ / 2; ++pair) {
      const int64_t i = how_.interleaved ? 2 * pair : pair, j = how_.interleaved ? i + 1 : i + turned_ / 2;
      const float first = x[i], second = x[j];
      x[i] = first * cos[i] - second * sin[i];
      x[j] = second * cos[j] + first * sin[j];
    }
  }

  void append(const Operands& operands, int64_t task, float* scratch) const {
    const int64_t token = task % tokens_, line = task / tokens_, batch = line / groups_;
    const int64_t at = (line * capacity_ + sequence_of(operands, batch).start + token) * size_;
    const std::span head(scratch, size_);
    read_rotated(operands, keys, batch, line % groups_, token, scratch);
    write_floats(cache_type_, operands.outputs[1], at, head);
    read_floats(type_, operands.inputs[values], offset_in(values, batch, line % groups_, token), head);
    write_floats(cache_type_, operands.outputs[2], at, head);
  }

  /// The `KeyRun::state` of a group's rows, in which the heads of a token are side by side.
  Rows<float> state_of(const Operands& operands, int64_t line, int64_t split) const {
    return {part_at<float>(operands.workspace, 0) + (line * splits_ + split) * rows_ * (size_ + 2), size_ + 2};
  }

  void attend(const Operands& operands, int64_t task, float* scratch) const {
    const int64_t shared_heads = heads_ / groups_, line = task / row_blocks_ / splits_, batch = line / groups_;
    const int64_t split = task / row_blocks_ % splits_, first_row = task % row_blocks_ * most_query_rows;
    const auto token_of = [&](int row) { return (first_row + row) / shared_heads; };
    const auto head_of = [&](int row) { return line % groups_ * shared_heads + (first_row + row) % shared_heads; };
    KeyRun run = {.queries = {scratch, size_},
                  .rows = static_cast<int>(std::min<int64_t>(most_query_rows, rows_ - first_row)),
                  .size = size_,
                  .softcap = how_.softcap,
                  .bias = {},
                  .state = state_of(operands, line, split).from(first_row, 0)};
    for (int row = 0; row < run.rows; ++row) {
      float* query = scratch + row * size_;
      read_rotated(operands, queries, batch, head_of(row), token_of(row), query);
      for (int64_t i = 0; i < size_; ++i) query[i] *= how_.scale;
      std::fill_n(run.state[row], size_ + 2, 0.0F);
      run.state[row][size_] = std::numeric_limits<float>::lowest();
    }

    const Sequence sequence = sequence_of(operands, batch);
    const int64_t last_token = token_of(run.rows - 1), begin = sequence.first_key(token_of(0)) + split * keys_per_split;
    const int64_t end = std::min(sequence.end_key(last_token), splits_ > 1 ? begin + keys_per_split : capacity_);
    const Rows<float> bias = {part_at<float>(scratch, bias_offset_), most_run_keys};
    for (int64_t first = begin; first < end; first += most_run_keys) {
      run.count = std::min<int64_t>(most_run_keys, end - first);
      run.keys = cached_floats(operands, 1, line * capacity_ + first, run.count, scratch);
      run.values = cached_floats(operands, 2, line * capacity_ + first, run.count, scratch);
      const bool sees_all =
          first >= sequence.first_key(last_token) && first + run.count <= sequence.end_key(token_of(0));
      run.bias = {sees_all && !how_.has_bias ? nullptr : bias.data, bias.stride};
      for (int row = 0; row < run.rows && run.bias.data != nullptr; ++row) {
        const int64_t token = token_of(row), from = sequence.first_key(token), to = sequence.end_key(token);
        const int input = how_.bias_input();
        const float* given = how_.has_bias ? static_cast<const float*>(operands.inputs[input]) +
                                                 offset_in(input, batch, head_of(row), token)
                                           : nullptr;
        for (int64_t key = first; key < first + most_run_keys; ++key) {
          bias[row][key - first] = key < from || key >= to ? -HUGE_VALF
                                   : given != nullptr      ? given[key * strides_[input][3]]
                                                           : 0;
        }
      }
      decoding_loops().attend(run);
    }
  }

  const float* cached_floats(const Operands& operands, int output, int64_t first, int64_t count, float* scratch) const {
    if (cache_type_ == DataType::float32) return static_cast<const float*>(operands.outputs[output]) + first * size_;
    float* widened = part_at<float>(scratch, widened_offset_) + (output - 1) * most_run_keys * size_;
    read_floats(cache_type_, operands.outputs[output], first * size_, {widened, static_cast<size_t>(count * size_)});
    return widened;
  }

  /// `query` counts through [B, S, H].
  void merge(const Operands& operands, int64_t query) const {
    const int64_t shared_heads = heads_ / groups_, head = query % heads_, token = query / heads_ % tokens_;
    const int64_t line = query / heads_ / tokens_ * groups_ + head / shared_heads;
    const auto part = [&](int64_t split) {
      return state_of(operands, line, split)[token * shared_heads + head % shared_heads];
    };
    float highest = part(0)[size_], total = 0;
    for (int64_t split = 1; split < splits_; ++split) highest = std::max(highest, part(split)[size_]);
    for (int64_t split = 0; split < splits_; ++split) {
      part(split)[size_] = std::exp(part(split)[size_] - highest);
      total += part(split)[size_] * part(split)[size_ + 1];
    }
    const std::span result(part(0), size_);
    for (int64_t split = 0; split < splits_; ++split) {
      const float* sums = part(split);
      const float weight = total == 0 ? 0 : sums[size_] / total;
      for (int64_t i = 0; i < size_; ++i) result[i] = (split > 0 ? result[i] : 0) + sums[i] * weight;
    }
    write_floats(type_, operands.outputs[0], query * size_, result);
  }

  op::CachedAttention how_;
  CpuQueue& queue_;
  DataType type_, cache_type_;
  int64_t batches_, tokens_, heads_, size_, groups_, capacity_, turned_;
  int64_t rows_, row_blocks_;  // Of one key head.
  int64_t splits_ = 1;         // In this run.
  std::vector<Shape> strides_;
  WorkspaceLayout shared_;
  WorkspaceLayout per_thread_;
  size_t bias_offset_ = 0;
  size_t widened_offset_ = 0;
};

}  // namespace

std::unique_ptr<Routine> load_cached_attention(const LoadRequest& request) {
  return std::make_unique<StepRoutine<CachedAttentionLaunch>>(request.step);
}

}  // namespace ingot::cpu
