#include <ingot/version.h>

const char* ingot::version() noexcept {
  return INGOT_VERSION;
}
