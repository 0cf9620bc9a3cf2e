#pragma once

#include <ingot/export.h>

#include <cstdint>

// What fake_cuda/spy/libcuda.so.1 adds to the driver behind it. The driver's own figures are for the whole device,
// which other processes may share.

/// Device memory that was allocated through the spy and is not yet freed.
extern "C" INGOT_API int64_t spy_bytes_in_use();
/// Makes one allocation fail, after `delay` more; none if that is negative.
/// Returns whether an earlier request was still pending.
extern "C" INGOT_API bool spy_fail_allocation(int64_t delay);
