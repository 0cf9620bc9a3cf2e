// Epilogues of any type. Included after math-inl.h, once for each instruction set, so it has no guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

/// Quantises floats to 8-bit integers, with the result's scale and zero point.
class Int8Rounder {
 public:
  /// Values are first clipped to [low, high].
  Int8Rounder(const QuantizedDestination& to, float low, float high) {
    const float zero = to.quant_params[Epilogue::result_zero];
    const float least = (to.result.type == DataType::int8 ? -128.0F : 0.0F) - zero;
    inverse_ = 1 / to.quant_params[Epilogue::result_scale];
    if (inverse_ < 0) std::swap(low, high);
    least_ = std::clamp(low * inverse_, least, least + 255);
    most_ = std::clamp(high * inverse_, least, least + 255);
    zero_ = static_cast<int32_t>(std::abs(zero) <= 255 ? zero : 0);
  }

  HWY_INLINE void store(Vector x, uint8_t* to, int64_t count) const {
    const Vector shifted = hn::Min(hn::Max(x * splat(inverse_), splat(least_)), splat(most_)) + splat(rounding_shifter);
    store_low_bytes(hn::BitCast(Words(), shifted) + hn::Set(Words(), zero_), to, count);
  }

 private:
  float inverse_;
  float least_;
  float most_;
  uint32_t zero_;
};

namespace requantize {

constexpr float unbounded = std::numeric_limits<float>::infinity();
/// The columns that are finished together.
constexpr int strip_vectors = 4;
constexpr int strip = strip_vectors * lanes;

/// The usual case, in one pass: an 8-bit result and residual, and at most a clip at the end. `Residual` is void if
/// there is none.
template <typename Residual, int vectors>
HWY_INLINE void clip_strip(Rows<const float> accumulators, int64_t rows, int64_t count, const QuantizedDestination to,
                           const Int8Rounder rounder) {
  const Vector residual_scale = splat(to.quant_params[Epilogue::residual_scale]);
  const float offset = std::is_void_v<Residual>
                           ? 0
                           : to.quant_params[Epilogue::residual_zero] * to.quant_params[Epilogue::residual_scale];
  Vector scales[vectors];
  Vector bias[vectors];
  for (int v = 0; v < vectors; ++v) {
    scales[v] = load(to.scales + v * lanes, count);
    bias[v] = load(to.bias + v * lanes, count) - splat(offset);
  }
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      Vector x = hn::MulAdd(load(accumulators[row] + v * lanes, count), scales[v], bias[v]);
      if constexpr (!std::is_void_v<Residual>) {
        x = hn::MulAdd(load_int8<Residual>(to.residual.data + row * to.residual.stride + v * lanes, count),
                       residual_scale, x);
      }
      rounder.store(x, to.result.data + row * to.result.stride + v * lanes, count);
    }
  }
}

template <typename Residual>
void clip_to_int8(Rows<const float> accumulators, int64_t rows, int64_t columns, const QuantizedDestination& to) {
  const Activation& activation = to.epilogue->activation;
  const bool clips = activation.kind == Activation::Kind::clip;
  const float low = clips ? activation.alpha : activation.kind == Activation::Kind::relu ? 0 : -unbounded;
  const float high = clips ? activation.beta : unbounded;
  const Int8Rounder rounder(to, std::min(low, high), high);
  int64_t i = 0;
  for (; i + strip <= columns; i += strip) {
    clip_strip<Residual, strip_vectors>(accumulators.from(0, i), rows, lanes, to.from(0, i), rounder);
  }
  for (; i < columns; i += lanes)
    clip_strip<Residual, 1>(accumulators.from(0, i), rows, columns - i, to.from(0, i), rounder);
}

HWY_INLINE bool is_8bit_integer(DataType type) {
  return type == DataType::int8 || type == DataType::uint8;
}

#if HWY_TARGET == HWY_AVX3
/// Rounded by an instruction of AVX-512 BF16. Like those that multiply, it takes subnormals for zeros.
struct NativeBFloat16 : BFloat16 {};

HWY_INLINE void store(Vector value, NativeBFloat16* to, int64_t count) {
  hn::Vec<Shorts> narrow;
  asm("vcvtneps2bf16 %1, %0" : "=v"(narrow.raw) : "v"(value.raw));
  auto* bits = reinterpret_cast<uint16_t*>(to);
  if (HWY_LIKELY(count >= lanes)) return hn::StoreU(narrow, Shorts(), bits);
  hn::BlendedStore(narrow, hn::FirstN(Shorts(), count), Shorts(), bits);
}

using HWY_NAMESPACE::store;
#endif

/// The other usual case: a result and a residual of one float type. `vectors` of `count` lanes in each row.
template <typename T, int vectors>
HWY_INLINE void float_strip(Rows<const float> accumulators, int64_t rows, int64_t count, const QuantizedDestination to,
                            const Epilogue epilogue) {
  using Kind = Activation::Kind;
  Vector scales[vectors];
  Vector bias[vectors];
  for (int v = 0; v < vectors; ++v) {
    scales[v] = to.scales != nullptr ? load(to.scales + v * lanes, count) : splat(1);
    bias[v] = to.bias != nullptr ? load(to.bias + v * lanes, count) : splat(0);
  }
  for (int64_t row = 0; row < rows; ++row) {
    Vector x[vectors];
    const auto each = [&](const auto& change) HWY_ATTR {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) x[v] = change(v);
    };
    const auto with_residual = [&](int v) HWY_ATTR {
      return x[v] + load(reinterpret_cast<const T*>(to.residual.data) + row * to.residual.stride + v * lanes, count);
    };
    each([&](int v) HWY_ATTR { return hn::MulAdd(load(accumulators[row] + v * lanes, count), scales[v], bias[v]); });
    if (epilogue.residual == Epilogue::Residual::before_activation) each(with_residual);
    const Activation& how = epilogue.activation;
    switch (how.kind) {
      case Kind::relu: each([&](int v) HWY_ATTR { return math::activate<Kind::relu>(x[v], how); }); break;
      case Kind::leaky_relu: each([&](int v) HWY_ATTR { return math::activate<Kind::leaky_relu>(x[v], how); }); break;
      case Kind::clip: each([&](int v) HWY_ATTR { return math::activate<Kind::clip>(x[v], how); }); break;
      case Kind::hard_swish: each([&](int v) HWY_ATTR { return math::activate<Kind::hard_swish>(x[v], how); }); break;
      case Kind::silu: each([&](int v) HWY_ATTR { return math::activate<Kind::silu>(x[v], how); }); break;
      case Kind::gelu: each([&](int v) HWY_ATTR { return math::activate<Kind::gelu>(x[v], how); }); break;
      default: break;
    }
    if (epilogue.residual == Epilogue::Residual::after_activation) each(with_residual);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      store(x[v], reinterpret_cast<T*>(to.result.data) + row * to.result.stride + v * lanes, count);
    }
  }
}

template <typename T>
HWY_FLATTEN void to_floats(Rows<const float> accumulators, int64_t rows, int64_t columns,
                           const QuantizedDestination& to) {
  int64_t i = 0;
  for (; i + strip <= columns; i += strip) {
    float_strip<T, strip_vectors>(accumulators.from(0, i), rows, lanes, to.from(0, i), *to.epilogue);
  }
  for (; i < columns; i += lanes)
    float_strip<T, 1>(accumulators.from(0, i), rows, columns - i, to.from(0, i), *to.epilogue);
}

/// The quant params of a layer that has none.
constexpr float identity_params[Epilogue::quant_param_count] = {1, 0, 1, 0};

/// At most a strip of one row of the residual, dequantised.
inline void read_residual(const QuantizedDestination& to, int64_t row, int64_t count, float* reals) {
  const DataType type = to.residual.type;
  const uint8_t* stored = to.residual[row];
  if (const Loop widen = is_8bit_integer(type) ? nullptr : vector_loops().widening_loop(type)) {
    const void* source = stored;
    widen(reals, &source, count);
  } else if (!is_8bit_integer(type) && type != DataType::float32) {
    for (int64_t i = 0; i < count; ++i) reals[i] = static_cast<float>(load_scalar(type, stored, i).real());
  }
  const float* floats = type == DataType::float32 ? reinterpret_cast<const float*>(stored) : reals;
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector x = type == DataType::int8    ? load_int8<int8_t>(stored + i, count - i)
                     : type == DataType::uint8 ? load_int8<uint8_t>(stored + i, count - i)
                                               : load(floats + i, count - i);
    store((x - splat(to.quant_params[Epilogue::residual_zero])) * splat(to.quant_params[Epilogue::residual_scale]),
          reals + i);
  }
}

inline void write_result(float* reals, int64_t row, int64_t count, const QuantizedDestination& to,
                         const Int8Rounder& rounder) {
  const DataType type = to.result.type;
  uint8_t* stored = to.result[row];
  if (is_8bit_integer(type)) {
    for (int64_t i = 0; i < count; i += lanes) rounder.store(load(reals + i), stored + i, count - i);
    return;
  }
  const Vector inverse = splat(1 / to.quant_params[Epilogue::result_scale]);
  float* floats = type == DataType::float32 ? reinterpret_cast<float*>(stored) : reals;
  for (int64_t i = 0; i < count; i += lanes) {
    store(hn::MulAdd(load(reals + i), inverse, splat(to.quant_params[Epilogue::result_zero])), floats + i, count - i);
  }
  if (type == DataType::float32) return;
  if (const Loop narrow = vector_loops().narrowing_loop(type)) {
    const void* source = reals;
    return narrow(stored, &source, count);
  }
  for (int64_t i = 0; i < count; ++i) store_scalar(type, stored, i, reals[i]);
}

/// Any epilogue, a tile at a time: to floats, through the float epilogue, and on to the result's type.
inline void through_floats(Rows<const float> accumulators, int64_t rows, int64_t columns,
                           const QuantizedDestination& to) {
  constexpr int64_t height = 2 * tile_rows;
  alignas(64) float reals[height][strip];
  alignas(64) float residuals[height][strip];
  const Int8Rounder rounder(to, -unbounded, unbounded);
  for (int64_t first = 0; first < rows; first += height) {
    const int64_t present = std::min(height, rows - first);
    for (int64_t column = 0; column < columns; column += strip) {
      const int64_t count = std::min<int64_t>(strip, columns - column);
      const QuantizedDestination tile = to.from(first, column);
      for (int64_t row = 0; row < present; ++row) {
        for (int64_t i = 0; i < count; i += lanes) {
          const Vector scales = tile.scales != nullptr ? load(tile.scales + i, count - i) : splat(1);
          store(load(accumulators[first + row] + column + i, count - i) * scales, reals[row] + i);
        }
        if (tile.residual.data != nullptr) read_residual(tile, row, count, residuals[row]);
      }
      vector_loops().finish({reals[0], strip}, present, count,
                            {{reals[0], strip}, to.epilogue, tile.bias, {residuals[0], strip}});
      for (int64_t row = 0; row < present; ++row) write_result(reals[row], row, count, tile, rounder);
    }
  }
}

inline void finish(Rows<const float> accumulators, int64_t rows, int64_t columns, const QuantizedDestination& to) {
  using enum Activation::Kind;
  const Epilogue& epilogue = *to.epilogue;
  const Activation::Kind kind = epilogue.activation.kind;
  const bool clips = kind == relu || kind == clip;
  const bool ends_in_clip = kind == none || (clips && epilogue.residual != Epilogue::Residual::after_activation);
  if (ends_in_clip && is_8bit_integer(to.result.type)) {
    if (!epilogue.has_residual()) return clip_to_int8<void>(accumulators, rows, columns, to);
    if (to.residual.type == DataType::int8) return clip_to_int8<int8_t>(accumulators, rows, columns, to);
    if (to.residual.type == DataType::uint8) return clip_to_int8<uint8_t>(accumulators, rows, columns, to);
  }
  QuantizedDestination complete = to;
  if (to.quant_params == nullptr) complete.quant_params = identity_params;
  const bool is_plain =
      std::ranges::equal(identity_params, std::span(complete.quant_params, Epilogue::quant_param_count)) &&
      (!epilogue.has_residual() || to.residual.type == to.result.type) && kind != sigmoid && kind != tanh &&
      kind != gelu_tanh;
  if (is_plain && to.result.type == DataType::float32) return to_floats<float>(accumulators, rows, columns, to);
#if HWY_TARGET == HWY_AVX3
  static const bool has_bf16 = dot_loops().has(Multiplier::bf16_pairs);
  if (is_plain && to.result.type == DataType::bfloat16 && has_bf16)
    return to_floats<NativeBFloat16>(accumulators, rows, columns, to);
#endif
  if (is_plain && to.result.type == DataType::bfloat16) return to_floats<BFloat16>(accumulators, rows, columns, to);
  through_floats(accumulators, rows, columns, complete);
}

}  // namespace requantize
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
