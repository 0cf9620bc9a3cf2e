#pragma once

#include <map>
#include <unordered_map>

#include "import/array/symbolic_element.h"

namespace ingot::frontend {

/// Partially evaluates a graph under construction. This is how shape arithmetic disappears: operators emit it as
/// ordinary nodes, and an importer that needs a size asks here for the elements.
class PartialEvaluator {
 public:
  /// Elements are tracked individually only in tensors of at most this many.
  static constexpr int64_t most_elements = 64;
  static bool is_small(const Dims& shape);

  /// Set for a Constant, and for a tensor of limited size that depends only on constants.
  std::optional<Tensor> constant(Value value);
  /// For a tensor of static shape.
  std::vector<SymbolicElement> elements(Value value);

  /// From now on the element is known to be `size`.
  void learn(const Unknown& element, const Expr& size);

 private:
  struct Fact {
    std::optional<Tensor> tensor = {};
    std::vector<SymbolicElement> elements = {};  ///< Where there is no tensor; empty if nothing is known.
  };

  const Fact& fact(Value value);
  void derive(const Node& node);
  bool fold(const Node& node);
  std::optional<SymbolicElement> derive_element(const Node& node, const Shape& position, int64_t offset) const;
  std::optional<SymbolicElement> reduced(Value x, const op::Reduce& reduce, const Shape& position) const;
  std::optional<SymbolicElement> moved(const Node& node, const Position& source, const Shape& position,
                                       int64_t offset) const;
  /// Of a value whose fact is derived already.
  SymbolicElement element(Value value, int64_t offset) const;

  std::unordered_map<int, Fact> facts_;
  std::map<std::pair<int, int64_t>, Expr> learned_;
};

}  // namespace ingot::frontend
