// An NVTX injection library, which prints each range to stderr as a profiler would record it.

#include <cstddef>
#include <cstdint>
#include <cstdio>

namespace {

using Function = void (*)();

struct Callbacks {
  size_t size;
  int (*get_functions)(int part, Function*** table, unsigned* size);
};

constexpr uint32_t callbacks_export = 1;
constexpr int core_part = 1;
constexpr unsigned push_slot = 9;
constexpr unsigned pop_slot = 11;

int push(const char* name) {
  return std::fprintf(stderr, "nvtx push %s\n", name);
}

int pop() {
  return std::fputs("nvtx pop\n", stderr);
}

}  // namespace

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

static_assert(callbacks_export == NVTX_ETID_CALLBACKS && core_part == NVTX_CB_MODULE_CORE);
static_assert(push_slot == NVTX_CBID_CORE_RangePushA && pop_slot == NVTX_CBID_CORE_RangePop);
static_assert(sizeof(Callbacks) == sizeof(NvtxExportTableCallbacks) &&
              offsetof(Callbacks, get_functions) == offsetof(NvtxExportTableCallbacks, GetModuleFunctionTable));
#endif

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(const void* (*find_export)(uint32_t)) {
  const auto* callbacks = static_cast<const Callbacks*>(find_export(callbacks_export));
  Function** table = nullptr;
  unsigned size = 0;
  if (callbacks->size < sizeof(Callbacks) || callbacks->get_functions(core_part, &table, &size) == 0) return 0;
  if (size <= pop_slot) return 0;
  *table[push_slot] = reinterpret_cast<Function>(push);
  *table[pop_slot] = reinterpret_cast<Function>(pop);
  return 1;
}
