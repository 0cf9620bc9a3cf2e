#pragma once

#include <ingot/context.h>
#include <ingot/network.h>
#include <ingot/options.h>

namespace ingot {

/// A compiled network on a device. Copies share it, nothing changes it, and every method is thread-safe.
class Engine {
 public:
  Engine(const Engine&) = default;
  Engine& operator=(const Engine&) = default;

  /// The file is not needed afterwards.
  INGOT_API static Engine load(const std::string& path, const LoadOptions& options = {});
  /// The bytes are copied.
  INGOT_API static Engine from_bytes(const void* data, size_t size, const LoadOptions& options = {});

  /// The file appears whole or not at all.
  INGOT_API void save(const std::string& path) const;
  INGOT_API std::vector<std::byte> to_bytes() const;

  INGOT_API Device device() const noexcept;
  /// Why loading had to compile the engine again; empty if it did not.
  INGOT_API const std::string& rebuild_reason() const noexcept;
  /// In the model's order. An input with an initializer is a constant, and is not listed.
  INGOT_API const std::vector<TensorInfo>& inputs() const noexcept;
  INGOT_API const std::vector<TensorInfo>& outputs() const noexcept;
  /// The shapes that each input may take, and the one that was tuned for. An input that takes any size is left out.
  INGOT_API std::map<std::string, ShapeRange> shape_ranges() const;
  /// The shape of each output for inputs of these shapes, which are refused as a run would refuse them.
  /// A size is -1 where it depends on data, or on an input that is left out.
  INGOT_API std::map<std::string, Shape> output_shapes(const std::map<std::string, Shape>& inputs) const;

  /// An engine with other values for these initializers, of the same types and shapes. It keeps this one's tactics,
  /// their code and its calibration, so nothing is tuned.
  INGOT_API Engine refit(const std::map<std::string, Tensor>& weights) const;
  /// The same with all the initializers of a network that differs from the engine's own only in their values.
  INGOT_API Engine refit(const Network& network) const;

  /// One inference on host tensors, by name.
  INGOT_API std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs) const;
  INGOT_API Context create_context(const ContextOptions& options = {}) const;

 private:
  friend struct Internals;
  struct State;
  explicit Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Compiles and tunes a network. Later changes to the network do not reach the engine.
INGOT_API Engine build(const Network& network, const BuildOptions& options = {});

}  // namespace ingot
