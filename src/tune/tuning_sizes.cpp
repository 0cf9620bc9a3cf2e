#include "tune/tuning_sizes.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace ingot {
namespace {

constexpr int64_t assumed_largest_batch = 32;
/// Neighbouring tunings differ in work by about this factor, and by at least the second.
constexpr double wanted_ratio = 6;
constexpr double least_ratio = 2;
/// Far from the typical sizes, tuning would take long for runs that are rare.
constexpr double farthest_ratio = 100;
constexpr size_t most_tunings = 3;

/// By size id.
std::map<int, Range> ranges_to_cover(const Plan& plan) {
  std::map<int, Range> ranges;
  for (const int input : plan.main.inputs) {
    const Dims& shape = plan.main.buffers[input].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Atom* size = shape[axis].as_atom();
      if (size == nullptr || size->kind != Atom::Kind::size) continue;
      const int64_t least = std::max<int64_t>(size->range.min, 1);
      if (size->range.max < any_size.max) {
        ranges[size->id] = {least, std::max(least, size->range.max)};
      } else if (axis == 0 && plan.options.typical_sizes.find(size->id) == 1) {
        ranges[size->id] = {1, assumed_largest_batch};
      }
    }
  }
  return ranges;
}

/// `fraction` of the way through each range, geometrically. Between the ends, a power of two is the likeliest size.
Sizes sizes_at(const std::map<int, Range>& ranges, double fraction, Sizes sizes) {
  for (const auto& [id, range] : ranges) {
    const double exponent = std::lerp(std::log2(range.min), std::log2(range.max), fraction);
    const auto power = static_cast<int64_t>(std::exp2(std::round(exponent)));
    sizes.set(id, fraction == 0 ? range.min : fraction == 1 ? range.max : std::clamp(power, range.min, range.max));
  }
  return sizes;
}

bool passes_checks(const Program& program, const Sizes& sizes) {
  return std::ranges::all_of(program.checks, [&](const Check& check) {
    return !is_known(check.condition, sizes) || evaluate(check.condition, sizes) >= 0;
  });
}

}  // namespace

std::vector<Sizes> other_tuning_sizes(const Plan& plan) {
  const Sizes& typical = plan.options.typical_sizes;
  const std::map<int, Range> ranges = ranges_to_cover(plan);
  // The logarithm of the work. Sizes of different inputs need not multiply, so the largest input's counts.
  const auto level = [&](const Sizes& sizes) {
    double highest = 0;
    for (const int input : plan.main.inputs) {
      double sum = 0;
      for (const Expr& size : plan.main.buffers[input].type.shape) {
        if (!size.is_constant()) sum += std::log(std::max<int64_t>(evaluate(size, sizes), 1));
      }
      highest = std::max(highest, sum);
    }
    return highest;
  };
  const double span = level(sizes_at(ranges, 1, typical)) - level(sizes_at(ranges, 0, typical));
  const int intervals = std::max(static_cast<int>(std::ceil(span / std::log(wanted_ratio))), 1);
  const auto distance = [&](const Sizes& sizes) { return std::abs(level(sizes) - level(typical)); };

  std::vector<Sizes> chosen;
  for (int point = 0; point <= intervals; ++point) {
    Sizes sizes = sizes_at(ranges, static_cast<double>(point) / intervals, typical);
    const bool is_apart = distance(sizes) > std::log(least_ratio) - 1e-9 && distance(sizes) < std::log(farthest_ratio);
    if (is_apart && passes_checks(plan.main, sizes)) chosen.push_back(std::move(sizes));
  }
  std::ranges::stable_sort(chosen, {}, distance);
  chosen.resize(std::min(chosen.size(), most_tunings));
  return chosen;
}

}  // namespace ingot
