#include "base/random_tensor.h"

#include <random>

#include "base/data_type.h"
#include "base/scalar.h"

namespace ingot {

Tensor random_tensor(DataType type, const Shape& shape, uint64_t seed) {
  Tensor tensor(type, shape);
  std::mt19937_64 random(seed);
  for (int64_t i = 0, count = tensor.element_count(); i < count; ++i) {
    const uint64_t draw = random() >> 40;
    const Scalar integer = draw % (type == DataType::boolean ? 2 : 8);
    set_element(tensor, i, is_float(type) ? Scalar(static_cast<double>(draw) * 0x1p-23 - 1) : integer);
  }
  return tensor;
}

}  // namespace ingot
