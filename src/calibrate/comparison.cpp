#include "calibrate/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/error.h"
#include "base/text.h"
#include "precision/ranges.h"
#include "reference/arithmetic.h"

namespace ingot::calibration {
namespace {

class RelativeError {
 public:
  void add(const Scalar& exact, const Scalar& rounded, double unit) {
    const bool is_same = rounded == exact || (std::isnan(rounded.real()) && std::isnan(exact.real()));
    if (!is_same) error_ += std::pow((rounded.real() - exact.real()) / unit, 2);
    if (std::isfinite(exact.real())) size_ += std::pow(exact.real() / unit, 2);
  }

  double norm() const { return std::sqrt(size_); }

  double value(double least_norm) const {
    const double ratio = error_ == 0 ? 0 : std::sqrt(error_) / std::max(norm(), least_norm);
    return std::isnan(ratio) ? HUGE_VAL : ratio;
  }

 private:
  double error_ = 0;
  double size_ = 0;
};

/// A hugely negative element may be a mask, whose norm would hide all other errors, or a real result. So the error is
/// measured both ways, and the larger counts.
struct OutputError {
  RelativeError plain;
  RelativeError without_masks;
  double least_norm = 0;

  void add(const Tensor& want, const Tensor& got) {
    for (int64_t position = 0, end = want.element_count(); position < end; ++position) {
      const Scalar exact = element_at(want, position);
      const Scalar rounded = element_at(got, position);
      plain.add(exact, rounded, 1);
      without_masks.add(exact, rounded,
                        reference::is_mask(exact.real()) && std::isfinite(exact.real()) ? exact.real() : 1);
    }
  }

  double value() const { return std::max(plain.value(least_norm), without_masks.value(least_norm)); }
};

int64_t count_changed(const Tensor& want, const Tensor& got) {
  if (got.shape() != want.shape()) return std::max(want.element_count(), got.element_count());
  int64_t count = 0;
  for (int64_t position = 0; position < want.element_count(); ++position)
    count += element_at(want, position) != element_at(got, position) ? 1 : 0;
  return count;
}

}  // namespace

void set_least_norms(std::span<ReferenceRun> references) {
  constexpr double share = 1.0 / 64;
  std::map<std::string, double> least_norms;
  for (const ReferenceRun& reference : references) {
    for (const auto& [name, output] : reference.outputs) {
      OutputError none;
      none.add(output, output);
      least_norms[name] = std::max(least_norms[name], share * none.without_masks.norm());
    }
  }
  for (ReferenceRun& reference : references) reference.least_norms = least_norms;
}

double error_of(ProbeEngine& probe, std::span<const ReferenceRun> references, Counted counted,
                const Tensors& extra_inputs) {
  std::map<std::string, OutputError> errors;
  double others = 0;
  double others_changed = 0;
  for (const ReferenceRun& reference : references) {
    Tensors inputs = reference.inputs;
    inputs.insert(extra_inputs.begin(), extra_inputs.end());
    const std::optional<Tensors> outputs = probe.run(inputs);
    if (!outputs) return HUGE_VAL;
    for (const auto& [name, got] : *outputs) {
      const Tensor& want = reference.outputs.at(name);
      if (counted == Counted::floats_first && (!is_float(want.type()) || got.shape() != want.shape())) {
        others += static_cast<double>(std::max(want.element_count(), got.element_count()));
        others_changed += static_cast<double>(count_changed(want, got));
        continue;
      }
      if (got.shape() != want.shape()) return HUGE_VAL;
      OutputError& error = errors[name];
      error.add(want, got);
      if (reference.least_norms.contains(name)) error.least_norm = reference.least_norms.at(name);
    }
  }
  if (errors.empty()) return others_changed / std::max(others, 1.0);
  double largest = 0;
  for (const auto& [name, error] : errors) largest = std::max(largest, error.value());
  return largest;
}

std::vector<RankedNode> rank_nodes(const ProbeSetup& setup, std::span<const ReferenceRun> references, Counted counted) {
  const std::map<std::string, std::string> names = node_names(setup.model);
  ProbeEngine simulator(setup, Compiled::Purpose::simulation);
  if (!simulator.compiled().executable()) {
    fail(Code::unsupported, Remedy{"make those inputs constants, or name the float layers yourself"},
         "layers cannot be ranked by their error where the values of inputs decide the graph's structure");
  }
  std::vector<RankedNode> ranked;
  for (const std::string& label : simulator.compiled().executable()->plan().switches)
    ranked.push_back({names.at(label)});
  const auto input = std::ranges::find(simulator.inputs(), passes::switches_input, &TensorInfo::name);
  for (int64_t node = 0; node < std::ssize(ranked); ++node) {
    setup.reporter.progress("ranking layers", node, std::ssize(ranked));
    Tensor switches(DataType::boolean, {input->shape[0].size});
    switches.data<bool>()[node] = true;
    ranked[node].error = error_of(simulator, references, counted, {{passes::switches_input, switches}});
    setup.reporter.verbose("{} alone makes an error of {:.3g}", quote(ranked[node].name), ranked[node].error);
  }
  std::ranges::stable_sort(ranked, std::greater(), &RankedNode::error);
  return ranked;
}

ProbeSetup keeping(ProbeSetup setup, std::span<const RankedNode> nodes) {
  for (const RankedNode& node : nodes) setup.options.float_layers.push_back(glob_for(node.name));
  return setup;
}

}  // namespace ingot::calibration
