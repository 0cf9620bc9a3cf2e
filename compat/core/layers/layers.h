#pragma once

#include "compat/core/network/writer.h"

// What each layer means in ONNX. A function writes the writer's current layer, and returns its outputs.

namespace ingot::compat {

/// Calls the function for the layer's type.
Names write_layer(Writer& w);

// windows.cpp
Name write_convolution(Writer& w);
Name write_fully_connected(Writer& w);
Name write_pooling(Writer& w);
Name write_resize(Writer& w);
Name write_grid_sample(Writer& w);

// arithmetic.cpp
Name write_activation(Writer& w);
Name write_elementwise(Writer& w);
Name write_identity(Writer& w);
Name write_scale(Writer& w);
Name write_matrix_multiply(Writer& w);
Name write_mixture_of_experts(Writer& w);
Name write_fill(Writer& w);

// quantization.cpp
Name write_quantization(Writer& w);
Names write_dynamic_quantization(Writer& w);

// recurrent.cpp
Names write_recurrent(Writer& w);

// normalization.cpp
Name write_softmax(Writer& w);
Name write_ragged_softmax(Writer& w);
Name write_normalization(Writer& w);
Name write_attention(Writer& w);

// movement.cpp
Name write_concatenation(Writer& w);
Name write_padding(Writer& w);
Name write_shuffle(Writer& w);
Name write_slice(Writer& w);
Name write_reverse_sequence(Writer& w);

// selection.cpp
Name write_gather(Writer& w);
Names write_top_k(Writer& w);
Names write_nms(Writer& w);
/// `value`, made to depend on the current layer, an assertion.
Name asserted(Writer& w, const Name& value);

// control_flow.cpp
Name write_boundary(Writer& w);

// plugin.cpp
Names write_plugin(Writer& w);

/// An integer attribute.
inline onnx::Attribute number(auto value) {
  return static_cast<int64_t>(value);
}

/// The entry for the layer's setting, an enumeration. Throws for a number that is none of its values.
template <typename Entry, size_t count>
const Entry& chosen(const Writer& w, const char* key, const Entry (&entries)[count]) {
  const int64_t at = w.layer().integer(key);
  if (at < 0 || at >= count) refuse(fmt::format("its {} is {}", key, at), "use a value of the enumeration");
  return entries[at];
}

/// The layer's setting, a type; or `preset` if it is not set.
DataType chosen_type(const Writer& w, const char* key, DataType preset = DataType::float32);
/// 0, 1, ... up to `count`, which has one element.
Name count_up_to(Writer& w, const Name& count);
/// Throws where the batch is implicit.
void expect_explicit_batch(const Writer& w);

}  // namespace ingot::compat
