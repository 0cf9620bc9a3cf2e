#include "tune/worker/checker.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "plan/fragments.h"
#include "plan/joint.h"
#include "reference/arithmetic.h"
#include "tune/worker/oracle.h"

namespace ingot::worker {
namespace {

constexpr int64_t window_count = 8;
constexpr int64_t window_elements = 4096;
constexpr int sample_count = 48;
constexpr int64_t sample_elements = 8;

/// Several times the error of correct kernels, including Winograd's and those that round an intermediate result.
/// A missing term still shows, and so does TF32 where float32 was promised.
double tolerance_for(const TestProblem& problem) {
  const bool may_use_tf32 = allows_tf32(problem.step, problem.options) && problem.is_heavy();
  double tolerance = may_use_tf32 ? 8e-3 : 1.5e-4;
  const auto allow_for = [&](DataType type) {
    if (is_half(type)) tolerance = std::max(tolerance, type == DataType::float16 ? 8e-3 : 5e-2);
  };
  for (const ConcreteView& output : problem.outputs) allow_for(output.element);
  // Hopper's tensor cores keep only 14 bits of a sum of 8-bit floats, which float32 precision rules out.
  const DataType operand = problem.is_heavy() ? problem.inputs[0].element : DataType::float32;
  if (may_use_tf32 && is_float(operand) && size_of(operand) == 1) tolerance = std::max(tolerance, 3e-2);
  if (const auto* kernel = std::get_if<kernel::Kernel>(&problem.step.work)) {
    for (const kernel::Instruction& instruction : kernel->body) allow_for(instruction.type);
    // The reference may add up a long row in one fp32 accumulator.
    tolerance += 0x1p-24 * static_cast<double>(evaluate(product(kernel->columns), problem.options.typical_sizes));
  }
  return tolerance;
}

bool computes_floats(const TestProblem& problem) {
  const auto* kernel = std::get_if<kernel::Kernel>(&problem.step.work);
  if (kernel == nullptr) return problem.is_heavy() || std::holds_alternative<Joint>(problem.step.work);
  return std::ranges::any_of(kernel->body, [](const kernel::Instruction& step) { return is_float(step.type); });
}

/// How far an 8-bit result may lie from `want`: any small error can change the rounding by a step.
double step_at(DataType type, double want) {
  constexpr double rounding_margin = TestProblem::steps_per_unit / 100;
  return is_integer(type) ? 1 : std::abs(want) / 8 + rounding_margin;
}

/// Tells the offsets that belong to an output from those in the gaps between its rows.
class Footprint {
 public:
  explicit Footprint(const ConcreteView& view) {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.shape[axis] > 1) strides_and_sizes_.emplace_back(view.strides[axis], view.shape[axis]);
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

Checker::Checker(const TestProblem& problem) : problem_(problem), tolerance_(tolerance_for(problem)) {
  if (problem.is_heavy()) add_samples();
  // A tail may write only a part of its outputs.
  const auto whole_outputs = has_tail(problem.step) ? 1 : std::ssize(problem.outputs);
  for (int output = 0; output < whole_outputs; ++output) {
    if (!is_scratch(problem.step, output)) add_windows(output);
  }
}

// The first and the last window touch the ends, and a small output is covered in full.
void Checker::add_windows(int output) {
  const ConcreteView& view = problem_.outputs[output];
  if (view.span == 0) return;
  const bool is_small = view.span <= window_count * window_elements;
  const int64_t length = is_small ? view.span : window_elements;
  const Footprint footprint(view);
  for (int64_t window = 0; window < (is_small ? 1 : window_count); ++window) {
    Region region = {output, (view.span - length) * window / (window_count - 1),
                     std::vector(length, Expectation::untouched)};
    for (int64_t at = 0; at < length && problem_.is_heavy(); ++at) {
      if (footprint.covers(region.first + at)) region.expected[at] = Expectation::any_number;
    }
    regions_.push_back(std::move(region));
  }
}

// Kernels go wrong at the edges, so those get more than their share.
void Checker::add_samples() {
  const ConcreteView& view = problem_.outputs[0];
  const int64_t length = std::min(sample_elements, view.shape.back());
  const double typical_value = std::holds_alternative<op::Attention>(problem_.step.work) ? 0.5 : 1;
  Shape starts = view.shape;
  starts.back() -= length - 1;
  std::mt19937_64 random(view.span);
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
    if (has_tail(problem_.step)) {
      position.back() -= position.back() % tail_columns;
      add_tail_samples(view.offset_of(position), expected_elements(problem_, position, tail_columns));
      continue;
    }
    regions_.push_back({0, view.offset_of(position), std::vector(length, Expectation::value),
                        expected_elements(problem_, position, length), typical_value});
  }
}

// A tail may magnify the error of the results, so what it makes of that error is allowed for too.
void Checker::add_tail_samples(int64_t offset, const std::vector<double>& results) {
  const auto stores_at = [&](double error) {
    std::vector<double> moved = results;
    for (double& value : moved) value += error * (1 + std::abs(value));
    return expected_tail_stores(problem_, offset, moved);
  };
  const std::vector<TailStore> exact = stores_at(0), above = stores_at(tolerance_), below = stores_at(-tolerance_);
  for (size_t i = 0; i < exact.size(); ++i) {
    const auto& [output, first, values] = exact[i];
    double spread = 0;
    for (size_t at = 0; at < values.size(); ++at) {
      spread = std::fmax(
          spread, std::fmax(std::abs(above[i].values[at] - values[at]), std::abs(below[i].values[at] - values[at])));
    }
    regions_.push_back(
        {output, first, std::vector(values.size(), Expectation::value), values, std::max(spread / tolerance_, 1.0)});
  }
}

void Checker::set_reference(const Snapshot& snapshot) {
  constexpr double smallest_normal_half = 0x1p-14;
  for (size_t number = 0; number < regions_.size(); ++number) {
    Region& region = regions_[number];
    const size_t width = size_of(snapshot[number].type());
    region.values = reals_of(snapshot[number]);
    region.typical_value = std::max(mean_finite_magnitude(region.values), smallest_normal_half);
    for (int64_t at = 0; at < std::ssize(region.expected); ++at) {
      region.expected[at] = is_poisoned(snapshot[number], at, width) ? Expectation::untouched : Expectation::value;
    }
  }
}

Checker::Snapshot Checker::read_back(Harness& harness, const TestMemory& memory) const {
  Snapshot snapshot;
  for (const Region& region : regions_) {
    const DataType element = problem_.outputs[region.output].element;
    Tensor& content = snapshot.emplace_back(uninitialized_tensor(element, {std::ssize(region.expected)}));
    harness.queue().copy(content.raw_data(),
                         memory.output_buffers()[region.output].data + region.first * size_of(element),
                         content.byte_count(), Queue::Direction::to_host);
  }
  harness.queue().wait();
  return snapshot;
}

std::optional<std::string> Checker::find_fault(const Snapshot& snapshot) const {
  for (size_t number = 0; number < regions_.size(); ++number) {
    const Region& region = regions_[number];
    const std::vector<double> got = reals_of(snapshot[number]);
    const size_t width = size_of(snapshot[number].type());
    const double tolerance = is_float(snapshot[number].type()) ? tolerance_ : 0;
    const bool is_requantized = width == 1 && snapshot[number].type() != DataType::boolean && computes_floats(problem_);
    const auto is_close = [&](double value, double want) {
      if (!std::isfinite(want)) return value == want || (std::isnan(value) && std::isnan(want));
      if (is_requantized) return std::abs(value - want) <= step_at(snapshot[number].type(), want);
      return std::abs(value - want) <= tolerance * (region.typical_value + std::abs(want));
    };
    for (int64_t at = 0; at < std::ssize(got); ++at) {
      if (region.expected[at] == Expectation::untouched) {
        if (is_poisoned(snapshot[number], at, width)) continue;
        return fmt::format("wrote outside its output, at element {}", region.first + at);
      }
      if (region.expected[at] == Expectation::value ? is_close(got[at], region.values[at]) : std::isfinite(got[at])) {
        continue;
      }
      if (is_poisoned(snapshot[number], at, width)) return fmt::format("left element {} unwritten", region.first + at);
      const std::string want =
          region.expected[at] == Expectation::value ? fmt::format("{:.6g}", region.values[at]) : "a number";
      return fmt::format("gave wrong results: element {} is {:.6g} instead of {}", region.first + at, got[at], want);
    }
  }
  return std::nullopt;
}

}  // namespace ingot::worker
