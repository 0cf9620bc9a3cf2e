#include "passes/made_up_data.h"

#include <algorithm>
#include <array>

#include "base/data_type.h"
#include "base/scalar.h"

namespace ingot::passes {
namespace {

/// About the size of a vocabulary. A rehearsal wraps subscripts around their axis.
constexpr uint64_t made_up_subscripts = 1 << 15;

ValueSet subscripts_in(const Graph& graph) {
  return values_feeding(graph, [](const Node& node, int input) {
    return (std::holds_alternative<op::Gather>(node.op) && input >= 1) ||
           (std::holds_alternative<op::Scatter>(node.op) && input >= 2);
  });
}

/// Negative for a batch of vectors.
int channel_axis_of(Value input) {
  if (input.rank() < 3) return -1;
  const bool has_colours_last = proves_at_most(input.shape().back(), 4) && !proves_at_most(input.shape()[1], 4);
  return has_colours_last ? input.rank() - 1 : 1;
}

}  // namespace

MadeUpData::MadeUpData(const Graph& graph, const Take& take)
    : graph_(graph), take_(take), subscripts_(subscripts_in(graph)), quantities_(quantities_in(graph)) {}

Tensor MadeUpData::make(Value value, const Shape& shape) {
  const DataType type = value.element();
  Tensor tensor(type, shape);
  if (is_coded(type)) return tensor;
  const size_t place = std::ranges::find(graph_.inputs(), value) - graph_.inputs().begin();
  const bool is_input = place < take_.inputs.size();
  const Noise& noise = is_input ? take_.inputs[place] : standardized;
  const int channel_axis = channel_axis_of(value);
  const auto next = [&](int64_t at) -> Scalar {
    if (is_float(type)) return is_negated(noise.signs, shape, channel_axis, at) ? -draw(noise) : draw(noise);
    if (is_input && take_.is_silent && quantities_.contains(value)) return 0;
    if (type == DataType::boolean) return random_() % 2;
    if (size_of(type) <= 2) return Scalar(random_()).as(type);  // Pixels and sound use their whole range.
    if (is_input && subscripts_.contains(value)) return random_() % made_up_subscripts;
    if (noise.is_loud) return draw(noise);
    return 1;  // It suits masks, lengths and the like.
  };
  for (int64_t at = 0, count = tensor.element_count(); at < count; ++at) set_element(tensor, at, next(at));
  return tensor;
}

bool MadeUpData::is_negated(Signs signs, const Shape& shape, int channel_axis, int64_t at) {
  if (signs == Signs::kept || signs == Signs::all) return signs == Signs::all;
  if (signs == Signs::random) return random_() % 2 == 1;
  int64_t channel = 0;
  int64_t steps = 0;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    (axis == channel_axis ? channel : steps) += at % shape[axis];
    at /= shape[axis];
  }
  if (signs == Signs::checkered) return steps % 2 == 1;
  return signs != std::array{Signs::but_red, Signs::but_green, Signs::but_blue}[channel % 3];
}

/// The standard library's distributions differ between its makers.
double MadeUpData::draw(const Noise& noise) {
  const int draws = noise.lowest < 0 ? 4 : 1;
  double sum = 0;
  for (int done = 0; done < draws; ++done) sum += static_cast<double>(random_() >> 11) * 0x1p-53;
  return noise.lowest + (noise.highest - noise.lowest) * sum / draws;
}

}  // namespace ingot::passes
