#pragma once

// What is known of the size of one value.

namespace ingot::passes {

constexpr double largest_float16 = 65504;
/// What an input is taken to reach, and a layer whose weights suggest no more. float16 holds it, but not its square.
constexpr double ordinary_magnitude = 1024;
/// Of a value whose variance is 1.
constexpr double standardized_magnitude = 16;
/// A batch normalisation, and weights that it is folded into, amplify this many times less than their size suggests.
constexpr double batch_norm_allowance = 4;
/// What a size or a position is taken to reach, if the model sets no bound.
constexpr double largest_position = 1 << 20;
constexpr double unbounded_magnitude = 1e100;

/// What an estimate rests on. One that is made of several rests on the latest of theirs.
enum class Footing {
  constant,
  position,  ///< Made of sizes and positions.
  bounded,   ///< Such as a sigmoid, a mask or a row of a table.
  normalized,
  one_layer_on,  ///< From a normalisation.
  two_layers_on,
  input,
  layer,
  rescaled,  ///< By a scale that was trusted to leave it ordinary.
};

/// Whether the estimate follows from a normalisation and the weights since, whatever the model's inputs are.
constexpr bool is_derived(Footing footing) {
  return footing >= Footing::normalized && footing <= Footing::two_layers_on;
}

/// By default, of an ordinary result of a layer.
struct Estimate {
  double magnitude = ordinary_magnitude;  ///< About the largest finite one, were the inputs ordinary.
  Footing footing = Footing::layer;
  double quiet_magnitude = 1;   ///< The same, were the inputs about 1.
  bool holds_infinity = false;  ///< As a mask may, which any float holds.
};

/// Whether float16 holds the largest elements, and keeps their precision.
bool suits_float16(const Estimate& estimate);
/// The larger in each respect.
Estimate either(const Estimate& a, const Estimate& b);
/// Of a tensor that may hold just one of two values, so that it underflows if either does.
Estimate one_of(const Estimate& a, const Estimate& b);
/// Of terms that are no kin.
Estimate sum_of(const Estimate& a, const Estimate& b);
Estimate product_of(const Estimate& a, const Estimate& b);
Estimate clamped(const Estimate& estimate, double low, double high);
Estimate times(const Estimate& estimate, double factor);

}  // namespace ingot::passes
