#include "cli/bench/peak_rates.h"

#include <algorithm>

namespace ingot::cli {
namespace {

struct KnownDevice {
  std::string_view name;
  double half_tflops;
  double tf32_tflops;
  double fp32_tflops;
  double gbps;
};

constexpr KnownDevice known_devices[] = {{"NVIDIA H100 80GB HBM3", 798, 399, 67, 3000}};

}  // namespace

PeakRates PeakRates::with_defaults(const std::string& device_name, Precision precision) const {
  const auto* known = std::ranges::find(known_devices, device_name, &KnownDevice::name);
  if (known == std::end(known_devices)) return *this;
  double rate = known->half_tflops;
  if (precision == Precision::tf32) rate = known->tf32_tflops;
  if (precision == Precision::fp32) rate = known->fp32_tflops;
  return {tflops > 0 ? tflops : rate, gbps > 0 ? gbps : known->gbps};
}

std::optional<double> PeakRates::floor_ms(const Workload& workload) const {
  if (tflops <= 0 || gbps <= 0) return std::nullopt;
  const double rate = workload.has_8bit_operands ? 2 * tflops : tflops;
  return std::max(workload.operations / rate * 1e-9, workload.bytes / gbps * 1e-6);
}

}  // namespace ingot::cli
