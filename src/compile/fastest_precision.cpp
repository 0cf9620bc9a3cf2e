#include "compile/fastest_precision.h"

#include <algorithm>

#include "base/data_type.h"

namespace ingot {
namespace {

/// Quantising costs accuracy, so it must win by more than the error of these estimates.
constexpr double clear_gain = 0.97;
/// Returning a layer to 16 bits also doubles its neighbours' traffic, so it must be clearly slower in 8.
constexpr double clear_loss = 1.1;

/// Generated kernels are not timed. They are bound by their launch, and by memory.
constexpr double kernel_launch_ms = 1.5e-3;
constexpr double bytes_per_ms_and_multiprocessor = 1.5e7;

double bytes_in(const std::vector<View>& views, const Sizes& sizes) {
  double bytes = 0;
  for (const View& view : views) {
    const Expr count = product(view.shape);
    if (is_known(count, sizes) && !view.is_constant)
      bytes += static_cast<double>(evaluate(count, sizes) * size_of(view.element));
  }
  return bytes;
}

double step_ms(const Step& step, const Plan& plan) {
  if (step.tuned_ms > 0) return step.tuned_ms;
  const Sizes& sizes = plan.options.typical_sizes;
  const double bytes_per_ms = bytes_per_ms_and_multiprocessor * std::max(plan.target.multiprocessors, 1);
  return kernel_launch_ms + (bytes_in(step.inputs, sizes) + bytes_in(step.outputs, sizes)) / bytes_per_ms;
}

/// Nothing if a layer was not timed.
std::optional<double> estimated_ms(const Plan& plan) {
  double ms = 0;
  for (const Step& step : plan.main.steps) {
    if (step.tuned_ms == 0 && epilogue_in(step.work) != nullptr) return std::nullopt;
    ms += step_ms(step, plan);
  }
  return ms;
}

struct LayerTime {
  double ms = 0;
  double conversion_ms = 0;  ///< Of a kernel that does nothing but quantise its input.
};

/// The times of the 8-bit layers, or of the others, by their labels.
std::map<std::string, LayerTime> layer_times(const Plan& plan, bool is_8bit) {
  std::map<std::string, LayerTime> times;
  std::vector<const Step*> writers(plan.main.buffers.size());
  const auto only_converts = [&](const Step* step) {
    if (step == nullptr || !std::holds_alternative<kernel::Kernel>(step->work)) return false;
    const auto is_computed = [](const View& view) { return !view.is_constant; };
    const auto source = std::ranges::find_if(step->inputs, is_computed);
    if (step->outputs.size() != 1 || std::ranges::count_if(step->inputs, is_computed) != 1) return false;
    return writers[source->buffer] != nullptr && std::holds_alternative<op::Attention>(writers[source->buffer]->work);
  };
  for (const Step& step : plan.main.steps) {
    for (const View& output : step.outputs) writers[output.buffer] = &step;
    if (epilogue_in(step.work) == nullptr || step.origin.nodes().empty()) continue;
    if (has_8bit_operands(step) != is_8bit) continue;
    LayerTime& time = times[step.origin.nodes().front()];
    time.ms += step.tuned_ms;
    if (const Step* writer = writers[step.inputs[0].buffer]; is_8bit && only_converts(writer)) {
      time.conversion_ms += step_ms(*writer, plan);
    }
  }
  return times;
}

}  // namespace

Plan fastest_precision(Plan quantized, const std::function<Plan(const FloatLayers&)>& make_plan,
                       const Reporter& reporter) {
  const std::map<std::string, LayerTime> quantized_times = layer_times(quantized, true);
  std::optional<double> best_ms = estimated_ms(quantized);
  if (quantized_times.empty() || !best_ms) return quantized;

  FloatLayers all;
  for (const auto& [label, time] : quantized_times)
    all[label] = "in tuning, 8 bits did not make the model clearly faster";
  Plan unquantized = make_plan(all);
  const std::optional<double> unquantized_ms = estimated_ms(unquantized);
  if (!unquantized_ms) return quantized;
  reporter.verbose("the steps add up to {:.4f} ms in 8 bits, and {:.4f} ms without", *best_ms, *unquantized_ms);

  FloatLayers slower_in_8_bits;
  for (const auto& [label, half] : layer_times(unquantized, false)) {
    if (!quantized_times.contains(label)) continue;
    const LayerTime& bytes = quantized_times.at(label);
    const double ms = bytes.ms + bytes.conversion_ms;
    if (ms <= (bytes.conversion_ms > 0 ? 1 : clear_loss) * half.ms) continue;
    slower_in_8_bits[label] = fmt::format("in tuning it took {:.4f} ms so, and {:.4f} ms in 8 bits", half.ms, ms);
  }
  size_t kept = 0;
  if (!slower_in_8_bits.empty() && slower_in_8_bits.size() < all.size()) {
    Plan mixed = make_plan(slower_in_8_bits);
    if (const std::optional<double> ms = estimated_ms(mixed); ms && *ms < *best_ms) {
      reporter.verbose("they add up to {:.4f} ms with {} layers unquantised", *ms, slower_in_8_bits.size());
      quantized = std::move(mixed);
      best_ms = ms;
      kept = slower_in_8_bits.size();
    }
  }
  if (*best_ms > clear_gain * *unquantized_ms) {
    reporter.info("no layer is quantised: at these sizes, 8 bits are not clearly faster on this GPU");
    return unquantized;
  }
  if (kept > 0) reporter.info("{} of {} layers are not quantised, since they are faster so", kept, all.size());
  return quantized;
}

}  // namespace ingot
