#include "backends/cuda/driver/emulation.h"

#include "base/error.h"
#include "base/text.h"

namespace ingot::cuda {

std::optional<Architecture> emulated_architecture() {
  constexpr Architecture known[] = {{61, 48 << 10}, {70, 96 << 10},  {75, 64 << 10}, {80, 163 << 10},
                                    {86, 99 << 10}, {87, 163 << 10}, {89, 99 << 10}};
  const std::string setting = environment("INGOT_CUDA_ARCH");
  if (setting.empty()) return std::nullopt;
  for (const Architecture& architecture : known) {
    if (setting == std::to_string(architecture.number)) return architecture;
  }
  fail(Code::invalid_argument, "INGOT_CUDA_ARCH is {}, not 61, 70, 75, 80, 86, 87 or 89", quote(setting));
}

}  // namespace ingot::cuda
