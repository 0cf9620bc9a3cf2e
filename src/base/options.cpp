#include <ingot/options.h>

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ingot {

Device Device::parse(const std::string& text) {
  const std::vector<std::string> parts = split(to_lower(text), ':');
  if (parts.size() == 1 && parts[0] == "cpu") return cpu();
  if (parts.size() == 1 && parts[0] == "cuda") return cuda();
  if (parts.size() == 2 && parts[0] == "cuda") {
    const char* end = parts[1].data() + parts[1].size();
    int ordinal = -1;
    if (std::from_chars(parts[1].data(), end, ordinal).ptr == end && ordinal >= 0) return cuda(ordinal);
  }
  fail(Code::invalid_argument, Remedy{"use cpu, cuda or cuda:N"}, "{} is not a device", quote(text));
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.ordinal);
}

std::string to_string(Precision precision) {
  switch (precision) {
    case Precision::fp32: return "fp32";
    case Precision::tf32: return "tf32";
    case Precision::fp16: return "fp16";
    case Precision::bf16: return "bf16";
    case Precision::int8: return "int8";
    case Precision::fp8: return "fp8";
  }
  fail(Code::invalid_argument, "{} is not a precision", static_cast<int>(precision));
}

}  // namespace ingot
