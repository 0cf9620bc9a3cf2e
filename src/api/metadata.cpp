#include "api/internals.h"
#include "api/private_exports.h"
#include "engine/gate.h"

namespace ingot {

std::map<std::string, std::string> internal::model_metadata(const Engine& engine) {
  return translated([&] { return unpack_source(Internals::compiled(engine).image()).metadata; });
}

}  // namespace ingot
