#include "backends/cuda/driver/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <map>
#include <mutex>
#include <vector>

#include "backends/cuda/driver/release.h"
#include "backends/cuda/generate/embedded.h"
#include "base/error.h"
#include "base/hash.h"

namespace ingot::cuda {
namespace {

#define INGOT_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)                \
  X(nvrtcGetErrorString)         \
  X(nvrtcCreateProgram)          \
  X(nvrtcDestroyProgram)         \
  X(nvrtcCompileProgram)         \
  X(nvrtcGetProgramLogSize)      \
  X(nvrtcGetProgramLog)          \
  X(nvrtcGetCUBINSize)           \
  X(nvrtcGetCUBIN)

struct Nvrtc {
  INGOT_NVRTC_FUNCTIONS(INGOT_DECLARE_FUNCTION)
  LibraryInfo info;
};

Nvrtc open_nvrtc() {
  const SharedLibrary library(fmt::format("libnvrtc.so.{}", library_release()), library_remedy());
  Nvrtc table;
  INGOT_NVRTC_FUNCTIONS(INGOT_BIND_FUNCTION)
  int major = 0;
  int minor = 0;
  table.nvrtcVersion(&major, &minor);
  table.info = {fmt::format("{}.{}", major, minor), library.path()};
  // NVRTC opens its other half by bare name, which fails outside the loader's folders unless it is open already.
  const std::string folder = library.path().substr(0, library.path().rfind('/'));
  dlopen(fmt::format("{}/libnvrtc-builtins.so.{}", folder, table.info.version).c_str(), RTLD_NOW | RTLD_NODELETE);
  return table;
}

const Nvrtc& nvrtc() {
  static const Nvrtc* const table = new Nvrtc(open_nvrtc());
  return *table;
}

class NvrtcProgram {
 public:
  explicit NvrtcProgram(const std::string& source) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const EmbeddedHeader& header : embedded_headers()) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    expect_success(nvrtc().nvrtcCreateProgram(&program_, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                              texts.data(), names.data()));
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { nvrtc().nvrtcDestroyProgram(&program_); }

  Bytes compile(int architecture) {
    const std::string target = fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
    const char* options[] = {target.c_str(), "--std=c++17", "--device-as-default-execution-space"};
    const nvrtcResult result = nvrtc().nvrtcCompileProgram(program_, std::size(options), options);
    if (result == NVRTC_ERROR_INVALID_OPTION) {
      fail(Code::device_unavailable, Remedy{"install the NVRTC that matches this GPU"}, "NVRTC {} does not know sm_{}",
           nvrtc().info.version, architecture);
    }
    expect_success(result);
    size_t size = 0;
    expect_success(nvrtc().nvrtcGetCUBINSize(program_, &size));
    auto cubin = allocate_host(size);
    expect_success(nvrtc().nvrtcGetCUBIN(program_, static_cast<char*>(cubin.get())));
    return {std::move(cubin), size};
  }

 private:
  void expect_success(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    size_t size = 0;
    if (program_ != nullptr) nvrtc().nvrtcGetProgramLogSize(program_, &size);
    std::string log(size, '\0');
    if (size > 0) nvrtc().nvrtcGetProgramLog(program_, log.data());
    fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? Code::out_of_memory : Code::internal, "NVRTC failed with {}: {:.4000}",
         nvrtc().nvrtcGetErrorString(result), log.c_str());
  }

  nvrtcProgram program_ = nullptr;
};

/// Many tactics share an epilogue, and many steps a kernel.
class RecentCubins {
 public:
  template <typename Compile>
  Bytes find_or(const std::string& key, Compile compile) {
    const std::shared_ptr<Entry> entry = entry_for(key);
    const std::lock_guard lock(entry->mutex);
    if (entry->cubin.empty()) entry->cubin = compile();
    return entry->cubin;
  }

 private:
  struct Entry {
    std::mutex mutex;  // Held while compiling, so that threads with the same source wait for one result.
    Bytes cubin;
  };

  std::shared_ptr<Entry> entry_for(const std::string& key) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= capacity && !entries_.contains(key)) entries_.clear();
    std::shared_ptr<Entry>& entry = entries_[key];
    if (!entry) entry = std::make_shared<Entry>();
    return entry;
  }

  static constexpr size_t capacity = 512;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace

const LibraryInfo& nvrtc_info() {
  return nvrtc().info;
}

Bytes compile_cubin(const std::string& source, int architecture) {
  static auto* const recent = new RecentCubins;
  return recent->find_or(digest(source) + std::to_string(architecture),
                         [&] { return NvrtcProgram(source).compile(architecture); });
}

}  // namespace ingot::cuda
