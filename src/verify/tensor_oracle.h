#pragma once

#include <deque>

#include "reference/walk.h"
#include "verify/rebuilder.h"

namespace ingot::verification {

/// The oracle's value for any tensor of a model, by its ONNX name. Values are cached up to a memory budget.
class TensorOracle {
 public:
  TensorOracle(const Rebuilder& rebuilder, const Case& given, size_t budget_bytes = size_t{1} << 30);

  /// False for an initializer, for a sequence, and for what no output needs.
  bool knows(const std::string& name) const { return named_.contains(name); }
  DataType type_of(const std::string& name) const { return named_.at(name).element(); }
  /// Whether it follows from weights and shapes alone.
  bool is_constant(const std::string& name) const { return !varies_[named_.at(name).node().id]; }
  std::vector<Tensor> values_of(const std::vector<std::string>& names);

 private:
  void add_to_cache(Value value, const Tensor& tensor);

  Graph graph_;
  Sizes sizes_;
  bool has_all_sizes_ = false;
  std::map<std::string, Value> named_;
  std::vector<bool> is_named_;  // By value.
  std::vector<bool> varies_;    // By node.
  reference::TensorTable cache_;
  std::deque<int> cache_order_;
  size_t cache_bytes_ = 0;
  size_t budget_bytes_;
};

}  // namespace ingot::verification
