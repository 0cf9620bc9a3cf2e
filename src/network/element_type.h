#pragma once

#include <ingot/tensor.h>

namespace ingot::onnx {

/// The type with this number in ONNX. Throws `unsupported`, with the type's name, if Ingot lacks it.
DataType element_type(int64_t number);

}  // namespace ingot::onnx
