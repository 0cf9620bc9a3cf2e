#pragma once

#include <gmock/gmock.h>
#include <ingot/ingot.h>

#include "fake_cuda/fake_cuda.h"
#include "support/tensors.h"

namespace ingot::test {

/// Each test must leave the fake driver with nothing allocated, no context current and no misuse noted.
class FakeGpu : public testing::Test {
 protected:
  static void SetUpTestSuite();
  void SetUp() override { fake_cuda::reset(); }
  void TearDown() override { expect_clean_driver(); }

  static void expect_clean_driver();
};

/// y = softmax(relu(x w + b)), from x [n, 8].
Network classifier();
/// What that computes, worked out directly.
Tensor classify(const Tensor& x);
Tensor classifier_input(int64_t rows, uint64_t seed = 1);

BuildOptions untimed_on(Device device);

/// The host application's side: it uses the driver directly, with the context current only while it does.
class HostContext {
 public:
  explicit HostContext(int ordinal = 0);
  HostContext(const HostContext&) = delete;
  HostContext& operator=(const HostContext&) = delete;
  ~HostContext();
};

std::shared_ptr<CUstream_st> host_stream();

class DeviceTensor {
 public:
  /// `skew` bytes past an aligned address.
  explicit DeviceTensor(const Tensor& value, int skew = 0);

  TensorView view() const { return view_; }
  /// Waits for that stream only.
  Tensor read(CUstream stream = nullptr) const;

 private:
  std::shared_ptr<void> memory_;
  TensorView view_;
};

}  // namespace ingot::test
