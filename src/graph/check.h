#pragma once

#include "expr/sizes.h"
#include "graph/graph.h"

namespace ingot {

/// The check's message, with the known sizes put into what it shows.
std::string message_of(const Check& check, const Sizes& sizes);

/// Throws `invalid_argument` at the check's origin if it fails. Returns false if a size in it has no value yet.
bool test_if_known(const Check& check, const Sizes& sizes);

}  // namespace ingot
