#include "c_api/handles.h"

static_assert(static_cast<int>(ingot::Code::plugin) + 1 == INGOT_ERROR_PLUGIN);

namespace ingot::c {
namespace {

/// Made ahead, for when no other can be. It is never freed.
IngotError* const out_of_memory = new IngotError{Error(Code::out_of_memory, "the host is out of memory")};

}  // namespace

IngotError* current_c_error() noexcept {
  try {
    return new IngotError{current_error()};
  } catch (...) {
    return out_of_memory;
  }
}

}  // namespace ingot::c

const char* ingot_version() {
  return ingot::version();
}

int32_t ingot_error_code(const IngotError* error) {
  return error != nullptr ? static_cast<int32_t>(error->error.code()) + 1 : 0;
}

const char* ingot_error_message(const IngotError* error) {
  return error != nullptr ? error->error.what() : "";
}

void ingot_error_free(IngotError* error) {
  if (error != ingot::c::out_of_memory) delete error;
}
