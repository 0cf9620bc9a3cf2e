#include <algorithm>

#include "base/shape.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

// A Scatter treats each element alone. Where whole rows are replaced, it need only scatter their numbers, and a kernel
// then takes each row from the updates or from the data.

namespace ingot::passes {
namespace {

constexpr int64_t shortest_row = 8;
/// The kernel reads both sources of every row, which does not pay for a few updates.
constexpr int64_t most_elements_per_update = 16;

/// How many of the last axes go to the data's last axes unchanged.
int count_row_axes(const Node& node) {
  const Position& target = std::get<op::Scatter>(node.op).target;
  const Dims &data = node.inputs[0].shape(), &updates = node.inputs[1].shape();
  int count = 0;
  for (; count < std::min(std::ssize(data), std::ssize(updates)); ++count) {
    const int axis = static_cast<int>(updates.size()) - 1 - count, place = static_cast<int>(data.size()) - 1 - count;
    const auto uses_axis = [&](const Expr& e) { return uses_index(e, axis); };
    const auto varies = [&](Value subscript) { return ElementRef::of(subscript).at_source().varies_along(axis); };
    if (data[place] != updates[axis] || target[place] != Expr::index(axis, updates[axis]) ||
        std::any_of(target.begin(), target.begin() + place, uses_axis) ||
        std::any_of(node.inputs.begin() + 2, node.inputs.end(), varies)) {
      break;
    }
  }
  return count;
}

Value scatter_row_numbers(Rewriter& rewriter, const Node& node, int row_axes) {
  const auto without_rows = [&](const Dims& dims) { return Dims(dims.begin(), dims.end() - row_axes); };
  Builder& builder = rewriter.builder();
  const Value data = rewriter[node.inputs[0]], updates = rewriter[node.inputs[1]];
  const Dims rows = without_rows(updates.shape()), places = without_rows(data.shape());

  Position first_of_row = identity_position(rows);
  first_of_row.resize(updates.rank());
  Values subscripts;
  for (const Value subscript : std::span(node.inputs).subspan(2)) {
    subscripts.push_back(builder.reindex(rewriter[subscript], rows, {first_of_row}));
  }
  const Value none = builder.full({DataType::int64, places}, -1);
  const Value numbers =
      builder.scatter(none, builder.iota({DataType::int64, rows}, flatten(identity_position(rows), rows)), subscripts,
                      {without_rows(std::get<op::Scatter>(node.op).target)});

  const Position at = identity_position(data.shape());
  const auto along_rows = [&](Value x) { return builder.reindex(x, data.shape(), {without_rows(at)}); };
  Dims matrix = {product(rows)};
  Position source = {Expr::datum(0, matrix[0])};
  matrix.insert(matrix.end(), data.shape().end() - row_axes, data.shape().end());
  source.insert(source.end(), at.end() - row_axes, at.end());
  const Value updated =
      builder.gather(builder.reshape(updates, matrix), {along_rows(builder.map(Function::relu, {numbers}))}, source);
  return builder.map(Function::select, {along_rows(builder.map(Function::equal, {numbers, none})), data, updated});
}

}  // namespace

Graph scatter_by_rows(const Graph& graph) {
  return replace_values(graph, [](Rewriter& rewriter, Value old) -> Value {
    const auto* scatter = old.as<op::Scatter>();
    if (scatter == nullptr || scatter->combine) return {};
    const auto data = static_shape(old.shape()), updates = static_shape(old.input(1).shape());
    if (!data || !updates || element_count(*data) == 0 ||
        element_count(*updates) * most_elements_per_update < element_count(*data))
      return {};
    const int row_axes = count_row_axes(old.node());
    if (element_count(Shape(data->end() - row_axes, data->end())) < shortest_row) return {};
    return scatter_row_numbers(rewriter, old.node(), row_axes);
  });
}

}  // namespace ingot::passes
