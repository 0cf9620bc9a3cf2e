#include <ingot/context.h>

#include <cstring>

#include "api/devices.h"
#include "base/error.h"
#include "base/shape.h"
#include "engine/gate.h"

namespace ingot {

void copy(const TensorView& from, const TensorView& to, void* stream) {
  gated([&] {
    const size_t bytes = byte_count(from.type, from.shape);
    if (to.type != from.type || byte_count(to.type, to.shape) != bytes) {
      fail(Code::invalid_argument, Remedy{"give views of one type and size"}, "cannot copy {} {} to {} {}",
           to_string(from.type), shape_text(from.shape), to_string(to.type), shape_text(to.shape));
    }
    if (bytes == 0) return;
    if (from.data == nullptr || to.data == nullptr) {
      fail(Code::invalid_argument, Remedy{"set the view's data"}, "a view to copy points to nothing");
    }
    const bool reads_host = from.device.kind == Device::Kind::cpu;
    const bool writes_host = to.device.kind == Device::Kind::cpu;
    if (reads_host && writes_host) {
      std::memmove(to.data, from.data, bytes);
      return;
    }
    const std::shared_ptr<DeviceHandle> device = device_for_build(reads_host ? to.device : from.device).device;
    const std::unique_ptr<Queue> queue = device->create_queue(1);
    const QueueScope scope(*queue, stream);
    using enum Queue::Direction;
    queue->copy(to.data, from.data, bytes, reads_host ? to_device : writes_host ? to_host : within_device);
    queue->wait();
  });
}

}  // namespace ingot
