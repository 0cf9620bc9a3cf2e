#pragma once

#include "compat/core/engine/engine_set.h"

namespace ingot::compat {

/// A context whose shapes and addresses are set separately, as in TensorRT. Tensors are given by their position, and
/// shapes are the program's. Each method throws for a call that does not fit.
class Bindings {
 public:
  /// Unless it `preallocates`, it takes its memory at the first run, or from `lend_memory`.
  Bindings(const EngineSet& engines, const Log& log, bool preallocates);

  int profile() const { return profile_; }
  void set_profile(int profile);
  void lend_memory(void* memory, size_t bytes);
  /// For the present shapes.
  size_t memory_needed();

  void set_shape(int input, const Shape& shape);
  /// Of a shape tensor. They are read at its address if it has one, and are otherwise these.
  void set_values(int input, const Shape& values);
  /// The implicit batch; or else the dynamic first axes of the inputs that `set_shape` has not sized.
  void set_batch(int batch);
  /// With -1 for what is not known yet.
  Shape shape(int index);
  /// An upper bound where it depends on data, and -1 if there is none.
  int64_t byte_count(int index);
  /// The inputs with such a size, or the shape tensors without values.
  std::vector<const char*> unspecified_inputs(bool are_shape_tensors);
  /// Works out the outputs' shapes, if an input's has changed.
  void infer_shapes();

  void*& address(int index) { return slots_[index].address; }
  Borrowed<nv::IOutputAllocator>& allocator(int index) { return slots_[index].allocator; }

  /// A run that waits recovers from an overflow in fp16. One that does not leaves its errors to a later call.
  /// One that is given `times` waits, and fills them with each layer's name and milliseconds.
  using LayerTimes = std::vector<std::pair<std::string, float>>;
  void start(cudaStream_t stream, bool waits, LayerTimes* times);
  void wait() { context_.wait(); }

 private:
  struct Slot {
    TensorView view;  ///< In the engine's own terms.
    void* address = nullptr;
    Borrowed<nv::IOutputAllocator> allocator = {};
    bool has_given_shape = false;  ///< Whether the program gave this input its shape.
    bool depends_on_data = false;  ///< Whether this output's shape depends on data.
  };

  void open(int profile);
  void reset_shapes();
  void change_shape(int input, const Shape& shape);
  void read_shape_tensors();
  void bind_output(int index, cudaStream_t stream);
  void deliver_output(int index, cudaStream_t stream);
  void allocate_output(int index, cudaStream_t stream);
  bool is_also_input(int output) const { return engines_.find(name(output).c_str()) != output; }
  const std::string& name(int index) const { return engines_.ports[index].name; }

  const EngineSet& engines_;
  const Log& log_;
  const bool preallocates_;
  int generation_;
  int profile_ = 0;
  Engine engine_;
  Context context_;
  /// By profile. They are kept, so that a switch is cheap, and a graph that the program has captured stays valid.
  std::map<int, Context> used_contexts_;
  std::pair<void*, size_t> lent_memory_;
  std::vector<Slot> slots_;
  bool is_inferred_ = false;
  bool has_warned_of_batch_ = false;
};

}  // namespace ingot::compat
