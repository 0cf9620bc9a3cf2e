// Transposition of 32-bit elements. Included after vectors-inl.h, once for each instruction set, so it has no guard.

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

constexpr int quad = 4;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void transpose_quads(Rows<const float> from, int64_t /*present*/, Rows<float> to, int64_t /*stored*/) {
  for (int k = 0; k < quad; ++k) std::memcpy(to[k], from.data + k, sizeof(float));
}
#else
/// Four floats from each of the rows `first`, `first + 4` and so on. Rows from `present` on repeat the last one.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, Rows<const float> from, int64_t first, int64_t present) {
  if constexpr (hn::MaxLanes(Tag()) == quad) {
    return hn::LoadU(tag, from[std::min(first, present - 1)]);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from, first + hn::MaxLanes(half), present),
                       load_quads(half, from, first, present));
  }
}

/// Turns four floats from each of `present` rows into four vectors, of which `stored` lanes are written.
HWY_INLINE void transpose_quads(Rows<const float> from, int64_t present, Rows<float> to, int64_t stored) {
  const Floats tag;
  Vector x[quad];
  for (int i = 0; i < quad; ++i) x[i] = load_quads(tag, from, i, present);
  const Vector low[] = {hn::InterleaveLower(tag, x[0], x[2]), hn::InterleaveLower(tag, x[1], x[3])};
  const Vector high[] = {hn::InterleaveUpper(tag, x[0], x[2]), hn::InterleaveUpper(tag, x[1], x[3])};
  store(hn::InterleaveLower(tag, low[0], low[1]), to[0], stored);
  store(hn::InterleaveUpper(tag, low[0], low[1]), to[1], stored);
  store(hn::InterleaveLower(tag, high[0], high[1]), to[2], stored);
  store(hn::InterleaveUpper(tag, high[0], high[1]), to[3], stored);
}
#endif

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
