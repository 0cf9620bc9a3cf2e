#include "plan/backend.h"

#include <dlfcn.h>
#include <hwy/highway.h>
#include <unistd.h>

#include <fstream>

#include "backends/cpu/routines/tactics.h"
#include "backends/cpu/simd/dot_tiles.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace ingot::cpu {
namespace {

std::string processor_model() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "processor";
}

std::string instruction_set() {
  const auto has = [](Multiplier multiplier) { return dot_loops().has(multiplier); };
  std::vector<std::string> extensions;
  if (has(Multiplier::sdot)) extensions.emplace_back("DotProd");
  if (has(Multiplier::vnni)) extensions.emplace_back("VNNI");
  if (has(Multiplier::bf16_pairs)) extensions.emplace_back("BF16");
  if (has(Multiplier::amx_bf16)) extensions.emplace_back("AMX");
  return vector_loops().instruction_set + (extensions.empty() ? "" : " with " + join(extensions, ", "));
}

std::string library_at(const void* address) {
  Dl_info library = {};
  return dladdr(address, &library) != 0 ? library.dli_fname : "an unknown path";
}

class CpuDevice final : public DeviceHandle {
 public:
  CpuDevice() : target_{Device::Kind::cpu, instruction_set()} {}

  Device id() const override { return Device::cpu(); }
  const Target& target() const override { return target_; }
  size_t alignment() const override { return 1; }

  size_t cache_bytes() const override {
    constexpr long when_unknown = 8 << 20;
    const long bytes = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
    // Some processors report all their caches together, though a core reaches only its own group's.
    return bytes > 0 ? std::min(bytes, long{64} << 20) : when_unknown;
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    constexpr size_t boundary = 256;
    size_t room = std::max(bytes, bytes + boundary);
    std::shared_ptr<void> memory = allocate_host(room);
    void* start = memory.get();
    return {memory, std::align(boundary, bytes, start, room)};
  }

  std::vector<std::shared_ptr<const void>> upload(std::span<const Tensor> constants) override {
    std::vector<std::shared_ptr<const void>> shared;
    for (const Tensor& constant : constants) {
      shared.emplace_back(std::make_shared<Tensor>(constant), constant.raw_data());
    }
    return shared;
  }

  std::unique_ptr<Queue> create_queue(int threads) override {
    if (threads < 0 || threads > most_threads) {
      fail(Code::invalid_argument, Remedy{"ask for 0 to use all cores"}, "cannot run on {} threads: the most is {}",
           threads, most_threads);
    }
    return std::make_unique<CpuQueue>(threads > 0 ? threads : available_cores());
  }

  std::vector<Tactic> candidates(const Step& step, const StepOptions& options) override {
    std::vector<Tactic> tactics = tactics_for(step, options);
    if (tactics.size() > 1) tactics.pop_back();  // The plain one cannot win.
    return tactics;
  }

  std::unique_ptr<Routine> load(const Step& step, const StepOptions& options,
                                std::span<const void* const> constants) override {
    return load_tactic({step, options, constants});
  }

 private:
  Target target_;
};

class CpuBackend final : public Backend {
 public:
  std::vector<Finding> diagnose() override {
    const auto* highway = reinterpret_cast<const void*>(&hwy::SupportedTargets);
    return {
        {"CPU", true, fmt::format("{}, {} cores, {}", processor_model(), available_cores(), instruction_set())},
        {"Highway", true, fmt::format("{}.{}.{} at {}", HWY_MAJOR, HWY_MINOR, HWY_PATCH, library_at(highway))},
    };
  }

  std::shared_ptr<DeviceHandle> open(int ordinal) override {
    if (ordinal != 0) fail(Code::device_unavailable, Remedy{"use \"cpu\""}, "there is no CPU number {}", ordinal);
    return std::make_shared<CpuDevice>();
  }

  std::vector<Tactic> defaults(const Step& step, const StepOptions& options, const Target& /*target*/) override {
    return tactics_for(step, options);
  }

  bool is_tunable(const Step& step) override { return tactics_for(step, {}).size() > 2; }

  size_t weight_growth(const Step& step, const Tactic& tactic) override { return growth_of_weights(step, tactic); }

  Bytes compile(const Step& /*step*/, const StepOptions& /*options*/, const Target& /*target*/) override { return {}; }
};

}  // namespace
}  // namespace ingot::cpu

ingot::Backend* ingot_backend() {
  static auto* const backend = new ingot::cpu::CpuBackend;
  return backend;
}
