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
  Rehearsal(const Graph& main, const Sizes& typical, int64_t rows, Director& director)
      : rows_(rows), director_(director), main_(main), foreseen_(typical) {}

  std::vector<Tensor> run() {
    std::vector<Tensor> outputs = run_once();
    // A detector finds nothing in noise, and what it would do with its finds is to be seen all the same.
    is_eager_ = has_idled_;
    if (is_eager_) run_once();
    return outputs;
  }

 private:
  std::vector<Tensor> run_once() {
    std::vector<Tensor> samples;
    attempt([&] {
      Sizes sizes;
      Swatches inputs;
      for (const Value input : main_.inputs()) {
        for (const Expr& dimension : input.shape()) {
          const Atom* size = dimension.as_atom();
          if (size != nullptr) sizes.set(size->id, foreseen_.find(size->id).value_or(guess_for(*size)));
        }
        allowance_.grant(input.node(), sizes, rows_);
        inputs.push_back(made_up(input, sizes));
      }
      std::vector<Tensor> outputs;
      for (const Swatch& output : run_graph(main_, inputs, sizes)) {
        outputs.push_back(output.sample(afford_sample(output.shape(), output.known().type())));
      }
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
      if (!is_eager_) director_.see_failure(error);  // Sizes that were forced need not fit each other.
      return false;
    }
  }

  Shape afford_sample(const Shape& shape, DataType type) {
    Shape counts = is_coded(type) ? shape : sample_counts(shape, rows_);
    allowance_.spend_on(counts);
    return counts;
  }

  Swatch made_up(Value value, const Sizes& sizes) {
    const Shape shape = evaluate(value.shape(), sizes);
    return {director_.make_up(value, afford_sample(shape, value.element())), shape};
  }

  Swatches run_graph(const Graph& graph, std::span<const Swatch> inputs, Sizes sizes) {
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
      if (&graph == &main_) allowance_.grant(node, foreseen_, rows_);
      std::ranges::move(run_or_make_up(node, operands, sizes), values.begin() + node.first_value_id);
      if (!node.defines.empty()) test_checks();
      for (const Expr& size : node.defines) foresee(*size.as_atom(), evaluate(size, sizes));
    }
    Swatches outputs;
    for (const Output& output : graph.outputs()) outputs.push_back(values[output.value.id()]);
    return outputs;
  }

  /// A size that data makes far larger than foreseen leaves fewer rows for the rest.
  void foresee(const Atom& size, int64_t value) {
    if (value / 2 <= foreseen_.find(size.id).value_or(guess_for(size))) return;
    foreseen_.set(size.id, value);
    rows_ = std::min(rows_, affordable_rows(main_, foreseen_));
  }

  Swatches run_or_make_up(const Node& node, std::span<const Swatch> inputs, Sizes& sizes) {
    for (const Expr& size : node.defines) sizes.unset(size.as_atom()->id);
    Swatches results;
    const auto run = [&] { results = at_place(node.origin.text(), [&] { return run_node(node, inputs, sizes); }); };
    if (std::holds_alternative<op::Plugin>(node.op) || !attempt(run)) {
      for (const Expr& size : node.defines) sizes.set(size.as_atom()->id, guess_for(*size.as_atom()));
      for (int slot = 0; slot < node.outputs.size(); ++slot) results.push_back(made_up(node.output(slot), sizes));
    }
    for (int slot = 0; slot < results.size(); ++slot) director_.see_value(node.output(slot), results[slot].known());
    return results;
  }

  Swatches run_node(const Node& node, std::span<const Swatch> inputs, Sizes& sizes) {
    if (const auto* constant = std::get_if<op::Constant>(&node.op)) return {Swatch(constant->value)};
    if (const auto* reindex = std::get_if<op::Reindex>(&node.op)) {
      const op::Reindex sized = {with_sizes(reindex->source, sizes), with_sizes(reindex->guards, sizes), reindex->fill};
      if (inputs[0].is_moved()) afford_sample(inputs[0].shape(), node.outputs[0].element);
      return {inputs[0].moved(sized, evaluate(node.outputs[0].shape, sizes), rows_)};
    }
    if (std::holds_alternative<op::ReadSize>(node.op)) {
      const Atom& size = *node.defines[0].as_atom();
      const int64_t number = number_in(inputs[0]);
      has_idled_ |= number <= 0;
      sizes.set(size.id,
                number <= 0 && is_eager_ ? guess_for(size) : std::clamp(number, size.range.min, size.range.max));
      return {};
    }
    Swatches results;
    if (const auto* branches = std::get_if<op::If>(&node.op)) {
      results = run_branches(*branches, inputs, sizes);
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      results = run_loop(*loop, node, inputs, sizes);
    } else {
      results = compute(node, inputs, sizes);
    }
    for (size_t slot = 0; slot < results.size(); ++slot) {
      bind_sizes(node.outputs[slot].shape, results[slot].shape(), sizes);
    }
    return results;
  }

  Swatches compute(const Node& node, std::span<const Swatch> inputs, const Sizes& sizes) {
    const Allowance before = allowance_;
    Miniature miniature = miniature_of(node, inputs, sizes, rows_, allowance_);
    miniature.is_matched = director_.matches(node);
    auto [tensors, stages] = miniature.evaluate();
    Swatches results;
    for (Tensor& result : tensors) {
      results.emplace_back(std::move(result), evaluate(node.outputs[0].shape, sizes));
    }
    const auto again = [&](std::span<const Swatch> others) {
      Allowance spare = before;
      return miniature_of(node, others, sizes, rows_, spare);
    };
    director_.see_computation({node, inputs, miniature, results[0].known(), stages, again});
    return results;
  }

  Swatches run_branches(const op::If& branches, std::span<const Swatch> inputs, const Sizes& sizes) {
    const auto run_side = [&](bool side) {
      return run_graph(side ? *branches.then_branch : *branches.else_branch, inputs.subspan(1), sizes);
    };
    const bool is_true = number_in(inputs[0]) != 0;
    Swatches results;
    const bool has_run = attempt([&] { results = run_side(is_true); });
    if (!has_run) return run_side(!is_true);
    attempt([&] { run_side(!is_true); });
    return results;
  }

  Swatches run_loop(const op::Loop& loop, const Node& node, std::span<const Swatch> inputs, const Sizes& sizes) {
    const int64_t most_trips = number_in(inputs[0]);
    const int64_t least_trips = std::min(uniform_value(node.inputs[0]).value_or(forced_trips).integer(), forced_trips);
    const double to_keep = allowance_.floor_for_loop();
    Swatches arguments(inputs.begin(), inputs.end());
    std::vector<Swatches> slices(node.outputs.size() - loop.carried);
    for (int64_t trip = 0; allowance_.left() >= to_keep; ++trip) {
      const bool goes_on = trip < most_trips && number_in(arguments[1]) != 0;
      has_idled_ |= !goes_on && trip <= 1 && trip < least_trips;
      if (!goes_on && !(is_eager_ && trip < least_trips)) break;
      allowance_.spend_on({});
      arguments[0] = Swatch(Tensor::from<int64_t>({}, {trip}));
      const Swatches results = run_graph(*loop.body, arguments, sizes);
      std::copy_n(results.begin(), 1 + loop.carried, arguments.begin() + 1);
      for (size_t at = 0; at < slices.size(); ++at) slices[at].push_back(results[1 + loop.carried + at]);
    }
    Swatches outputs(arguments.begin() + 2, arguments.begin() + 2 + loop.carried);
    for (const Swatches& trips : slices) outputs.push_back(stack(trips, node.outputs[outputs.size()], sizes));
    return outputs;
  }

  Swatch stack(const Swatches& trips, const Type& type, const Sizes& sizes) {
    if (trips.empty()) fail(Code::unsupported, "a loop made no trips");
    Shape shape = trips[0].shape();
    Shape counts = sample_counts(shape, rows_);
    std::vector<Tensor> samples;
    for (const Swatch& slice : trips) {
      if (slice.shape() != shape) fail(Code::invalid_argument, "the slices of a stacked output differ in shape");
      allowance_.spend_on(counts);
      samples.push_back(slice.sample(counts));
    }
    counts.insert(counts.begin(), std::ssize(trips));
    shape.insert(shape.begin(), is_known(type.shape[0], sizes) ? evaluate(type.shape[0], sizes) : std::ssize(trips));
    return {reference::compute(op::Concat{0}, {samples, sizes, type.element, counts}), shape};
  }

  int64_t rows_;
  Director& director_;
  const Graph& main_;
  Sizes foreseen_;
  Allowance allowance_;
  bool has_idled_ = false;  // The data made a size 0, or a loop stop at once.
  bool is_eager_ = false;   // Such sizes and loops are made longer.
};

}  // namespace

std::vector<Tensor> rehearse(const Graph& graph, const Sizes& typical, int64_t rows, Director& director) {
  return Rehearsal(graph, typical, rows, director).run();
}

}  // namespace ingot::rehearsal
