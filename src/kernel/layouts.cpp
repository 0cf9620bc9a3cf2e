#include "kernel/layouts.h"

namespace ingot::kernel {

Place Layouts::of(Value value) const {
  if (is_placed(value)) return places_[value.id()];
  return {value, flatten(identity_position(value.shape()), value.shape())};
}

Place Layouts::within(Value concat, Value part, const Expr& start) const {
  Position position = identity_position(part.shape());
  Expr& coordinate = position[concat.as<op::Concat>()->axis];
  coordinate = coordinate + start;
  const Place whole = of(concat);
  return {whole.owner, at_position(whole.offset, position)};
}

Dims part_starts(const Node& concat) {
  const int axis = std::get<op::Concat>(concat.op).axis;
  Dims starts = {0};
  for (const Value part : concat.inputs) starts.push_back(starts.back() + part.shape()[axis]);
  return starts;
}

}  // namespace ingot::kernel
