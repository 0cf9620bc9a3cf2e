#pragma once

#include "expr/dims.h"

namespace ingot {

/// The values of the size variables in one run, by id.
class Sizes {
 public:
  void set(int id, int64_t value);
  void unset(int id);
  std::optional<int64_t> find(int id) const;
  /// One more than the highest id that was ever set.
  int slots() const { return static_cast<int>(values_.size()); }

  auto operator<=>(const Sizes&) const = default;

 private:
  std::vector<std::optional<int64_t>> values_;
};

/// Every variable in `e` must have a value. Division by zero gives 0.
int64_t evaluate(const Expr& e, const Sizes& sizes, std::span<const int64_t> indices = {},
                 std::span<const int64_t> data = {});
Shape evaluate(const Dims& dims, const Sizes& sizes);

/// Whether every size in `e` has a value.
bool is_known(const Expr& e, const Sizes& sizes);
/// `e` with the known sizes put in.
Expr with_sizes(const Expr& e, const Sizes& sizes);
Dims with_sizes(const Dims& dims, const Sizes& sizes);

}  // namespace ingot
