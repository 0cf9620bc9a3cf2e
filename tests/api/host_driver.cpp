#include "host_driver.h"

#include "base/io/file.h"
#include "base/text.h"
#include "fake_cuda/spy.h"
#include "helpers.h"

namespace ingot::test {
namespace {

std::string spy_folder() {
  return own_folder() + "/../fake_cuda/spy";
}

void* in_spy(const char* function) {
  void* spy = dlopen((spy_folder() + "/libcuda.so.1").c_str(), RTLD_NOW | RTLD_NOLOAD);
  ensure(spy != nullptr, "Ingot has opened the spy");
  return dlsym(spy, function);
}

/// Makes Ingot load the spy as its driver, in this process alone.
class Spying : public testing::Environment {
  void SetUp() override {
    if (example::device() == Device::cpu()) return;
    const std::string folders = environment("INGOT_CUDA_LIBRARY_PATH");
    setenv("INGOT_CUDA_LIBRARY_PATH", (spy_folder() + ":" + folders).c_str(), 1);
    build_quickly(example::dense_layer());
    setenv("INGOT_CUDA_LIBRARY_PATH", folders.c_str(), 1);
  }
};

[[maybe_unused]] const testing::Environment* const spying = testing::AddGlobalTestEnvironment(new Spying);

}  // namespace

Hardware hardware() {
  if (example::device() == Device::cpu()) return Hardware::cpu;
  char name[256] = {};
  call_driver("cuDeviceGetName", +name, int{sizeof(name)}, example::device().ordinal);
  return name == std::string_view("Fake GPU") ? Hardware::fake_gpu : Hardware::gpu;
}

int64_t gpu_bytes_in_use() {
  if (hardware() == Hardware::cpu) return 0;
  return reinterpret_cast<decltype(&spy_bytes_in_use)>(in_spy("spy_bytes_in_use"))();
}

bool fail_gpu_allocation(int64_t delay) {
  return reinterpret_cast<decltype(&spy_fail_allocation)>(in_spy("spy_fail_allocation"))(delay);
}

}  // namespace ingot::test
