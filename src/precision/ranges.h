#pragma once

#include <set>

#include "network/model.h"
#include "precision/options.h"

// Ranges belong to the tensors of the ONNX model, so that they outlive any change to the compiler. This file says which
// tensors matter, and to which layers.

namespace ingot::calibration {

struct TensorRange {
  double amax = 0;  ///< Larger magnitudes are clipped.
  passes::ChannelStatistics channels = {};

  bool operator==(const TensorRange&) const = default;
};

/// By the name of an ONNX tensor.
using Ranges = std::map<std::string, TensorRange>;

/// Which axis of a tensor its reader takes for the channels.
enum class ChannelAxis { unknown, second, last };

/// Whether the model has its own QuantizeLinear or DequantizeLinear nodes.
bool has_quantizers(const onnx::Model& model);

/// The tensors whose ranges quantisation needs: what each layer reads, and the residuals of convolutions.
std::map<std::string, ChannelAxis> observed_tensors(const onnx::Model& model);

/// The tensors whose amax fp16 needs: each layer's input and result, and those of its likely epilogue.
std::set<std::string> tensors_around_layers(const onnx::Model& model);

/// Throws if the ranges are those of another model.
void check_ranges(const onnx::Model& model, const Ranges& ranges);

/// The ranges and `options.float_layers`, by the labels that the passes know nodes by.
passes::LayerSettings describe_layers(const onnx::Model& model, const BuildOptions& options, const Ranges& ranges);

/// The name of every node, at any depth, by its label.
std::map<std::string, std::string> node_names(const onnx::Model& model);
bool names_layer(const std::string& pattern, const std::string& name);

}  // namespace ingot::calibration
