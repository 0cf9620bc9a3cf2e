#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

// Finds RoPE as Hugging Face's models write it: x * cos + concat(-x2, x1) * sin, on all of a head or on its start.

namespace ingot::passes {
namespace {

/// RoPE of the first `turned` elements of each head of `x`. All four are by position in [B, heads, S, ...].
struct Rotation {
  ElementRef x;
  ElementRef cosines;
  ElementRef sines;
  int64_t turned = 0;
};

/// Whether `part` holds the elements of each head of `x` from `start` on.
bool is_part_of(Value part, const ElementRef& x, int64_t start) {
  Position within = identity_position(part.shape());
  within[3] = within[3] + start;
  const ElementRef source = ElementRef::of(part).at_source();
  return source.value == x.value && source.position == at_position(x.position, within);
}

std::optional<Rotation> as_whole_rotation(Value sum) {
  if (!sum.is(Function::add) || !sum.input(0).is(Function::mul) || !sum.input(1).is(Function::mul)) return std::nullopt;
  const int64_t size = sum.shape()[3].offset();
  for (int order = 0; order < 8; ++order) {  // Of the operands of the sum and of each product.
    const Value straight = sum.input(order & 1), crossed = sum.input(~order & 1);
    const Value swapped = crossed.input(order >> 1 & 1);
    const auto* concat = swapped.as<op::Concat>();
    if (concat == nullptr || concat->axis != 3 || swapped.node().inputs.size() != 2) continue;
    if (!swapped.input(0).is(Function::neg) || swapped.input(1).shape()[3] * 2 != size) continue;
    Rotation found = {ElementRef::of(straight).argument(order >> 2),
                      ElementRef::of(straight).argument(1 - (order >> 2)),
                      ElementRef::of(crossed).argument(~order >> 1 & 1), size};
    if (is_part_of(swapped.input(1), found.x, 0) && is_part_of(swapped.input(0).input(0), found.x, size / 2) &&
        !found.cosines.varies_along(1) && !found.sines.varies_along(1)) {
      return found;
    }
  }
  return std::nullopt;
}

std::optional<Rotation> as_rotation(Value heads) {
  const auto* concat = heads.as<op::Concat>();
  if (concat == nullptr) return as_whole_rotation(heads);
  if (concat->axis != 3 || heads.node().inputs.size() != 2) return std::nullopt;
  const std::optional<Rotation> found = as_whole_rotation(heads.input(0));
  return found && is_part_of(heads.input(1), found->x, found->turned) ? found : std::nullopt;
}

Value table_of(Rewriter& rewriter, const ElementRef& table, const Dims& heads, int64_t turned) {
  const Dims shape = {heads[0], heads[2], turned};
  const Position at = identity_position(shape);
  Builder& builder = rewriter.builder();
  const Position source = at_position(table.position, {at[0], 0, at[1], at[2]});
  return builder.cast(builder.reindex(rewriter[table.value], shape, {source}), DataType::float32);
}

}  // namespace

Graph fuse_rotary(const Graph& graph) {
  using enum op::CachedAttention::Operand;
  return Rewriter::run(graph, [](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    const auto* attention = std::get_if<op::CachedAttention>(&node.op);
    if (attention == nullptr || attention->rotates) return std::nullopt;
    const std::optional<Rotation> q = as_rotation(node.inputs[queries]), k = as_rotation(node.inputs[keys]);
    if (!q || !k) return std::nullopt;
    const auto tables_of = [&](const Rotation& rotation) {
      const Dims& shape = node.inputs[queries].shape();
      return Values{table_of(rewriter, rotation.cosines, shape, rotation.turned),
                    table_of(rewriter, rotation.sines, shape, rotation.turned)};
    };
    const Values tables = tables_of(*q);
    if (tables != tables_of(*k)) return std::nullopt;

    Builder& builder = rewriter.builder();
    Values inputs = rewriter.inputs_of(node);
    for (const auto& [operand, x] : {std::pair(queries, q->x), std::pair(keys, k->x)}) {
      const Dims& shape = node.inputs[operand].shape();
      inputs[operand] = builder.reindex(rewriter[x.value], shape, {at_position(x.position, identity_position(shape))});
    }
    inputs.insert(inputs.begin() + cosines, tables.begin(), tables.end());
    op::CachedAttention how = *attention;
    how.rotates = true;
    how.interleaved = false;
    return builder.cached_attention(inputs, how);
  });
}

}  // namespace ingot::passes
