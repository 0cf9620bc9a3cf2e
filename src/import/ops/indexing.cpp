#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_gather(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  return take(x, wrapped(node.input(1), x.dim(axis)), axis);
}

Outputs import_gather_elements(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  return take_along(x, wrapped(node.input(1), x.dim(axis)), axis);
}

/// The slices of a tensor that tuples of indices, along their last axis, point at.
struct IndexedSlices {
  Dims shape;
  Arrays subscripts;
  Position position;
};

IndexedSlices address_slices(const Array& data, const Array& tuples, int64_t batch_axes) {
  const auto length = tuples.dim(-1).constant();
  if (!length) {
    fail(Code::unsupported, Remedy{"fix the last size of the indices"}, "the length of an index tuple is dynamic");
  }
  if (batch_axes < 0 || batch_axes >= tuples.rank() || batch_axes + *length > data.rank()) {
    fail_validation("the index tuples do not fit the data");
  }
  const Dims batch = dims_between(tuples.shape(), 0, batch_axes);
  const Dims inner = dims_between(data.shape(), batch_axes + *length, data.rank());
  IndexedSlices slices = {
      joined(dims_between(tuples.shape(), 0, tuples.rank() - 1), inner), {}, identity_position(batch)};
  for (int axis = 0; axis < batch_axes; ++axis) {
    data.emitter().require_equal(data.dim(axis), batch[axis], "batch sizes differ");
  }
  for (int j = 0; j < *length; ++j) {
    const Expr& extent = data.dim(batch_axes + j);
    slices.subscripts.push_back(placed_at(wrapped(pick(tuples, -1, j), extent), 0, std::ssize(slices.shape)));
    slices.position.push_back(Expr::datum(j, extent));
  }
  slices.position = joined(slices.position, identity_position(inner, tuples.rank() - 1));
  return slices;
}

Outputs import_gather_nd(NodeContext& node) {
  const IndexedSlices slices = address_slices(node.input(0), node.input(1), node.integer("batch_dims", 0));
  return gather(node.input(0), slices.shape, slices.subscripts, slices.position);
}

std::optional<Reduction> scatter_reduction(NodeContext& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  if (name == "add") return Reduction::sum;
  if (name == "mul") return Reduction::product;
  if (name == "min") return Reduction::min;
  if (name == "max") return Reduction::max;
  return std::nullopt;
}

Outputs import_scatter_nd(NodeContext& node) {
  const IndexedSlices slices = address_slices(node.input(0), node.input(1), 0);
  const Array updates = conformed(node.input(2), slices.shape, "the updates do not fit the indices and the data");
  return scatter(node.input(0), updates, slices.subscripts, {slices.position, scatter_reduction(node)});
}

Outputs import_scatter_elements(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.axis(x.rank(), 0);
  return put_along(x, wrapped(node.input(1), x.dim(axis)), node.input(2), axis, scatter_reduction(node));
}

Outputs import_tensor_scatter(NodeContext& node) {
  const Array cache = node.input(0);
  const int axis = node.axis(cache.rank(), -2);
  const Array update = conformed(node.input(1), with_dim(cache.shape(), axis, node.input(1).dim(axis)),
                                 "the update does not fit the cache");
  Array places = indices_along(update, axis);
  if (node.has_input(2)) places = places + placed_at(node.input_of_rank(2, 1), 0, cache.rank());
  const bool is_circular = node.choice("mode", {"linear", "circular"}) == "circular";
  if (is_circular) places = places % cache.dim(axis);
  const Array result = put_along(cache, broadcast_to(places, update.shape()), update, axis);
  Emitter& emitter = node.emitter();
  if (!is_circular && cache.rank() == 4 && axis == 2 && emitter.frame().parent == nullptr) {
    const Array starts = node.has_input(2) ? node.input(2) : emitter.full(DataType::int64, {}, 0);
    emitter.cache_writes()[result.value().id()] = {cache, update, starts, result};
  }
  return result;
}

Outputs import_reverse_sequence(NodeContext& node) {
  const Array x = node.input(0);
  const int time_axis = normalize_axis(node.integer("time_axis", 0), x.rank());
  const int batch_axis = normalize_axis(node.integer("batch_axis", 1), x.rank());
  const Array lengths = placed_at(checked_lengths(node.input_of_rank(1, 1), x.dim(time_axis)), batch_axis, x.rank());
  const Array time = indices_along(x, time_axis);
  return take_along(x, broadcast_to(where(time < lengths, lengths - 1 - time, time), x.shape()), time_axis);
}

}  // namespace

Family indexing_operators() {
  static constexpr Operator table[] = {
      {"Gather", 1, import_gather, "An index out of range fails the run, as in the others here."},
      {"GatherElements", 11, import_gather_elements},
      {"GatherND", 11, import_gather_nd, "The last size of the indices must be static."},
      {"ReverseSequence", 10, import_reverse_sequence},
      {"Scatter", 9, import_scatter_elements, "", 10},
      {"ScatterElements", 11, import_scatter_elements},
      {"ScatterND", 11, import_scatter_nd, "The last size of the indices must be static."},
      {"TensorScatter", 24, import_tensor_scatter},
  };
  return {"Gathering and scattering", table};
}

}  // namespace ingot::frontend
