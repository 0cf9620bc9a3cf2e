#include "compat/nvinfer/types.h"

#include <algorithm>

namespace ingot::compat {
namespace {

constexpr std::pair<DataType, nv::DataType> known_types[] = {
    {DataType::float32, nv::DataType::kFLOAT}, {DataType::float16, nv::DataType::kHALF},
    {DataType::bfloat16, nv::DataType::kBF16}, {DataType::int8, nv::DataType::kINT8},
    {DataType::uint8, nv::DataType::kUINT8},   {DataType::int32, nv::DataType::kINT32},
    {DataType::int64, nv::DataType::kINT64},   {DataType::boolean, nv::DataType::kBOOL},
};

void expect_rank(int64_t rank) {
  if (rank >= 0 && rank <= nv::Dims::MAX_DIMS) return;
  refuse("Dims cannot hold " + std::to_string(rank) + " axes", "use 0 to 8, or Ingot's own API");
}

}  // namespace

nv::Dims to_dims(const Shape& shape) {
  expect_rank(std::ssize(shape));
  nv::Dims dims = {static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

Shape to_shape(const nv::Dims& dims) {
  expect_rank(dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

nv::DataType to_nv(DataType type) {
  for (const auto& [ours, theirs] : known_types) {
    if (ours == type) return theirs;
  }
  refuse("TensorRT's interface has no " + to_string(type), "build the engine with another type there (--io-type)");
}

DataType from_nv(nv::DataType type) {
  for (const auto& [ours, theirs] : known_types) {
    if (theirs == type) return ours;
  }
  refuse("an input or an output cannot have the type " + std::to_string(static_cast<int>(type)), "use kFLOAT or kHALF");
}

DataType nearest_known(DataType type) {
  if (type == DataType::float64) return DataType::float32;
  if (type == DataType::int16 || type == DataType::uint16) return DataType::int32;
  return type == DataType::uint32 || type == DataType::uint64 ? DataType::int64 : type;
}

const Shape& select_shape(const ShapeRange& range, nv::OptProfileSelector select) {
  return select == nv::OptProfileSelector::kMIN   ? range.min
         : select == nv::OptProfileSelector::kOPT ? range.opt
                                                  : range.max;
}

bool is_complete(const Shape& shape) {
  return std::ranges::count(shape, -1) == 0;
}

}  // namespace ingot::compat
