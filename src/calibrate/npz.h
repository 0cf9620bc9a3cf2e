#pragma once

#include <ingot/tensor.h>

#include <string_view>

namespace ingot::calibration {

bool is_npz(std::string_view bytes);
/// The arrays of what numpy.savez or numpy.savez_compressed wrote, in order, with their names.
std::vector<std::pair<std::string, Tensor>> read_npz(std::string_view bytes);

}  // namespace ingot::calibration
