#pragma once

#include <ingot/export.h>

namespace ingot {

/// Of the library that is running, as "MAJOR.MINOR.PATCH".
INGOT_API const char* version() noexcept;

}  // namespace ingot
