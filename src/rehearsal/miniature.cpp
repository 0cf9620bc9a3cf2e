#include "rehearsal/miniature.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "graph/indexing.h"
#include "reference/evaluate.h"
#include "rehearsal/matched.h"
#include "rehearsal/outliers.h"
#include "rehearsal/windows.h"

namespace ingot::rehearsal {
namespace {

/// Suppression takes time in proportion to this, and gives no floats.
constexpr int64_t most_boxes_kept = 16;

Op without_epilogue(Op layer) {
  auto* conv = std::get_if<op::Conv>(&layer);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(layer).epilogue) = {};
  return layer;
}

/// Whether a sample may lack known floats that the input has. A slice does not have them.
bool leaves_out_rows(const Swatch& input, const Shape& counts) {
  return input.known().type() == DataType::float32 && counts != input.shape() && !input.holds(counts) &&
         elements_in(input.shape()) >= static_cast<double>(input.known().element_count());
}

/// Of embeddings, say. Made-up subscripts would meet every row of a smaller one.
bool is_table(Value data) {
  constexpr int64_t fewest_rows = 16;
  return data.element() == DataType::float32 && data.rank() == 2 && data.shape()[0].offset() >= fewest_rows &&
         (data.as<op::Constant>() || data.as<op::Input>());
}

/// Visits a node's kind.
class Cutter {
 public:
  Cutter(const Node& node, std::span<const Swatch> inputs, const Sizes& sizes, int64_t rows, Allowance& allowance)
      : node_(node),
        inputs_(inputs),
        sizes_(sizes),
        rows_(rows),
        allowance_(allowance),
        shape_(evaluate(node.outputs[0].shape, sizes)),
        counts_(sample_counts(shape_, rows)),
        element_(node.outputs[0].element) {}

  Miniature operator()(const op::Iota& iota) { return finish(op::Iota{at_samples({iota.value})[0]}); }
  Miniature operator()(const op::Quantize& quantize) { return elementwise(quantize); }
  Miniature operator()(const op::Dequantize& dequantize) { return elementwise(dequantize); }
  Miniature operator()(const op::Concat& concat) { return whole_along(concat.axis, concat); }
  Miniature operator()(const op::Softmax& softmax) { return whole_along(softmax.axis, softmax); }
  Miniature operator()(const op::Scan& scan) { return whole_along(scan.axis, scan); }
  Miniature operator()(const op::Reinterpret& reinterpret) { return whole(reinterpret); }

  Miniature operator()(const op::Map& map) {
    for (const Swatch& input : inputs_) {
      if (input.is_moved()) keep_axes_whole(2 * input.known().element_count());
    }
    return elementwise(map);
  }

  Miniature operator()(const op::TopK& top_k) {
    Miniature miniature = whole_along(top_k.axis, top_k);
    allowance_.spend_on(miniature.operands[0].shape(), work_of_sorting);
    return miniature;
  }

  Miniature operator()(const op::Normalize& normalize) {
    counts_ = widened_along(normalize.axes);
    return elementwise(normalize);
  }

  Miniature operator()(const op::Reduce& reduce) {
    const Shape terms = widened_along(reduce.axes);
    take(inputs_[0], terms);
    Miniature miniature = finish(reduce);
    for (const int axis : reduce.axes) {
      if (reduce.reduction != Reduction::sum || terms[axis] == 0) continue;
      miniature.weight *= static_cast<double>(inputs_[0].shape()[axis]) / static_cast<double>(terms[axis]);
    }
    return miniature;
  }

  Miniature operator()(const op::Gather& gather) {
    Position source = at_samples(gather.source);
    if (const op::Reindex map = inputs_[0].into_known(); map.guards.empty()) {
      operands_.push_back(inputs_[0].known());
      source = at_position(map.source, source);
    } else {
      take(inputs_[0], inputs_[0].shape());
    }
    take_subscripts(inputs_.subspan(1), source, counts_);
    Miniature miniature = finish(op::Gather{source});
    miniature.reads_table = is_table(node_.inputs[0]);
    if (miniature.reads_table) allowance_.spend_on_reading(miniature.operands[0]);
    return miniature;
  }

  Miniature operator()(const op::Scatter& scatter) {
    counts_ = shape_;
    for (const Swatch& input : inputs_.first(2)) take(input, input.shape());
    take_subscripts(inputs_.subspan(2), scatter.target, inputs_[1].shape());
    return finish(op::Scatter{with_sizes(scatter.target, sizes_), scatter.combine});
  }

  Miniature operator()(const op::Suppress& suppress) {
    Miniature miniature = whole(suppress);
    Tensor& most = miniature.operands.back();
    most = Tensor::from<int64_t>(most.shape(), {std::min(*most.data<int64_t>(), most_boxes_kept)});
    return miniature;
  }

  Miniature operator()(const op::MatMul& matmul) {
    const Swatch& b = inputs_[1];
    const int64_t depth = inputs_[0].shape().back();
    Shape b_counts(counts_.end() - std::ssize(b.shape()), counts_.end());
    b_counts[b_counts.size() - 2] = depth;
    // Stored weights are read as they lie. Any others are copied, and so only as many columns as fit.
    const int64_t fitting = std::max<int64_t>(most_elements / 2 / std::max<int64_t>(depth, 1), 1);
    b_counts.back() = counts_.back() = b.holds(b.shape()) ? shape_.back() : std::min(counts_.back(), fitting);
    take(inputs_[0], with_columns_of(inputs_[0]));
    take(b, b_counts);
    take_epilogue(matmul.epilogue);
    return finish(matmul, depth);
  }

  /// The window of each sampled pixel is laid beside the last, for a Conv whose windows tile its input.
  Miniature operator()(const op::Conv& conv) {
    const Shape& weights = inputs_[1].shape();
    const Shape window(weights.begin() + 1, weights.end() - 1);
    counts_.back() = shape_.back();
    Shape tiled = with_columns_of(inputs_[0]);
    for (size_t axis = 0; axis < window.size(); ++axis) tiled[axis + 1] *= window[axis];
    if (inputs_[0].is_moved()) allowance_.spend_on(sample_counts(inputs_[0].shape(), rows_));
    Tensor& windows =
        take(inputs_[0].moved(sampled_windows(conv, {inputs_[0].shape(), shape_, counts_, window, tiled}, sizes_),
                              tiled, rows_),
             tiled);
    if (counts_ != shape_) stand_for_outliers(inputs_[0], with_columns_of(inputs_[0]), windows);
    take(inputs_[1], weights);
    take_epilogue(conv.epilogue);
    const Dims none(window.size());
    return finish(op::Conv{window, Shape(window.size(), 1), none, none, conv.groups, false, conv.epilogue},
                  element_count(window) * weights.back());
  }

  /// Heads are channels, so they all stay.
  Miniature operator()(const op::Attention& attention) {
    const int64_t queries = std::min(shape_[2], rows_);
    const int64_t keys = std::min(inputs_[1].shape()[2], rows_);
    counts_ = {std::min(shape_[0], rows_ / std::max<int64_t>(queries, 1)), shape_[1], queries, shape_[3]};
    take(inputs_[0], with_columns_of(inputs_[0]));
    for (const Swatch& input : inputs_.subspan(1, 2)) {
      take(input, {counts_[0], input.shape()[1], keys, input.shape()[3]});
    }
    if (attention.has_bias) take(inputs_[3], {std::min(inputs_[3].shape()[0], counts_[0]), shape_[1], queries, keys});
    return finish(attention, 2 * keys);
  }

  template <typename Kind>
  Miniature operator()(const Kind& kind) {
    fail(Code::internal, "{} has no miniature", name_of(kind));
  }

 private:
  Tensor& take(const Swatch& input, const Shape& counts) {
    if (!input.holds(counts)) allowance_.spend_on(counts);
    Tensor& sample = operands_.emplace_back(input.sample(counts));
    stand_for_outliers(input, counts, sample);
    return sample;
  }

  void stand_for_outliers(const Swatch& input, const Shape& counts, Tensor& sample) {
    if (!leaves_out_rows(input, counts)) return;
    allowance_.spend_on_reading(input.known());
    // An activation's faint rows are there by chance, and would differ once they have underflowed.
    const Value value = node_.inputs[operands_.size() - 1];
    const bool is_stored = (value.as<op::Reindex>() ? value.input(0) : value).as<op::Constant>() != nullptr;
    sample = with_outliers_of(input.known(), sample, is_stored ? Seek::loud_and_faint : Seek::loud);
  }

  Miniature finish(Op op, int64_t products = 0) {
    allowance_.spend_on(counts_, products);
    return {std::move(op), std::move(operands_), counts_, element_};
  }

  Miniature elementwise(Op op) {
    for (const Swatch& input : inputs_) take(input, counts_);
    return finish(std::move(op));
  }

  Miniature whole(Op op) {
    counts_ = shape_;
    for (const Swatch& input : inputs_) take(input, input.shape());
    return finish(std::move(op));
  }

  Miniature whole_along(int axis, Op op) {
    for (const Swatch& input : inputs_) {
      counts_[axis] = input.shape()[axis];
      take(input, counts_);
    }
    counts_[axis] = shape_[axis];
    return finish(std::move(op));
  }

  Shape with_columns_of(const Swatch& input) const {
    Shape counts = counts_;
    counts.back() = input.shape().back();
    return counts;
  }

  /// In another layout, what is known of an input may lie along any axis. Short ones are kept whole while that fits.
  void keep_axes_whole(int64_t elements) {
    Axes axes(shape_.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, {}, [&](int axis) { return axis == 0 ? any_size.max : shape_[axis]; });
    for (const int axis : axes) {
      Shape wider = counts_;
      wider[axis] = shape_[axis];
      if (elements_in(wider) <= static_cast<double>(std::min(elements, most_elements / 8))) counts_ = wider;
    }
  }

  /// Enough of the first input along `axes` for a statistic, or for all of a pooling window.
  Shape widened_along(const Axes& axes) const {
    constexpr int64_t fewest_terms = 16;
    const Shape& shape = inputs_[0].shape();
    const Shape usual = sample_counts(shape, rows_);
    Shape counts = counts_;
    for (const int axis : axes) counts[axis] = std::max(usual[axis], std::min(shape[axis], fewest_terms));
    return counts;
  }

  Position at_samples(const Position& exprs) const {
    return at_position(with_sizes(exprs, sizes_), sampled_position(shape_, counts_));
  }

  void take_epilogue(const Epilogue& epilogue) {
    for (int input = Epilogue::bias_input; input < inputs_.size(); ++input) {
      const bool is_grids = epilogue.quantized && input == Epilogue::grids_input;
      const Shape vector = is_grids ? inputs_[input].shape() : Shape{counts_.back()};
      take(inputs_[input], epilogue.is_vector_input(input) ? vector : counts_);
    }
  }

  /// Made-up subscripts know no bounds, so they wrap around.
  void take_subscripts(std::span<const Swatch> subscripts, const Position& position, const Shape& counts) {
    for (int id = 0; id < subscripts.size(); ++id) {
      const int64_t extent = std::max<int64_t>(evaluate(datum_extent(position, id), sizes_), 1);
      Tensor& taken = take(subscripts[id], counts);
      Tensor wrapped(DataType::int64, counts);
      std::ranges::transform(std::span(taken.data<int64_t>(), taken.element_count()), wrapped.data<int64_t>(),
                             [&](int64_t subscript) { return (subscript % extent + extent) % extent; });
      taken = wrapped;
    }
  }

  const Node& node_;
  std::span<const Swatch> inputs_;
  const Sizes& sizes_;
  int64_t rows_;
  Allowance& allowance_;
  Shape shape_;
  Shape counts_;
  DataType element_;
  std::vector<Tensor> operands_;
};

}  // namespace

Miniature::Results Miniature::evaluate() const {
  const auto run = [&](const Op& what, std::span<const Tensor> inputs) {
    Sizes none;
    return reference::evaluate({what, Values(inputs.size()), {{element, to_dims(counts)}}}, inputs, none);
  };
  Results results;
  const Epilogue* epilogue = epilogue_in(op);
  if (epilogue != nullptr && !epilogue->quantized && element == DataType::float32) {
    results.tensors = run(without_epilogue(op), std::span(operands).first(2));
    if (is_matched) match_sums(results.tensors[0], op, operands[0], operands[1]);
    results.stages = finish_in_stages(results.tensors[0], *epilogue, operands);
  } else {
    results.tensors = run(op, operands);
  }
  Tensor& first = results.tensors[0];
  if (reads_table) first = with_outliers_of(operands[0], first, Seek::loud_and_faint);
  if (weight == 1) return results;
  for (int64_t at = 0; at < first.element_count(); ++at) set_element(first, at, element_at(first, at).real() * weight);
  results.stages = {results.stages.of_sums * weight, results.stages.that_matter * weight};
  return results;
}

Miniature miniature_of(const Node& node, std::span<const Swatch> inputs, const Sizes& sizes, int64_t rows,
                       Allowance& allowance) {
  return std::visit(Cutter(node, inputs, sizes, rows, allowance), node.op);
}

}  // namespace ingot::rehearsal
