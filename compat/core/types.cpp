#include "compat/core/types.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"

namespace ingot::compat {
namespace {

constexpr std::pair<DataType, nv::DataType> known_types[] = {
    {DataType::float32, nv::DataType::kFLOAT},    {DataType::float16, nv::DataType::kHALF},
    {DataType::bfloat16, nv::DataType::kBF16},    {DataType::int8, nv::DataType::kINT8},
    {DataType::uint8, nv::DataType::kUINT8},      {DataType::int32, nv::DataType::kINT32},
    {DataType::int64, nv::DataType::kINT64},      {DataType::boolean, nv::DataType::kBOOL},
    {DataType::float8e4m3fn, nv::DataType::kFP8}, {DataType::int4, nv::DataType::kINT4},
    {DataType::float4e2m1, nv::DataType::kFP4},   {DataType::float8e8m0, nv::DataType::kE8M0},
};

void expect_rank(int64_t rank) {
  if (rank >= 0 && rank <= nv::Dims64::MAX_DIMS) return;
  refuse("Dims cannot hold " + std::to_string(rank) + " axes", "use 0 to 8, or Ingot's own API");
}

}  // namespace

DataType Release::nearest(DataType type) const {
  using enum DataType;
  if (type == float64 || (type == bfloat16 && !has_int64())) return float32;
  if (type == int16 || type == uint16 || (type == uint8 && major < 8)) return int32;
  if (type == int64 || type == uint32 || type == uint64) return has_int64() ? int64 : int32;
  return type;
}

void Profile::check() const {
  for (const auto* ranges : {&shapes, &values}) {
    for (const auto& [name, range] : *ranges) {
      bool is_sound = range.min.size() == range.opt.size() && range.max.size() == range.opt.size();
      for (size_t axis = 0; is_sound && axis < range.opt.size(); ++axis) {
        is_sound = 0 <= range.min[axis] && range.min[axis] <= range.opt[axis] && range.opt[axis] <= range.max[axis];
      }
      if (is_sound) continue;
      throw Error(Code::invalid_argument, "its profile's shapes are missing, negative, out of order or of unequal rank",
                  "input " + quote(name), "give it min, opt and max shapes, in that order of size");
    }
  }
}

nv::Dims64 to_dims(const Shape& shape) {
  expect_rank(std::ssize(shape));
  nv::Dims64 dims = {static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

Shape to_shape(const nv::Dims64& dims) {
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
  refuse(std::to_string(static_cast<int>(type)) + " is no DataType", "use kFLOAT or kHALF");
}

const Shape& select_shape(const ShapeRange& range, nv::OptProfileSelector select) {
  return select == nv::OptProfileSelector::kMIN   ? range.min
         : select == nv::OptProfileSelector::kOPT ? range.opt
                                                  : range.max;
}

Shape declared_shape(const TensorInfo& info) {
  Shape shape;
  for (const Dimension& dim : info.shape) shape.push_back(dim.size);
  return shape;
}

bool is_complete(const Shape& shape) {
  return std::ranges::count(shape, -1) == 0;
}

Shape axes_from(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Shape axes_moving(int64_t rank, int64_t from, int64_t to) {
  if (std::min(from, to) < 0 || std::max(from, to) >= rank) {
    refuse(fmt::format("a tensor of {} axes has no axis {}", rank, std::min(from, to) < 0 ? -1 : std::max(from, to)),
           "check its dimensions");
  }
  Shape order = axes_from(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

Shape channels_last(int64_t rank, nv::TensorFormat format) {
  return axes_moving(rank, rank - (format == nv::TensorFormat::kDHWC ? 4 : 3), rank - 1);
}

Shape inverse_order(const Shape& order) {
  Shape inverse(order.size());
  for (size_t at = 0; at < order.size(); ++at) inverse.at(order[at]) = static_cast<int64_t>(at);
  return inverse;
}

}  // namespace ingot::compat
