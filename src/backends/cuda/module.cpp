// The entry point of libingot_cuda.so.

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/driver/nvrtc.h"
#include "backends/cuda/tactics.h"
#include "base/error.h"
#include "base/text.h"

namespace ingot::cuda {
namespace {

Finding look_for(std::string name, const std::function<std::string()>& describe) {
  try {
    std::string detail = describe();
    return {std::move(name), true, std::move(detail)};
  } catch (const Error& error) {
    return {std::move(name), false, error.cause(), error.remedy()};
  }
}

std::string text_of(const LibraryInfo& info) {
  return info.version + ", " + info.path;
}

/// Null if none opens. A context costs memory, so only one GPU gets one.
const Gpu* first_usable_gpu(int gpus) {
  for (int ordinal = 0; ordinal < gpus; ++ordinal) {
    try {
      return &Gpu::open(ordinal);
    } catch (const Error&) {
      continue;
    }
  }
  return nullptr;
}

class CudaBackend final : public Backend {
 public:
  std::vector<Finding> diagnose() override {
    int gpus = 0;
    std::vector<Finding> findings = {look_for("NVIDIA driver", [&] {
      gpus = gpu_count();
      return fmt::format("CUDA {}.{}, {}", driver().version / 1000, driver().version % 1000 / 10, driver().path);
    })};
    for (int ordinal = 0; ordinal < gpus; ++ordinal) {
      findings.push_back(look_for(to_string(Device::cuda(ordinal)), [&] {
        const Target gpu = describe_gpu(ordinal);
        return fmt::format("{}, sm_{}, {}{}", gpu.name, gpu.architecture, bytes_text(gpu_memory_bytes(ordinal)),
                           is_exclusive(ordinal) ? ", in exclusive-process mode" : "");
      }));
    }
    findings.push_back(look_for("NVRTC", [] { return text_of(nvrtc_info()); }));
    for (const Library* library : optional_libraries()) {
      findings.push_back(look_for(library->title, [&] {
        std::string text = text_of(library->info());
        const Gpu* gpu = first_usable_gpu(gpus);
        if (const std::optional<Error> failure = gpu ? failure_to_start(*library, *gpu) : std::nullopt)
          throw Error(*failure);
        return text;
      }));
    }
    return findings;
  }

  std::shared_ptr<DeviceHandle> open(int ordinal) override { return open_device(ordinal); }

  std::vector<Tactic> defaults(const Step& step, const StepOptions& options, const Target& target) override {
    return default_tactics(step, options, target);
  }

  bool is_tunable(const Step& step) override {
    return std::holds_alternative<op::MatMul>(step.work) || std::holds_alternative<op::Conv>(step.work) ||
           std::holds_alternative<op::Attention>(step.work) || std::holds_alternative<Joint>(step.work);
  }

  Bytes compile(const Step& step, const StepOptions& options, const Target& target) override {
    return compile_tactic(step, options, target);
  }

  std::string source(const Step& step, const StepOptions& options, const Target& target) override {
    return source_of_tactic(step, options, target);
  }
};

}  // namespace
}  // namespace ingot::cuda

ingot::Backend* ingot_backend() {
  static auto* const backend = new ingot::cuda::CudaBackend;
  return backend;
}
