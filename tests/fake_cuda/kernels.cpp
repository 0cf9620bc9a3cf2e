// Modules, launches and tensor maps.

#include <cstring>
#include <fstream>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "cuda_shim/grid.h"
#include "cuda_shim/host_module.h"
#include "fake_cuda/state.h"

using namespace ingot::fake_cuda;
using ingot::test::GridLaunch;

namespace {

// For each source, the entries that were asked for. They stay compiled, since tests load the same ones again.
using Sources = std::map<std::string, std::map<std::string, const shim::Entry*>>;

Sources& sources() {
  static auto* const instance = new Sources;
  return *instance;
}

struct Module;

struct Function {
  const Module* module = nullptr;
  const shim::Entry** entry = nullptr;  // Null for a real cubin.
  int most_shared_bytes = 48 << 10;
};

struct Module : Resource {
  Sources::value_type* source = nullptr;  // Null for a real cubin.
  std::map<std::string, Function> functions;
};

Function& find_function(CUfunction handle) {
  auto& function = *reinterpret_cast<Function*>(handle);
  require(find<Module>(function.module).context == current_context(), "a kernel of another context");
  return function;
}

// Compiles all pending kernels together, but one with 64-bit indices only when it is launched.
const shim::Entry& compiled(const Function& function) {
  if (*function.entry != nullptr) return **function.entry;
  std::vector<ingot::test::HostSource> batch;
  std::vector<std::vector<const shim::Entry**>> slots;
  for (auto& [text, entries] : sources()) {
    ingot::test::HostSource source = {text};
    std::vector<const shim::Entry**> waiting;
    for (auto& [name, entry] : entries) {
      if (entry != nullptr || (name.ends_with("_wide") && &entry != function.entry)) continue;
      source.entries.push_back(name);
      waiting.push_back(&entry);
    }
    if (waiting.empty()) continue;
    batch.push_back(std::move(source));
    slots.push_back(std::move(waiting));
  }
  const ingot::test::HostModule module(batch);
  for (size_t source = 0; source < slots.size(); ++source) {
    for (size_t entry = 0; entry < slots[source].size(); ++entry) *slots[source][entry] = &module.entry(source, entry);
  }
  return **function.entry;
}

void blaming_the_kernel(const std::function<void()>& work) {
  try {
    work();
  } catch (const ingot::Error& error) {
    require(false, error.what(), CUDA_ERROR_LAUNCH_FAILED);
  }
}

GridLaunch read_config(const CUlaunchConfig& config, const Function& function) {
  GridLaunch launch = {.blocks = {config.gridDimX, config.gridDimY, config.gridDimZ},
                       .threads = static_cast<int>(config.blockDimX),
                       .shared_bytes = config.sharedMemBytes};
  require(config.gridDimX > 0 && config.gridDimY > 0 && config.gridDimZ > 0, "an empty grid");
  require(config.blockDimY == 1 && config.blockDimZ == 1, "a block of several axes, which the shim lacks");
  require(launch.shared_bytes <= function.most_shared_bytes, "more shared memory than the kernel was granted");
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    require(setting("FAKE_CUDA_ARCHITECTURE", 90) >= 90, "a launch attribute that needs sm_90");
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) launch.cluster = attribute.value.clusterDim.x;
  }
  return launch;
}

// Room for the largest kind of argument, and zero beyond a smaller one.
using ArgumentCopy = CUtensorMap;

void run_kernel(const Function& function, GridLaunch launch, std::vector<ArgumentCopy> copies) {
  require(function.module->is_live, "a kernel runs after its module was unloaded");
  if (const std::string log = ingot::environment("FAKE_CUDA_KERNEL_LOG"); !log.empty()) {
    std::ofstream(log, std::ios::app) << '(';
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    std::ofstream(log, std::ios::app) << ')';
  }
  ++state().kernels_run;
  state().clock_ms += 0.002;
  std::vector<void*> arguments;
  for (ArgumentCopy& copy : copies) {
    const Allocation* allocation = allocation_at(copy.opaque[0]);
    require(allocation == nullptr || allocation->is_live, "a kernel runs after its memory was freed");
    arguments.push_back(&copy);
  }
  launch.arguments = arguments.data();
  if (function.entry != nullptr) blaming_the_kernel([&] { ingot::test::run_grid(**function.entry, launch); });
}

shim::TensorMap describe_tensor(CUtensorMapDataType type, unsigned rank, void* address, const cuuint64_t* shape,
                                const cuuint64_t* byte_strides, const cuuint32_t* steps, CUtensorMapSwizzle swizzle,
                                unsigned line_elements) {
  require(rank >= 1 && rank <= 5 && reinterpret_cast<uintptr_t>(address) % 16 == 0, "a tensor map's rank or address");
  shim::TensorMap map = {.address = static_cast<const char*>(address), .byte_strides = {2}};
  map.rank = rank;
  map.counts_floats = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (map.counts_floats) line_elements *= 2;
  map.swizzle_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
  require(line_elements % 8 == 0 && (map.swizzle_bytes == 0 || 2 * line_elements <= map.swizzle_bytes),
          "a tensor map's lines do not suit its swizzle");
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(shape[axis] > 0 && shape[axis] <= UINT32_MAX && steps[axis] >= 1 && steps[axis] <= 8,
            "a tensor map's shape");
    require(axis == 0 || (byte_strides[axis - 1] % 16 == 0 && byte_strides[axis - 1] >> 40 == 0),
            "a tensor map's strides");
    map.shape[axis] = shape[axis] * (axis == 0 && map.counts_floats ? 2 : 1);
    map.steps[axis] = steps[axis];
    if (axis > 0) map.byte_strides[axis] = static_cast<int64_t>(byte_strides[axis - 1]);
  }
  return map;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return call(__func__, allocates, [&] {
    const std::string_view text = static_cast<const char*>(image);
    require(text.starts_with(source_marker) || text.starts_with("\177ELF"), "not a cubin", CUDA_ERROR_INVALID_IMAGE);
    auto& module = create<Module>("module");
    if (text.starts_with(source_marker)) module.source = &*sources().try_emplace(std::string(text)).first;
    *handle = reinterpret_cast<CUmodule>(&module);
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, always_acts, [&] { find<Module>(module).is_live = false; });
}

CUresult cuModuleGetFunction(CUfunction* result, CUmodule handle, const char* name) {
  return call(__func__, 0, [&] {
    auto& module = find<Module>(handle);
    Function& function = module.functions[name];
    function.module = &module;
    if (module.source != nullptr) {
      require(module.source->first.find(name + std::string("(")) != std::string::npos, "no such kernel",
              CUDA_ERROR_NOT_FOUND);
      function.entry = &module.source->second[name];
    }
    *result = reinterpret_cast<CUfunction>(&function);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call(__func__, 0, [&] {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) find_function(function).most_shared_bytes = value;
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments, void** /*extra*/) {
  return call(__func__, 0, [&] {
    const Function& function = find_function(handle);
    std::vector<ArgumentCopy> copies;
    if (function.entry != nullptr) {
      blaming_the_kernel([&] {
        for (const int* bytes = compiled(function).parameter_bytes; *bytes != 0; ++bytes) {
          std::memcpy(&copies.emplace_back(), *arguments++, *bytes);
        }
      });
    }
    const GridLaunch launch = read_config(*config, function);
    submit(find_stream(config->hStream), {[&function, launch, copies] { run_kernel(function, launch, copies); }, true});
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* shape, const cuuint64_t* byte_strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill /*fill*/) {
  return call(__func__, 0, [&] {
    shim::TensorMap map = describe_tensor(type, rank, address, shape, byte_strides, steps, swizzle, box[0]);
    for (unsigned axis = 0; axis < rank; ++axis) {
      require(box[axis] >= 1 && box[axis] <= 256, "a tensor map's box");
      map.box[axis] = box[axis] * (axis == 0 && map.counts_floats ? 2 : 1);
    }
    std::memcpy(result, &map, sizeof(map));
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* shape, const cuuint64_t* byte_strides, const int* lower_corner,
                                 const int* upper_corner, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                 CUtensorMapFloatOOBfill /*fill*/) {
  return call(__func__, 0, [&] {
    shim::TensorMap map = describe_tensor(type, rank, address, shape, byte_strides, steps, swizzle, channels);
    require(rank >= 3 && channels <= 256 && pixels <= 1024, "an im2col map's rank or box");
    map.is_im2col = true;
    map.box[0] = channels * (map.counts_floats ? 2 : 1);
    map.box[1] = pixels;
    const int reach = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
    for (unsigned axis = 0; axis + 2 < rank; ++axis) {
      for (const int corner : {lower_corner[axis], upper_corner[axis]}) {
        require(corner >= -reach && corner < reach, "an im2col map's corner");
      }
      map.lower_corner[axis] = static_cast<short>(lower_corner[axis]);
      map.upper_corner[axis] = static_cast<short>(upper_corner[axis]);
    }
    std::memcpy(result, &map, sizeof(map));
  });
}
