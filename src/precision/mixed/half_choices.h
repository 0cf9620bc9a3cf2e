#pragma once

#include "passes/analysis.h"
#include "precision/options.h"

namespace ingot::passes {

/// Which of one graph's float32 nodes run in 16 bits, and which results are stored so. It goes by rules, by measured
/// ranges and by the user's names. It predicts nothing: the run checks for overflow.
class HalfChoices {
 public:
  enum class Mode {
    fp32,
    half,
    half_sums,  ///< A Conv or MatMul runs in 16 bits, but its residual and activation follow in FP32.
  };

  struct Choice {
    Mode mode = Mode::fp32;
    std::string reason = {};    ///< Why a heavy node is in FP32.
    bool needs_digits = false;  ///< Whether that is for its precision rather than its range, which rules out TF32.
  };

  HalfChoices(const Graph& graph, DataType half, const LayerSettings& known);

  const Choice& of(const Node& node) const { return choices_[node.id]; }
  bool takes_half(const Node& node, size_t input) const;
  bool stores_half(Value value) const { return stored_half_.contains(value); }
  /// Whether the run must check the value as it is rounded.
  bool needs_check(Value value) const;

 private:
  bool is_named(const Node& node) const;
  bool is_too_large(double amax) const;
  bool is_too_small(double amax) const;
  std::optional<double> constant_amax(Value value) const;
  bool may_be_large(Value value) const;

  Choice choose_for_heavy(Value value) const;
  std::string range_obstacle(Value value) const;
  bool rounds_onto_limit(Value layer) const;
  bool may_round(Value value) const;
  bool moves_half(Value value) const;
  void choose_storage(const Node& node);

  DataType half_;
  const LayerSettings& known_;
  const Uses& uses_;
  ValueSet constants_;
  ValueSet coordinates_;  // What feeds a sampling coordinate, an index or an id.
  ValueSet sensitive_;    // What feeds a function that magnifies rounding, or an FP32 layer.
  ValueSet large_;        // What was measured, or is seen from a constant such as a mask, not to fit.
  ValueSet rounded_;      // What is computed from 16-bit values, and so has little to lose.
  ValueSet stored_half_;
  std::vector<double> bounds_;
  std::vector<Choice> choices_;
};

}  // namespace ingot::passes
