#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

constexpr std::string_view no_broadcast = "the shapes do not broadcast";
/// A broadcast of more dimensions than this becomes a size of its own, which costs a wait for the device.
constexpr size_t most_broadcast_dims = 8;

std::set<int> sizes_in(const Expr& dim) {
  std::set<int> ids;
  for_each_variable(dim, [&](const Atom& size) { ids.insert(size.id); });
  return ids;
}

/// Whether to generate code for `dim` being 1 at run time while `other` is not. That costs index arithmetic and hides
/// patterns, so two kinds of dimension must be equal instead, unless they never exceed 1: one derived from the same
/// sizes as `other` (min(sequence, 512) and sequence), and a sum of sizes (past + sequence).
bool may_broadcast(const Expr& dim, const Expr& other) {
  if (dim.range().min > 1 || dim.range().max < 1) return false;
  return (dim.terms().size() <= 1 && sizes_in(dim) != sizes_in(other)) || proves_at_most(dim, 1);
}

bool is_broadcast_of(Emitter& emitter, const Expr& dim, const Expr& part) {
  const auto found = emitter.broadcast_dims().find(dim);
  return found != emitter.broadcast_dims().end() && found->second.contains(part);
}

void require_broadcastable(Emitter& emitter, const Expr& dim, const Expr& target) {
  emitter.builder().require(is_equal(dim, target) + is_equal(dim, 1) - 1,
                            fmt::format("{}: {{}} and {{}}", no_broadcast), {dim, target});
}

/// The dimensions that `dim` is written as the broadcast of, or null.
const std::set<Expr, FormLess>* broadcast_parts(Emitter& emitter, const Expr& dim) {
  if (dim.as_atom() != nullptr && dim.as_atom()->is_variable()) return nullptr;
  const auto found = emitter.broadcast_dims().find(dim);
  return found == emitter.broadcast_dims().end() ? nullptr : &found->second;
}

/// The broadcast of two dimensions, either of which may be 1. It is written over the dimensions that they came from,
/// since nesting the formula would double its length each time.
Expr broadcast_of(Emitter& emitter, const Expr& a, const Expr& b) {
  std::set<Expr, FormLess> leaves = {a, b};
  for (const Expr& dim : {a, b}) {
    if (const auto* parts = broadcast_parts(emitter, dim)) leaves.insert(parts->begin(), parts->end());
  }
  std::erase_if(leaves, [&](const Expr& dim) { return broadcast_parts(emitter, dim) != nullptr; });
  // The products make 0 win over 1.
  if (leaves.size() <= 2) return proves_less(0, a) && proves_less(0, b) ? max(a, b) : min(max(a, b), a * b);
  Expr greatest = *leaves.begin(), none_empty = 1;
  for (const Expr& leaf : leaves) {
    greatest = max(greatest, leaf);
    none_empty = min(none_empty, leaf);
  }
  Expr common = greatest * none_empty;
  if (leaves.size() <= most_broadcast_dims || common.is_constant()) return common;
  const Range range = {std::max<int64_t>(common.range().min, 0), common.range().max};
  Expr size = emitter.new_size(range, evaluate(common, emitter.typical_sizes()));
  emitter.builder().read_size(emitter.iota({}, common).value(), size);
  return size;
}

Expr common_dim(Emitter& emitter, const Expr& a, const Expr& b) {
  if (a == b || b == 1 || is_broadcast_of(emitter, a, b)) return a;
  if (a == 1 || is_broadcast_of(emitter, b, a)) return b;
  const bool a_broadcasts = may_broadcast(a, b), b_broadcasts = may_broadcast(b, a);
  if (!a_broadcasts && !b_broadcasts) return emitter.require_equal(a, b, no_broadcast);
  Expr common = !a_broadcasts ? a : !b_broadcasts ? b : broadcast_of(emitter, a, b);
  auto& known = emitter.broadcast_dims();
  for (const Expr& part : {a, b}) {
    if (part == common) continue;
    require_broadcastable(emitter, part, common);
    if (!a_broadcasts || !b_broadcasts) continue;
    known[common].insert(part);
    if (const auto* inner = broadcast_parts(emitter, part)) known[common].insert(inner->begin(), inner->end());
  }
  return common;
}

}  // namespace

Dims common_shape(Emitter& emitter, const Dims& a, const Dims& b) {
  Dims common = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    common[common.size() - back] = common_dim(emitter, a[a.size() - back], b[b.size() - back]);
  }
  return common;
}

Array broadcast_to(const Array& x, const Dims& shape) {
  if (x.shape() == shape) return x;
  const int added = static_cast<int>(shape.size()) - x.rank();
  if (added < 0) fail_validation("{} does not broadcast to {}", shape_text(x.shape()), shape_text(shape));
  Emitter& emitter = x.emitter();
  Position source;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr &dim = x.dim(axis), &target = shape[axis + added];
    const Expr index = Expr::index(axis + added, target);
    if (dim == 1) {
      source.emplace_back(0);
    } else if (dim != target && (may_broadcast(dim, target) || is_broadcast_of(emitter, target, dim))) {
      require_broadcastable(emitter, dim, target);
      source.push_back(min(index, dim - 1));
    } else {
      emitter.require_equal(dim, target, no_broadcast);
      source.push_back(index);
    }
  }
  return reindex(x, shape, {source});
}

Array conformed(const Array& x, const Dims& shape, std::string_view what) {
  if (x.shape() == shape) return x;
  if (x.shape().size() != shape.size()) fail_validation("{}", what);
  for (int axis = 0; axis < x.rank(); ++axis) x.emitter().require_equal(x.dim(axis), shape[axis], what);
  return reindex(x, shape, {identity_position(shape)});
}

}  // namespace ingot::frontend
