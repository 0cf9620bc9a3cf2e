// What ONNX Runtime finds when it loads the library.

#include <span>

#include "integrations/onnxruntime/provider.h"

namespace ingot::ort {
namespace {

std::string host_version;

/// The provider takes and gives tensors in host memory, so it stands for the CPU, wherever its engines run.
OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                        OrtEpDevice** offered, size_t room, size_t* offered_count) noexcept {
  *offered_count = 0;
  return reporting([&] {
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, offered));
      *offered_count = 1;
      return;
    }
  });
}

OrtEpFactory make_factory() {
  OrtEpFactory factory = {api_version};
  factory.GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Ingot"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return version(); };
  factory.GetSupportedDevices = list_devices;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
    return reporting([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace

const std::string& running_version() {
  return host_version;
}

extern "C" {

INGOT_API OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                       const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                       size_t* count) {
  const OrtApi* api = base->GetApi(api_version);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, "Ingot needs ONNX Runtime 1.23 or later");
  Ort::InitApi(api);
  return reporting([&] {
    host_version = base->GetVersionString();
    ensure(room > 0, "ONNX Runtime has room for a factory");
    factories[0] = new OrtEpFactory(make_factory());
    *count = 1;
  });
}

INGOT_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}

}  // extern "C"
}  // namespace ingot::ort
