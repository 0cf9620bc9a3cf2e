#pragma once

#include <gtest/gtest.h>

#include "backend/device_program.h"

// One suite for every back end. A test's name ends in its device, so `--gtest_filter=*/cuda` picks one, and
// GTEST_TOTAL_SHARDS with GTEST_SHARD_INDEX spreads the tests over processes.

namespace ingot::test {

using Tensors = std::vector<Tensor>;
/// Values for a graph's sizes, in the order in which its inputs name them.
using SizeValues = std::vector<int64_t>;
using Comparison = std::function<testing::AssertionResult(const Tensors& got, const Tensors& want)>;

class DeviceTest : public testing::TestWithParam<Device::Kind> {
 protected:
  /// Skips the test where there is no GPU.
  void SetUp() override;

  DeviceHandle& device() { return *device_; }

  /// Expects every tactic to agree with the oracle, for each set of inputs. The first is the typical one.
  void expect_matches(const Graph& graph, const std::vector<Tensors>& input_sets, const Comparison& compare);
  /// On the same inputs, to the precision of each output's type.
  void expect_matches(const std::string& text, const Tensors& inputs);
  /// On random inputs at each of those sizes.
  void expect_matches(const std::string& text, const std::vector<SizeValues>& sizes = {{}});
  /// With each "TYPE" in the text replaced by each of `types` in turn.
  void expect_matches_in(const std::vector<DataType>& types, const std::string& text,
                         const std::vector<SizeValues>& sizes = {{}});
  /// Expects every tactic to report a subscript out of range, and to stay within its buffers.
  void expect_fault(const std::string& text, const Tensors& inputs);

  /// An odd number, so that shares are uneven.
  int threads_ = 3;

 private:
  std::shared_ptr<DeviceHandle> device_;
};

std::vector<DataType> all_types();
/// float32 and the 16-bit floats.
std::vector<DataType> gemm_types();
Tensor tensor_of(DataType type, const Shape& shape, const std::vector<Scalar>& values);

std::string device_name(const testing::TestParamInfo<Device::Kind>& info);

}  // namespace ingot::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define INGOT_DEVICE_SUITE(Name)     \
  class Name : public DeviceTest {}; \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name)
// NOLINTEND(bugprone-macro-parentheses)
