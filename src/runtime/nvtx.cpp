#include "runtime/nvtx.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "plan/text.h"
#include "runtime/tunings.h"

// NVTX's injection protocol needs no headers: we give the profiler a table of empty slots for each module of the
// interface, and it fills in its functions.

namespace ingot::nvtx {
namespace {

using Function = void (*)();

constexpr int core_part = 1;
constexpr int part_count = 7;
constexpr int push_slot = 9;
constexpr int pop_slot = 11;
/// For each part, the highest slot that NVTX 3 defines.
constexpr std::array<unsigned, part_count> last_slots = {0, 15, 8, 14, 6, 15, 6};
constexpr int most_slots = 17;

struct Part {
  std::array<Function, most_slots> slots = {};
  std::array<Function*, most_slots> table = {};  // It starts and ends with a null.
};

constinit std::array<Part, part_count> parts = {};

int hand_out_part(int number, Function*** table, unsigned* last_slot) {
  if (number < core_part || number >= part_count) return 0;
  Part& part = parts[number];
  for (unsigned slot = 1; slot <= last_slots[number]; ++slot) part.table[slot] = &part.slots[slot];
  if (table != nullptr) *table = part.table.data();
  if (last_slot != nullptr) *last_slot = last_slots[number] + 1;
  return 1;
}

struct Callbacks {
  size_t size = sizeof(Callbacks);
  decltype(&hand_out_part) get_part = hand_out_part;
};

struct Version {
  size_t size = sizeof(Version);
  uint32_t ours = 3;
  uint32_t reserved = 0;
  void (*tell_theirs)(uint32_t) = [](uint32_t) {};
};

const void* find_export(uint32_t number) {
  static const Callbacks callbacks;
  static const Version version;
  if (number == 1) return &callbacks;
  return number == 3 ? &version : nullptr;
}

bool attach_profiler() {
  const char* path = secure_getenv("NVTX_INJECTION64_PATH");
  void* library = path == nullptr || *path == '\0' ? nullptr : dlopen(path, RTLD_LAZY | RTLD_NODELETE);
  void* entry = library == nullptr ? nullptr : dlsym(library, "InitializeInjectionNvtx2");
  return entry != nullptr && reinterpret_cast<int (*)(decltype(&find_export))>(entry)(find_export) != 0;
}

bool has_profiler() {
  static const bool is_present = attach_profiler();
  return is_present;
}

/// Null if no profiler is attached.
template <typename Signature>
Signature* function_in(int slot) {
  return has_profiler() ? reinterpret_cast<Signature*>(parts[core_part].slots[slot]) : nullptr;
}

}  // namespace

bool wants_launches() {
  static const bool is_wanted = has_profiler() && to_lower(environment("INGOT_NVTX")) == "launches";
  return is_wanted;
}

StepRange::StepRange(const Step& step, int number, const StepOptions& options, const Sizes& sizes) {
  auto* push = function_in<int(const char*)>(push_slot);
  if (push == nullptr) return;
  const std::string nodes = join(step.origin.nodes(), ", ");
  const std::string& tactic = tactic_at(step, options, sizes).name;
  push(fmt::format("{} [step {}, {}]", nodes.empty() ? kind_of(step) : nodes, number, tactic).c_str());
}

StepRange::~StepRange() {
  if (auto* pop = function_in<int()>(pop_slot)) pop();
}

}  // namespace ingot::nvtx
