#pragma once

#include <NvInfer.h>
#include <ingot/plugin_abi.h>

#include <deque>
#include <functional>

#include "compat/core/types.h"

namespace ingot::compat {

/// Records how a plugin computes its outputs' sizes from its inputs'. The engine holds the record, so that loading and
/// running it never ask the plugin again: one that was created for running need not know.
class ShapeTape final : public nv::IExprBuilder {
 public:
  class Entry final : public nv::IDimensionExpr {
   public:
    bool isConstant() const noexcept override { return code == constant_code && !isSizeTensor(); }
    bool isSizeTensor() const noexcept override { return size_output >= 0; }
    int64_t value() const noexcept override { return isConstant() ? first : INT32_MIN; }

    int64_t code = 0, first = 0, second = 0;
    int64_t position = 0;
    int size_output = -1;  ///< The output that gives the true size; this entry is its upper bound.
  };

  const nv::IDimensionExpr* constant(int64_t value) noexcept override { return add(constant_code, value, 0); }
  const nv::IDimensionExpr* operation(nv::DimensionOperation operation, const nv::IDimensionExpr& first,
                                      const nv::IDimensionExpr& second) noexcept override;
  const nv::IDimensionExpr* declareSizeTensor(int32_t output, const nv::IDimensionExpr& opt,
                                              const nv::IDimensionExpr& upper) noexcept override;
  const nv::IDimensionExpr* input_size(int64_t input, int64_t axis) { return add(input_code, input, axis); }

  /// Throws for a size that the plugin did not get from here, and after any misuse.
  const Entry& entry(const nv::IDimensionExpr* size) const;
  /// Three numbers for each entry.
  Shape record() const;

  /// The value of each entry of a record. A size of -1 is not known, and so is all that follows from it.
  static Shape replay(const Shape& record, const std::function<int64_t(int64_t input, int64_t axis)>& size);
  static std::vector<IngotSize> replay(const Shape& record, IngotShapeCall& call,
                                       const std::function<IngotSize(int64_t input, int64_t axis)>& size);

 private:
  /// Besides the INGOT_SIZE_ operations.
  static constexpr int64_t constant_code = -1, input_code = -2;

  Entry* add(int64_t code, int64_t first, int64_t second);
  const nv::IDimensionExpr& combine(int64_t code, const nv::IDimensionExpr& first, const nv::IDimensionExpr& second);

  std::deque<Entry> entries_;
  const char* misuse_ = nullptr;
};

}  // namespace ingot::compat
