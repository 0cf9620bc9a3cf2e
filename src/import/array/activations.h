#pragma once

#include "import/array/array.h"

// Activations that both operators and recurrent cells use.

namespace ingot::frontend {

/// Emits the decomposition that the passes recognise.
Array activate(const Array& x, const Activation& activation);
Array elu(const Array& x, double alpha);
Array hard_sigmoid(const Array& x, double alpha, double beta);
Array softplus(const Array& x);
Array softsign(const Array& x);
Array thresholded_relu(const Array& x, double alpha);

}  // namespace ingot::frontend
