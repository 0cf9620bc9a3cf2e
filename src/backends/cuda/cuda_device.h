#pragma once

#include "plan/backend.h"

namespace ingot::cuda {

/// Throws `device_unavailable` without the driver, the GPU or NVRTC.
std::shared_ptr<DeviceHandle> open_device(int ordinal);

}  // namespace ingot::cuda
