#pragma once

#include "compat/core/types.h"
#include "network/model.h"

namespace ingot::compat {

/// Where a refitter finds a layer's weights.
struct WeightsEntry {
  std::string layer;
  nv::WeightsRole role = nv::WeightsRole::kANY;
  std::string name;
  std::string initializer;
};

/// What TensorRT's interface says of an engine and ONNX does not. It lies in the metadata of the engine's source, and
/// is empty for an engine that was built natively.
struct Notes {
  /// The program's view of an input whose values are, in the model, the sizes of an empty tensor.
  struct ShapeTensor {
    DataType type = DataType::int32;
    bool is_scalar = false;
  };

  std::string name = "Unnamed Network 0";
  int max_batch = 0;                                ///< 0 where the batch is explicit.
  std::map<std::string, nv::TensorFormat> formats;  ///< Of those that are not linear.
  std::map<std::string, ShapeTensor> shape_tensors;
  std::vector<WeightsEntry> weights;

  void write_to(onnx::Model& model) const;
  static Notes read_from(const onnx::Model& model);
};

}  // namespace ingot::compat
