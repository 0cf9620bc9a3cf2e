#include <gmock/gmock.h>

#include "backends/cuda/libraries/library.h"
#include "graph/text/text.h"
#include "lower/lower.h"

namespace ingot::test {
namespace {

bool cudnn_takes(std::string_view attributes) {
  const std::string text = fmt::format(
      "x = input f32[1, h, v, 16]; w = constant f32[16, 3, 3, 16] random(1); y = conv(x, w) {}; output y", attributes);
  return cuda::cudnn_library.default_tactic(lower(parse_graph(text), Device::Kind::cuda).steps.at(0)).has_value();
}

TEST(LibraryTactics, CudnnGetsNoConvolutionThatMayMakeAResultFromAnEmptyImage) {
  EXPECT_TRUE(cudnn_takes("pads_begin=[1, 1] pads_end=[1, 1]"));
  EXPECT_TRUE(cudnn_takes("pads_begin=[1, 1] pads_end=[1, 1] strides=[2, 2]"));
  EXPECT_FALSE(cudnn_takes("pads_begin=[1, 2] pads_end=[1, 2]"));
}

}  // namespace
}  // namespace ingot::test
