#include "backends/cuda/driver/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/cuda/driver/emulation.h"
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
  X(nvrtcGetPTXSize)             \
  X(nvrtcGetPTX)                 \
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

  /// Gives a cubin for an "sm_" target and PTX for a "compute_" one; nothing if NVRTC does not know the target.
  std::optional<Bytes> compile(const std::string& target) {
    const std::string flag = "--gpu-architecture=" + target;
    const char* options[] = {flag.c_str(), "--std=c++17", "--device-as-default-execution-space"};
    const nvrtcResult result = nvrtc().nvrtcCompileProgram(program_, std::size(options), options);
    if (result == NVRTC_ERROR_INVALID_OPTION) return std::nullopt;
    expect_success(result);
    const bool is_ptx = target.starts_with("compute_");
    size_t size = 0;
    expect_success((is_ptx ? nvrtc().nvrtcGetPTXSize : nvrtc().nvrtcGetCUBINSize)(program_, &size));
    auto code = allocate_host(size);
    expect_success((is_ptx ? nvrtc().nvrtcGetPTX : nvrtc().nvrtcGetCUBIN)(program_, static_cast<char*>(code.get())));
    return Bytes(std::move(code), size);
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

Bytes compile_for(const std::string& source, int architecture, bool needs_ptx) {
  std::optional<Bytes> code;
  if (!needs_ptx)
    code = NvrtcProgram(source).compile(fmt::format("sm_{}{}", architecture, architecture == 90 ? "a" : ""));
  // The driver compiles PTX for any later GPU, and every NVRTC from 12.0 on knows compute_90.
  if (!code) code = NvrtcProgram(source).compile(fmt::format("compute_{}", std::min(architecture, 90)));
  if (!code) {
    fail(Code::device_unavailable, Remedy{"install the NVRTC that matches this GPU"}, "NVRTC {} does not know sm_{}",
         nvrtc().info.version, architecture);
  }
  return *code;
}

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
  const bool needs_ptx = emulated_architecture().has_value();
  return recent->find_or(fmt::format("{} {} {}", digest(source), architecture, needs_ptx),
                         [&] { return compile_for(source, architecture, needs_ptx); });
}

}  // namespace ingot::cuda
