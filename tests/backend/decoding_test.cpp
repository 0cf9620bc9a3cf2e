#include "backend/device_test.h"
#include "support/decoding_samples.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

class Decoding : public DeviceTest {
 protected:
  void expect_samples_match(const std::vector<DecodingSample>& samples) {
    for (const DecodingSample& sample : samples) {
      SCOPED_TRACE(sample.label);
      expect_matches(sample.graph, sample.runs, [&](const Tensors& got, const Tensors& want) {
        for (size_t output = 0; output < want.size(); ++output) {
          if (auto result = close_to(got[output], want[output], sample.tolerance); !result) return result;
        }
        return testing::AssertionSuccess();
      });
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Decoding, testing::Values(Device::Kind::cpu, Device::Kind::cuda), device_name);

TEST_P(Decoding, LinearLayersTakeAnyNumberOfRows) {
  expect_samples_match(linear_samples(GetParam() == Device::Kind::cuda));
}

TEST_P(Decoding, AttentionAppendsToItsCacheAtLengthsThatAreData) {
  expect_samples_match(cached_attention_samples());
}

}  // namespace
}  // namespace ingot::test
