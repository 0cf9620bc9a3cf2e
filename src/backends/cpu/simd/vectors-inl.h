// Vector loads and stores of fp32, bf16 and INT8. Included once for each instruction set, so it has
// no guard.

#include <algorithm>
#include <cstring>

#include <hwy/highway.h>

#include "base/half.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;
constexpr int lanes = hn::MaxLanes(Floats());
/// Adding this rounds a small float to the nearest integer, which is then in the low bits.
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

using Integers = hn::RebindToSigned<Floats>;
using IntVector = hn::Vec<Integers>;

/// As `load`, without a branch where there are masks.
HWY_INLINE Vector load_masked(const float* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  return load(from, count);
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), std::min<int64_t>(count, lanes)), Floats(), from);
#endif
}

using Shorts = hn::Rebind<uint16_t, Floats>;

HWY_INLINE Vector from_bfloat16(hn::Vec<Shorts> bits) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)));
}

HWY_INLINE Vector load_masked(const BFloat16* from, int64_t count) {
  const auto* bits = reinterpret_cast<const uint16_t*>(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  if (HWY_LIKELY(count >= lanes)) return from_bfloat16(hn::LoadU(Shorts(), bits));
  uint16_t part[lanes] = {};
  std::memcpy(part, bits, count * sizeof(BFloat16));
  return from_bfloat16(hn::LoadU(Shorts(), part));
#else
  return from_bfloat16(hn::MaskedLoad(hn::FirstN(Shorts(), std::min<int64_t>(count, lanes)), Shorts(), bits));
#endif
}

HWY_INLINE Vector load(const BFloat16* from, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) return from_bfloat16(hn::LoadU(Shorts(), reinterpret_cast<const uint16_t*>(from)));
  return load_masked(from, count);
}

/// Rounds as `BFloat16` does.
HWY_INLINE void store(Vector value, BFloat16* to, int64_t count) {
  const auto word = hn::BitCast(Words(), value);
  const auto rounded = word + hn::Set(Words(), 0x7fff) + hn::And(hn::ShiftRight<16>(word), hn::Set(Words(), 1));
  const auto quiet = hn::Or(word, hn::Set(Words(), 0x400000));
  const auto upper = hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(value)), quiet, rounded));
  const auto narrow = hn::TruncateTo(Shorts(), upper);
  auto* bits = reinterpret_cast<uint16_t*>(to);
  if (HWY_LIKELY(count >= lanes)) return hn::StoreU(narrow, Shorts(), bits);
#if HWY_MEM_OPS_MIGHT_FAULT
  uint16_t part[lanes];
  hn::StoreU(narrow, Shorts(), part);
  std::memcpy(bits, part, count * sizeof(BFloat16));
#else
  hn::BlendedStore(narrow, hn::FirstN(Shorts(), count), Shorts(), bits);
#endif
}

/// The first `count` lanes, as floats.
template <typename Int8>
HWY_INLINE Vector load_int8(const uint8_t* from, int64_t count) {
  const auto widened = [](const uint8_t* bytes) HWY_ATTR {
    const auto narrow = hn::LoadU(hn::Rebind<Int8, Floats>(), reinterpret_cast<const Int8*>(bytes));
    return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), narrow));
  };
  if (HWY_LIKELY(count >= lanes)) return widened(from);
  uint8_t part[lanes] = {};
  std::memcpy(part, from, count);
  return widened(part);
}

HWY_INLINE void store_low_bytes(hn::Vec<Words> words, uint8_t* to, int64_t count) {
  const hn::Rebind<uint8_t, Floats> tag;
  if (HWY_LIKELY(count >= lanes)) return hn::StoreU(hn::TruncateTo(tag, words), tag, to);
  uint8_t part[lanes];
  hn::StoreU(hn::TruncateTo(tag, words), tag, part);
  std::memcpy(to, part, count);
}

/// The first `count` lanes of `value`, and `rest` in the others.
HWY_INLINE Vector first_lanes(Vector value, int64_t count, Vector rest) {
  return HWY_LIKELY(count >= lanes) ? value : hn::IfThenElse(hn::FirstN(Floats(), count), value, rest);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
