#include "import/item_control.h"

#include <algorithm>
#include <utility>

namespace ingot::frontend {
namespace {

/// How an item crosses the edge of a subgraph, as arrays.
struct Packing {
  enum class Kind { nothing, tensor, list, ragged };

  Kind kind = Kind::nothing;
  size_t array_count = 0;
  /// Unset for nothing, and for a list that is empty or whose tensors have no common type.
  std::optional<ElementType> element = {};

  bool is_sequence() const { return kind == Kind::list || kind == Kind::ragged; }
  bool is_empty_list() const { return kind == Kind::list && array_count == 0; }
  bool operator==(const Packing&) const = default;
};
using Packings = std::vector<Packing>;

/// Abandons a subgraph. It is not an exception type, so that no error handler catches it.
struct PackingChanged {
  std::optional<Packings> common;
};

std::optional<ElementType> type_of_all(const Arrays& tensors) {
  if (tensors.empty()) return std::nullopt;
  std::optional<ElementType> element = element_type_of(tensors[0]);
  for (const Array& x : tensors) {
    if (element) element = common_type(*element, element_type_of(x));
  }
  return element;
}

/// Sizes from `first_inner` on belong to the subgraph, and mean nothing outside it.
Packings packings_of(const Items& items, int first_inner) {
  Packings packings;
  for (const Item& item : items) {
    Packing& packing = packings.emplace_back();
    if (item.tensor) packing = {Packing::Kind::tensor, 1, element_type_of(item.tensor)};
    if (item.sequence) packing = {Packing::Kind::list, item.sequence->size(), type_of_all(*item.sequence)};
    if (item.ragged) packing = {Packing::Kind::ragged, 2, item.ragged->element};
    if (!packing.element) continue;
    for (std::optional<Expr>& dim : packing.element->dims) {
      bool is_kept = packing.is_sequence();
      for_each_variable(dim.value_or(0), [&](const Atom& size) { is_kept = is_kept && size.id < first_inner; });
      if (!is_kept) dim.reset();
    }
  }
  return packings;
}

/// A packing that holds both. Two lists of one length stay lists if `keeps_lists`.
std::optional<Packing> common_packing(const Packing& a, const Packing& b, bool keeps_lists) {
  if (!a.is_sequence() || !b.is_sequence()) {
    const bool is_alike = a.kind == b.kind && (!a.element || !b.element || a.element->rank() == b.element->rank());
    return is_alike ? std::optional(a) : std::nullopt;
  }
  const bool are_lists = a.kind == Packing::Kind::list && b.kind == a.kind && a.array_count == b.array_count;
  if (are_lists && (keeps_lists || a.is_empty_list())) return a;
  const auto &first = a.is_empty_list() ? b.element : a.element, &second = b.is_empty_list() ? a.element : b.element;
  const auto element = first && second ? common_type(*first, *second) : std::nullopt;
  return element ? std::optional(Packing{Packing::Kind::ragged, 2, element}) : std::nullopt;
}

std::optional<Packings> common_packings(Packings a, const Packings& b, bool keeps_lists) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t i = 0; i < a.size(); ++i) {
    const auto common = common_packing(a[i], b[i], keeps_lists);
    if (!common) return std::nullopt;
    a[i] = *common;
  }
  return a;
}

/// For sequences that are to be joined pair by pair. A pair of empty lists takes no arrays.
Packings ragged_packings(const Items& heads, const Items& tails, int first_inner) {
  auto common = common_packings(packings_of(heads, first_inner), packings_of(tails, first_inner), false);
  if (!common) throw PackingChanged{};
  return *std::move(common);
}

Arrays pack(Emitter& emitter, const Items& items, const Packings& packings) {
  Arrays arrays;
  for (size_t i = 0; i < items.size(); ++i) {
    const Item& item = items[i];
    if (item.tensor) arrays.push_back(item.tensor);
    if (item.ragged) arrays.insert(arrays.end(), {item.ragged->values, item.ragged->table});
    if (!item.sequence) continue;
    if (const auto& element = packings[i].element; element && packings[i].kind == Packing::Kind::ragged) {
      const Ragged ragged = ragged_from(emitter, *item.sequence, *element);
      arrays.insert(arrays.end(), {ragged.values, ragged.table});
    } else {
      arrays.insert(arrays.end(), item.sequence->begin(), item.sequence->end());
    }
  }
  return arrays;
}

Items unpack(const Arrays& arrays, const Packings& packings) {
  Items items;
  auto next = arrays.begin();
  for (const Packing& packing : packings) {
    const auto end = next + static_cast<int64_t>(packing.array_count);
    Item& item = items.emplace_back();
    if (packing.kind == Packing::Kind::tensor) item = *next;
    if (packing.kind == Packing::Kind::list) item = Item::sequence_of({next, end});
    if (packing.kind == Packing::Kind::ragged && packing.element) item = Ragged{*packing.element, next[0], next[1]};
    next = end;
  }
  return items;
}

/// Calls `emit` with ever more general packings, until one holds for all the items that it packs.
template <typename Emit>
std::optional<Items> with_common_packing(Emitter& emitter, bool keeps_lists, const Emit& emit) {
  const int first_inner = emitter.size_count();
  std::optional<Packings> packings;
  const auto packed = [&](const Items& items) {
    const Packings own = packings_of(items, first_inner);
    auto common = common_packings(packings.value_or(own), own, keeps_lists);
    if (!common || (packings && common != packings)) throw PackingChanged{std::move(common)};
    return pack(emitter, items, packings.emplace(*std::move(common)));
  };
  const auto unpacked = [&](const Arrays& arrays) { return unpack(arrays, packings.value_or(Packings())); };
  while (true) {
    try {
      return emit(packed, unpacked);
    } catch (const PackingChanged& changed) {
      if (!changed.common) return std::nullopt;
      packings = changed.common;
    }
  }
}

}  // namespace

std::optional<Items> branch_items(const Array& condition, const std::function<Items(bool)>& side) {
  if (const auto truth = condition.emitter().find_truth(condition)) return side(*truth);
  return with_common_packing(condition.emitter(), true, [&](const auto& packed, const auto& unpacked) {
    const auto arrays = branch(condition, [&](bool truth) { return packed(side(truth)); });
    return arrays ? std::optional(unpacked(*arrays)) : std::nullopt;
  });
}

std::optional<Items> branch_with_rest(NodeContext& node, const Array& condition,
                                      const std::function<Items(bool)>& side) {
  auto outputs = branch_items(condition, [&](bool truth) { return node.run_rest(side(truth)); });
  if (outputs) node.take_over_rest();
  return outputs;
}

std::optional<Items> loop_items(const Array& most, const Array& enters, const Items& carried,
                                const std::function<ItemTrip(const Array& trip, const Items& carried)>& body,
                                const std::vector<size_t>& appended) {
  Emitter& emitter = most.emitter();
  const int first_inner = emitter.size_count();
  Items start = carried, heads;
  for (const size_t i : appended) heads.push_back(std::exchange(start[i], Item::sequence_of({})));
  return with_common_packing(emitter, false, [&](const auto& packed, const auto& unpacked) {
    Packings common;
    const LoopResults run = loop(most, enters, packed(start), [&](const Array& trip, const Arrays& state) -> Trip {
      ItemTrip results = body(trip, unpacked(state));
      Items tails;
      for (const size_t i : appended) tails.push_back(std::exchange(results.carried[i], Item::sequence_of({})));
      common = ragged_packings(heads, tails, first_inner);
      return {packed(results.carried), results.slices, results.goes_on, pack(emitter, tails, common)};
    });
    Arrays whole = pack(emitter, heads, common);
    for (size_t i = 0; i < whole.size(); ++i) whole[i] = concat({whole[i], run.concatenated[i]}, 0);
    const Items sequences = unpack(whole, common);
    Items results = unpacked(run.carried);
    for (size_t k = 0; k < appended.size(); ++k) results[appended[k]] = sequences[k];
    results.insert(results.end(), run.stacked.begin(), run.stacked.end());
    return results;
  });
}

std::optional<Ragged> as_ragged(const Item& sequence) {
  if (sequence.ragged) return *sequence.ragged;
  const Arrays tensors = sequence.sequence.value_or(Arrays());
  const auto element = type_of_all(tensors);
  return element ? std::optional(ragged_from(tensors[0].emitter(), tensors, *element)) : std::nullopt;
}

}  // namespace ingot::frontend
