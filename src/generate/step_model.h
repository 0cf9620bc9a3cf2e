#pragma once

#include <ingot/generator.h>

#include "generate/model_files.h"

// One step of a decoder, with the same inputs and outputs however the model spells them.

namespace ingot::generation {

constexpr const char* tokens_input = "ingot.tokens";   ///< int64 [batch, tokens].
constexpr const char* held_input = "ingot.held";       ///< int64 [batch]: the tokens in each sequence's cache.
constexpr const char* logits_output = "ingot.logits";  ///< [batch, vocabulary], of the last token.
constexpr const char* ends_output = "ingot.ends";      ///< int64 [batch]: what is held after the step.

/// An input [batch, heads, tokens, head size], and the output that takes its place in the next step.
struct CachePair {
  std::string input;
  std::string output;
};

struct StepModel {
  onnx::Model model;
  std::map<std::string, ShapeRange> shapes;
  std::vector<CachePair> caches;
  /// Whether a cache is as long as the tokens that it holds, rather than as `capacity`.
  bool caches_grow = false;
  int64_t capacity = 0;
  int64_t most_tokens = 1;  ///< In one step.
  /// Whether the model takes one position for the whole batch.
  bool shares_positions = false;
};

/// Computes the model's masks, positions and lengths from `held_input`. Throws if it is no decoder.
StepModel make_step_model(const ModelFiles& files, const GeneratorOptions& options);

}  // namespace ingot::generation
