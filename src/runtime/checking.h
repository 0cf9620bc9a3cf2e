#pragma once

#include "runtime/session.h"

namespace ingot {

enum class Checks { bounds, bounds_and_nans };

/// Runs each step on copies of its outputs and workspace that lie between guard bytes, waits, and throws an error
/// that names the step if it wrote a guard or a NaN.
Interceptor checking_interceptor(Checks checks);

/// The interceptor that INGOT_CHECK asks for; empty if it asks for none.
Interceptor interceptor_from_environment();

}  // namespace ingot
