#include <numbers>

#include "import/array/fourier.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// a0 - a1 cos(t) + a2 cos(2 t), over one turn.
Outputs cosine_window(NodeContext& node, double a0, double a1, double a2) {
  const Expr size = node.size(0);
  const Array t = cast(node.emitter().arange(size), DataType::float64) * full_turn /
                  (node.flag("periodic", true) ? size : size - 1);
  return cast(a0 - a1 * apply(Function::cos, t) + a2 * apply(Function::cos, t * 2),
              node.data_type("output_datatype", DataType::float32));
}

Outputs import_hann_window(NodeContext& node) {
  return cosine_window(node, 0.5, 0.5, 0);
}

Outputs import_hamming_window(NodeContext& node) {
  return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
}

Outputs import_blackman_window(NodeContext& node) {
  return cosine_window(node, 0.42, 0.5, 0.08);
}

Outputs import_dft(NodeContext& node) {
  const int64_t named =
      node.has_input(2) ? node.constant_scalar(2).integer() : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const int axis = normalize_axis(named, node.input(0).rank());
  const Array signal = move_axis(node.input(0), axis, -2);
  const bool inverse = node.flag("inverse"), onesided = node.flag("onesided");
  const Expr length = node.has_input(1) ? node.size(1) : inverse && onesided ? 2 * signal.dim(-2) - 2 : signal.dim(-2);
  return move_axis(fourier_transform(signal, length, inverse, onesided), -2, axis);
}

Outputs import_stft(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Array signal = node.input(0).rank() == 2 ? unsqueeze(node.input(0), 2) : node.input_of_rank(0, 3);
  const int64_t step = node.constant_scalar(1).integer();
  if (step < 1) fail_validation("the frame step must be positive");
  const Expr length = node.has_input(2)   ? node.input(2).dim(0)
                      : node.has_input(3) ? Expr(node.constant_scalar(3).integer())
                                          : signal.dim(1);
  emitter.require_at_most(length, signal.dim(1), "the signal is shorter than a frame");
  const Dims shape = {signal.dim(0), floor_div(signal.dim(1) - length, step) + 1, length, signal.dim(2)};
  const Position at = identity_position(shape);
  Array frames = reindex(signal, shape, {{at[0], at[1] * step + at[2], at[3]}});
  if (node.has_input(2)) frames = frames * unsqueeze(node.input_of_rank(2, 1), 1);
  return fourier_transform(frames, length, false, node.flag("onesided", true));
}

Outputs import_mel_weight_matrix(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Expr bands = node.size(0), length = node.size(1);
  const auto real = [&](size_t position) { return cast(sole_element(node.input(position)), DataType::float64); };
  // The mel scale, less its constant factor, which cancels.
  const Array low = apply(Function::log1p, real(3) / 700), high = apply(Function::log1p, real(4) / 700);
  const Array mels = low + cast(emitter.arange(bands + 2), DataType::float64) * (high - low) / (bands + 2);
  const Array edges = apply(Function::floor, apply(Function::expm1, mels) * 700 * (length + 1) / real(2));
  const Array left = slice(edges, 0, 0, bands), peak = slice(edges, 0, 1, bands), right = slice(edges, 0, 2, bands);
  const Array bin = unsqueeze(cast(emitter.arange(floor_div(length, 2) + 1), DataType::float64), 1);
  const Array slope =
      where(bin < peak, (bin - left) / maximum(peak - left, 1), (right - bin) / maximum(right - peak, 1));
  return cast(where(equal(bin, peak), 1, maximum(slope, 0)), node.data_type("output_datatype", DataType::float32));
}

}  // namespace

Family signal_operators() {
  static constexpr Operator table[] = {
      {"BlackmanWindow", 17, import_blackman_window},
      {"DFT", 17, in_float32<import_dft>,
       "An FFT above 1,024 points. A dynamic length that may exceed that waits for the device."},
      {"HammingWindow", 17, import_hamming_window},
      {"HannWindow", 17, import_hann_window},
      {"MelWeightMatrix", 17, import_mel_weight_matrix},
      {"STFT", 17, in_float32<import_stft>, "As DFT, over each frame."},
  };
  return {"Signals", table};
}

}  // namespace ingot::frontend
