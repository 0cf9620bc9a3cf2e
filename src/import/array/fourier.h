#pragma once

#include "import/array/array.h"

namespace ingot::frontend {

/// The DFT of `signal` [..., n, 1 or 2], cut or padded to `length`. With `onesided`, the forward transform gives only
/// the first half of the bins, and the inverse takes that half and gives a real signal.
Array fourier_transform(const Array& signal, const Expr& length, bool inverse, bool onesided);

}  // namespace ingot::frontend
