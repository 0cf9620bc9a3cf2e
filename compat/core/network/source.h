#pragma once

#include "compat/core/network/definition.h"

namespace ingot::compat {

/// A network as the ONNX model that one profile's engine is built from.
struct Source {
  onnx::Model model;
  std::vector<Plugin> plugins = {};
  std::map<std::string, ShapeRange> shapes = {};
  std::map<std::string, DataType> io_types = {};
  /// From the dynamic ranges, by the model's names.
  std::map<std::string, float> magnitudes = {};
};

/// The model's metadata gets what TensorRT's interface says of an engine and ONNX does not; see engine/notes.h.
Source write_source(Definition& network, const Profile& profile, int max_batch, Device device);

/// The layout of an input or an output: linear, or with its channels last.
nv::TensorFormat format_of(const NetworkTensor& tensor);

}  // namespace ingot::compat
