#include "passes/made_up_data.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/scalar.h"

namespace ingot::passes {
namespace {

/// About the size of a vocabulary. A rehearsal wraps subscripts around their axis.
constexpr uint64_t made_up_subscripts = 1 << 15;

bool is_subscript(const Node& node, int input) {
  return (std::holds_alternative<op::Gather>(node.op) && input >= 1) ||
         (std::holds_alternative<op::Scatter>(node.op) && input >= 2);
}

}  // namespace

MadeUpData::MadeUpData(const Graph& graph, const KindOfData& kind)
    : kind_(kind), inputs_(graph.inputs()), subscripts_(values_feeding(graph, is_subscript)) {}

Tensor MadeUpData::make(Value value, const Shape& shape) {
  const DataType type = value.element();
  Tensor tensor(type, shape);
  if (is_coded(type)) return tensor;
  const bool is_input = std::ranges::find(inputs_, value) != inputs_.end();
  const auto next = [&]() -> Scalar {
    if (is_float(type)) return real(is_input ? kind_ : kinds_of_data[0]);
    if (type == DataType::boolean) return random_() % 2;
    if (size_of(type) <= 2) return Scalar(random_()).as(type);  // Pixels and sound use their whole range.
    // Other integers are masks, lengths and the like, which 1 suits.
    return is_input && subscripts_.contains(value) ? random_() % made_up_subscripts : 1;
  };
  for (int64_t at = 0, count = tensor.element_count(); at < count; ++at) set_element(tensor, at, next());
  return tensor;
}

/// The standard library's distributions differ between its makers.
double MadeUpData::real(const KindOfData& kind) {
  const int draws = kind.lowest < 0 ? 4 : 1;
  double sum = 0;
  for (int draw = 0; draw < draws; ++draw) sum += static_cast<double>(random_() >> 11) * 0x1p-53;
  return kind.lowest + (kind.highest - kind.lowest) * sum / draws;
}

}  // namespace ingot::passes
