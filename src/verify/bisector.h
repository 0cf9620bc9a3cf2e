#pragma once

#include <set>

#include "verify/tensor_oracle.h"

// Cuts a model down to the part that contains a fault.

namespace ingot::verification {

/// A case whose engine gives wrong outputs.
struct FailingCase {
  Case given;
  std::shared_ptr<const Executable> engine;
  Difference difference;
};

/// Nothing if the case comes out right, or cannot be built or run.
std::optional<FailingCase> try_case(const Rebuilder& rebuilder, Case given, const Tolerance& tolerance);

class Bisector {
 public:
  Bisector(const Rebuilder& rebuilder, const Case& whole, TensorOracle& oracle, const Tolerance& tolerance,
           const Reporter& reporter)
      : rebuilder_(rebuilder), whole_(whole), oracle_(oracle), tolerance_(tolerance), reporter_(reporter) {}

  /// Bisects for a wrong tensor whose inputs are right, and returns the model truncated after it. Truncating keeps the
  /// earlier nodes compiled as they were, which adding outputs would not. Nothing if `output` is right when it is the
  /// model's only output.
  std::optional<FailingCase> find_first_wrong(const std::string& output);

  /// Also removes leading nodes and feeds in the oracle's values instead, as long as the model fails in the same way.
  FailingCase narrow(FailingCase head);

  /// Null for an input or an initializer.
  const onnx::Node* producer_of(const std::string& tensor) const;

 private:
  using Names = std::set<std::string>;

  /// What `tensor` is computed from, in topological order, and then `tensor` itself.
  std::vector<std::string> ancestry_of(const std::string& tensor) const;
  bool is_comparable(const std::string& tensor) const;
  /// The submodel that computes `output`. Each of `cuts` that it reads becomes an input or an initializer.
  Case part(const std::string& output, const Names& cuts);
  std::optional<FailingCase> narrow_with(const FailingCase& head, const Names& folded);

  const Rebuilder& rebuilder_;
  const Case& whole_;
  TensorOracle& oracle_;
  Tolerance tolerance_;
  const Reporter& reporter_;
};

}  // namespace ingot::verification
