#pragma once

#include "plan/backend.h"

namespace ingot {

struct ChosenDevice {
  std::shared_ptr<DeviceHandle> device;
  std::string reason;

  /// "cuda:0 (NVIDIA H100), the first usable GPU".
  std::string text() const;
};

/// The device asked for, else INGOT_DEVICE, else the first usable GPU, else the CPU.
ChosenDevice device_for_build(std::optional<Device> asked);
/// The device asked for, else one of the kind that the engine was built for.
ChosenDevice device_for_engine(std::optional<Device> asked, Device::Kind built_for);

}  // namespace ingot
