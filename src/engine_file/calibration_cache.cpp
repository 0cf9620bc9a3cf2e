#include "engine_file/calibration_cache.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace ingot::calibration {
namespace {

constexpr double cache_steps = 127;
constexpr std::string_view blanks = " \t";

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::optional<double> read_range(std::string_view digits) {
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  uint32_t bits = 0;
  const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  if (failure != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  // Fewer digits are what is left of a line that was cut.
  if (bits != 0 && digits.size() != 8) return std::nullopt;
  return std::bit_cast<float>(bits) * cache_steps;
}

[[noreturn]] void refuse_line(int number, std::string_view line, std::string_view why) {
  fail(Code::invalid_argument, Remedy{"calibrate again, or give a folder of samples"},
       "line {} of the calibration cache, {}, {}", number, quote(line.substr(0, 80)), why);
}

/// Parses a line of bounds or means. Returns false if it is malformed.
bool read_channels(std::string_view line, passes::ChannelStatistics& channels) {
  const auto take_word = [&] {
    const std::string_view word = line.substr(0, line.find_first_of(blanks));
    line = without_blanks(line.substr(word.size()));
    return word;
  };
  const std::string_view kind = take_word();
  std::vector<float>& numbers = kind == "bounds" ? channels.bounds : channels.means;
  if ((kind != "bounds" && kind != "means") || !numbers.empty()) return false;
  while (!line.empty()) {
    const std::string_view word = take_word();
    double number = 0;
    const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (failure != std::errc() || end != word.data() + word.size()) return false;
    if (!std::isfinite(number) || (kind == "bounds" && number < 0)) return false;
    numbers.push_back(static_cast<float>(std::clamp<double>(number, -FLT_MAX, FLT_MAX)));
  }
  return !numbers.empty();
}

void check_channels(const std::string& name, const passes::ChannelStatistics& channels) {
  const auto& [bounds, means] = channels;
  const Remedy remedy = {"calibrate again"};
  if (bounds.size() != means.size()) {
    fail(Code::invalid_argument, remedy, "the calibration cache has {} bounds but {} means for {}", bounds.size(),
         means.size(), quote(name));
  }
  const auto holds = [](float bound, float mean) { return std::abs(mean) / 2 <= bound; };  // Both are rounded.
  if (!std::ranges::equal(bounds, means, holds)) {
    fail(Code::invalid_argument, remedy, "the calibration cache has a mean beyond its bound for {}", quote(name));
  }
}

}  // namespace

std::string write_cache(const Ranges& ranges, CalibrationMethod method) {
  std::string text = method == CalibrationMethod::min_max   ? "TRT-100000-MinMaxCalibration\n"
                     : method == CalibrationMethod::entropy ? "TRT-100000-EntropyCalibration2\n"
                                                            : "TRT-100000-LegacyCalibration\n";
  for (const auto& [name, range] : ranges) {
    if (name.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) continue;
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(static_cast<float>(range.amax / cache_steps)));
    const auto& [bounds, means] = range.channels;
    if (!bounds.empty())
      text += fmt::format("bounds {:.4g}\nmeans {:.4g}\n", fmt::join(bounds, " "), fmt::join(means, " "));
  }
  return text;
}

Ranges read_cache(std::string_view text) {
  std::string_view rest = text;
  // An editor may have put a byte-order mark before it, and C a null after it.
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  if (rest.ends_with('\0')) rest.remove_suffix(1);
  Ranges ranges;
  TensorRange* last = nullptr;
  bool has_header = false;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = without_blanks(rest.substr(0, rest.find_first_of("\r\n")));
    rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    if (line.empty()) continue;
    if (!std::exchange(has_header, true)) {
      if (!to_lower(line).starts_with("trt-")) refuse_line(number, line, "should start with TRT-, in UTF-8");
      continue;
    }
    const size_t colon = line.rfind(':');
    if (colon == std::string_view::npos && (line.starts_with("bounds") || line.starts_with("means"))) {
      if (last != nullptr && read_channels(line, last->channels)) continue;
      refuse_line(number, line, "does not give the tensor before it one valid number for each channel");
    }
    const auto range =
        colon == std::string_view::npos ? std::nullopt : read_range(without_blanks(line.substr(colon + 1)));
    if (!range) refuse_line(number, line, "is not a tensor's name, a colon and eight hexadecimal digits");
    if (std::isnan(*range) || *range < 0) refuse_line(number, line, "holds a scale that is negative or NaN");
    // A mask's scale may be infinite, which is as good as none.
    last = &(ranges[std::string(without_blanks(line.substr(0, colon)))] = {std::isinf(*range) ? 0 : *range});
  }
  for (const auto& [name, range] : ranges) check_channels(name, range.channels);
  if (!has_header) fail(Code::invalid_argument, Remedy{"calibrate again"}, "the calibration cache is empty");
  return ranges;
}

Ranges as_stored(const Ranges& ranges) {
  return read_cache(write_cache(ranges, CalibrationMethod::min_max));
}

bool is_unclipped(std::string_view text) {
  const std::string lower = to_lower(text);
  const size_t header = lower.find("trt-");
  return lower.find("minmax", header) < lower.find_first_of("\r\n", header);
}

}  // namespace ingot::calibration
