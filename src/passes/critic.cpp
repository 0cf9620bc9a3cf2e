#include "passes/critic.h"

#include <algorithm>
#include <utility>

#include "passes/estimate.h"
#include "passes/match.h"
#include "passes/measures.h"
#include "passes/underflow.h"
#include "passes/underflow_watch.h"

namespace ingot::passes {
namespace {

using rehearsal::Miniature;

constexpr int64_t elements_a_poll = 1 << 18;
constexpr int64_t elements_a_node = 1 << 8;
constexpr double faint_in_silence = 0x1p-6;
constexpr size_t most_failures = 4;

/// Of a layer with a residual: the sums and the bias alone.
Tensor own_sums(Miniature layer) {
  auto* conv = std::get_if<op::Conv>(&layer.op);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(layer.op).epilogue).activation = {};
  layer.operands.back() = Tensor(layer.operands.back().type(), layer.counts);
  return layer.evaluate()[0];
}

class Critic : public rehearsal::Director {
 public:
  Critic(const Graph& graph, const Take& take, const std::function<void()>& poll)
      : graph_(graph),
        take_(take),
        poll_(poll),
        data_(graph, take),
        underflow_(graph, take.is_silent ? faint_in_silence : tiny) {}

  Review run() {
    const int64_t rows = std::min(rehearsal::affordable_rows(graph_, take_.sizes), take_.most_rows);
    const std::vector<Tensor> outputs = rehearsal::rehearse(graph_, take_.sizes, rows, *this);
    for (size_t at = 0; at < outputs.size() && !take_.is_silent; ++at)
      underflow_.see_output(graph_.outputs()[at].value, outputs[at]);
    for (const Value culprit : underflow_.find_culprits()) {
      review_.misfits.reasons.try_emplace(culprit, "underflows on " + take_.name);
      review_.misfits.sums.insert(culprit);
    }
    return std::move(review_);
  }

  Tensor make_up(Value value, const Shape& counts) override { return data_.make(value, counts); }

  void see_value(Value value, const Tensor& known) override {
    if (value.element() != DataType::float32) return;
    // A loop shows the same weights and sequences on each trip.
    const Value source = before_movement(value);
    const bool may_repeat = source.as<op::Constant>() || source.as<op::Input>();
    if (may_repeat && std::exchange(last_seen_[value], known).raw_data() == known.raw_data()) return;
    underflow_.see_value(value, known);
    // A constant's estimate is exact, and needs no headroom.
    if (source.as<op::Constant>()) return;
    const double peak = largest_element(known);
    if (peak <= review_.peaks[value]) return;
    review_.peaks[value] = peak;
    if (overflows(peak)) review_.misfits.reasons[value] = fmt::format("reaches {:.2g} on {}", peak, take_.name);
  }

  void see_computation(const rehearsal::Computation& computation) override {
    const Tensor& result = computation.result;
    unpolled_ += elements_a_node + result.element_count();
    if (unpolled_ >= elements_a_poll) {
      unpolled_ = 0;
      poll_();
    }
    const Epilogue* epilogue = epilogue_in(computation.node.op);
    if (epilogue != nullptr && result.type() == DataType::float32) {
      see_layer(computation.node.output(), *epilogue, computation.miniature, result);
    }
    underflow_.see_computation(computation);
  }

  void see_failure(const Error& error) override {
    if (std::ranges::count(review_.failures, error.what()) > 0) return;
    if (review_.failures.size() == most_failures) review_.failures.pop_back();
    review_.failures.emplace_back(error.what());
  }

 private:
  bool overflows(double peak) const { return peak * take_.headroom > largest_float16; }

  void see_layer(Value layer, const Epilogue& epilogue, const Miniature& miniature, const Tensor& result) {
    if (epilogue.has_bias) {
      review_.shares_of_biases[layer] =
          root_mean_square(miniature.operands[Epilogue::bias_input]) / root_mean_square(result);
    }
    if (epilogue.has_residual() && overflows(largest_element(result)) &&
        overflows(largest_element(own_sums(miniature)))) {
      review_.misfits.sums.insert(layer);
    }
  }

  const Graph& graph_;
  const Take& take_;
  const std::function<void()>& poll_;
  MadeUpData data_;
  UnderflowWatch underflow_;
  Review review_;
  std::map<Value, Tensor, ValueLess> last_seen_;
  int64_t unpolled_ = 0;
};

}  // namespace

Review review(const Graph& graph, const Take& take, const std::function<void()>& poll) {
  return Critic(graph, take, poll).run();
}

}  // namespace ingot::passes
