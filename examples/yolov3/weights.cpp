#include "weights.h"

#include <algorithm>
#include <array>

namespace yolo {

Weights::Weights(const std::string& path) {
  if (path.empty()) return;
  file_.open(path, std::ios::binary);
  if (!file_) throw std::runtime_error("cannot open " + path);
  std::array<int32_t, 3> version = {};
  read(version.data(), sizeof(version));
  const bool has_wide_image_count = version[0] > 0 || version[1] >= 2;
  file_.ignore(has_wide_image_count ? 8 : 4);
}

ingot::Tensor Weights::next(const ingot::Shape& shape, float middle, float spread) {
  ingot::Tensor tensor(ingot::DataType::float32, shape);
  if (file_.is_open()) {
    read(tensor.raw_data(), tensor.byte_count());
  } else {
    std::uniform_real_distribution<float> uniform(middle - spread, middle + spread);
    std::generate_n(tensor.data<float>(), tensor.element_count(), [&] { return uniform(random_); });
  }
  return tensor;
}

void Weights::expect_end() {
  if (file_.is_open() && file_.peek() != EOF) throw std::runtime_error("the file has more weights than the network");
}

void Weights::read(void* to, size_t bytes) {
  if (file_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) return;
  throw std::runtime_error("the file has fewer weights than the network");
}

}  // namespace yolo
