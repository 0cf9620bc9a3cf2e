// Elementwise loops on 8-bit types. Included once for each instruction set, so it has no guard.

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

inline Loop widening_loop(DataType type) {
  if (type == DataType::float8e4m3fn) return widen_8bit<Float8>;
  return type == DataType::int8 ? widen_8bit<int8_t> : type == DataType::uint8 ? widen_8bit<uint8_t> : nullptr;
}

inline Loop narrowing_loop(DataType type) {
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

template <typename T, Function function>
void map_int8(void* out, const void* const* in, int64_t count) {
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  for (int64_t i = 0; i < count; ++i) {
    const int shift = std::min<int>(static_cast<uint8_t>(b[i]), 8);
    static_cast<uint8_t*>(out)[i] = function == Function::min          ? std::min(a[i], b[i])
                                    : function == Function::max        ? std::max(a[i], b[i])
                                    : function == Function::bit_and    ? a[i] & b[i]
                                    : function == Function::shift_left ? a[i] << shift
                                                                       : a[i] >> shift;
  }
}

template <typename T>
Loop int8_map_loop_of(Function function) {
  using enum Function;
  switch (function) {
    case min: return map_int8<T, min>;
    case max: return map_int8<T, max>;
    case bit_and: return map_int8<uint8_t, bit_and>;
    case shift_left: return map_int8<uint8_t, shift_left>;
    case shift_right: return map_int8<T, shift_right>;
    default: return nullptr;
  }
}

inline Loop int8_map_loop(Function function, DataType type) {
  if (type == DataType::int8) return int8_map_loop_of<int8_t>(function);
  return type == DataType::uint8 ? int8_map_loop_of<uint8_t>(function) : nullptr;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
