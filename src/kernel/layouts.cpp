#include "kernel/layouts.h"

namespace ingot::kernel {

Location Layouts::of(Value value) const {
  return is_placed(value) ? locations_[value.id()] : Location{value, dense_offset(value)};
}

Location location_of_part(Value concat, const Location& whole, Value part, const Expr& start) {
  Position position = identity_position(part.shape());
  Expr& coordinate = position[concat.as<op::Concat>()->axis];
  coordinate = coordinate + start;
  return {whole.owner, at_position(whole.offset, position)};
}

Expr dense_offset(Value value) {
  return flatten(identity_position(value.shape()), value.shape());
}

Dims part_starts(const Node& concat) {
  const int axis = std::get<op::Concat>(concat.op).axis;
  Dims starts = {0};
  for (const Value part : concat.inputs) starts.push_back(starts.back() + part.shape()[axis]);
  return starts;
}

}  // namespace ingot::kernel
