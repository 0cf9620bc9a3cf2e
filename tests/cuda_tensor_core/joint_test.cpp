#include "plan/joint.h"

#include <gmock/gmock.h>

#include "backends/cuda/tensor_core/tensor_core.h"
#include "cuda_shim/shim.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "steps.h"
#include "support/quantized.h"
#include "support/run_program.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

using enum DataType;

constexpr Epilogue linear = {true};
constexpr Epilogue relu = {true, {Activation::Kind::relu}};
constexpr Epilogue relu_of_sum = {true, {Activation::Kind::relu}, Epilogue::Residual::before_activation};

/// So few multiprocessors that a block gets several tiles of a small problem.
Target small_hopper() {
  Target target = cuda_target();
  target.multiprocessors = 2;
  return target;
}

/// Steps of which each reads the result of the one before.
class Chain {
 public:
  explicit Chain(const SampleStep& first) : sizes_(first.sizes) { append(first); }

  Chain& then(const SampleStep& part, int input = 0) {
    const int last_result = program_.steps.back().outputs[0].buffer;
    append(part);
    program_.steps.back().inputs[input < 0 ? part.step.inputs.size() - 1 : input].buffer = last_result;
    return *this;
  }
  Chain& as_residual_of(const SampleStep& part) { return then(part, -1); }
  /// Something else reads the last result too.
  Chain& kept() {
    program_.outputs.push_back(program_.steps.back().outputs[0].buffer);
    program_.buffers[program_.outputs.back()].role = Buffer::Role::output;
    return *this;
  }

  Step joint() const {
    std::vector<int> reads(program_.buffers.size());
    for (const Step& step : program_.steps) {
      for (const View& view : step.inputs) ++reads[view.buffer];
    }
    return as_joint(program_, 0, program_.steps.size(), reads).value();
  }

  std::vector<std::string> tactics() const { return cuda::joint_kernels.tactics(joint(), {sizes_}, small_hopper()); }

  cuda::Recipe recipe(const std::string& tactic) const {
    Step step = joint();
    step.tactic.name = tactic;
    return cuda::joint_kernels.recipe(step, {sizes_}, small_hopper());
  }

  void expect_to_match_reference(const HostRecipes& host, size_t recipe) const {
    Program fixed = program_;
    for (Step& step : fixed.steps) fix_sizes(step);
    const std::vector<Tensor> wanted = run_program(fixed, {});
    std::vector<Tensor> got;
    for (const Buffer& buffer : program_.buffers) {
      const Tensor& tensor = buffer.constant;
      got.push_back(Bytes::copy_of(Bytes::of(tensor).text()).to_tensor(tensor.type(), tensor.shape()));
    }
    EXPECT_EQ(host.run(recipe, joint(), sizes_, got), 0);
    for (size_t i = 0; i < wanted.size(); ++i)
      EXPECT_TRUE(within_a_step(got[program_.outputs[i]], wanted[i], 2e-3)) << i;
  }

 private:
  void append(const SampleStep& part) {
    const auto first = static_cast<int>(program_.buffers.size());
    for (const Tensor& tensor : part.buffers) {
      program_.buffers.push_back({Buffer::Role::constant, {tensor.type(), to_dims(tensor.shape())}, "", tensor});
    }
    Step& step = program_.steps.emplace_back(part.step);
    for (View& view : step.inputs) view.buffer += first;
    program_.buffers[step.outputs[0].buffer += first].role = Buffer::Role::temporary;
  }

  void fix_sizes(Step& step) const {
    for (auto* views : {&step.inputs, &step.outputs}) {
      for (View& view : *views) {
        view.shape = with_sizes(view.shape, sizes_);
        view.strides = with_sizes(view.strides, sizes_);
      }
    }
  }

  Program program_;
  Sizes sizes_;
};

void expect_match(const std::vector<std::pair<Chain, std::string>>& trials) {
  std::vector<cuda::Recipe> recipes;
  for (const auto& [chain, tactic] : trials) recipes.push_back(chain.recipe("ingot/" + tactic));
  const HostRecipes host(recipes);
  for (size_t i = 0; i < trials.size(); ++i) {
    SCOPED_TRACE(trials[i].second);
    trials[i].first.expect_to_match_reference(host, i);
  }
}

SampleStep pointwise_conv(const Dims& input, int64_t filters, const Epilogue& epilogue, int64_t stride = 1) {
  return sample(ConvSpec{.input = input, .filters = filters, .window = {1, 1}, .stride = stride, .epilogue = epilogue});
}

SampleStep in_int8(const SampleStep& layer) {
  return quantized(layer, int8, int8, int8);
}

/// Over all the pixels of `image`, which is [images, pixels, groups, channels of a group], or else over `axes`.
SampleStep group_norm(const Shape& image, std::string_view axes = "1, 3") {
  const std::string text =
      fmt::format("x = input float16[{}, {}, {}, {}]; y = normalize(x) axes=[{}] epsilon=0.00001; output y", image[0],
                  image[1], image[2], image[3], axes);
  SampleStep norm = {{lower(parse_graph(text), Device::Kind::cuda).steps.at(0).work}, {}};
  norm.add_input(float16, to_dims(image));
  norm.add_output(float16, to_dims(image));
  return norm;
}

TEST(Joints, GemmsOverTheSameRowsRunAsOneKernel) {
  const Expr rows = Expr::size(0, "rows");
  const Epilogue gelu = {true, {Activation::Kind::gelu}}, sum = {true, {}, Epilogue::Residual::before_activation};
  const Chain mlp =
      Chain(sample(MatMulSpec{.m = rows, .n = 136, .k = 40, .epilogue = gelu, .sizes = sizes_of({400})}))
          .then(sample(MatMulSpec{.m = rows, .n = 40, .k = 136, .epilogue = sum, .sizes = sizes_of({400})}))
          .kept();
  const Chain blocks = Chain(in_int8(pointwise_conv({2, 9, 8, 32}, 160, linear)))
                           .as_residual_of(in_int8(pointwise_conv({2, 18, 16, 144}, 160, relu_of_sum, 2)))
                           .kept()
                           .then(in_int8(pointwise_conv({2, 9, 8, 160}, 48, relu)))
                           .kept();
  EXPECT_TRUE(is_scratch(mlp.joint(), 0));
  EXPECT_FALSE(is_scratch(blocks.joint(), 1));
  expect_match({{mlp, "wgmma_chain_128x1"}, {blocks, "wgmma_chain_192x1"}, {mlp, "apart"}});
}

TEST(Joints, AConvolutionSumsItsResultsForTheNorm) {
  const SampleStep conv =
      sample(ConvSpec{.input = {3, 7, 20, 16}, .filters = 24, .window = {3, 3}, .epilogue = linear});
  const Chain groups = Chain(conv).then(group_norm({3, 140, 6, 4})).kept();
  const Chain instances = Chain(conv).kept().then(group_norm({3, 140, 24, 1})).kept();
  // The other direction would add the tiles in another order, and so round differently.
  const cuda::Recipe recipe = groups.recipe("ingot/wgmma_halo_8x8x32_statistics");
  for (const cuda::Argument& argument : recipe.calls[0].arguments) {
    EXPECT_FALSE(std::holds_alternative<cuda::Backwards>(argument));
  }
  expect_match({{groups, "wgmma_halo_8x8x32_statistics"}, {instances, "wgmma_halo_8x16x16_statistics"}});
}

TEST(Joints, OtherRunsOfStepsHaveNoKernel) {
  const auto only_apart = testing::ElementsAre("ingot/apart");
  const SampleStep conv = sample(ConvSpec{.input = {2, 12, 12, 16}, .filters = 16, .window = {3, 3}});
  const SampleStep wide = pointwise_conv({2, 12, 12, 16}, 16, linear);
  // Norms that mix images, that take a part of the pixels, and whose groups are not runs of channels.
  EXPECT_THAT(Chain(conv).then(group_norm({1, 288, 4, 4})).kept().tactics(), only_apart);
  EXPECT_THAT(Chain(conv).then(group_norm({4, 72, 4, 4})).kept().tactics(), only_apart);
  EXPECT_THAT(Chain(conv).then(group_norm({2, 144, 4, 4}, "1, 2")).kept().tactics(), only_apart);
  // Second layers that read other pixels, and a residual that others read too.
  EXPECT_THAT(Chain(wide).then(conv).kept().tactics(), only_apart);
  EXPECT_THAT(Chain(wide).then(pointwise_conv({2, 12, 12, 16}, 16, linear, 2)).kept().tactics(), only_apart);
  EXPECT_THAT(Chain(wide).kept().as_residual_of(pointwise_conv({2, 12, 12, 16}, 16, relu_of_sum)).kept().tactics(),
              only_apart);
  EXPECT_THAT(Chain(wide).then(wide).kept().tactics(), testing::SizeIs(testing::Gt(1)));
}

}  // namespace
}  // namespace ingot::test
