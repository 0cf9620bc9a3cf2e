#pragma once

#include <gmock/gmock.h>

#include "plan/text.h"

namespace ingot::test {

/// Lowers a graph in the text form, and expects the program to give the oracle's results.
Program lowered(std::string_view text, Device::Kind device = Device::Kind::cpu);

/// "matmul, row kernel".
std::string kinds_of(const Program& program);
/// The text form of the steps, without the list of buffers.
std::string steps_of(const Program& program);

}  // namespace ingot::test
