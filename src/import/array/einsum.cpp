#include "import/array/einsum.h"

#include <algorithm>

#include "base/text.h"
#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

/// One label per axis: a letter, or for an axis under the ellipsis its negative index from the ellipsis's end.
using Labels = std::vector<int>;

struct Labelled {
  Array array;
  Labels labels;
};

int count_letters(const std::string& term) {
  return static_cast<int>(term.size() - std::ranges::count(term, '.'));
}

Labels parse_term(const std::string& term, int ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term.compare(i, 3, "...") == 0 && term.find('.', i + 3) == std::string::npos) {
      for (int place = -ellipsis_rank; place < 0; ++place) labels.push_back(place);
      i += 2;
    } else if ((term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z')) {
      labels.push_back(term[i]);
    } else {
      fail_validation("{} is not a term of an equation", quote(term));
    }
  }
  return labels;
}

bool has_label(const Labels& labels, int label) {
  return std::ranges::count(labels, label) > 0;
}

Labels chained(Labels front, const Labels& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

class Einsum {
 public:
  /// Learns the sizes of the operand's labels.
  void add(const Labelled& operand) {
    for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
      Expr& extent = extents_.try_emplace(operand.labels[axis], 1).first->second;
      extent = common_shape(operand.array.emitter(), {extent}, {operand.array.dim(axis)})[0];
    }
  }

  Dims dims_of(const Labels& labels) const {
    Dims dims;
    for (const int label : labels) {
      if (!extents_.contains(label)) fail_validation("the result has an axis that no operand has");
      dims.push_back(extents_.at(label));
    }
    return dims;
  }

  /// With the axes of `order`: a repeated label becomes a diagonal, a missing one is summed, a new one has size 1.
  Array arranged(const Labelled& operand, const Labels& order) const {
    Labels all = order;
    for (const int label : operand.labels) {
      if (!has_label(all, label)) all.push_back(label);
    }
    Dims shape;
    for (const int label : all) shape.push_back(has_label(operand.labels, label) ? extents_.at(label) : 1);
    const Position at = identity_position(shape);
    Position source;
    for (const int label : operand.labels) source.push_back(at[std::ranges::find(all, label) - all.begin()]);
    const Axes summed = axis_range(std::ssize(order), std::ssize(all));
    const Array whole = broadcast_to(operand.array, dims_of(operand.labels));
    return squeeze(sum(reindex(whole, shape, {source}), summed), summed);
  }

  /// Contracts two operands over the labels that are not `needed`.
  Labelled contract(const Labelled& a, const Labelled& b, const Labels& needed) const {
    Labels batch, rows, columns, inner;
    for (const int label : chained(a.labels, b.labels)) {
      const bool in_a = has_label(a.labels, label), in_b = has_label(b.labels, label);
      if (!has_label(needed, label) && !(in_a && in_b)) continue;
      Labels& role = !has_label(needed, label) ? inner : !in_b ? rows : !in_a ? columns : batch;
      if (!has_label(role, label)) role.push_back(label);
    }
    const Labels result = chained(chained(batch, rows), columns);
    if (inner.empty()) return {arranged(a, result) * arranged(b, result), result};
    const auto as_matrices = [&](const Labelled& operand, const Labels& down, const Labels& across) {
      return reshape(arranged(operand, chained(chained(batch, down), across)),
                     joined(dims_of(batch), {product(dims_of(down)), product(dims_of(across))}));
    };
    return {reshape(matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns)), dims_of(result)), result};
  }

 private:
  std::map<int, Expr> extents_;
};

/// Picks the order of contraction greedily.
class ContractionOrder {
 public:
  ContractionOrder(const Einsum& contractor, const std::vector<Labelled>& operands, const Labels& result) {
    count(result, 1);
    for (const Labelled& operand : operands) count(operand.labels, 1);
    const Sizes& typical = operands[0].array.emitter().typical_sizes();
    for (const auto& [label, uses] : uses_) {
      // An assumed size is often 1, and an order that relies on that can be ruinous at other sizes.
      const Expr extent = contractor.dims_of({label})[0];
      extents_[label] =
          static_cast<double>(std::max(evaluate(extent, typical), std::min(extent.range().max, moderate_extent)));
    }
  }

  /// The pair with the fewest multiplications and results. Outer products come last, and ties go to the left.
  std::pair<size_t, size_t> cheapest_pair(const std::vector<Labelled>& operands) const {
    std::pair<size_t, size_t> best = {0, 1};
    std::pair<bool, double> least = cost(operands[0].labels, operands[1].labels);
    for (size_t second = 2; second < std::min(operands.size(), most_compared); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const std::pair<bool, double> own = cost(operands[first].labels, operands[second].labels);
        if (own >= least) continue;
        least = own;
        best = {first, second};
      }
    }
    return best;
  }

  /// The labels of `a` and `b` that the result or another operand has.
  Labels needed(const Labels& a, const Labels& b) const {
    const Labels both = chained(a, b);
    Labels kept;
    for (const int label : both) {
      if (uses_.at(label) > std::ranges::count(both, label)) kept.push_back(label);
    }
    return kept;
  }

  /// Adds or removes the labels of an operand.
  void count(const Labels& labels, int change) {
    for (const int label : labels) uses_[label] += change;
  }

 private:
  static constexpr int64_t moderate_extent = 128;
  /// Keeps the search linear in the number of operands.
  static constexpr size_t most_compared = 32;

  std::pair<bool, double> cost(const Labels& a, const Labels& b) const {
    const Labels both = chained(a, b), kept = needed(a, b);
    bool is_outer = true;
    double multiplications = 1, results = 1;
    for (const int label : std::set(both.begin(), both.end())) {
      const bool is_shared = has_label(a, label) && has_label(b, label);
      is_outer = is_outer && !is_shared;
      if (is_shared || has_label(kept, label)) multiplications *= extents_.at(label);
      if (has_label(kept, label)) results *= extents_.at(label);
    }
    return {is_outer, multiplications + results};
  }

  std::map<int, int> uses_;
  std::map<int, double> extents_;
};

/// With no arrow: the ellipsis, then the letters that occur once, in alphabetical order.
Labels implied_result(const std::vector<Labelled>& operands) {
  std::map<int, int> counts;
  for (const Labelled& operand : operands) {
    for (const int label : operand.labels) ++counts[label];
  }
  Labels result;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  return result;
}

}  // namespace

Array einsum(std::string_view equation, const Arrays& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<std::string> terms = split(text.substr(0, arrow), ',');
  if (terms.size() != operands.size())
    fail_validation("the equation {} does not have one term an input", quote(equation));

  Einsum contractor;
  std::vector<Labelled> labelled;
  int ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const int unnamed = std::max(operands[i].rank() - count_letters(terms[i]), 0);
    labelled.push_back({operands[i], parse_term(terms[i], unnamed)});
    if (std::ssize(labelled[i].labels) != operands[i].rank())
      fail_validation("{} does not fit input {}", quote(terms[i]), i);
    contractor.add(labelled[i]);
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
  }
  const Labels result =
      arrow == std::string::npos ? implied_result(labelled) : parse_term(text.substr(arrow + 2), ellipsis_rank);
  if (std::set(result.begin(), result.end()).size() != contractor.dims_of(result).size()) {
    fail_validation("the result of {} names an axis twice", quote(equation));
  }

  ContractionOrder order(contractor, labelled, result);
  while (labelled.size() > 1) {
    const auto [first, second] = order.cheapest_pair(labelled);
    const Labelled a = labelled[first], b = labelled[second];
    labelled[first] = contractor.contract(a, b, order.needed(a.labels, b.labels));
    labelled.erase(labelled.begin() + second);
    order.count(chained(a.labels, b.labels), -1);
    order.count(labelled[first].labels, 1);
  }
  return contractor.arranged(labelled[0], result);
}

}  // namespace ingot::frontend
