#include "passes/underflow.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/half.h"
#include "passes/measures.h"
#include "reference/arithmetic.h"

namespace ingot::passes {
namespace {

constexpr float smallest_normal = 0x1p-14F;
/// Among weights of about 0.01, a third as many are tiny by chance.
constexpr int64_t elements_a_tiny_one = 1024;
constexpr double most_error = 0x1p-8;

int64_t columns_of(const Tensor& tensor) {
  return tensor.shape().empty() ? 1 : tensor.shape().back();
}

bool is_tiny(float magnitude) {
  return magnitude > 0 && magnitude < tiny;
}

struct Deviation {
  double errors = 0;
  double squares = 0;

  void add(double error, double wanted) {
    errors += error * error;
    squares += wanted * wanted;
  }

  bool is_large() const { return !(errors <= squares * most_error * most_error); }
};

}  // namespace

bool has_tiny_elements(const Tensor& tensor) {
  if (tensor.type() != DataType::float32) return false;
  const std::span<const float> elements = elements_of(tensor);
  const int64_t columns = columns_of(tensor);
  const int64_t count = std::ranges::count_if(elements, [](float element) { return is_tiny(std::abs(element)); });
  if (count == 0 || count > std::ssize(elements) / elements_a_tiny_one) return count > 0;

  std::vector<float> column_peaks(columns);
  for (size_t first = 0; first < elements.size(); first += columns) {
    float row_peak = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const float magnitude = std::abs(elements[first + column]);
      column_peaks[column] = std::max(column_peaks[column], magnitude);
      row_peak = std::max(row_peak, magnitude);
    }
    if (is_tiny(row_peak)) return true;
  }
  return std::ranges::any_of(column_peaks, is_tiny);
}

Tensor with_underflow(const Tensor& floats) {
  Tensor rounded(DataType::float32, floats.shape());
  std::ranges::transform(elements_of(floats), rounded.data<float>(), [](float element) {
    return std::abs(element) < smallest_normal ? static_cast<float>(Half(element)) : element;
  });
  return rounded;
}

Damage damage_to(const Tensor& got, const Tensor& want) {
  if (is_coded(want.type())) return Damage::none;
  const bool are_floats = is_float(want.type());
  std::vector<double> gots(columns_of(want));
  std::vector<double> wants(gots.size());
  std::vector<Deviation> columns(gots.size());
  Deviation overall;
  bool spoils_a_row = false;
  for (int64_t first = 0, count = want.element_count(); first < count; first += std::ssize(gots)) {
    reference::load_reals(got, first, gots);
    reference::load_reals(want, first, wants);
    Deviation row;
    for (size_t at = 0; at < wants.size(); ++at) {
      if (!std::isfinite(wants[at])) continue;
      const double error = are_floats ? gots[at] - wants[at] : (gots[at] == wants[at] ? 0 : std::sqrt(most_error));
      for (Deviation* line : {&overall, &row, &columns[at]}) line->add(error, are_floats ? wants[at] : 1);
    }
    spoils_a_row |= row.is_large();
  }
  if (overall.is_large()) return Damage::overall;
  return spoils_a_row || std::ranges::any_of(columns, &Deviation::is_large) ? Damage::to_a_line : Damage::none;
}

}  // namespace ingot::passes
