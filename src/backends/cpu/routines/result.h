#pragma once

#include "backends/cpu/simd/int8_tiles.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// The result of a MatMul or a Conv as a batch of matrices, with its epilogue. A Conv has a matrix for each group,
/// with a row for each pixel of every image.
class ResultMatrices {
 public:
  ResultMatrices(const Step& step, const Sizes& sizes);

  int64_t batches() const { return batches_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  const Epilogue& epilogue() const { return epilogue_; }

  /// For a Conv, one matrix with the channels of all groups.
  ResultMatrices with_groups_joined() const;

  Destination destination(const Operands& operands, int64_t batch = 0) const;
  QuantizedDestination quantized_destination(const Operands& operands, int64_t batch = 0) const;

 private:
  struct Strides {
    int64_t batch = 0;
    int64_t row = 0;
  };

  Epilogue epilogue_;
  DataType result_type_ = DataType::float32;
  DataType residual_type_ = DataType::float32;
  bool is_conv_ = false;
  int64_t batches_ = 1;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  Strides result_;
  Strides bias_;
  Strides residual_;
};

}  // namespace ingot::cpu
