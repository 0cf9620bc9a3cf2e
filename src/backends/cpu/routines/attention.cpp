// Attention, one block of queries of one head at a time: its scores never leave the thread's caches.

#include <algorithm>

#include "backends/cpu/routines/attention_products.h"
#include "backends/cpu/routines/routines.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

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

template <typename Products>
class AttentionLaunch final : public Launch {
 public:
  AttentionLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::Attention>(step.work)),
        q_(step.inputs[0], sizes),
        k_(step.inputs[1], sizes),
        v_(step.inputs[2], sizes),
        bias_(how_.has_bias ? Heads(step.inputs[3], sizes) : Heads()),
        result_(step.outputs[0], sizes),
        keys_(k_.shape[2]),
        heads_(q_.shape[0] * q_.shape[1]),
        products_({keys_, k_.shape[3], v_.shape[3]}),
        // The extra queries count the time to pack a head.
        team_(queue.team_for(static_cast<double>(heads_ * (q_.shape[2] + 16)) * static_cast<double>(keys_) *
                             static_cast<double>(32 + k_.shape[3] + v_.shape[3]) / 32)),
        blocks_(q_.shape[2], Products::tiling, heads_, team_.size()),
        score_stride_(round_up(keys_, tile_loops().lanes)) {
    per_thread_.add(products_.bytes());
    scores_offset_ = per_thread_.add_floats(blocks_.most_rows() * score_stride_);
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(heads_ * blocks_.count(), [&](Share share) {
      void* memory = part_at<std::byte>(operands.workspace, share.thread * per_thread_.bytes());
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t block = task % blocks_.count();
        const int64_t head = task / blocks_.count() % q_.shape[1];
        const int64_t batch = task / blocks_.count() / q_.shape[1];
        if (block == 0 || (task == share.begin && !share.continues)) {
          const int64_t key_head = head / (q_.shape[1] / k_.shape[1]);
          products_.pack(k_.head(input(operands, 1), batch, key_head), v_.head(input(operands, 2), batch, key_head),
                         memory);
        }
        attend(operands, batch, head, block, memory);
      }
    });
  }

 private:
  using Element = typename Products::Element;

  static const Element* input(const Operands& operands, int number) {
    return static_cast<const Element*>(operands.inputs[number]);
  }

  void attend(const Operands& operands, int64_t batch, int64_t head, int64_t block, void* memory) const {
    const int64_t first = blocks_.first_row(block);
    const int64_t queries = blocks_.rows_in(block);
    const int64_t keys = how_.causal ? std::min(keys_, first + queries) : keys_;
    const Rows<float> scores = {part_at<float>(memory, scores_offset_), score_stride_};
    products_.score(q_.head(input(operands, 0), batch, head).from(first, 0), queries, keys, scores, memory);

    Rows<const float> bias;
    if (how_.has_bias) bias = bias_.head(static_cast<const float*>(operands.inputs[3]), batch % bias_.shape[0], head);
    if (how_.causal) {
      for (int64_t query = 0; query < queries; ++query) {
        const int64_t seen = std::min(keys, first + query + 1);
        vector_loops().softmax(scores.from(query, 0), 1, seen, how_, bias.from(first + query, 0));
        std::fill(scores[query] + seen, scores[query] + keys, 0.0F);
      }
    } else {
      vector_loops().softmax(scores, queries, keys, how_, bias.from(first, 0));
    }

    const Rows<Element> result = result_.head(static_cast<Element*>(operands.outputs[0]), batch, head).from(first, 0);
    products_.weigh({scores.data, scores.stride}, queries, keys, result, memory);
  }

  op::Attention how_;
  Heads q_;
  Heads k_;
  Heads v_;
  Heads bias_;
  Heads result_;
  int64_t keys_;
  int64_t heads_;
  Products products_;
  Team team_;
  RowBlocks blocks_;
  int64_t score_stride_;
  WorkspaceLayout per_thread_;
  size_t scores_offset_ = 0;
};

}  // namespace

std::unique_ptr<Routine> load_attention(const LoadRequest& request) {
  if (request.step.inputs[0].element == DataType::bfloat16) {
    return std::make_unique<StepRoutine<AttentionLaunch<BFloat16Products>>>(request.step);
  }
  return std::make_unique<StepRoutine<AttentionLaunch<FloatProducts>>>(request.step);
}

}  // namespace ingot::cpu
