#pragma once

#include <ingot/tensor.h>

#include <fstream>
#include <random>

namespace yolo {

/// The tensors of a Darknet .weights file, in order; with no file, random ones.
class Weights {
 public:
  explicit Weights(const std::string& path);

  /// A random tensor is uniform within `spread` of `middle`.
  ingot::Tensor next(const ingot::Shape& shape, float middle, float spread);
  void expect_end();

 private:
  void read(void* to, size_t bytes);

  std::ifstream file_;
  std::mt19937 random_;
};

}  // namespace yolo
