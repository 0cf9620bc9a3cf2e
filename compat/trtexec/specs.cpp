#include "compat/trtexec/specs.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "engine/signature.h"
#include "options/values.h"

namespace ingot::exec {
namespace {

template <typename Number>
Number parse_number(const std::string& text, const char* what) {
  Number value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure == std::errc() && end == text.data() + text.size() && std::isfinite(value) && value >= 0) return value;
  fail(Code::invalid_argument, Remedy{fmt::format("give {} of 0 or more", what)}, "{} is not allowed", quote(text));
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace

Spec<std::string> parse_spec(const std::string& text) {
  Spec<std::string> spec;
  for (const std::string& entry : split(text, ',')) {
    if (entry.empty()) continue;
    const size_t colon = entry.rfind(':');
    if (colon == std::string::npos) {
      fail(Code::invalid_argument, Remedy{"write it as NAME:VALUE"}, "{} has no name", quote(entry));
    }
    std::string name = entry.substr(0, colon);
    const bool is_quoted = name.size() > 1 && name.front() == name.back() && (name[0] == '\'' || name[0] == '"');
    spec.emplace_back(is_quoted ? name.substr(1, name.size() - 2) : name, entry.substr(colon + 1));
  }
  return spec;
}

Spec<Shape> parse_shapes(const std::string& text) {
  Spec<Shape> shapes;
  for (const auto& [name, shape] : parse_spec(text)) {
    shapes.emplace_back(name, shape.empty() ? Shape() : flags::parse_shape_range(shape).opt);
  }
  return shapes;
}

std::vector<std::optional<DataType>> parse_formats(const std::string& text) {
  std::vector<std::optional<DataType>> types;
  for (const std::string& entry : split(text, ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    if (parts.empty() || parts.size() > 2 || std::ranges::count(split(to_lower(parts.back()), '+'), "chw") == 0) {
      fail(Code::unsupported, Remedy{"write it as fp16:chw"}, "inputs and outputs are row-major, which {} is not",
           quote(entry));
    }
    types.push_back(parts.size() == 2 ? std::optional(flags::parse_type(parts[0])) : std::nullopt);
  }
  return types;
}

size_t parse_pool_size(const std::string& text) {
  const bool has_unit = text.empty() || std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  return flags::parse_byte_size(has_unit ? text : text + "M");
}

double parse_real(const std::string& text) {
  return parse_number<double>(text, "a number");
}

int parse_integer(const std::string& text) {
  return parse_number<int>(text, "a whole number");
}

size_t parse_choice(const std::string& text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, to_lower(text), to_lower);
  if (found != choices.end()) return found - choices.begin();
  fail(Code::invalid_argument, Remedy{"use one of " + join(choices, ", ")}, "{} is not allowed", quote(text));
}

std::vector<const TensorInfo*> named_tensors(const std::string& pattern, const std::vector<TensorInfo>& tensors) {
  std::vector<const TensorInfo*> named;
  for (const TensorInfo& tensor : tensors) {
    if (matches_pattern(pattern, tensor.name)) named.push_back(&tensor);
  }
  if (!named.empty()) return named;
  fail(Code::invalid_argument, Remedy{"name one of " + names_text(tensors)}, "there is no tensor {}", quote(pattern));
}

}  // namespace ingot::exec
