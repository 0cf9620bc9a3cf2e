#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "reference/evaluate.h"
#include "reference/walk.h"

namespace ingot::passes {
namespace {

/// `fold_small_constants` folds tensors of up to this many elements.
constexpr double small_tensor = 1 << 14;
/// A computed tensor may have this many elements, or `most_growth` times those of the constants that it is made of.
constexpr double always_affordable = 1 << 22;
constexpr double most_growth = 8;
constexpr double most_multiplications = 1 << 25;

double elements_in(Value value) {
  double count = 1;
  for (const Expr& size : value.shape()) count *= static_cast<double>(size.offset());
  return count;
}

/// An estimate for a heavy node, to within a small factor.
double multiplications_in(const Node& node) {
  const Value weights = node.inputs[1];
  const auto size_at = [&](int axis) { return static_cast<double>(weights.shape()[axis].offset()); };
  const bool is_conv = std::holds_alternative<op::Conv>(node.op);
  const double k = is_conv ? elements_in(weights) / std::max(size_at(0), 1.0) : size_at(weights.rank() - 2);
  return elements_in(node.output()) * k;
}

/// Whether `value` unpacks weights of fewer than 8 bits. That is left to run time, so that they stay packed.
bool unpacks_weights(Value value) {
  constexpr double most_unpacked = 1 << 10;
  return value.is(Function::shift_right) && value.element() == DataType::uint8 && value.input(1).as<op::Iota>() &&
         elements_in(value) > most_unpacked;
}

/// Nothing for a subscript out of range. That is for the run to report, since this may be a branch that is never taken.
std::optional<std::vector<Tensor>> try_evaluate(const Node& node, std::span<const Tensor> operands) {
  try {
    Sizes no_sizes;
    return reference::evaluate(node, operands, no_sizes);
  } catch (const Error& error) {
    if (error.code() != Code::invalid_argument) throw;
    return std::nullopt;
  }
}

class ConstantFolder {
 public:
  ConstantFolder(const Graph& graph, bool only_small)
      : graph_(graph),
        uses_(graph.uses()),
        only_small_(only_small),
        foldable_(graph),
        stored_elements_(graph.value_count()) {}

  Graph run() {
    find_foldable();
    const reference::TensorTable tensors = reference::walk(graph_, {values_to_store()}, try_evaluate);
    return Rewriter::run(graph_, [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
      if (node.outputs.empty() || std::holds_alternative<op::Constant>(node.op)) return std::nullopt;
      Values constants;
      for (int slot = 0; slot < node.outputs.size(); ++slot) {
        const std::optional<Tensor>& tensor = tensors[node.output(slot).id()];
        if (!tensor) return std::nullopt;
        constants.push_back(rewriter.builder().constant(*tensor));
      }
      return constants;
    });
  }

 private:
  double limit_for(double stored) const {
    return only_small_ ? small_tensor : std::max(always_affordable, most_growth * stored);
  }

  bool is_affordable(Value value) const { return elements_in(value) <= limit_for(stored_elements_[value.id()]); }

  /// A Reindex or an Iota is foldable at any size, since it is computed only for a reader whose limit it fits.
  void find_foldable() {
    const ValueSet constants = constant_values(graph_);
    for (const Node& node : graph_.nodes()) {
      if (node.outputs.empty() || !constants.contains(node.output())) continue;
      if (!std::ranges::all_of(node.inputs, [&](Value input) { return foldable_.contains(input); })) continue;

      const Value result = node.output();
      // Quantised weights are kept for the pass that builds quantised layers.
      if (only_small_ && result.as<op::Dequantize>()) continue;
      if (unpacks_weights(result)) continue;
      // Only a run can report an overflow.
      if (const auto* map = result.as<op::Map>(); map != nullptr && map->checks_overflow) continue;
      double stored = result.as<op::Constant>() ? elements_in(result) : 0;
      for (const Value input : node.inputs) stored += stored_elements_[input.id()];
      if (!node.inputs.empty() && !result.as<op::Reindex>()) {
        const auto fits = [&](Value value) { return elements_in(value) <= limit_for(stored); };
        const auto is_available = [&](Value input) { return input.as<op::Constant>() || fits(input); };
        if (!fits(result) || !std::ranges::all_of(node.inputs, is_available)) continue;
        if (is_heavy(node) && multiplications_in(node) > std::max(most_multiplications, stored)) continue;
      }
      for (int slot = 0; slot < node.outputs.size(); ++slot) {
        foldable_.insert(node.output(slot));
        stored_elements_[node.output(slot).id()] = std::min(stored, elements_in(result));
      }
    }
  }

  /// Whether a foldable value that is read at run time is better stored than computed there.
  bool is_worth_storing(Value value) const {
    if (!value.as<op::Reindex>() && !value.as<op::Iota>()) return true;
    const auto readers = uses_.readers(value);
    // Zero points that are all the same have become a broadcast, but are packed with the weights.
    const auto packs_it = [&](const Node* reader) {
      const auto* linear = std::get_if<op::Linear>(&reader->op);
      return linear != nullptr && linear->is_packed() && (reader->inputs[2] == value || reader->inputs[3] == value);
    };
    if (std::ranges::any_of(readers, packs_it)) return true;
    if (!is_affordable(value)) return false;
    const auto is_matrix_of = [&](const Node* reader) {
      return std::holds_alternative<op::MatMul>(reader->op) && reader->inputs[1] == value;
    };
    // A MatMul reads a transposed matrix in place.
    if (value.rank() == 2 && as_transpose(value) && std::ranges::all_of(readers, is_matrix_of)) return false;
    const auto needs_it_dense = [&](const Node* reader) {
      return std::holds_alternative<op::Conv>(reader->op) ||
             (std::holds_alternative<op::MatMul>(reader->op) && value.rank() <= 2);
    };
    if (!only_small_ && std::ranges::any_of(readers, needs_it_dense)) return true;
    return value.as<op::Reindex>() && elements_in(value) <= elements_in(value.input(0));
  }

  /// The foldable values that become constants.
  Values values_to_store() const {
    Values stored;
    ValueSet read_at_run_time(graph_);
    for (const Output& output : graph_.outputs()) read_at_run_time.insert(output.value);
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      bool runs = node->outputs.empty() || !foldable_.contains(node->output());
      for (int slot = 0; slot < node->outputs.size() && !runs; ++slot) {
        const Value value = node->output(slot);
        if (!read_at_run_time.contains(value)) continue;
        runs = !is_worth_storing(value);
        if (!runs) stored.push_back(value);
      }
      if (!runs) continue;
      for (const Value input : node->inputs) read_at_run_time.insert(input);
    }
    return stored;
  }

  const Graph& graph_;
  const Uses& uses_;
  bool only_small_;
  ValueSet foldable_;
  std::vector<double> stored_elements_;  // Of the constants that each value is made of.
};

}  // namespace

Graph fold_constants(const Graph& graph) {
  return ConstantFolder(graph, false).run();
}

Graph fold_small_constants(const Graph& graph) {
  return ConstantFolder(graph, true).run();
}

}  // namespace ingot::passes
