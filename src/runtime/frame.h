#pragma once

#include "runtime/segment_runner.h"

namespace ingot {

/// One executor's state for one program: its memory, its caches, and the frames of the programs inside it.
class Frame {
 public:
  explicit Frame(const LoadedProgram& loaded);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// The address is on the device, and aligned.
  void set_input(int input, const void* address, const Shape& shape);
  /// Offers memory for an output. Where there is none or too little, the frame uses its own.
  void offer_output(int output, void* address, size_t capacity);
  /// `bind_input_sizes`, for the inputs that were set.
  void bind_sizes(Sizes& sizes) const;
  /// Follows `bind_sizes`.
  void run(Session& session);
  /// Allocates the arena for the sizes that are bound, as far as they decide it.
  void reserve_arena(Session& session) const;

  void* output_address(int output) const { return placement_.addresses[program().outputs[output]]; }
  size_t output_bytes(int output) const { return placement_.bytes[program().outputs[output]]; }
  const Shape& output_shape(int output) const { return output_shapes_[output]; }
  /// The frame's own memory for an output.
  const DeviceBlock& output_block(int output) const {
    return slots_[loaded_.schedule.slots[program().outputs[output]]];
  }

 private:
  struct Offer {
    void* address = nullptr;
    size_t capacity = 0;
  };
  /// A value that a loop keeps between trips.
  struct LoopValue {
    DeviceBlock block;
    size_t bytes = 0;
    Shape shape;
  };
  /// The state of a step that runs on the host.
  struct Control {
    std::vector<std::unique_ptr<Frame>> frames;
    std::vector<LoopValue> kept;  ///< For each of a loop's results.
    DeviceBlock trip;
    DeviceBlock condition;
  };

  const Program& program() const { return loaded_.program; }
  void* place(Session& session, int buffer, size_t bytes);

  // In control_flow.cpp.
  void run_on_host(Session& session, const Step& step, Control& control);
  void run_branch(Session& session, const Step& step, Control& control);
  void run_loop(Session& session, const Step& step, Control& control);
  void keep_trip(Session& session, const Step& step, Control& control, int64_t trip);
  template <typename T>
  T read_scalar(Session& session, const View& view) const;
  void pass_input(Session& session, const View& view, Frame& inner, int input);
  void take_result(Session& session, const Step& step, int output, const void* address, const Shape& shape);

  const LoadedProgram& loaded_;
  Placement placement_;
  std::vector<Offer> offers_;  // By buffer.
  std::vector<DeviceBlock> slots_;
  std::vector<Shape> input_shapes_;
  std::vector<Shape> output_shapes_;
  std::deque<SegmentRunner> runners_;
  std::vector<Control> controls_;
  Shape spare_shape_;
};

/// Gives the sizes their values from the inputs' shapes, and refuses shapes that do not fit.
void bind_input_sizes(const LoadedProgram& loaded, std::span<const Shape> shapes, Sizes& sizes);

/// Like `evaluate`, but it reuses the memory of `shape`.
void evaluate_into(Shape& shape, const Dims& dims, const Sizes& sizes);

}  // namespace ingot
