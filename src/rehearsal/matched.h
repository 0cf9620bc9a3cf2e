#pragma once

#include "graph/ops.h"

namespace ingot::rehearsal {

/// Makes one of each row's float32 sums as large as it is where `x` follows the signs of that channel's weights, as a
/// tone does its filter's. The rows take the channels in turn, from the strongest on. A MatMul's weights are a matrix.
void match_sums(Tensor& sums, const Op& layer, const Tensor& x, const Tensor& weights);

}  // namespace ingot::rehearsal
