#include "api/devices.h"

#include "base/error.h"
#include "base/text.h"
#include "engine/gate.h"

namespace ingot {
namespace {

std::shared_ptr<DeviceHandle> open_device(Device device) {
  guard_exit();  // From here on a fork is noticed, even if opening fails halfway.
  auto handle = at_place("device " + to_string(device), [&] { return backend_for(device.kind).open(device.ordinal); });
  guard_exit();
  return handle;
}

std::optional<Device> device_from_environment() {
  const std::string name = environment("INGOT_DEVICE");
  if (name.empty()) return std::nullopt;
  return at_place("INGOT_DEVICE", [&] { return Device::parse(name); });
}

/// Throws the first GPU's error if none opens.
std::shared_ptr<DeviceHandle> open_first_gpu() {
  constexpr int most_gpus = 16;
  std::optional<Error> first;
  for (int ordinal = 0; ordinal < most_gpus; ++ordinal) {
    try {
      return open_device(Device::cuda(ordinal));
    } catch (const Error& error) {
      if (first && first->cause() == error.cause()) break;  // The same cause again: other GPUs will fail too.
      if (!first) first = error;
    }
  }
  throw Error(*first);
}

}  // namespace

std::string ChosenDevice::text() const {
  return fmt::format("{} ({}), {}", to_string(device->id()), device->target().name, reason);
}

ChosenDevice device_for_build(std::optional<Device> asked) {
  if (asked) return {open_device(*asked), "as asked"};
  if (const auto named = device_from_environment()) return {open_device(*named), "from INGOT_DEVICE"};
  try {
    return {open_first_gpu(), "the first usable GPU"};
  } catch (const Error& error) {
    return {open_device(Device::cpu()), "since no GPU is usable: " + error.cause()};
  }
}

ChosenDevice device_for_engine(std::optional<Device> asked, Device::Kind built_for) {
  if (asked) return {open_device(*asked), "as asked"};
  const std::optional<Device> named = device_from_environment();
  if (named && named->kind == built_for) return {open_device(*named), "from INGOT_DEVICE"};
  if (built_for == Device::Kind::cpu) return {open_device(Device::cpu()), "as the engine was built for a CPU"};
  try {
    return {open_first_gpu(), "as the engine was built for a GPU"};
  } catch (const Error& error) {
    throw Error(error.code(), "the engine was built for a GPU, and none is usable: " + error.cause(), {},
                (error.remedy().empty() ? "" : error.remedy() + ", or ") + "ask for the CPU (--device cpu)");
  }
}

}  // namespace ingot
