#pragma once

#include "engine_file/image.h"
#include "runtime/profile.h"

// A readable description of an engine. Making one needs no device.

namespace ingot {

struct NodeName {
  std::string name;
  std::string op_type;
};

/// An input or an output of the engine.
struct PortDescription {
  std::string name;
  DataType type = DataType::float32;
  Dims shape;
  Shape tuned_shape;
  std::vector<int> steps = {};  ///< Those that read the input, or write the output.
};

struct OperandDescription {
  int buffer = 0;
  Buffer::Role role = Buffer::Role::temporary;
  std::string name;  ///< Of an input or an output.
  DataType type = DataType::float32;
  Dims shape;
  Shape tuned_shape;
  std::string layout;  ///< "dense", or the strides and the offset.
};

struct StepDescription {
  int number = 0;  ///< From 1, as in profiles and errors.
  int parent = 0;  ///< The If or Loop step that it lies in, or 0.
  std::string kind;
  std::string summary;
  std::vector<NodeName> nodes;
  std::string precision;
  std::string layout;
  std::vector<OperandDescription> inputs;
  std::vector<OperandDescription> outputs;
  std::vector<int> after;  ///< The steps whose results it reads.
  std::string tactic;
  std::vector<RejectedTactic> rejected_tactics;
  std::vector<std::string> notes;
  Workload workload;
  std::optional<double> tuned_ms = {};
  std::optional<double> measured_ms = {};
  std::optional<int> source = {};  ///< An index into the engine's `sources`.
};

struct SourceText {
  std::string language;  ///< "CUDA" or "kernel IR".
  std::string text;
};

/// In bytes, at the tuned shapes.
struct MemoryDescription {
  size_t file = 0;
  size_t weights = 0;
  size_t code = 0;
  size_t arena = 0;
  std::optional<size_t> workspace = {};  ///< Known only after a run.
};

struct EngineDescription {
  Target target;
  Precision precision = Precision::fp32;
  int64_t model_nodes = 0;
  MemoryDescription memory = {};
  std::vector<PortDescription> inputs = {};
  std::vector<PortDescription> outputs = {};
  std::vector<StepDescription> steps = {};
  std::vector<SourceText> sources = {};  ///< Each once.
};

/// `plan` is the image's, or one that was specialised from it.
EngineDescription describe_engine(const EngineImage& image, const Plan& plan);

/// Adds what a profile of that plan measured.
void add_measurements(EngineDescription& description, std::span<const StepProfile> profile, const RunStatistics& run);

std::string_view name_of(RejectedTactic::Reason reason);
std::string_view name_of(Buffer::Role role);
/// Why the tactic was rejected in favour of the step's, as a phrase: "1.4 times as slow".
std::string why_rejected(const RejectedTactic& rejected, const StepDescription& step);

}  // namespace ingot
