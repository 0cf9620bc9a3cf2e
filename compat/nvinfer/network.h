#pragma once

#include <NvInfer.h>

#include <deque>

#include "compat/nvinfer/types.h"

namespace ingot::compat {

/// An input or an output, with what the program has changed about it.
class NetworkTensor final : public nv::ITensor {
 public:
  NetworkTensor(TensorInfo declared, bool is_input, Log log);

  const char* getName() const noexcept override { return declared.name.c_str(); }
  nv::Dims getDimensions() const noexcept override;
  void setDimensions(const nv::Dims& dims) noexcept override;
  nv::DataType getType() const noexcept override;
  void setType(nv::DataType changed) noexcept override;
  bool isNetworkInput() const noexcept override { return is_input_; }

  const TensorInfo declared;
  DataType type;
  Shape shape;

 private:
  bool is_input_;
  Log log_;
};

/// What a network's object and its parsers share.
struct NetworkState {
  /// Throws if it holds a model already: the program may have pointers to its tensors.
  void fill(const Network& model);

  Log log;
  bool is_strongly_typed = false;
  std::optional<Network> network = {};
  std::deque<NetworkTensor> inputs = {};
  std::deque<NetworkTensor> outputs = {};
};

class NetworkDefinition final : public nv::INetworkDefinition {
 public:
  NetworkDefinition(const Log& log, bool is_strongly_typed)
      : state(std::make_shared<NetworkState>(NetworkState{log, is_strongly_typed})) {}

  int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(state->inputs.size()); }
  int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(state->outputs.size()); }
  nv::ITensor* getInput(int32_t index) const noexcept override;
  nv::ITensor* getOutput(int32_t index) const noexcept override;
  int32_t getNbLayers() const noexcept override;

  const std::shared_ptr<NetworkState> state;
};

}  // namespace ingot::compat
