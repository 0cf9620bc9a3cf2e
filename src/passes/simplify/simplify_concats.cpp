#include <algorithm>

#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Tries candidate index maps for a Concat of pieces of one value, and keeps one that reproduces every piece.
class PieceJoiner {
 public:
  PieceJoiner(const Values& parts, int axis, const Dims& shape)
      : parts_(parts), axis_(axis), shape_(shape), here_(identity_position(shape)) {
    for (const Value part : parts) pieces_.push_back(ElementRef::of(part).at_source());
  }

  Value join(Builder& builder) const {
    const Value whole = pieces_[0].value;
    if (!std::ranges::all_of(pieces_, [&](const ElementRef& piece) { return piece.value == whole; })) return {};
    for (const Position& source : guesses()) {
      if (gives_every_piece(source)) return builder.reindex(whole, shape_, {source});
    }
    return {};
  }

 private:
  const Expr& length(size_t part) const { return parts_[part].shape()[axis_]; }

  /// The source of a piece's element `index`, which may lie beyond the piece.
  Position piece_at(size_t part, const Expr& index) const {
    Position position = here_;
    position[axis_] = index;
    return at_position(pieces_[part].position, position);
  }

  std::vector<Position> guesses() const {
    const Expr& index = here_[axis_];
    const Expr& total = shape_[axis_];
    std::vector<Position> sources = {piece_at(0, index)};  // Neighbours, in order.
    if (parts_.size() == 2) {                              // A roll, seen from either piece.
      sources.push_back(piece_at(1, mod(index + length(1), total)));
      sources.push_back(piece_at(0, mod(index + length(1), total) - length(1)));
    }
    if (!proves_less(0, length(0))) return sources;
    // Equal pieces in a 2-D arrangement, `row` of them per line: space-to-depth, or tiling.
    const auto count = static_cast<int64_t>(parts_.size());
    const Expr number = floor_div(index, length(0));
    for (int64_t row = count; row > 1; --row) {
      if (count % row != 0) continue;
      const Expr within = mod(index, length(0));
      const Position first = piece_at(0, within);
      const Position along = piece_at(1, within);
      const Position across = piece_at(row % count, within);
      Position& source = sources.emplace_back();
      for (size_t k = 0; k < first.size(); ++k) {
        source.push_back(first[k] + (along[k] - first[k]) * mod(number, row) +
                         (across[k] - first[k]) * floor_div(number, row));
      }
    }
    return sources;
  }

  bool gives_every_piece(const Position& source) const {
    Expr start = 0;
    for (size_t part = 0; part < parts_.size(); ++part) {
      Position position = identity_position(parts_[part].shape());
      position[axis_] = position[axis_] + start;
      if (at_position(source, position) != pieces_[part].position) return false;
      start = start + length(part);
    }
    return true;
  }

  const Values& parts_;
  int axis_;
  const Dims& shape_;
  Position here_;
  std::vector<ElementRef> pieces_;
};

/// Joins the neighbouring parts that together are the whole of one value, as after a split, so that it can be written
/// in place.
Values with_splits_undone(Builder& builder, const Values& parts, int axis) {
  Values joined;
  for (auto first = parts.begin(); first != parts.end();) {
    const Value source = before_movement(*first);
    const auto end = std::find_if(first, parts.end(), [&](Value part) { return before_movement(part) != source; });
    Dims shape = first->shape();
    for (auto part = first + 1; part != end; ++part) shape[axis] = shape[axis] + part->shape()[axis];
    const Values run(first, end);
    const bool may_be_whole = run.size() > 1 && product(shape) == product(source.shape());
    if (const Value whole = may_be_whole ? PieceJoiner(run, axis, shape).join(builder) : Value()) {
      joined.push_back(whole);
    } else {
      joined.insert(joined.end(), first, end);
    }
    first = end;
  }
  return joined;
}

Value simplify_concat(Rewriter& rewriter, Value old, const Uses& uses) {
  const int axis = old.as<op::Concat>()->axis;
  Values parts;
  for (const Value input : old.node().inputs) {
    const Value part = rewriter[input];
    const auto* inner = part.as<op::Concat>();
    if (inner != nullptr && inner->axis == axis && uses.sole_reader(input) && part.node().inputs.size() < 16) {
      parts.insert(parts.end(), part.node().inputs.begin(), part.node().inputs.end());
    } else if (part.shape()[axis] != 0) {
      parts.push_back(part);
    }
  }
  if (parts.empty()) return {};
  if (parts.size() == 1) return parts[0];
  const Value joined = PieceJoiner(parts, axis, old.shape()).join(rewriter.builder());
  return joined ? joined : rewriter.builder().concat(with_splits_undone(rewriter.builder(), parts, axis), axis);
}

Value read_from_part(Builder& builder, Value old, Value concat) {
  op::Reindex how = *old.as<op::Reindex>();
  Expr& coordinate = how.source[concat.as<op::Concat>()->axis];
  for (const Value part : concat.node().inputs) {
    const Expr& length = part.shape()[concat.as<op::Concat>()->axis];
    if (!proves_non_negative(coordinate)) break;
    if (proves_less(coordinate, length)) return builder.reindex(part, old.shape(), how);
    coordinate = coordinate - length;
  }
  return {};
}

}  // namespace

Graph simplify_concats(const Graph& graph) {
  const Uses& uses = graph.uses();
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (old.as<op::Concat>()) return simplify_concat(rewriter, old, uses);
    if (old.as<op::Reindex>() && rewriter[old.input(0)].as<op::Concat>()) {
      return read_from_part(rewriter.builder(), old, rewriter[old.input(0)]);
    }
    return {};
  });
}

}  // namespace ingot::passes
