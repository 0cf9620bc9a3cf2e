// Strided copies. Included after transpose-inl.h, once for each instruction set, so it has no guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE::moves {

template <typename T>
HWY_INLINE void copy_run(T* to, const T* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  std::memmove(to, from, count * sizeof(T));
#else
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  if (count > 32 * width) return static_cast<void>(std::memmove(to, from, count * sizeof(T)));
  int64_t i = 0;
  for (; i + width < count; i += width) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
  const auto rest = hn::FirstN(tag, count - i);
  hn::BlendedStore(hn::MaskedLoad(rest, tag, from + i), rest, tag, to + i);
#endif
}

template <typename T>
HWY_INLINE void fill_run(T* to, T value, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  int64_t i = 0;
  for (; i + width <= count; i += width) hn::StoreU(hn::Set(tag, value), tag, to + i);
#if HWY_MEM_OPS_MIGHT_FAULT
  for (; i < count; ++i) std::memcpy(to + i, &value, sizeof(T));
#else
  if (i < count) hn::BlendedStore(hn::Set(tag, value), hn::FirstN(tag, count - i), tag, to + i);
#endif
}

/// Every `stride`th element, as in pooling and in the pixels of an image.
template <int stride, typename T>
HWY_INLINE void copy_every(T* __restrict to, const T* __restrict from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (stride == 2 && sizeof(T) == 4) {
    const auto* floats = reinterpret_cast<const float*>(from);
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t span = 2 * (count - i) - 1;
      const Vector high = load_masked(floats + 2 * i + lanes, std::max<int64_t>(span - lanes, 0));
      store(hn::ConcatEven(Floats(), high, load_masked(floats + 2 * i, span)), reinterpret_cast<float*>(to) + i,
            count - i);
    }
    return;
  }
#endif
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
}

template <typename T>
HWY_INLINE void copy_one_by_one(T* to, int64_t to_step, const T* from, int64_t from_step, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i, to += to_step, from += from_step) std::memcpy(to, from, sizeof(T));
}

/// `to[column][row] = from[row][column]`, for a number of columns that is a multiple of four.
inline void transpose(Rows<float> to, Rows<const float> from, int64_t rows, int64_t columns) {
  int64_t row = 0;
  for (; row + lanes <= rows; row += lanes) {
    for (int64_t k = 0; k < columns; k += quad) transpose_quads(from.from(row, k), lanes, to.from(k, row), lanes);
  }
  for (int64_t k = 0; row < rows && k < columns; k += quad) {
    transpose_quads(from.from(row, k), rows - row, to.from(k, row), rows - row);
  }
}

/// Three planes as the pixels of an image.
template <typename T>
HWY_INLINE void interleave(T* __restrict to, const T* __restrict from, int64_t plane_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    for (int plane = 0; plane < 3; ++plane) to[3 * i + plane] = from[plane * plane_step + i];
  }
}

template <typename T>
void copy_words(Target target, Source source, int64_t lines, int64_t width) {
  // The lanes run where the target is contiguous, unless they would be very few.
  const bool is_column = target.line_step == 1 && target.lane_step != 1 && lines >= quad;
  if (width == 1 || is_column) {
    std::swap(target.line_step, target.lane_step);
    std::swap(source.line_step, source.lane_step);
    std::swap(lines, width);
  }
  if (target.line_step == width * target.lane_step && source.line_step == width * source.lane_step) {
    width *= std::exchange(lines, 1);
  }
  auto* to = static_cast<T*>(target.data);
  const auto* from = static_cast<const T*>(source.data);
  const auto each_line = [&](int64_t first, const auto& copy_line) HWY_ATTR {
    for (int64_t line = first; line < lines; ++line)
      copy_line(to + line * target.line_step, from + line * source.line_step);
  };
  if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
    const bool makes_pixels = lines == 3 && target.lane_step == 3 && target.line_step == 1 && source.lane_step == 1;
    if (makes_pixels) return interleave(to, from, source.line_step, width);
  }
  int64_t done = 0;
  if (target.lane_step == 1) {
    switch (source.lane_step) {
      case 0:
        return each_line(0, [&](T* a, const T* b) HWY_ATTR {
          T value;
          std::memcpy(&value, b, sizeof(T));
          fill_run(a, value, width);
        });
      case 1: return each_line(0, [&](T* a, const T* b) HWY_ATTR { copy_run(a, b, width); });
      default: break;
    }
    if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
      if (source.lane_step == 2) return each_line(0, [&](T* a, const T* b) HWY_ATTR { copy_every<2>(a, b, width); });
      if (source.lane_step == 3) return each_line(0, [&](T* a, const T* b) HWY_ATTR { copy_every<3>(a, b, width); });
    }
    if (sizeof(T) == sizeof(float) && source.line_step == 1) {
      done = lines / quad * quad;
      transpose({static_cast<float*>(target.data), target.line_step},
                {static_cast<const float*>(source.data), source.lane_step}, width, done);
    }
  }
  each_line(done, [&](T* a, const T* b) HWY_ATTR { copy_one_by_one(a, target.lane_step, b, source.lane_step, width); });
}

template <typename T>
HWY_INLINE void gather_one_by_one(T* __restrict to, const T* input, int64_t base, const int64_t* offsets,
                                  int64_t count) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i, input + (base + offsets[i]), sizeof(T));
}

#if HWY_TARGET == HWY_AVX3
/// Gathers `count` lanes of each line by a shuffle, if their offsets are near each other, as in resizing and padding.
inline bool gather_nearby(Rows<float> to, const float* input, Rows<const int64_t> bases, const int64_t* offsets,
                          int64_t lines, int64_t count) {
  const auto present = static_cast<__mmask16>((1U << count) - 1);
  const __m512i any = _mm512_set1_epi64(offsets[0]);
  const __m512i first = _mm512_mask_loadu_epi64(any, present & 0xff, offsets);
  const __m512i second = _mm512_mask_loadu_epi64(any, present >> 8, offsets + lanes / 2);
  const hn::Repartition<int64_t, Floats> wide;
  using Wide = hn::Vec<decltype(wide)>;
  const int64_t low = hn::GetLane(hn::MinOfLanes(wide, hn::Min(Wide{first}, Wide{second})));
  const int64_t span = hn::GetLane(hn::MaxOfLanes(wide, hn::Max(Wide{first}, Wide{second}))) - low + 1;
  if (span > 2 * lanes) return false;
  const IntVector places =
      hn::ConcatEven(Integers(), IntVector{second}, IntVector{first}) - hn::Set(Integers(), static_cast<int32_t>(low));
  for (int64_t line = 0; line < lines; ++line) {
    const float* window = input + (*bases[line] + low);
    const Vector upper = span > lanes ? load_masked(window + lanes, span - lanes) : splat(0);
    store({_mm512_permutex2var_ps(load_masked(window, span).raw, places.raw, upper.raw)}, to[line], count);
  }
  return true;
}
#endif

/// On many processors the gather instructions are slower than plain loads.
template <typename T>
void gather_words(Target target, const void* in, const GatherIndices& at, int64_t lines, int64_t width) {
  const Rows<T> to = {static_cast<T*>(target.data), target.line_step};
  const auto* input = static_cast<const T*>(in);
  if (at.mask.data != nullptr) {
    for (int64_t line = 0; line < lines; ++line) {
      std::memset(to[line], 0, width * sizeof(T));
      for (int64_t i = 0; i < width; ++i) {
        if (at.mask[line][i] != 0)
          std::memcpy(to[line] + i, input + (*at.bases[line] + at.offsets[line][i]), sizeof(T));
      }
    }
    return;
  }
  int64_t done = 0;
#if HWY_TARGET == HWY_AVX3
  if (sizeof(T) == sizeof(float) && at.offsets.stride == 0 && lines > 1) {
    const Rows<float> floats = {static_cast<float*>(target.data), target.line_step};
    for (int64_t count = 0; done < width; done += count) {
      count = std::min<int64_t>(lanes, width - done);
      if (!gather_nearby(floats.from(0, done), static_cast<const float*>(in), at.bases, at.offsets[0] + done, lines,
                         count))
        break;
    }
  }
#endif
  for (int64_t line = 0; line < lines && done < width; ++line) {
    gather_one_by_one(to[line] + done, input, *at.bases[line], at.offsets[line] + done, width - done);
  }
}

inline GatherLoop gather_loop(int element_bytes) {
  if (element_bytes <= 2) return element_bytes == 1 ? gather_words<uint8_t> : gather_words<uint16_t>;
  return element_bytes == 4 ? gather_words<uint32_t> : gather_words<uint64_t>;
}

inline void gather_lines(Target to, const void* in, int64_t base, const int64_t* starts, int64_t lines, int64_t width,
                         int element_bytes) {
  for (int64_t line = 0; line < lines; ++line) {
    copy_run(static_cast<uint8_t*>(to.data) + line * to.line_step * element_bytes,
             static_cast<const uint8_t*>(in) + (base + starts[line]) * element_bytes, width * element_bytes);
  }
}

inline void copy(Target to, Source from, int64_t lines, int64_t width, int element_bytes) {
  switch (element_bytes) {
    case 1: return copy_words<uint8_t>(to, from, lines, width);
    case 2: return copy_words<uint16_t>(to, from, lines, width);
    case 4: return copy_words<uint32_t>(to, from, lines, width);
    default: return copy_words<uint64_t>(to, from, lines, width);
  }
}

}  // namespace ingot::cpu::HWY_NAMESPACE::moves
HWY_AFTER_NAMESPACE();
