// Vectors of floats. Included once for each instruction set, so it has no guard.

#include <algorithm>
#include <cstring>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;
constexpr int lanes = hn::MaxLanes(Floats());
/// Beside this number a float's last place is 1, so the low bits of a sum with it are the nearest integer.
constexpr float rounding_shifter = 0x1.8p23F;

HWY_INLINE Vector splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE Vector load(const float* from) {
  return hn::LoadU(Floats(), from);
}

HWY_INLINE void store(Vector value, float* to) {
  hn::StoreU(value, Floats(), to);
}

/// The first `count` lanes, with zeros after them.
HWY_INLINE Vector load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  float part[lanes] = {};
  std::memcpy(part, from, count * sizeof(float));
  return load(part);
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
}

HWY_INLINE void store(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) return store(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  float part[lanes];
  store(value, part);
  std::memcpy(to, part, count * sizeof(float));
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

/// The first `count` lanes of `value`, and `rest` in the others.
HWY_INLINE Vector first_lanes(Vector value, int64_t count, Vector rest) {
  return HWY_LIKELY(count >= lanes) ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, rest);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
