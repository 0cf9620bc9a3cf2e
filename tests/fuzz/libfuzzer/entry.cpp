#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/io/file.h"
#include "base/text.h"
#include "targets/targets.h"

namespace {

const ingot::test::FuzzTarget& chosen_target() {
  const auto targets = ingot::test::fuzz_targets();
  const auto found =
      std::ranges::find(targets, ingot::environment("INGOT_FUZZ_TARGET"), &ingot::test::FuzzTarget::name);
  if (found == targets.end()) ingot::fail(ingot::Code::invalid_argument, "INGOT_FUZZ_TARGET names no target");
  return *found;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::string corpus = ingot::environment("INGOT_FUZZ_CORPUS");
  if (corpus.empty()) return 0;
  for (const std::string& seed : chosen_target().seeds()) ingot::write_file(corpus + "/" + ingot::digest(seed), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ingot::test::FuzzTarget& target = chosen_target();
  target.read({reinterpret_cast<const char*>(data), size});
  return 0;
}
