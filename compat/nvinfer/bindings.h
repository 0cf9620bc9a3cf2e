#pragma once

#include "compat/nvinfer/engine.h"

namespace ingot::compat {

/// A context whose shapes and addresses are set separately, as in TensorRT. Tensors are given by binding index.
/// Each method throws for a call that does not fit.
class Bindings {
 public:
  explicit Bindings(const EngineState& state);

  void set_shape(int input, const Shape& shape);
  /// Sizes the dynamic first axes of the inputs that `set_shape` has not.
  void set_batch(int batch);
  /// With -1 for what is not known yet.
  const Shape& shape(int index);
  /// The inputs with such a size.
  std::vector<const char*> unspecified_inputs() const;
  /// Works out the outputs' shapes, if an input's has changed.
  void infer_shapes();

  void*& address(int index) { return slots_[index].address; }
  Borrowed<nv::IOutputAllocator>& allocator(int index) { return slots_[index].allocator; }

  /// A run that waits recovers from an overflow in fp16. One that does not leaves its errors to a later call.
  void start(cudaStream_t stream, bool waits);
  void wait() { context_.wait(); }

 private:
  struct Slot {
    TensorView view;
    void* address = nullptr;
    Borrowed<nv::IOutputAllocator> allocator = {};
    bool has_given_shape = false;  ///< Whether the program gave this input its shape.
    bool depends_on_data = false;  ///< Whether this output's shape depends on data.
  };

  void change_shape(int input, const Shape& shape);
  void bind_output(int index, cudaStream_t stream);
  void deliver_output(int index, cudaStream_t stream);
  void allocate_output(int index, cudaStream_t stream);
  const std::string& name(int index) const { return state_.tensors[index].name; }

  const EngineState& state_;
  const int input_count_;
  Context context_;
  std::vector<Slot> slots_;
  bool is_inferred_ = false;
  bool has_warned_of_batch_ = false;
};

}  // namespace ingot::compat
