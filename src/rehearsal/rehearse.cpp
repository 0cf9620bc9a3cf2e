#include "rehearsal/rehearse.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/error.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "graph/check.h"
#include "graph/inspect.h"
#include "reference/kinds.h"

namespace ingot::rehearsal {
namespace {

using Swatches = std::vector<Swatch>;

constexpr int64_t fewest_rows = 4;

/// Of a size that nothing gives a value.
int64_t guess_for(const Atom& size) {
  return std::clamp<int64_t>(4, size.range.min, size.range.max);
}

double typical_value(const Expr& e, const Sizes& typical) {
  const auto value_of = [&](const Atom& size) { return Expr(typical.find(size.id).value_or(guess_for(size))); };
  return static_cast<double>(substitute(e, value_of).offset());
}

/// In each sum of a Conv or a MatMul. Other nodes have none.
double terms_in(const Node& node, const Sizes& sizes) {
  if (epilogue_in(node.op) == nullptr) return 0;
  const Dims& weights = node.inputs[1].shape();
  const bool is_conv = std::holds_alternative<op::Conv>(node.op);
  return typical_value(is_conv ? product(std::span(weights).subspan(1)) : node.inputs[0].shape().back(), sizes);
}

double work_of_row(const Graph& graph, const Sizes& typical) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : subgraphs_of(node.op)) work += work_of_row(*subgraph, typical);
    if (node.outputs.empty() || node.outputs[0].shape.empty() || node.output().as<op::Constant>()) continue;
    const double columns = typical_value(node.outputs[0].shape.back(), typical);
    const double terms = terms_in(node, typical);
    work += (columns + terms) * work_of_element + columns * terms;
    if (node.output().as<op::Attention>()) {
      work += 2 * columns * typical_value(node.outputs[0].shape[1] * node.inputs[1].shape()[2], typical);
    }
  }
  return work;
}

/// Gives the sizes that are whole dimensions of `dims`, and still unknown, their values.
void bind_sizes(const Dims& dims, const Shape& shape, Sizes& sizes) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Atom* size = dims[axis].as_atom();
    if (size != nullptr && size->kind == Atom::Kind::size && !sizes.find(size->id)) sizes.set(size->id, shape[axis]);
  }
  if (evaluate(dims, sizes) != shape) {
    fail(Code::invalid_argument, "a tensor must be {}, but is {}", shape_text(dims), shape_text(shape));
  }
}

int64_t number_in(const Swatch& scalar) {
  return element_at(scalar.sample(scalar.shape()), 0).integer();
}

class Rehearsal {
 public:
  Rehearsal(int64_t rows, Director& director) : rows_(rows), director_(director) {}

  std::vector<Tensor> run(const Graph& graph, const Sizes& typical) {
    std::vector<Tensor> outputs = run_once(graph, typical);
    // A detector finds nothing in noise, and what it would do with its finds is to be seen all the same.
    finds_something_ = has_met_nothing_;
    if (finds_something_) run_once(graph, typical);
    return outputs;
  }

 private:
  std::vector<Tensor> run_once(const Graph& graph, const Sizes& typical) {
    std::vector<Tensor> samples;
    attempt([&] {
      Sizes sizes;
      Swatches inputs;
      for (const Value input : graph.inputs()) {
        for (const Expr& dimension : input.shape()) {
          const Atom* size = dimension.as_atom();
          if (size != nullptr) sizes.set(size->id, typical.find(size->id).value_or(guess_for(*size)));
        }
        inputs.push_back(made_up(input, sizes));
      }
      std::vector<Tensor> outputs;
      for (const Swatch& output : run_graph(graph, inputs, sizes)) outputs.push_back(sample_of(output));
      samples = std::move(outputs);
    });
    return samples;
  }

  /// Made-up data may well make a node fail.
  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (error.code() == Code::out_of_memory || error.code() == Code::cancelled) throw;
      director_.see_failure(error);
      return false;
    }
  }

  /// Throws if even a sample is too large.
  Shape affordable_counts(const Shape& shape) const {
    Shape counts = sample_counts(shape, rows_);
    Allowance().spend_on_elements(element_count(counts));
    return counts;
  }

  Swatch made_up(Value value, const Sizes& sizes) {
    const Shape shape = evaluate(value.shape(), sizes);
    return {director_.make_up(value, is_coded(value.element()) ? shape : affordable_counts(shape)), shape};
  }

  Tensor sample_of(const Swatch& swatch) const {
    return is_coded(swatch.known().type()) ? swatch.known() : swatch.sample(affordable_counts(swatch.shape()));
  }

  /// The nodes of a subgraph share one allowance.
  Swatches run_graph(const Graph& graph, std::span<const Swatch> inputs, Sizes sizes, Allowance* shared = nullptr) {
    Swatches values(graph.value_count());
    for (size_t at = 0; at < inputs.size(); ++at) {
      bind_sizes(graph.inputs()[at].shape(), inputs[at].shape(), sizes);
      values[graph.inputs()[at].id()] = inputs[at];
      director_.see_value(graph.inputs()[at], inputs[at].known());
    }
    std::vector<Check> untested = graph.checks();
    const auto test_checks = [&] { std::erase_if(untested, [&](const Check& c) { return test_if_known(c, sizes); }); };
    test_checks();

    const Uses& uses = graph.uses();
    for (const Node& node : graph.nodes()) {
      if (std::holds_alternative<op::Input>(node.op)) continue;
      Swatches operands;
      for (const Value input : node.inputs) operands.push_back(values[input.id()]);
      for (const Value input : node.inputs) {
        if (uses.readers(input).back() == &node && !uses.is_output(input)) values[input.id()] = {};
      }
      Allowance own;
      std::ranges::move(run_or_make_up(node, operands, sizes, shared != nullptr ? *shared : own),
                        values.begin() + node.first_value_id);
      if (!node.defines.empty()) test_checks();
    }
    Swatches outputs;
    for (const Output& output : graph.outputs()) outputs.push_back(values[output.value.id()]);
    return outputs;
  }

  Swatches run_or_make_up(const Node& node, std::span<const Swatch> inputs, Sizes& sizes, Allowance& allowance) {
    for (const Expr& size : node.defines) sizes.unset(size.as_atom()->id);
    Swatches results;
    const auto run = [&] {
      results = at_place(node.origin.text(), [&] { return run_node(node, inputs, sizes, allowance); });
    };
    if (std::holds_alternative<op::Plugin>(node.op) || !attempt(run)) {
      for (const Expr& size : node.defines) sizes.set(size.as_atom()->id, guess_for(*size.as_atom()));
      for (int slot = 0; slot < node.outputs.size(); ++slot) results.push_back(made_up(node.output(slot), sizes));
    }
    for (int slot = 0; slot < results.size(); ++slot) director_.see_value(node.output(slot), results[slot].known());
    return results;
  }

  Swatches run_node(const Node& node, std::span<const Swatch> inputs, Sizes& sizes, Allowance& allowance) {
    if (const auto* constant = std::get_if<op::Constant>(&node.op)) return {Swatch(constant->value)};
    if (const auto* reindex = std::get_if<op::Reindex>(&node.op)) {
      const op::Reindex sized = {with_sizes(reindex->source, sizes), with_sizes(reindex->guards, sizes), reindex->fill};
      if (inputs[0].is_moved()) allowance.spend_on_elements(element_count(sample_counts(inputs[0].shape(), rows_)));
      return {inputs[0].moved(sized, evaluate(node.outputs[0].shape, sizes), rows_)};
    }
    if (std::holds_alternative<op::ReadSize>(node.op)) {
      const Atom& size = *node.defines[0].as_atom();
      const int64_t number = number_in(inputs[0]);
      has_met_nothing_ |= number <= 0;
      sizes.set(size.id,
                number <= 0 && finds_something_ ? guess_for(size) : std::clamp(number, size.range.min, size.range.max));
      return {};
    }
    Swatches results;
    if (const auto* branches = std::get_if<op::If>(&node.op)) {
      results = run_branches(*branches, inputs, sizes, allowance);
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      results = run_loop(*loop, node, inputs, sizes, allowance);
    } else {
      results = compute(node, inputs, sizes, allowance);
    }
    for (size_t slot = 0; slot < results.size(); ++slot) {
      bind_sizes(node.outputs[slot].shape, results[slot].shape(), sizes);
    }
    return results;
  }

  Swatches compute(const Node& node, std::span<const Swatch> inputs, const Sizes& sizes, Allowance& allowance) {
    const Miniature miniature = miniature_of(node, inputs, sizes, rows_, allowance);
    allowance.spend_on_products(terms_in(node, sizes) * static_cast<double>(element_count(miniature.counts)));
    Swatches results;
    for (Tensor& result : miniature.evaluate()) {
      results.emplace_back(std::move(result), evaluate(node.outputs[0].shape, sizes));
    }
    director_.see_computation(node, miniature, results[0].known());
    return results;
  }

  Swatches run_branches(const op::If& branches, std::span<const Swatch> inputs, const Sizes& sizes,
                        Allowance& allowance) {
    const auto run_side = [&](bool side) {
      return run_graph(side ? *branches.then_branch : *branches.else_branch, inputs.subspan(1), sizes, &allowance);
    };
    const bool is_true = number_in(inputs[0]) != 0;
    Swatches results;
    const bool has_run = attempt([&] { results = run_side(is_true); });
    if (!has_run) return run_side(!is_true);
    attempt([&] { run_side(!is_true); });
    return results;
  }

  Swatches run_loop(const op::Loop& loop, const Node& node, std::span<const Swatch> inputs, const Sizes& sizes,
                    Allowance& allowance) {
    const int64_t most_trips = number_in(inputs[0]);
    Swatches arguments(inputs.begin(), inputs.end());
    std::vector<Swatches> slices(node.outputs.size() - loop.carried);
    for (int64_t trip = 0; trip < most_trips && number_in(arguments[1]) != 0; ++trip) {
      if (trip > 0 && allowance.runs_low()) break;
      allowance.spend_on_elements(1);
      arguments[0] = Swatch(Tensor::from<int64_t>({}, {trip}));
      const Swatches results = run_graph(*loop.body, arguments, sizes, &allowance);
      std::copy_n(results.begin(), 1 + loop.carried, arguments.begin() + 1);
      for (size_t at = 0; at < slices.size(); ++at) slices[at].push_back(results[1 + loop.carried + at]);
    }
    Swatches outputs(arguments.begin() + 2, arguments.begin() + 2 + loop.carried);
    for (const Swatches& trips : slices)
      outputs.push_back(stack(trips, node.outputs[outputs.size()], sizes, allowance));
    return outputs;
  }

  Swatch stack(const Swatches& trips, const Type& type, const Sizes& sizes, Allowance& allowance) const {
    if (trips.empty()) fail(Code::unsupported, "a loop made no trips");
    Shape shape = trips[0].shape();
    Shape counts = sample_counts(shape, rows_);
    std::vector<Tensor> samples;
    for (const Swatch& slice : trips) {
      if (slice.shape() != shape) fail(Code::invalid_argument, "the slices of a stacked output differ in shape");
      allowance.spend_on_elements(element_count(counts));
      samples.push_back(slice.sample(counts));
    }
    counts.insert(counts.begin(), std::ssize(trips));
    shape.insert(shape.begin(), is_known(type.shape[0], sizes) ? evaluate(type.shape[0], sizes) : std::ssize(trips));
    return {reference::compute(op::Concat{0}, {samples, sizes, type.element, counts}), shape};
  }

  int64_t rows_;
  Director& director_;
  bool has_met_nothing_ = false;  // A size that depends on data was 0.
  bool finds_something_ = false;  // Such sizes are made larger.
};

}  // namespace

int64_t affordable_rows(const Graph& graph, const Sizes& typical) {
  return std::max(static_cast<int64_t>(work_of_rehearsal / std::max(work_of_row(graph, typical), 1.0)), fewest_rows);
}

std::vector<Tensor> rehearse(const Graph& graph, const Sizes& typical, int64_t rows, Director& director) {
  return Rehearsal(rows, director).run(graph, typical);
}

}  // namespace ingot::rehearsal
