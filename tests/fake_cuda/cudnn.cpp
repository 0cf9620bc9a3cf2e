// A cuDNN that a host might bring, and that lacks what Ingot needs.

#include <ingot/export.h>

#include <cstddef>

extern "C" INGOT_API size_t cudnnGetVersion() {  // NOLINT(readability-identifier-naming)
  return 90000;
}
