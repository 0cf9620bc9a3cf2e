#include "passes/critic.h"

#include <algorithm>
#include <utility>

#include "graph/inspect.h"
#include "passes/estimate.h"
#include "passes/match.h"
#include "passes/measures.h"
#include "passes/underflow.h"
#include "rehearsal/rehearse.h"

namespace ingot::passes {
namespace {

using rehearsal::Miniature;

constexpr int64_t elements_a_poll = 1 << 18;
constexpr int64_t elements_a_node = 1 << 8;
constexpr size_t most_failures = 4;

/// What a node's results may come from, and the inputs of its subgraphs too.
Values sources_of(const Node& node) {
  Values sources = node.inputs;
  for (const Graph* subgraph : subgraphs_of(node.op)) {
    for (const Output& output : subgraph->outputs()) sources.push_back(output.value);
  }
  return sources;
}

/// Of a layer with a residual: the sums and the bias alone.
Tensor own_sums(Miniature layer) {
  auto* conv = std::get_if<op::Conv>(&layer.op);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(layer.op).epilogue).activation = {};
  layer.operands.back() = Tensor(layer.operands.back().type(), layer.counts);
  return layer.evaluate()[0];
}

class Critic : public rehearsal::Director {
 public:
  Critic(const Graph& graph, const KindOfData& kind, const std::function<void()>& poll)
      : graph_(graph), kind_(kind), poll_(poll), data_(graph, kind) {
    find_owners(graph);
  }

  Review run(const Sizes& typical, int64_t rows) {
    const std::vector<Tensor> outputs = rehearsal::rehearse(graph_, typical, rows, *this);
    for (size_t at = 0; at < outputs.size(); ++at) {
      if (has_tiny_elements(outputs[at]) && is_spoilt(with_underflow(outputs[at]), outputs[at])) {
        tiny_.insert(needed_.emplace_back(graph_.outputs()[at].value));
      }
    }
    trace_underflow();
    return std::move(review_);
  }

  Tensor make_up(Value value, const Shape& counts) override { return data_.make(value, counts); }

  void see_value(Value value, const Tensor& known) override {
    if (value.element() != DataType::float32) return;
    const Value source = before_movement(value);
    // A loop shows its weights on each trip.
    const bool may_be_weights = source.as<op::Constant>() || owners_.contains(source);
    if (may_be_weights && std::exchange(last_seen_[value], known).raw_data() == known.raw_data()) return;
    if (has_tiny_elements(known)) tiny_.insert(value);
    if (source.as<op::Constant>()) return;  // Its estimate is exact, and needs no headroom.
    const double peak = largest_element(known);
    if (overflows(peak) && !review_.misfits.has(value)) {
      review_.misfits.reasons[value] = fmt::format("reaches {:.2g} on {}", peak, kind_.name);
    }
  }

  void see_computation(const Node& node, const Miniature& miniature, const Tensor& result) override {
    unpolled_ += elements_a_node + result.element_count();
    if (unpolled_ >= elements_a_poll) {
      unpolled_ = 0;
      poll_();
    }
    const Epilogue* epilogue = epilogue_in(node.op);
    if (epilogue != nullptr && result.type() == DataType::float32)
      see_layer(node.output(), *epilogue, miniature, result);
    for (size_t at = 0; at < node.inputs.size(); ++at) {
      if (!tiny_.contains(node.inputs[at])) continue;
      Miniature rounded = miniature;
      rounded.operands[at] = with_underflow(miniature.operands[at]);
      if (is_spoilt(rounded.evaluate()[0], result)) needed_.push_back(node.inputs[at]);
    }
  }

  void see_failure(const Error& error) override {
    if (std::ranges::count(review_.failures, error.what()) > 0) return;
    if (review_.failures.size() == most_failures) review_.failures.pop_back();
    review_.failures.emplace_back(error.what());
  }

 private:
  void find_owners(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      for (const Graph* subgraph : subgraphs_of(node.op)) {
        for (const Value input : subgraph->inputs()) owners_[input] = &node;
        find_owners(*subgraph);
      }
    }
  }

  bool overflows(double peak) const { return peak * kind_.headroom > largest_float16; }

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

  /// Tiny elements that a node needs must survive all the way from where they were made.
  void trace_underflow() {
    while (!needed_.empty()) {
      const Value value = needed_.back();
      needed_.pop_back();
      if (tiny_.erase(value) == 0) continue;
      review_.misfits.reasons.try_emplace(value, fmt::format("underflows on {}", kind_.name));
      review_.misfits.sums.insert(value);
      const auto owner = owners_.find(value);
      const Values sources = sources_of(owner == owners_.end() ? value.node() : *owner->second);
      needed_.insert(needed_.end(), sources.begin(), sources.end());
    }
  }

  const Graph& graph_;
  const KindOfData& kind_;
  const std::function<void()>& poll_;
  MadeUpData data_;
  Review review_;
  std::set<Value, ValueLess> tiny_;                 // The values with tiny elements.
  Values needed_;                                   // Those whose tiny elements matter to what reads them.
  std::map<Value, const Node*, ValueLess> owners_;  // Of the inputs of subgraphs.
  std::map<Value, Tensor, ValueLess> last_seen_;
  int64_t unpolled_ = 0;
};

}  // namespace

Review review(const Graph& graph, const KindOfData& kind, const Sizes& typical, int64_t rows,
              const std::function<void()>& poll) {
  return Critic(graph, kind, poll).run(typical, rows);
}

}  // namespace ingot::passes
