#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "compat/core/network/definition.h"

namespace ingot::compat {
namespace {

std::vector<onnx::Dimension>& input_dimensions(NetworkTensor& tensor) {
  if (tensor.is_input && tensor.declared.shape) return *tensor.declared.shape;
  refuse(quote(tensor.name) + " is no input of a known rank", "set the dimensions of inputs only");
}

}  // namespace

void NetworkTensor::setName(const char* changed) noexcept {
  network.log.succeeds([&] {
    if (or_empty(changed).empty()) refuse(quote(name) + " cannot have an empty name", "give it one");
    name = changed;
  });
}

nv::Dims64 NetworkTensor::dimensions() const noexcept {
  return network.log.attempt(invalid_dims, [&] { return to_dims(network.shape_of(*this)); });
}

void NetworkTensor::setDimensions(const nv::Dims64& dims) noexcept {
  network.log.succeeds([&] {
    if (!is_input) refuse(quote(name) + " is no input", "set the dimensions of inputs only");
    network.declare_shape(*this, to_shape(dims));
  });
}

void NetworkTensor::setDimensionName(int32_t axis, const char* given) noexcept {
  network.log.succeeds([&] {
    std::vector<onnx::Dimension>& dims = input_dimensions(*this);
    if (axis < 0 || axis >= std::ssize(dims)) refuse(fmt::format("{} has no axis {}", quote(name), axis), "");
    dims[axis].name = or_empty(given);
    network.forget_all();
  });
}

const char* NetworkTensor::getDimensionName(int32_t axis) const noexcept {
  if (!declared.shape || axis < 0 || axis >= std::ssize(*declared.shape)) return nullptr;
  const std::string& own = (*declared.shape)[axis].name;
  return own.empty() ? nullptr : own.c_str();
}

nv::DataType NetworkTensor::getType() const noexcept {
  return network.log.attempt(nv::DataType::kFLOAT, [&] { return to_nv(network.type_of(*this)); });
}

void NetworkTensor::setType(nv::DataType changed) noexcept {
  network.log.succeeds([&] {
    type = from_nv(changed);
    if (is_input && !is_parsed) declared.type = network.working_type(*type);
    if (is_input) network.forget_all();
    if (producer != nullptr && !producer->node) network.forget(*producer);
  });
}

bool NetworkTensor::isNetworkOutput() const noexcept {
  return std::ranges::count(network.outputs, this) > 0;
}

bool NetworkTensor::isShapeTensor() const noexcept {
  return network.log.attempt(false, [&] { return network.is_shape_tensor(*this); });
}

bool NetworkTensor::setDynamicRange(float min, float max) noexcept {
  return network.log.succeeds([&] {
    if (!std::isfinite(min) || !std::isfinite(max) || min > max) {
      refuse(fmt::format("{} cannot have the range {} to {}", quote(name), min, max), "give finite numbers, in order");
    }
    range = {min, max};
  });
}

}  // namespace ingot::compat
