#pragma once

#include <ingot/network.h>

#include "compat/core/log.h"

// TensorRT's types to Ingot's and back. Each function throws for a value that the other side lacks.

namespace ingot::compat {

/// The release of TensorRT that a program was written for.
struct Release {
  int major = 10;

  bool has_int64() const { return major >= 10; }
  bool has_implicit_batch() const { return major <= 8; }
  bool has_repeated_bindings() const { return major <= 8; }
  bool is_always_typed() const { return major >= 11; }
  /// The type itself if this release has it, and otherwise the nearest that it has.
  DataType nearest(DataType type) const;
};

/// The range of each input, by name. That of a shape tensor is over its values.
struct Profile {
  std::map<std::string, ShapeRange> shapes = {};
  std::map<std::string, ShapeRange> values = {};

  /// Throws unless each range has one rank, and 0 <= min <= opt <= max.
  void check() const;
};

constexpr nv::Dims64 invalid_dims = {-1, {}};

nv::Dims64 to_dims(const Shape& shape);
Shape to_shape(const nv::Dims64& dims);
nv::DataType to_nv(DataType type);
DataType from_nv(nv::DataType type);

const Shape& select_shape(const ShapeRange& range, nv::OptProfileSelector select);
/// With -1 for each size that is not fixed.
Shape declared_shape(const TensorInfo& info);
/// Whether no size is -1.
bool is_complete(const Shape& shape);

/// `first`, `first + 1`, ... up to `end`.
Shape axes_from(int64_t first, int64_t end);
/// The axes in order, but with `from` at the place `to`.
Shape axes_moving(int64_t rank, int64_t from, int64_t to);
/// The order of a tensor's axes in memory where its channels come last: HWC, or DHWC.
Shape channels_last(int64_t rank, nv::TensorFormat format);
Shape inverse_order(const Shape& order);

template <typename Items>
Items in_order(const Items& items, const Shape& order) {
  Items ordered;
  for (const int64_t axis : order) ordered.push_back(items.at(axis));
  return ordered;
}

}  // namespace ingot::compat
