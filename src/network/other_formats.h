#pragma once

#include <string_view>

namespace ingot::onnx {

/// If `bytes` are recognisably something other than an ONNX model, throws `invalid_model` and says what they are.
/// Meant for bytes that failed to parse: a true model may begin like any of these.
void refuse_other_format(std::string_view bytes);

}  // namespace ingot::onnx
