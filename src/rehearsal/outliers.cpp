#include "rehearsal/outliers.h"

#include <algorithm>
#include <cmath>

namespace ingot::rehearsal {
namespace {

/// Chance does not make such ratios.
constexpr float far_louder = 4;
constexpr float far_fainter = 0x1p-12F;

/// Among the rows of a float32 tensor that are not all zero, by their largest finite magnitudes.
struct Outliers {
  int64_t loudest_row = 0;
  int64_t faintest_row = 0;
  float loudest = 0;
  float faintest = 0;
};

Outliers find_outliers(const Tensor& floats, int64_t columns) {
  Outliers outliers;
  const auto* elements = floats.data<float>();
  for (int64_t row = 0, rows = floats.element_count() / std::max<int64_t>(columns, 1); row < rows; ++row) {
    const float peak = peak_of({elements + row * columns, static_cast<size_t>(columns)});
    if (peak == 0) continue;
    if (peak < outliers.faintest || outliers.faintest == 0) {
      outliers.faintest = peak;
      outliers.faintest_row = row;
    }
    if (peak > outliers.loudest) {
      outliers.loudest = peak;
      outliers.loudest_row = row;
    }
  }
  return outliers;
}

}  // namespace

float peak_of(std::span<const float> row) {
  float peak = 0;
  for (const float element : row) {
    if (std::abs(element) > peak && std::isfinite(element)) peak = std::abs(element);
  }
  return peak;
}

Tensor with_outliers_of(const Tensor& known, const Tensor& sample, Seek seek) {
  if (known.shape().empty() || sample.shape().empty()) return sample;
  const int64_t columns = sample.shape().back();
  const Outliers sampled = find_outliers(sample, columns);
  if (sampled.loudest == 0) return sample;
  // In another layout rows cannot be matched, unless each of the sample's repeats one number.
  const bool has_same_rows = known.shape().back() == columns;
  const Outliers all = find_outliers(known, has_same_rows ? columns : 1);
  const bool misses_loud = all.loudest > sampled.loudest * far_louder;
  const bool misses_faint = seek == Seek::loud_and_faint && all.faintest < sampled.faintest * far_fainter &&
                            sample.element_count() > columns &&
                            (has_same_rows || find_outliers(sample, 1).faintest == sampled.faintest);
  if (!misses_loud && !misses_faint) return sample;

  Tensor planted(DataType::float32, sample.shape());
  std::copy_n(sample.data<float>(), sample.element_count(), planted.data<float>());
  // Where one axis is cut, this is the row that stands for the outlier's own.
  const auto plant = [&](int64_t known_row, float peak) {
    const std::span<float> row(planted.data<float>() + known_row * columns % sample.element_count(), columns);
    if (has_same_rows) {
      std::copy_n(known.data<float>() + known_row * columns, columns, row.begin());
      return;
    }
    // A row that is all but empty has no pattern to keep.
    const double own = peak_of(row);
    for (float& element : row) element = own <= peak * far_fainter ? peak : static_cast<float>(element / own * peak);
  };
  if (misses_faint) plant(all.faintest_row, all.faintest);
  if (misses_loud) plant(all.loudest_row, all.loudest);
  return planted;
}

}  // namespace ingot::rehearsal
