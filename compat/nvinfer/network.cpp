#include "compat/nvinfer/network.h"

namespace ingot::compat {
namespace {

nv::ITensor* tensor_at(std::deque<NetworkTensor>& tensors, int32_t index, const Log& log) {
  return log.create([&] {
    if (index >= 0 && index < std::ssize(tensors)) return &tensors[index];
    refuse("the network has no such tensor as " + std::to_string(index),
           "parse a model first, and stay below the count");
  });
}

}  // namespace

NetworkTensor::NetworkTensor(TensorInfo declared, bool is_input, Log log)
    : declared(std::move(declared)),
      type(nearest_known(this->declared.type)),
      shape(declared_shape(this->declared)),
      is_input_(is_input),
      log_(std::move(log)) {}

nv::Dims NetworkTensor::getDimensions() const noexcept {
  return log_.attempt(invalid_dims, [&] { return to_dims(shape); });
}

void NetworkTensor::setDimensions(const nv::Dims& dims) noexcept {
  log_.succeeds([&] {
    if (!is_input_) refuse(quoted(getName()) + " is an output", "set the dimensions of inputs only");
    shape = to_shape(dims);
  });
}

nv::DataType NetworkTensor::getType() const noexcept {
  return log_.attempt(nv::DataType::kFLOAT, [&] { return to_nv(type); });
}

void NetworkTensor::setType(nv::DataType changed) noexcept {
  log_.succeeds([&] { type = from_nv(changed); });
}

void NetworkState::fill(const Network& model) {
  if (network) refuse("the network holds a model already", "create a network for each model");
  const std::vector<TensorInfo> model_outputs = model.outputs();
  for (const TensorInfo& input : model.inputs()) inputs.emplace_back(input, true, log);
  for (const TensorInfo& output : model_outputs) outputs.emplace_back(output, false, log);
  network = model;
}

nv::ITensor* NetworkDefinition::getInput(int32_t index) const noexcept {
  return tensor_at(state->inputs, index, state->log);
}

nv::ITensor* NetworkDefinition::getOutput(int32_t index) const noexcept {
  return tensor_at(state->outputs, index, state->log);
}

int32_t NetworkDefinition::getNbLayers() const noexcept {
  return state->log.attempt(-1,
                            [&] { return state->network ? static_cast<int32_t>(state->network->nodes().size()) : 0; });
}

}  // namespace ingot::compat
