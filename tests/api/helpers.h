#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "host/networks.h"
#include "support/tensors.h"

namespace ingot::test {

using example::quick_options;
using example::Tensors;

inline Engine build_quickly(const Network& network) {
  return build(network, quick_options());
}

/// Two rows for `example::dense_layer`, and what it makes of them.
inline Tensor dense_input() {
  return Tensor::from<float>({2, 2}, {1, 1, 0, 3});
}

inline Tensor dense_output() {
  return Tensor::from<float>({2, 3}, {5, 0, 9, 12, 5, 18});
}

inline testing::AssertionResult computes_dense_layer(const Engine& engine) {
  return close_to(engine.run({{"x", dense_input()}}).at("y"), dense_output());
}

/// `quick`, or `thorough` where INGOT_STRESS is set.
inline int rounds(int quick, int thorough) {
  return std::getenv("INGOT_STRESS") != nullptr ? thorough : quick;
}

/// A test with an empty folder, which is also its cache.
class InFolder : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    if (const char* cache = std::getenv("XDG_CACHE_HOME")) cache_before_ = cache;
    setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  }
  void TearDown() override {
    setenv("XDG_CACHE_HOME", cache_before_.c_str(), 1);
    std::filesystem::remove_all(folder);
  }

  std::string folder = testing::TempDir() + "ingot-XXXXXX";

 private:
  std::string cache_before_;
};

}  // namespace ingot::test
