#pragma once

#include <set>
#include <string>

namespace ingot::onnx {

/// The real paths of the files that hold a model's external data. This reads the whole model.
std::set<std::string> external_files(const std::string& path);

}  // namespace ingot::onnx
