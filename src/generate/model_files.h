#pragma once

#include "network/model.h"

namespace ingot::generation {

/// The models that one generator runs.
struct ModelFiles {
  onnx::Model decoder;
  /// Whether the decoder was exported for one token a run, and so may lack a causal mask.
  bool takes_one_token = false;
  std::optional<onnx::Model> encoder = {};
  /// From the encoder's result to the keys and values of cross-attention, named as the decoder's inputs.
  std::optional<onnx::Model> projection = {};
};

/// `path` is a decoder's file, or a folder.
ModelFiles read_model_files(const std::string& path);

/// Whether an input holds the keys or values of cross-attention.
bool is_cross_attention_input(const std::string& name);

}  // namespace ingot::generation
