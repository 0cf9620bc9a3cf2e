#pragma once

#include "passes/optimize.h"
#include "plan/plan.h"

namespace ingot {

/// Carries the passes' reasons for keeping layers in higher precision over to the steps, where `inspect` shows them.
class PrecisionNotes {
 public:
  /// Listens to the passes that run with these options, which it must outlive.
  explicit PrecisionNotes(passes::Options& options);
  PrecisionNotes(const PrecisionNotes&) = delete;
  PrecisionNotes& operator=(const PrecisionNotes&) = delete;

  void add_to(Program& program) const;

 private:
  /// By the label of each layer.
  using Reasons = std::map<std::string, std::string>;

  bool quantizes_;
  Reasons unquantized_;
  Reasons wide_;
};

}  // namespace ingot
