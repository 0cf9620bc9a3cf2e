#pragma once

#include <set>

#include "verify/tensor_oracle.h"

// Cutting a model down to the part in which a fault lives.

namespace ingot::verification {

/// A case that the workbench's build gets wrong.
struct Failure {
  Case given;
  std::shared_ptr<const Executable> engine;
  Difference difference;
};

/// Nothing if the case comes out right, or cannot be built or run.
std::optional<Failure> try_case(const Workbench& workbench, Case given, const Tolerance& tolerance);

class Dissector {
 public:
  Dissector(const Workbench& workbench, const Case& whole, TensorOracle& oracle, const Tolerance& tolerance,
            const Reporter& reporter)
      : workbench_(workbench), whole_(whole), oracle_(oracle), tolerance_(tolerance), reporter_(reporter) {}

  /// Bisects for a wrong tensor that is computed from right ones, and gives the model cut off after it. Cutting leaves
  /// all before the cut as it was compiled, which marking more outputs would not. Nothing if `output` is right when
  /// it is the only one.
  std::optional<Failure> find_first_wrong(const std::string& output);

  /// Cuts off the start of such a model too, as far as it fails in the same way with the oracle's values put in.
  Failure narrow(Failure head);

  /// Null for an input or an initializer.
  const onnx::Node* producer_of(const std::string& tensor) const;

 private:
  using Names = std::set<std::string>;

  /// What `tensor` is computed from, in running order, and then `tensor` itself.
  std::vector<std::string> ancestry_of(const std::string& tensor) const;
  bool can_judge(const std::string& tensor) const;
  /// The part that computes `output`, with each of `cuts` that it reads as an input or an initializer.
  Case part(const std::string& output, const Names& cuts);
  std::optional<Failure> narrow_with(const Failure& head, const Names& folded);

  const Workbench& workbench_;
  const Case& whole_;
  TensorOracle& oracle_;
  Tolerance tolerance_;
  const Reporter& reporter_;
};

}  // namespace ingot::verification
