#include "models/models.h"

#include <algorithm>

#include "base/text.h"
#include "compile/optimize.h"
#include "lower/lower.h"
#include "plan/text.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"
#include "support/run_program.h"

namespace ingot::test {
namespace {

class Models : public testing::TestWithParam<passes::Options> {
 protected:
  static bool is_cuda() { return GetParam().device == Device::Kind::cuda; }

  /// Compiles a model, and expects the oracle's results and these numbers of steps.
  static void expect_steps(Graph graph, int heavy, int kernels) {
    const std::vector<Tensor> inputs = random_inputs(graph, 1);
    const std::vector<Tensor> want = reference::evaluate(graph, inputs);
    const Program program = lower(passes::optimize(std::move(graph), GetParam()), GetParam().device);
    EXPECT_TRUE(outputs_agree(run_program(program, inputs), want, is_cuda() ? 1e-2 : 1e-5));

    const auto is_kernel = [](const Step& step) { return std::holds_alternative<kernel::Kernel>(step.work); };
    const auto kernel_count = std::ranges::count_if(program.steps, is_kernel);
    EXPECT_EQ(std::pair(std::ssize(program.steps) - kernel_count, kernel_count),
              (std::pair<ssize_t, ssize_t>(heavy, kernels)))
        << join(program.steps, "\n", describe);
  }
};

TEST_P(Models, ResNetHasKernelsOnlyForItsInputAndItsPools) {
  expect_steps(small_resnet(), 8 + 1, 3);
}

TEST_P(Models, YoloHasKernelsOnlyForItsInputItsOutputsAndUpsampling) {
  expect_steps(small_yolo(), 8, 4);
}

// A transformer block is four MatMuls, an Attention and two layer norms.

TEST_P(Models, SwinMovesItsWindowsWithinItsLayerNorms) {
  // Beside the blocks: the patches, their merging, the last norm and the pool; and three MatMuls.
  expect_steps(small_swin(), 4 * 5 + 3, 4 * 2 + 4);
}

TEST_P(Models, VitTakesSevenStepsABlock) {
  expect_steps(small_vit(3), 3 * 5 + 2, 3 * 2 + 2);
}

TEST_P(Models, BertTakesSevenStepsABlock) {
  // In 16 bits, a kernel also casts the class token for the pooler.
  expect_steps(small_bert(3), 3 * 5 + 1, 3 * 2 + 2 + (is_cuda() ? 1 : 0));
}

INSTANTIATE_TEST_SUITE_P(On, Models,
                         testing::Values(passes::Options{Device::Kind::cpu, Precision::fp32},
                                         passes::Options{Device::Kind::cuda, Precision::fp16}),
                         [](const auto& info) { return info.index == 0 ? "cpu_fp32" : "cuda_fp16"; });

}  // namespace
}  // namespace ingot::test
