#include "backends/cuda/device/gpu.h"

#include <algorithm>
#include <atomic>

#include "backends/cuda/driver/emulation.h"
#include "backends/cuda/driver/release.h"
#include "base/error.h"
#include "base/hash.h"

namespace ingot::cuda {
namespace {

constexpr int oldest_architecture = 60;

CUdevice find_device(int ordinal) {
  const int count = gpu_count();
  if (ordinal < 0 || ordinal >= count) {
    fail(Code::device_unavailable, Remedy{"see `ingot doctor` for the devices"}, "there is no cuda:{}: {} visible",
         ordinal, count == 1 ? "1 GPU is" : fmt::format("{} GPUs are", count));
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
  return device;
}

/// The current context, if the host created it on this device; otherwise null.
CUcontext hosts_own_context(CUdevice device) {
  CUcontext current = nullptr;
  CUdevice its_device = 0;
  check(driver().cuCtxGetCurrent(&current), "read the current context");
  // Another thread may have destroyed it.
  if (current == nullptr || driver().cuCtxGetDevice(&its_device) != CUDA_SUCCESS || its_device != device)
    return nullptr;
  unsigned flags = 0;
  int is_active = 0;  // Retaining an inactive primary context would start it, which takes much memory.
  check(driver().cuDevicePrimaryCtxGetState(device, &flags, &is_active), "read the current context");
  return is_active != 0 && CudaContext::retain_primary(device).handle() == current ? nullptr : current;
}

CudaContext lease_exclusive(int ordinal) {
  try {
    return CudaContext::lease_primary(find_device(ordinal));
  } catch (const Error& error) {
    if (error.code() != Code::device_failure) throw;
    fail(Code::device_unavailable,
         Remedy{"build before anything else uses the GPU, as `ingot build` does, or share the GPU through MPS"},
         "cuda:{} is in exclusive-process mode, and another process holds it", ordinal);
  }
}

std::atomic<bool> has_opened_exclusive_gpu = false;

}  // namespace

int gpu_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Target describe_gpu(int ordinal) {
  const CUdevice device = find_device(ordinal);
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof(name) - 1, device), "read the GPU's name");
  Target target = {
      .kind = Device::Kind::cuda,
      .name = name,
      .architecture = architecture_of(device),
      .multiprocessors = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      // Pascal has no opt-in.
      .shared_bytes = std::max(attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 48 << 10),
  };
  if (target.architecture < oldest_architecture) {
    fail(Code::device_unavailable, Remedy{"use a Pascal or later GPU, or the CPU"},
         "{} is sm_{}, and Ingot needs sm_{}", target.name, target.architecture, oldest_architecture);
  }
  if (const std::optional<Architecture> emulated = emulated_architecture()) {
    if (emulated->number > target.architecture) {
      fail(Code::invalid_argument, "INGOT_CUDA_ARCH is {}, but {} is only sm_{}", emulated->number, target.name,
           target.architecture);
    }
    target.name += " through PTX";
    target.architecture = emulated->number;
    target.shared_bytes = std::min(target.shared_bytes, emulated->shared_bytes);
  }
  if (target.architecture < oldest_architecture_of_cuda_13 && library_release() != oldest_release) {
    fail(Code::device_unavailable, Remedy{library_remedy(oldest_release)},
         "{} is sm_{}, which needs the libraries of CUDA {}, and only those of CUDA {} were found", target.name,
         target.architecture, oldest_release, library_release());
  }
  return target;
}

size_t gpu_memory_bytes(int ordinal) {
  size_t bytes = 0;
  check(driver().cuDeviceTotalMem(&bytes, find_device(ordinal)), "read the GPU's memory size");
  return bytes;
}

bool is_exclusive(int ordinal) {
  return attribute_of(find_device(ordinal), CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
}

bool uses_exclusive_gpu() {
  return has_opened_exclusive_gpu;
}

Gpu& Gpu::open(int ordinal) {
  static auto* const mutex = new std::mutex;
  static auto* const opened = new std::multimap<std::pair<int, CUcontext>, std::unique_ptr<Gpu>>;
  const std::pair key(ordinal, hosts_own_context(find_device(ordinal)));
  const std::lock_guard lock(*mutex);
  // A new context may have the handle of a destroyed one, whose engines still refer to their Gpu.
  for (auto [at, end] = opened->equal_range(key); at != end; ++at) {
    if (at->second->context_.is_alive()) return *at->second;
  }
  return *opened->emplace(key, std::unique_ptr<Gpu>(new Gpu(ordinal, key.second)))->second;
}

Gpu::Gpu(int ordinal, CUcontext own)
    : ordinal_(ordinal), hardware_(describe_gpu(ordinal)), is_exclusive_(cuda::is_exclusive(ordinal)) {
  const CUdevice device = find_device(ordinal);
  cache_bytes_ = attribute_of(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  if (own != nullptr) {
    context_ = CudaContext::borrow(own);
  } else if (is_exclusive_) {
    lease_exclusive(ordinal);  // Only to see that it is free.
  } else {
    context_ = CudaContext::retain_primary(device);
  }
  if (is_exclusive_) has_opened_exclusive_gpu = true;
}

CudaContext Gpu::context() const {
  return context_.handle() != nullptr ? context_ : lease_exclusive(ordinal_);
}

std::shared_ptr<const Owned<CUmodule>> Gpu::load_module(const Bytes& cubin) {
  const std::string key = digest(cubin.text());
  const ContextScope scope(context());
  const std::lock_guard lock(modules_mutex_);
  if (auto loaded = modules_[key].lock()) return loaded;
  std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
  CUmodule module = nullptr;
  // A copy, because the driver reads a cubin as an ELF file that is aligned in memory.
  check(driver().cuModuleLoadData(&module, Bytes::copy_of(cubin.text()).data()), "load a kernel");
  auto loaded = std::make_shared<const Owned<CUmodule>>(Owned<CUmodule>(context(), module, driver().cuModuleUnload));
  modules_[key] = loaded;
  return loaded;
}

}  // namespace ingot::cuda
