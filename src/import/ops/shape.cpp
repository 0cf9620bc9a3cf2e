#include <algorithm>

#include "import/item_control.h"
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

/// Whether the input sizes make `dim` 1 at the sizes to tune for, all of which the user stated.
bool is_tuned_for_one(NodeContext& node, const Expr& dim) {
  bool is_stated = node.emitter().is_known_before_run(dim);
  for_each_variable(dim, [&](const Atom& size) { is_stated = is_stated && size.range.max < any_size.max; });
  return is_stated && evaluate(dim, node.emitter().typical_sizes()) == 1;
}

/// Imports the rest of the graph with and without an axis whose size comes from data, as after `nonzero().squeeze()`.
/// Nothing if that cannot be done, or has been too often, since each time doubles the rest.
std::optional<Items> branch_on_axis(NodeContext& node, const Array& x, int axis) {
  constexpr int most_branches = 4;
  if (x.model_type() != x.type() || node.squeeze_choices().branches++ >= most_branches) return std::nullopt;
  const Array keeps = cast(node.emitter().iota({}, 1 - is_equal(x.dim(axis), 1)), DataType::boolean);
  try {
    return branch_with_rest(node, keeps, [&](bool is_kept) { return Items{is_kept ? x : squeeze(x, {axis})}; });
  } catch (const Error& error) {
    if (error.code() != Code::unsupported) throw;
    return std::nullopt;
  }
}

/// The plan assumes that a size from the input shapes is not 1, unless it is tuned for that. For other shapes the
/// engine compiles another plan.
Outputs squeeze_every_one(NodeContext& node, const Array& x) {
  Emitter& emitter = node.emitter();
  const auto warning = [](int axis, std::string_view size) {
    return fmt::format("dynamic axis {} has {}, which changes the rank; name the axes, or fix the input shapes", axis,
                       size);
  };
  Axes dropped, from_data;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr is_one = is_equal(x.dim(axis), 1);
    if (is_tuned_for_one(node, x.dim(axis))) {
      dropped.push_back(axis);
      emitter.assume(is_one - 1, warning(axis, "a size other than 1"));
      for_each_variable(x.dim(axis), [&](const Atom& size) { node.squeeze_choices().taken_for_one.insert(size.id); });
    } else if (node.emitter().is_known_before_run(x.dim(axis))) {
      emitter.assume(-is_one, warning(axis, "size 1"));
    } else if (is_one != 0) {
      from_data.push_back(axis);
    }
  }
  const Array y = squeeze(x, dropped);
  if (from_data.size() == 1) {
    const int axis = from_data[0] - static_cast<int>(std::ranges::lower_bound(dropped, from_data[0]) - dropped.begin());
    if (auto outputs = branch_on_axis(node, y, axis)) return *std::move(outputs);
  }
  for (const int axis : from_data) emitter.builder().require(-is_equal(x.dim(axis), 1), warning(axis, "size 1"));
  return y;
}

Outputs import_squeeze(NodeContext& node) {
  const Array x = node.input(0);
  const auto named = node.integers_or_input("axes", 1);
  return named && !named->empty() ? squeeze(x, normalize_axes(*named, x.rank())) : squeeze_every_one(node, x);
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
       "With no axes, a size of 1 that comes from data fails the run if it would change an output's rank. So it does "
       "beside another size from data, and after four such nodes."},
      {"Unsqueeze", 1, import_unsqueeze},
  };
  return {"Shapes", table};
}

}  // namespace ingot::frontend
