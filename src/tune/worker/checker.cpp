#include "tune/worker/checker.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "reference/arithmetic.h"
#include "tune/worker/oracle.h"

namespace ingot::worker {
namespace {

constexpr int64_t window_count = 8;
constexpr int64_t window_elements = 4096;
constexpr int sample_count = 48;
constexpr int64_t sample_elements = 8;

/// Several times the error of honest kernels, Winograd's and those that round once more between two parts included.
/// A missing term still shows, and so does TF32 where float32 was promised.
double tolerance_for(const Specimen& specimen) {
  const bool may_use_tf32 = allows_tf32(specimen.step, specimen.options) && specimen.is_product();
  double tolerance = may_use_tf32 ? 8e-3 : 1.5e-4;
  const auto allow_for = [&](DataType type) {
    if (is_half(type)) tolerance = std::max(tolerance, type == DataType::float16 ? 8e-3 : 5e-2);
  };
  for (const Layout& output : specimen.outputs) allow_for(output.element);
  // Hopper's tensor cores keep only 14 bits of a sum of 8-bit floats.
  const DataType operand = specimen.is_product() ? specimen.inputs[0].element : DataType::float32;
  if (is_float(operand) && size_of(operand) == 1) tolerance = std::max(tolerance, 3e-2);
  if (const auto* kernel = std::get_if<kernel::Kernel>(&specimen.step.work)) {
    for (const kernel::Instruction& instruction : kernel->body) allow_for(instruction.type);
    // The model may add up a long row in one float32.
    tolerance += 0x1p-24 * static_cast<double>(evaluate(product(kernel->columns), specimen.options.typical_sizes));
  }
  return tolerance;
}

bool computes_floats(const Specimen& specimen) {
  const auto* kernel = std::get_if<kernel::Kernel>(&specimen.step.work);
  if (kernel == nullptr) return specimen.is_product();
  return std::ranges::any_of(kernel->body, [](const kernel::Instruction& step) { return is_float(step.type); });
}

/// How far an 8-bit result may lie from `want`: an honest error can always tip the rounding.
double step_at(DataType type, double want) {
  constexpr double tipping = Specimen::steps_per_unit / 100;
  return is_integer(type) ? 1 : std::abs(want) / 8 + tipping;
}

/// Tells the offsets that belong to an output from those in the gaps between its rows.
class Footprint {
 public:
  explicit Footprint(const Layout& layout) {
    for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.shape[axis] > 1) strides_and_sizes_.emplace_back(layout.strides[axis], layout.shape[axis]);
    }
    std::ranges::sort(strides_and_sizes_, std::greater());
  }

  bool covers(int64_t offset) const {
    for (const auto& [stride, size] : strides_and_sizes_) offset -= std::min(offset / stride, size - 1) * stride;
    return offset == 0;
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> strides_and_sizes_;
};

bool is_poisoned(const Tensor& tensor, int64_t at, size_t width) {
  const std::byte* element = static_cast<const std::byte*>(tensor.raw_data()) + at * width;
  return std::all_of(element, element + width, [](std::byte byte) { return byte == poison; });
}

std::vector<double> reals_of(const Tensor& tensor) {
  std::vector<double> reals(tensor.element_count());
  reference::load_reals(tensor, 0, reals);
  return reals;
}

double mean_finite_magnitude(const std::vector<double>& values) {
  double total = 0;
  double count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    total += std::abs(value);
    ++count;
  }
  return count > 0 ? total / count : 0;
}

}  // namespace

Examiner::Examiner(const Specimen& specimen) : specimen_(specimen), tolerance_(tolerance_for(specimen)) {
  if (specimen.is_product()) add_samples();
  for (int output = 0; output < std::ssize(specimen.outputs); ++output) add_windows(output);
}

// The first and the last window touch the ends, and a small output is covered in full.
void Examiner::add_windows(int output) {
  const Layout& layout = specimen_.outputs[output];
  if (layout.span == 0) return;
  const bool is_small = layout.span <= window_count * window_elements;
  const int64_t length = is_small ? layout.span : window_elements;
  const Footprint footprint(layout);
  for (int64_t window = 0; window < (is_small ? 1 : window_count); ++window) {
    Patch patch = {output, (layout.span - length) * window / (window_count - 1), std::vector(length, Due::untouched)};
    for (int64_t at = 0; at < length && specimen_.is_product(); ++at) {
      if (footprint.covers(patch.first + at)) patch.due[at] = Due::any_number;
    }
    patches_.push_back(std::move(patch));
  }
}

// Kernels go wrong at the edges, so those get more than their share.
void Examiner::add_samples() {
  const Layout& layout = specimen_.outputs[0];
  const int64_t length = std::min(sample_elements, layout.shape.back());
  const double typical_value = std::holds_alternative<op::Attention>(specimen_.step.work) ? 0.5 : 1;
  Shape starts = layout.shape;
  starts.back() -= length - 1;
  std::mt19937_64 random(layout.span);
  for (int sample = 0; sample < sample_count; ++sample) {
    Shape position;
    for (const int64_t size : starts) {
      const uint64_t lot = sample < 2 ? sample : random() % 6;
      if (lot < 2) {
        position.push_back(lot == 0 ? 0 : size - 1);
      } else {
        position.push_back(static_cast<int64_t>(random() % size));
      }
    }
    patches_.push_back({0, layout.offset_of(position), std::vector(length, Due::value),
                        expected_elements(specimen_, position, length), typical_value});
  }
}

void Examiner::take_as_model(const Snapshot& snapshot) {
  constexpr double smallest_normal_half = 0x1p-14;
  for (size_t number = 0; number < patches_.size(); ++number) {
    Patch& patch = patches_[number];
    const size_t width = size_of(snapshot[number].type());
    patch.values = reals_of(snapshot[number]);
    patch.typical_value = std::max(mean_finite_magnitude(patch.values), smallest_normal_half);
    for (int64_t at = 0; at < std::ssize(patch.due); ++at) {
      patch.due[at] = is_poisoned(snapshot[number], at, width) ? Due::untouched : Due::value;
    }
  }
}

Examiner::Snapshot Examiner::look(Rig& rig, const Stage& stage) const {
  Snapshot snapshot;
  for (const Patch& patch : patches_) {
    const DataType element = specimen_.outputs[patch.output].element;
    Tensor& content = snapshot.emplace_back(uninitialized_tensor(element, {std::ssize(patch.due)}));
    rig.queue().copy(content.raw_data(), stage.output_buffers()[patch.output].data + patch.first * size_of(element),
                     content.byte_count(), Queue::Direction::to_host);
  }
  rig.queue().wait();
  return snapshot;
}

std::optional<std::string> Examiner::find_fault(const Snapshot& snapshot) const {
  for (size_t number = 0; number < patches_.size(); ++number) {
    const Patch& patch = patches_[number];
    const std::vector<double> got = reals_of(snapshot[number]);
    const size_t width = size_of(snapshot[number].type());
    const double tolerance = is_float(snapshot[number].type()) ? tolerance_ : 0;
    const bool is_requantized =
        width == 1 && snapshot[number].type() != DataType::boolean && computes_floats(specimen_);
    const auto is_close = [&](double value, double want) {
      if (!std::isfinite(want)) return value == want || (std::isnan(value) && std::isnan(want));
      if (is_requantized) return std::abs(value - want) <= step_at(snapshot[number].type(), want);
      return std::abs(value - want) <= tolerance * (patch.typical_value + std::abs(want));
    };
    for (int64_t at = 0; at < std::ssize(got); ++at) {
      if (patch.due[at] == Due::untouched) {
        if (is_poisoned(snapshot[number], at, width)) continue;
        return fmt::format("wrote outside its output, at element {}", patch.first + at);
      }
      if (patch.due[at] == Due::value ? is_close(got[at], patch.values[at]) : std::isfinite(got[at])) continue;
      if (is_poisoned(snapshot[number], at, width)) return fmt::format("left element {} unwritten", patch.first + at);
      const std::string want = patch.due[at] == Due::value ? fmt::format("{:.6g}", patch.values[at]) : "a number";
      return fmt::format("gave wrong results: element {} is {:.6g} instead of {}", patch.first + at, got[at], want);
    }
  }
  return std::nullopt;
}

}  // namespace ingot::worker
