// ONNX Runtime's general operators. Most were there before ONNX had the same one.

#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_cdist(NodeContext& node) {
  const Array a = node.input_of_rank(0, 2), given = node.input_of_rank(1, 2);
  const Array gaps = unsqueeze(a, 1) - conformed(given, {given.dim(0), a.dim(1)}, "the points differ in length");
  const Array squares = squeeze(sum(gaps * gaps, {2}), {2});
  return node.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? apply(Function::sqrt, squares) : squares;
}

Outputs import_expand_dims(NodeContext& node) {
  return unsqueeze(node.input(0), node.constant_scalar(1).integer());
}

Outputs import_matmul_integer16(NodeContext& node) {
  const bool is_unsigned = node.input(0).type() == DataType::uint16 && node.input(1).type() == DataType::uint16;
  const Array y = matmul(cast(node.input(0), DataType::int64), cast(node.input(1), DataType::int64));
  return cast(y, is_unsigned ? DataType::uint32 : DataType::int32);
}

Outputs import_contrib_range(NodeContext& node) {
  node.items() = {node.input(0), node.input(1),
                  node.has_input(2) ? node.input(2) : node.emitter().full(node.input(0).type(), {}, 1)};
  return import_as("Range", node);
}

Outputs import_unfold_tensor(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = normalize_axis(node.integer("dim", -1), x.rank());
  const int64_t size = node.integer("size"), step = node.integer("step", 1);
  if (size < 0 || step < 1 || step > any_size.max) fail_validation("its size is {} and its step {}", size, step);
  node.emitter().require_at_most(size, x.dim(axis), "the axis is shorter than a window");
  const Dims shape = joined(with_dim(x.shape(), axis, floor_div(max(x.dim(axis) - size, 0), step) + 1), {size});
  Position source = identity_position(shape);
  source[axis] = source[axis] * step + source.back();
  source.pop_back();
  return reindex(x, shape, {source});
}

}  // namespace

Family onnx_runtime_tensor_operators() {
  constexpr int only = 1;
  constexpr Importer copy = [](NodeContext& node) { return import_as("Identity", node); };
  static constexpr Operator table[] = {
      {"MemcpyFromHost", 1, copy, "In the default domain, in a file that was optimised for a GPU."},
      {"MemcpyToHost", 1, copy, "Likewise."},
      {"com.microsoft.CDist", only, import_cdist, "Euclidean distances, or their squares.", only},
      {"com.microsoft.ExpandDims", only, import_expand_dims, "", only},
      {"com.microsoft.GatherND", only, [](NodeContext& node) { return import_as("GatherND", node); }, "", only},
      {"com.microsoft.GridSample", only, [](NodeContext& node) { return import_as("GridSample", node); }, "", only},
      {"com.microsoft.MatMulInteger16", only, import_matmul_integer16, "", only},
      {"com.microsoft.Pad", only, [](NodeContext& node) { return import_as("Pad", node); }, "", only},
      {"com.microsoft.Range", only, import_contrib_range, "", only},
      {"com.microsoft.Trilu", only, [](NodeContext& node) { return import_as("Trilu", node); }, "", only},
      {"com.microsoft.UnfoldTensor", only, import_unfold_tensor, "", only},
  };
  return {"ONNX Runtime's general operators", table};
}

}  // namespace ingot::frontend
