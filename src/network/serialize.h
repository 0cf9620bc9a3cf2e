#pragma once

#include <functional>

#include "base/io/bytes.h"
#include "network/model.h"

namespace ingot::onnx {

/// Where a tensor's bytes lie when they are not in the model.
struct ExternalData {
  std::string location;
  size_t offset = 0;
  size_t length = 0;
};

using ExternalReader = std::function<Bytes(const ExternalData&)>;
/// Stores a tensor elsewhere and says where, or returns nothing to leave it in the model.
using ExternalWriter = std::function<std::optional<ExternalData>(const Tensor&)>;

/// Subgraphs may nest this deep.
constexpr int max_nesting = 32;

/// The result shares nothing with `bytes`. Without a reader, external data is an error.
Model read_model(std::string_view bytes, const ExternalReader& read_external = {});
/// External data comes from the model's folder.
Model read_model_file(const std::string& path);
/// The model in `bytes`, with its external data found as if it were the file at `path`, which need not exist.
Model read_model_at(std::string_view bytes, const std::string& path);
/// Without tensors, inputs or types: enough to tell the operators of a model that cannot be read for its types.
Model read_outline(std::string_view bytes);
std::string write_model(const Model& model, const ExternalWriter& write_external = {});

/// A TensorProto, as in `.pb` files.
Initializer read_tensor(std::string_view bytes);
std::string write_tensor(const Initializer& tensor);

}  // namespace ingot::onnx
