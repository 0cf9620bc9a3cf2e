#pragma once

#include <map>
#include <unordered_map>

#include "import/array/element.h"

namespace ingot::frontend {

/// What can be told about the values of a graph under construction, without running it. This is how shape arithmetic
/// disappears: operators emit it like any other, and whoever needs a size asks for the elements.
class Knowledge {
 public:
  /// Elements are followed one by one only in tensors of at most this many.
  static constexpr int64_t most_elements = 64;
  static bool is_small(const Dims& shape);

  /// Set for a Constant, and for a modest tensor that depends on nothing but constants.
  std::optional<Tensor> constant(Value value);
  /// For a tensor of static shape.
  std::vector<Element> elements(Value value);

  /// From now on the element is known to be `size`.
  void learn(const Unknown& element, const Expr& size);

 private:
  struct Fact {
    std::optional<Tensor> tensor = {};
    std::vector<Element> elements = {};  ///< Where there is no tensor; empty if nothing is known.
  };

  const Fact& fact(Value value);
  void derive(const Node& node);
  bool fold(const Node& node);
  std::optional<Element> derive_element(const Node& node, const Shape& position, int64_t offset) const;
  std::optional<Element> reduced(Value x, const op::Reduce& reduce, const Shape& position) const;
  std::optional<Element> moved(const Node& node, const Position& source, const Shape& position, int64_t offset) const;
  /// Of a value whose fact is derived already.
  Element element(Value value, int64_t offset) const;

  std::unordered_map<int, Fact> facts_;
  std::map<std::pair<int, int64_t>, Expr> learned_;
};

}  // namespace ingot::frontend
