#pragma once

#include "compat/core/conventions.h"
#include "compat/nvinfer/log.h"

// TensorRT's types to Ingot's and back. Each function throws for a value that the other side lacks.

namespace ingot::compat {

constexpr nv::Dims invalid_dims = {-1, {}};

nv::Dims to_dims(const Shape& shape);
Shape to_shape(const nv::Dims& dims);
nv::DataType to_nv(DataType type);
DataType from_nv(nv::DataType type);
/// The type itself if TensorRT has it, and otherwise the nearest that it has.
DataType nearest_known(DataType type);

const Shape& select_shape(const ShapeRange& range, nv::OptProfileSelector select);
/// Whether no size is -1.
bool is_complete(const Shape& shape);

}  // namespace ingot::compat
