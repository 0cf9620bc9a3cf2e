#pragma once

#include <ingot/ingot.h>

namespace example {

using Tensors = std::map<std::string, ingot::Tensor>;

/// INGOT_DEVICE, else the CPU.
ingot::Device device();
/// On that device, without tuning. INGOT_TEST_HALF asks for fp16, and INGOT_TEST_EXCLUDE is a glob of tactics to leave
/// out, so that the same tests can go through other kernels.
ingot::BuildOptions quick_options();
/// The same, but with a worker that times every step.
ingot::BuildOptions tuning_options();

/// y = relu(x [batch, 2] * [[1, 2, 3], [4, 5, 6]] + [0, -10, 0]).
ingot::Network dense_layer();
/// A convolution, projections, attention and a norm, from "image" [batch, 3, height, 8] to "y".
ingot::Network tiny_transformer();
/// An input for that, whose shape and values vary with the seed.
Tensors tiny_image(int seed);

}  // namespace example
