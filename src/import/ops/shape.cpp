#include <algorithm>

#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_identity(NodeContext& node) {
  if (node.items().size() != 1) fail_validation("it takes one input");
  return node.items();
}

Outputs import_shape(NodeContext& node) {
  const Array x = node.input(0);
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound(node.integer("start", 0)), end = bound(node.integer("end", x.rank()));
  return node.emitter().integers(dims_between(x.shape(), start, std::max(start, end)));
}

Outputs import_size(NodeContext& node) {
  return node.emitter().iota({}, node.input(0).count());
}

/// Reshape's target shape. In an element that is known only at run time, 0 and -1 are resolved before it is read.
Dims reshape_target(NodeContext& node, const Array& x, bool zero_copies) {
  if (!node.has_input(1)) return to_dims(node.integers("shape"));
  Emitter& emitter = node.emitter();
  const Array target = flattened(node.input(1));
  if (const auto known = emitter.find_integers(target)) return *known;
  if (!PartialEvaluator::is_small(target.shape())) return node.sizes(1, SizeKind::offset);

  Dims own = x.shape();
  own.resize(target.dim(0).offset(), 0);
  Array resolved = zero_copies ? where(equal(target, 0), emitter.integers(own), target) : target;
  const Array rest = reduce(apply(Function::abs, resolved), Reduction::product, {0});
  resolved = where(equal(resolved, -1), emitter.iota({}, x.count()) / rest, resolved);
  Dims dims;
  for (const SymbolicElement& element : emitter.elements(target)) {
    const auto known = as_expr(element);
    dims.push_back(known ? *known : emitter.read_integer(pick(resolved, 0, std::ssize(dims)), SizeKind::count));
  }
  return dims;
}

Outputs import_reshape(NodeContext& node) {
  const Array x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  Dims shape = reshape_target(node, x, zero_copies);
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) shape[axis] = x.dim(axis);
    if (shape[axis] == -1 && !inferred) {
      inferred = axis;
      shape[axis] = 1;
    }
    node.emitter().require_at_most(0, shape[axis], "a size is negative, and only one may be -1");
  }
  if (inferred) {
    const Expr rest = product(shape);
    if (rest == 0) fail_validation("a size of -1 cannot be worked out beside one of 0");
    const auto exact = exact_quotient(x.count(), rest);
    shape[*inferred] = exact ? *exact : floor_div(x.count(), rest);
  }
  node.emitter().require_equal(x.count(), product(shape),
                               fmt::format("the element count differs from that of {}", shape_text(shape)));
  return reshape(x, shape);
}

Outputs import_flatten(NodeContext& node) {
  const Array x = node.input(0);
  const int axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis(x.rank(), 1);
  return reshape(x, {product(dims_between(x.shape(), 0, axis)), product(dims_between(x.shape(), axis, x.rank()))});
}

Outputs import_squeeze(NodeContext& node) {
  const Array x = node.input(0);
  const auto named = node.integers_or_input("axes", 1);
  if (named && !named->empty()) return squeeze(x, normalize_axes(*named, x.rank()));
  // The plan assumes that a dynamic size is not 1, unless it is to be tuned for that within a stated range. For other
  // shapes the engine compiles another plan.
  const auto is_tuned_for_one = [&](const Expr& dim) {
    const Atom* size = dim.as_atom();
    return size != nullptr && size->kind == Atom::Kind::size && size->range.max < any_size.max &&
           node.is_known_before_run(dim) && evaluate(dim, node.emitter().typical_sizes()) == 1;
  };
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1 || is_tuned_for_one(x.dim(axis))) {
      axes.push_back(axis);
      continue;
    }
    node.emitter().builder().require(
        -is_equal(x.dim(axis), 1),
        fmt::format("dynamic axis {} has size 1, which changes the rank; name the axes, or fix the input shapes",
                    axis));
  }
  return squeeze(x, axes);
}

Outputs import_unsqueeze(NodeContext& node) {
  Array x = node.input(0);
  const auto named = node.integers_or_input("axes", 1);
  if (!named) fail_validation("it names no axes");
  Axes axes = normalize_axes(*named, x.rank() + std::ssize(*named));
  std::ranges::sort(axes);
  for (const int axis : axes) x = unsqueeze(x, axis);
  return x;
}

Outputs import_expand(NodeContext& node) {
  const Array x = node.input(0);
  return broadcast_to(x, common_shape(node.emitter(), x.shape(), node.sizes(1)));
}

}  // namespace

Family shape_operators() {
  static constexpr Operator table[] = {
      {"Expand", 8, import_expand},
      {"Flatten", 1, import_flatten},
      {"Identity", 1, import_identity},
      {"Reshape", 1, import_reshape, "A size that follows from input shapes is taken as it is, even when it is 0."},
      {"Shape", 1, import_shape},
      {"Size", 1, import_size},
      {"Squeeze", 1, import_squeeze,
       "With no axes, a size of 1 that comes from data, or within a subgraph, fails the run."},
      {"Unsqueeze", 1, import_unsqueeze},
  };
  return {"Shapes", table};
}

}  // namespace ingot::frontend
