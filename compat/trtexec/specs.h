#pragma once

#include "compat/trtexec/settings.h"

// The values of trtexec's flags. Each function throws for text that it cannot read.

namespace ingot::exec {

/// "name:value,'na:me':value". A name ends at the last colon.
Spec<std::string> parse_spec(const std::string& text);
Spec<Shape> parse_shapes(const std::string& text);
/// "fp16:chw,int32:chw", or "chw" alone. Only the row-major layout is accepted.
std::vector<std::optional<DataType>> parse_formats(const std::string& text);
/// MiB, unless it has a unit.
size_t parse_pool_size(const std::string& text);
/// Neither of these is negative.
double parse_real(const std::string& text);
int parse_integer(const std::string& text);
/// The position of `text` among the choices, in any letter case.
size_t parse_choice(const std::string& text, const std::vector<std::string>& choices);

/// The tensors that `pattern` names; throws if there are none.
std::vector<const TensorInfo*> named_tensors(const std::string& pattern, const std::vector<TensorInfo>& tensors);

/// A spec by the tensors' own names. A whole name wins over a pattern.
template <typename Value>
std::map<std::string, Value> resolve(const Spec<Value>& spec, const std::vector<TensorInfo>& tensors) {
  std::map<std::string, Value> values;
  for (const auto& [pattern, value] : spec) {
    for (const TensorInfo* tensor : named_tensors(pattern, tensors)) {
      if (tensor->name == pattern || !values.contains(tensor->name)) values[tensor->name] = value;
    }
  }
  return values;
}

}  // namespace ingot::exec
