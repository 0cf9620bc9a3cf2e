#pragma once

#include <ingot/options.h>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "expr/sizes.h"
#include "graph/graph.h"
#include "kernel/kernel.h"

namespace ingot {

/// What a compiler must know of a device. A plan fits wherever the target is equal.
struct Target {
  Device::Kind kind = Device::Kind::cpu;
  std::string name = {};       ///< "NVIDIA H100 80GB HBM3", or the CPU's instruction set.
  std::string libraries = {};  ///< Those that were found, with their versions.
  int architecture = 0;        ///< 90 for sm_90.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most shared memory that one block can have.

  bool operator==(const Target&) const = default;
};

/// Dense memory for one tensor. Several steps may each write a part.
struct Buffer {
  enum class Role { input, output, constant, temporary };

  Role role = Role::temporary;
  Type type;
  std::string name = {};  ///< Of an input or an output.
  Tensor constant = {};
};

/// A step's window on a buffer. Strides and the offset count elements, and are never negative.
struct View {
  int buffer = 0;
  DataType element = DataType::float32;
  Dims shape;
  Dims strides;
  Expr offset = 0;
  bool is_constant = false;  ///< Whether the buffer is.

  bool operator==(const View&) const = default;
};

struct Program;

/// `op::If` and `op::Loop`, with their graphs lowered.
struct Branch {
  std::shared_ptr<Program> then_program;
  std::shared_ptr<Program> else_program;
};

struct Repeat {
  std::shared_ptr<Program> body;
  int carried = 0;
};

/// Steps that a tactic may run as one kernel. The program's buffers stand for the step's inputs and then its outputs,
/// and each view's offset has been applied already. An output whose buffer is a temporary need not be written.
struct Joint {
  std::shared_ptr<Program> program;
};

/// What a step does. Operands are as in ops.h, in dense views of whole buffers, except:
///
/// - Kernel: its offsets count from the start of each view.
/// - MatMul: float32 or 16-bit floats. a [B, M, K] and b [B, K, N] each have stride 1 along one of their last two axes,
///   and may have stride 0 along B. The result [B, M, N] and the residual have stride 1 along N.
/// - Conv: float32 or 16-bit floats. x, the result and the residual may each be a range of channels of a wider tensor.
/// - Either may instead be quantized, with the types that `Epilogue` lists.
/// - Attention: float32 or 16-bit floats. q, k, v and the result have any strides, but 1 along their last axis.
///   The bias has any strides, 0 included, or is computed by `Step::fragment`.
/// - CachedAttention: q, k, v and the tables have any strides, but 1 along their last axis, and the bias has any.
///   Its caches are updated in place: they are its last two outputs, and inputs too.
///
/// A stride along an axis of size 1 means nothing. No other output overlaps an input. ReadSize, Branch and Repeat are
/// run by the runtime, a Plugin as in plugin_steps.h, and the rest by the back end.
using Work = std::variant<kernel::Kernel, op::MatMul, op::Conv, op::Attention, op::Scatter, op::Scan, op::TopK,
                          op::NonMaxSuppression, op::ReadSize, Branch, Repeat, op::Plugin, op::Recurrent, op::Linear,
                          op::CachedAttention, Joint>;

/// One way to run a step. It is chosen at the typical sizes, and must work at all.
struct Tactic {
  std::string name;           ///< Stable and readable: "cudnn/eng12".
  std::string settings = {};  ///< Opaque bytes for the back end, such as a library's algorithm.

  bool operator==(const Tactic&) const = default;
};

/// A tactic that a step does not use, and why.
struct RejectedTactic {
  enum class Reason { slower, unsuited, faulty, excluded, untimed };

  std::string tactic;
  Reason reason = Reason::slower;
  double ms = 0;            ///< Of one that was timed.
  std::string detail = {};  ///< Such as "wrote beyond its buffers".

  bool operator==(const RejectedTactic&) const = default;
};

/// The tactic that won at other sizes than the typical ones.
struct Tuning {
  Sizes sizes;
  Tactic tactic;
  Bytes code;
};

struct Step {
  Work work;
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::vector<Expr> defines = {};
  Origin origin = {};
  Tactic tactic = {};
  Bytes code = {};  ///< What the back end compiled for the tactic.
  /// A kernel that runs within the step, and loads from the inputs after the work's own.
  ///
  /// - An Attention's bias. Its rows are the bias's four axes, and its last register is the bias.
  /// - The tail of a MatMul or Conv. Its rows are the result's rows, groups of `tail_columns` columns, and the four or
  ///   eight lanes of a group. It loads the result, from its own group only, as one more input. It makes all the
  ///   step's stores, so output 0 may be left unwritten.
  std::optional<kernel::Kernel> fragment = {};
  /// A run takes the tuning whose sizes give the step the most similar amount of work.
  std::vector<Tuning> other_tunings = {};
  /// The step only copies state, such as a KV cache, to the start of each of its output's lines, for a later step to
  /// update. A run skips it where the input and the output are the same memory, and equally large.
  bool carries_state = false;

  // Only for people to read. A run needs none of it.
  double tuned_ms = 0;  ///< The tactic's time when it was chosen; 0 if it was not timed.
  std::vector<RejectedTactic> rejected_tactics = {};
  std::vector<std::string> notes = {};  ///< Such as why the step stayed in a higher precision.
};

/// Of a MatMul or Conv step.
inline const Epilogue& epilogue_of(const Step& step) {
  const Epilogue* epilogue = epilogue_in(step.work);
  ensure(epilogue != nullptr, "only a MatMul or a Conv has an epilogue");
  return *epilogue;
}

/// Whether the step is a quantized MatMul or Conv.
inline bool is_quantized(const Step& step) {
  const Epilogue* epilogue = epilogue_in(step.work);
  return epilogue != nullptr && epilogue->quantized;
}

/// Whether the step is a MatMul or Conv that reports a result too large for its float16.
inline bool checks_overflow(const Step& step) {
  const Epilogue* epilogue = epilogue_in(step.work);
  return epilogue != nullptr && epilogue->checks_overflow && step.outputs[0].element == DataType::float16;
}

/// Whether the step is a MatMul or Conv with 8-bit operands.
inline bool has_8bit_operands(const Step& step) {
  return epilogue_in(step.work) != nullptr && is_8bit(step.inputs[0].element);
}

/// A graph as steps. Each input and output has a buffer of its own, and no step writes an input.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Step> steps;
  std::vector<Check> checks;
};

/// What a back end needs to know about a step's build.
struct StepOptions {
  Sizes typical_sizes = {};
  bool allow_tf32 = false;
  size_t workspace_limit = size_t{1} << 30;
  int streams = 1;  ///< The contexts that share the device.
};

inline bool allows_tf32(const Step& step, const StepOptions& options) {
  const auto* attention = std::get_if<op::Attention>(&step.work);
  if (attention != nullptr && attention->forbids_tf32) return false;
  const Epilogue* epilogue = epilogue_in(step.work);
  return options.allow_tf32 && (epilogue == nullptr || !epilogue->forbids_tf32);
}

struct Plan {
  Target target;
  StepOptions options;
  Program main;

  // For calibration, from `passes::PrecisionLog`. No archive holds them.
  bool stores_half = false;
  std::vector<std::string> switches = {};
};

}  // namespace ingot
