// Loops on elements of one byte, for the compiler to vectorise. Included once for each instruction set, so it has no
// guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

template <typename Byte>
void widen_bytes(void* out, const void* const* in, int64_t count) {
  const auto* __restrict bytes = static_cast<const Byte*>(in[0]);
  auto* __restrict reals = static_cast<float*>(out);
  for (int64_t i = 0; i < count; ++i) reals[i] = static_cast<float>(bytes[i]);
}

inline void narrow_to_float8(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(out)[i] = Float8(reals[i]).bits;
}

/// A cast saturates to 64 bits and then wraps. Floats beyond 32 bits are multiples of 256.
inline void narrow_to_integer_bytes(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  for (int64_t i = 0; i < count; ++i) {
    const float beyond = reals[i] >= 0x1p63F ? -1 : 0;
    static_cast<uint8_t*>(out)[i] = static_cast<int32_t>(std::abs(reals[i]) < 0x1p31F ? reals[i] : beyond);
  }
}

inline Loop widening_loop(DataType type) {
  if (type == DataType::float8e4m3fn) return widen_bytes<Float8>;
  return type == DataType::int8 ? widen_bytes<int8_t> : type == DataType::uint8 ? widen_bytes<uint8_t> : nullptr;
}

inline Loop narrowing_loop(DataType type) {
  if (type == DataType::float8e4m3fn) return narrow_to_float8;
  return type == DataType::int8 || type == DataType::uint8 ? narrow_to_integer_bytes : nullptr;
}

template <typename Byte>
void quantize_bytes(void* out, const void* const* in, int64_t count) {
  const auto* reals = static_cast<const float*>(in[0]);
  const float scale = *static_cast<const float*>(in[1]);
  const float zero = *static_cast<const float*>(in[2]);
  const float least = std::numeric_limits<Byte>::min() - zero;
  const float most = std::numeric_limits<Byte>::max() - zero;
  for (int64_t i = 0; i < count; ++i) {
    const float steps = reals[i] / scale;
    const float raised = steps < least ? least : steps;
    const float clamped = raised > most ? most : raised;
    const float shifted = (std::isnan(steps) ? -zero : clamped) + rounding_shifter;
    static_cast<uint8_t*>(out)[i] = std::bit_cast<int32_t>(shifted) + static_cast<int32_t>(zero);
  }
}

template <typename Byte>
void dequantize_bytes(void* out, const void* const* in, int64_t count) {
  const auto* __restrict bytes = static_cast<const Byte*>(in[0]);
  auto* __restrict reals = static_cast<float*>(out);
  const float scale = *static_cast<const float*>(in[1]);
  const float zero = *static_cast<const float*>(in[2]);
  for (int64_t i = 0; i < count; ++i) reals[i] = (static_cast<float>(bytes[i]) - zero) * scale;
}

inline Loop quantizing_loop(DataType type) {
  return type == DataType::int8 ? quantize_bytes<int8_t> : quantize_bytes<uint8_t>;
}

inline Loop dequantizing_loop(DataType type) {
  return type == DataType::int8 ? dequantize_bytes<int8_t> : dequantize_bytes<uint8_t>;
}

template <typename Byte, bool greater>
void choose_bytes(void* out, const void* const* in, int64_t count) {
  const auto* a = static_cast<const Byte*>(in[0]);
  const auto* b = static_cast<const Byte*>(in[1]);
  for (int64_t i = 0; i < count; ++i)
    static_cast<Byte*>(out)[i] = greater ? std::max(a[i], b[i]) : std::min(a[i], b[i]);
}

inline Loop byte_loop(Function function, DataType type) {
  if (type == DataType::int8)
    return function == Function::max ? choose_bytes<int8_t, true> : choose_bytes<int8_t, false>;
  return function == Function::max ? choose_bytes<uint8_t, true> : choose_bytes<uint8_t, false>;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
