#pragma once

#include "graph/builder.h"

// Expands the composite kinds of node into the generated ones. Statistics of 16-bit floats are taken in float32.

namespace ingot {

Value decompose(Builder& builder, const op::Softmax& softmax, Value x);
Value decompose(Builder& builder, const op::Normalize& normalize, Value x);
Value decompose(Builder& builder, const Activation& activation, Value x);
Value decompose(Builder& builder, const op::Quantize& quantize, const Values& inputs);
Value decompose(Builder& builder, const op::Dequantize& dequantize, const Values& inputs);
/// Into MatMuls and generated kinds.
Value decompose(Builder& builder, const op::Unpack& unpack, const Values& inputs);
Value decompose(Builder& builder, const op::Attention& attention, const Values& inputs);

}  // namespace ingot
