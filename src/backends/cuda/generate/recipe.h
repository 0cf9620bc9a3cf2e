#pragma once

#include <array>

#include "plan/plan.h"

// How our own kernels are described: source for NVRTC, and the calls that run it. Making one needs no device.

namespace ingot::cuda {

/// The address of a step's operand, or of a place in its workspace.
struct Address {
  enum class Of { input, output, workspace };

  Of of = Of::input;
  int operand = 0;
  Expr byte_offset = 0;
};

struct Integer {
  Expr value;
  bool is_wide = false;  ///< 64 bits, not 32.
};

/// Two parameters, `int* fault, int code`. A kernel stores the code in `fault[0]` if it meets a bad subscript, and in
/// `fault[1]` if a checked value overflows.
struct FaultSlot {
  static constexpr int words = 2;
};

/// A TMA descriptor, passed by value, for 16-bit elements. Axes run from the innermost; reads out of range give 0.
struct TensorMap {
  Address address;
  Dims shape;
  Dims byte_strides;  ///< Of every axis but the innermost.
  Dims box;
  Shape steps;  ///< CUDA's `elementStrides`: between the elements of a box.
  int swizzle_bytes = 0;
  /// If not empty, the map is in im2col mode and `box` is {channels, pixels}. These are CUDA's pixel box corners, one
  /// number per spatial axis: the first window's offset from the image's first pixel, and the last window's from its
  /// last pixel.
  Shape lower_corner = {};
  Shape upper_corner = {};
  /// Loads round float32 elements to TF32. The sizes above still count 16 bits, but a kernel's coordinates count
  /// floats.
  bool rounds_to_tf32 = false;
};

/// An `int` that counts a call's `repeats`, from 0.
struct Repetition {};

/// An `int`: 1 if the kernel is to go through its work from the end. Each kernel that takes one goes the opposite way
/// to the kernel before it, and so starts on the data that is still in L2. Results must not depend on it.
struct Backwards {};

using Argument = std::variant<Address, Integer, FaultSlot, TensorMap, Repetition, Backwards>;

/// One kernel launch. It is skipped where the grid is empty.
struct KernelCall {
  std::string entry;  ///< An `extern "C"` function in the source.
  std::array<Expr, 3> grid = {1, 1, 1};
  int threads = 256;
  Expr shared_bytes = 0;  ///< Dynamic.
  int cluster = 1;        ///< Blocks along x.
  std::vector<Argument> arguments = {};
  Expr repeats = 1;  ///< How many times it is launched.
};

/// Sizes that are not constant are arguments, so one compilation serves every shape.
///
/// From sm_90 on, kernels use programmatic dependent launch (PDL): every thread calls `await_previous_kernel()` before
/// it touches any global memory but constants.
struct Recipe {
  std::string source;  ///< May include the headers in kernels/, by bare name.
  std::vector<KernelCall> calls;
  Expr workspace_bytes = 0;
  bool runs_tail = false;  ///< Otherwise a step's tail follows, as a kernel of its own.
};

/// Kernels of ours for one kind of step. A recipe depends on nothing but its arguments, and holds no name from the
/// model: equal steps share their code, and loading an engine makes the recipe again.
struct KernelFamily {
  /// The names of the tactics that suit the step, best guess first. None if the step is not this family's.
  std::vector<std::string> (*tactics)(const Step& step, const StepOptions& options, const Target& target);
  /// For `step.tactic`, which is one of those.
  Recipe (*recipe)(const Step& step, const StepOptions& options, const Target& target);
};

}  // namespace ingot::cuda
