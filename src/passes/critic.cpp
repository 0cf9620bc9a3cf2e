#include "passes/critic.h"

#include <algorithm>
#include <utility>

#include "passes/estimate.h"
#include "passes/made_up_data.h"
#include "passes/match.h"
#include "passes/measures.h"
#include "passes/underflow.h"
#include "passes/underflow_watch.h"

namespace ingot::passes {
namespace {

constexpr int64_t elements_a_poll = 1 << 18;
constexpr int64_t elements_a_node = 1 << 8;
constexpr double faint_in_silence = 0x1p-6;
constexpr size_t most_failures = 4;

class Critic : public rehearsal::Director {
 public:
  Critic(const Graph& graph, const Take& take, const std::function<void()>& poll)
      : graph_(graph),
        take_(take),
        poll_(poll),
        data_(graph, take),
        matched_(take.matches_filters ? filters_in(graph) : std::set<const Node*>()),
        underflow_(graph, take.is_silent ? faint_in_silence : tiny) {}

  Review run() {
    const int64_t rows = std::min(rehearsal::affordable_rows(graph_, take_.sizes), take_.most_rows);
    const std::vector<Tensor> outputs = rehearsal::rehearse(graph_, take_.sizes, rows, *this);
    for (size_t at = 0; at < outputs.size() && take_.watches_underflow && !take_.is_silent; ++at) {
      underflow_.see_output(graph_.outputs()[at].value, outputs[at]);
    }
    for (const Value culprit : underflow_.find_culprits()) {
      review_.misfits.reasons.try_emplace(culprit, "underflows on " + take_.name);
      review_.misfits.sums.insert(culprit);
    }
    return std::move(review_);
  }

  Tensor make_up(Value value, const Shape& counts) override { return data_.make(value, counts); }

  bool matches(const Node& node) const override { return matched_.contains(&node); }

  void see_value(Value value, const Tensor& known) override {
    if (value.element() != DataType::float32) return;
    // A loop shows the same weights and sequences on each trip.
    const Value source = before_movement(value);
    const bool may_repeat = source.as<op::Constant>() || source.as<op::Input>();
    if (may_repeat && std::exchange(last_seen_[value], known).raw_data() == known.raw_data()) return;
    if (take_.watches_underflow) underflow_.see_value(value, known);
    // A constant's estimate is exact, and needs no headroom.
    if (source.as<op::Constant>()) return;
    const double peak = largest_element(known);
    if (peak <= review_.peaks[value]) return;
    review_.peaks[value] = peak;
    if (overflows(peak)) review_.misfits.reasons[value] = fmt::format("reaches {:.2g} on {}", peak, take_.name);
  }

  void see_computation(const rehearsal::Computation& computation) override {
    unpolled_ += elements_a_node + computation.result.element_count();
    if (unpolled_ >= elements_a_poll) {
      unpolled_ = 0;
      poll_();
    }
    if (epilogue_in(computation.node.op) != nullptr) see_stages(computation.node.output(), computation.stages);
    underflow_.see_computation(computation);
  }

  void see_failure(const Error& error) override {
    if (std::ranges::count(review_.failures, error.what()) > 0) return;
    if (review_.failures.size() == most_failures) review_.failures.pop_back();
    review_.failures.emplace_back(error.what());
  }

 private:
  bool overflows(double peak) const { return peak * take_.headroom > largest_float16; }

  void see_stages(Value layer, const rehearsal::Stages& stages) {
    if (overflows(stages.of_sums)) review_.misfits.sums.insert(layer);
    if (!overflows(stages.that_matter)) return;
    double& peak = review_.peaks_partway[layer];
    peak = std::max(peak, stages.that_matter);
    review_.misfits.reasons.try_emplace(layer, fmt::format("comes of sums of {:.2g} on {}", peak, take_.name));
  }

  const Graph& graph_;
  const Take& take_;
  const std::function<void()>& poll_;
  MadeUpData data_;
  std::set<const Node*> matched_;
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
