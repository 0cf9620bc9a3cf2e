#include "leftovers.h"

namespace {

example::Leftovers leftovers;

}  // namespace

/// Returns an element of a result.
extern "C" INGOT_API float use_ingot(bool is_closed_at_exit) {
  return *leftovers.fill(is_closed_at_exit).data<float>();
}
