#include "compat/core/conventions.h"

#include <algorithm>
#include <cstdlib>

namespace ingot::compat {
namespace {

void expect_complete(const std::string& name, const ShapeRange& range, size_t rank) {
  bool is_sound = range.min.size() == rank && range.opt.size() == rank && range.max.size() == rank;
  for (size_t axis = 0; is_sound && axis < rank; ++axis) {
    is_sound = range.min[axis] <= range.opt[axis] && range.opt[axis] <= range.max[axis];
  }
  if (is_sound) return;
  throw Error(Error::Code::invalid_argument, "its profile's shapes are missing, out of order or of unequal rank",
              "input \"" + name + "\"", "give it min, opt and max shapes, in that order of size");
}

}  // namespace

Device choose_device(int ordinal) {
  const char* name = std::getenv("INGOT_DEVICE");
  if (name == nullptr || *name == '\0') return Device::cuda(ordinal);
  const Device named = Device::parse(name);
  return named.kind == Device::Kind::cuda && ordinal > 0 ? Device::cuda(ordinal) : named;
}

Precision AllowedPrecisions::narrowest() const {
  if (int8) return Precision::int8;
  if (fp8) return Precision::fp8;
  if (fp16) return Precision::fp16;
  if (bf16) return Precision::bf16;
  return tf32 ? Precision::tf32 : Precision::fp32;
}

Profile covering_profile(const std::vector<Profile>& profiles) {
  Profile covering;
  for (const Profile& profile : profiles) {
    for (const auto& [name, range] : profile) {
      ShapeRange& all = covering.try_emplace(name, range).first->second;
      expect_complete(name, range, all.opt.size());
      for (size_t axis = 0; axis < all.opt.size(); ++axis) {
        all.min[axis] = std::min(all.min[axis], range.min[axis]);
        all.max[axis] = std::max(all.max[axis], range.max[axis]);
      }
    }
  }
  return covering;
}

Shape declared_shape(const TensorInfo& info) {
  Shape shape;
  for (const Dimension& dim : info.shape) shape.push_back(dim.size);
  return shape;
}

}  // namespace ingot::compat
