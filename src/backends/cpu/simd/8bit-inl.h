// Elementwise loops on 8- and 16-bit types. Included once for each instruction set, so it has no guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

/// Calls `visit(first, count)` for the whole vectors, and then for the rest.
template <typename Visitor>
HWY_INLINE HWY_FLATTEN void for_each_vector(int64_t count, const Visitor& visit) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) visit(i, lanes);
  if (i < count) visit(i, count - i);
}

template <typename T>
void widen_8bit(void* out, const void* const* in, int64_t count) {
  const auto* __restrict elements = static_cast<const T*>(in[0]);
  auto* __restrict reals = static_cast<float*>(out);
  for (int64_t i = 0; i < count; ++i) reals[i] = static_cast<float>(elements[i]);
}

inline void narrow_to_float8(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(out)[i] = Float8(reals[i]).bits;
}

/// A cast saturates to 64 bits and then wraps. Floats beyond 32 bits are multiples of 256.
inline void narrow_to_int8(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  for (int64_t i = 0; i < count; ++i) {
    const float beyond = reals[i] >= 0x1p63F ? -1 : 0;
    static_cast<uint8_t*>(out)[i] = static_cast<int32_t>(std::abs(reals[i]) < 0x1p31F ? reals[i] : beyond);
  }
}

template <typename From, typename To>
void convert_floats(void* out, const void* const* in, int64_t count) {
  const auto* from = static_cast<const From*>(in[0]);
  for_each_vector(count, [&](int64_t i, int64_t present)
                             HWY_ATTR { store(load(from + i, present), static_cast<To*>(out) + i, present); });
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// Elsewhere Highway emulates these conversions, and not exactly.

using Halves = hn::Rebind<hwy::float16_t, Floats>;

inline void widen_half(void* out, const void* const* in, int64_t count) {
  const auto* from = static_cast<const Half*>(in[0]);
  auto* to = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    store(hn::PromoteTo(Floats(), hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from + i))), to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

inline void narrow_to_half(void* out, const void* const* in, int64_t count) {
  const auto* from = static_cast<const float*>(in[0]);
  auto* to = static_cast<Half*>(out);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::DemoteTo(Halves(), load(from + i)), Halves(), reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = Half(from[i]);
}
#else
constexpr Loop widen_half = nullptr;
constexpr Loop narrow_to_half = nullptr;
#endif

inline Loop widening_loop(DataType type) {
  if (type == DataType::float16) return widen_half;
  if (type == DataType::bfloat16) return convert_floats<BFloat16, float>;
  if (type == DataType::float8e4m3fn) return widen_8bit<Float8>;
  return type == DataType::int8 ? widen_8bit<int8_t> : type == DataType::uint8 ? widen_8bit<uint8_t> : nullptr;
}

inline Loop narrowing_loop(DataType type) {
  if (type == DataType::float16) return narrow_to_half;
  if (type == DataType::bfloat16) return convert_floats<float, BFloat16>;
  if (type == DataType::float8e4m3fn) return narrow_to_float8;
  return type == DataType::int8 || type == DataType::uint8 ? narrow_to_int8 : nullptr;
}

template <typename T>
void quantize_int8(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  const Vector scale = splat(*static_cast<const float*>(in[1]));
  const float zero = *static_cast<const float*>(in[2]);
  const Vector least = splat(std::numeric_limits<T>::min() - zero);
  const Vector most = splat(std::numeric_limits<T>::max() - zero);
  const auto shift = hn::Set(Words(), static_cast<int32_t>(zero));
  const auto convert = [&](int64_t i, int64_t present) HWY_ATTR {
    const Vector steps = load(reals + i, present) / scale;
    const Vector clamped = hn::IfThenElse(hn::IsNaN(steps), splat(-zero), hn::Min(hn::Max(steps, least), most));
    store_low_bytes(hn::BitCast(Words(), clamped + splat(rounding_shifter)) + shift, static_cast<uint8_t*>(out) + i,
                    present);
  };
  for_each_vector(count, convert);
}

template <typename T>
void dequantize_int8(void* out, const void* const* in, int64_t count) {
  const auto* elements = static_cast<const uint8_t*>(in[0]);
  const Vector scale = splat(*static_cast<const float*>(in[1]));
  const Vector zero = splat(*static_cast<const float*>(in[2]));
  const auto convert = [&](int64_t i, int64_t present) HWY_ATTR {
    store((load_int8<T>(elements + i, present) - zero) * scale, static_cast<float*>(out) + i, present);
  };
  for_each_vector(count, convert);
}

inline Loop quantizing_loop(DataType type) {
  return type == DataType::int8 ? quantize_int8<int8_t> : quantize_int8<uint8_t>;
}

inline Loop dequantizing_loop(DataType type) {
  return type == DataType::int8 ? dequantize_int8<int8_t> : dequantize_int8<uint8_t>;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
