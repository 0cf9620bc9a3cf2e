#include <algorithm>
#include <cmath>

#include "passes/analysis.h"
#include "passes/optimized.h"
#include "passes/passes.h"
#include "precision/quantize/equalize.h"
#include "reference/evaluate.h"
#include "support/tensors.h"

// What calibration's knowledge of channels does. Every tensor here has 16 of them, and the range 64.

namespace ingot::test {
namespace {

constexpr float calibrated_range = 64;

/// Channel c may take a factor of 1 + c / 2, but for the limit of 8.
passes::ChannelStatistics ever_smaller_channels() {
  passes::ChannelStatistics channels = {std::vector<float>(16), std::vector<float>(16)};
  for (int channel = 0; channel < 16; ++channel) channels.bounds[channel] = calibrated_range / (1 + channel / 2.0F);
  return channels;
}

passes::Options calibrated_for(const Graph& graph, const passes::ChannelStatistics& channels) {
  passes::Options options = {Device::Kind::cpu, Precision::int8};
  passes::LayerSettings& known = options.layers;
  for (const Node& node : graph.nodes()) {
    for (const std::string& label : node.origin.nodes()) {
      known.input_ranges[label] = known.result_ranges[label] = calibrated_range;
      known.input_channels[label] = known.result_channels[label] = channels;
    }
  }
  return options;
}

/// `first` makes "a", `between` makes "b" of that, and a convolution reads "b".
std::string two_layers(const std::string& first, const std::string& between) {
  return R"(
    x = input float32[n, 4, 4, 16]
    w = constant float32[16, 1, 1, 16] random(1)
    thin = constant float32[16, 3, 3, 1] random(2)
    bias = constant float32[16] random(3)
    a = )" +
         first + "\n" + between + "\n y = conv(b, w)\n output y";
}

auto layers_to_quantize(const Graph& graph, const passes::Options& options) {
  passes::PrecisionLog unread;
  return passes::choose_quant_params(graph, options, unread);
}

/// Expects equalisation alone to keep the results. Gives a letter for each layer: "i" if its input is scaled
/// for it alone, "r" if it reads equalised channels, "w" if it writes them, "b" for both, and "-" for none.
std::string equalization_in(const std::string& text) {
  const Graph graph = parse_graph(text);
  passes::Options options = calibrated_for(graph, ever_smaller_channels());
  options.layers.simulates = true;
  std::string letters;
  options.after_pass = [&](std::string_view pass, Graph& now) {
    if (pass != "merge_matmuls") return;
    auto chosen = passes::equalize_channels(now, layers_to_quantize(now, options));
    for (const Node& node : now.nodes()) {
      if (epilogue_in(node.op) == nullptr) continue;
      const passes::Equalization& factors = chosen[node.output().id()];
      const bool reads = !factors.input.empty() && !factors.must_scale_input;
      letters += !factors.result.empty() ? (reads ? 'b' : 'w') : reads ? 'r' : factors.must_scale_input ? 'i' : '-';
    }
  };
  passes::PrecisionLog log;
  const Graph simulated = passes::optimize(parse_graph(text), options, log);
  std::vector<Tensor> inputs = sample_inputs(graph);
  const std::vector<Tensor> want = reference::evaluate(graph, inputs);
  inputs.emplace_back(DataType::boolean, Shape{std::ssize(log.switches)});
  const std::vector<Tensor> got = reference::evaluate(simulated, inputs);
  for (size_t k = 0; k < want.size(); ++k) EXPECT_TRUE(close_to(got.at(k), want[k], 1e-5)) << text;
  return letters;
}

TEST(Factors, PassThroughWhatScalesWithItsInput) {
  for (const char* between : {
           "b = relu(a)",
           "m = neg(a)\n s = abs(a)\n t = min(m, a)\n u = max(t, a)\n b = sub(u, s)",
           "r = relu(a)\n b = reduce(r) reduction=max axes=[1]",
           "s = reduce(a) reduction=sum axes=[1, 2]\n b = mul(s, 0.0625)",
           "b = reindex(a) [n, 5, 4, 16] source=[i0, i1, i2, i3] guards=[3 - i1]",
           "t = transpose(a) order=[0, 3, 1, 2]\n c = concat(t, t) axis=2\n b = transpose(c) order=[0, 2, 3, 1]",
       }) {
    EXPECT_EQ(equalization_in(two_layers("conv(x, w, bias) has_bias=true", between)), "wr") << between;
  }
}

TEST(Factors, AreSharedAlongAResidualStream) {
  EXPECT_EQ(equalization_in(two_layers("conv(x, w)", "c = conv(a, w)\n s = add(c, a)\n b = relu(s)")), "wbr");
}

TEST(Factors, FollowTheGroupsOfAConvolution) {
  EXPECT_EQ(equalization_in(two_layers("conv(x, w)", "b = conv(a, thin) groups=16")), "wbr");
}

TEST(Factors, StopAtWhatCannotUndoThem) {
  for (const char* between : {
           "b = tanh(a)",
           "b = relu(a)\n output b",
           "b = relu(a)\n z = sin(b)\n output z",
           "b = add(a, x)",
           "b = reindex(a) [n, 4, 4, 16] source=[i0, i1, i2, 15 - i3]",
           "b = reindex(a) [n, 5, 4, 16] source=[i0, i1, i2, i3] guards=[3 - i1] fill=1",
       }) {
    EXPECT_EQ(equalization_in(two_layers("conv(x, w)", between)), "i-") << between;
  }
}

TEST(Factors, AreAppliedByTheQuantizerWhereNoLayerWritesTheInput) {
  EXPECT_EQ(equalization_in(two_layers("conv(x, w)", "b = normalize(a) axes=[3] epsilon=0.001")), "ii");
}

TEST(Factors, FillTheRangeUpToALimit) {
  const Graph graph = parse_graph(two_layers("conv(x, w)", "b = conv(a, w)"));
  const passes::Options options = calibrated_for(graph, ever_smaller_channels());
  const passes::Factors factors =
      passes::equalize_channels(graph, layers_to_quantize(graph, options)).begin()->second.result;
  ASSERT_EQ(factors.size(), 16);
  for (int channel = 0; channel < 16; ++channel) EXPECT_FLOAT_EQ(factors[channel], std::min(1 + channel / 2.0F, 8.0F));
}

TEST(Calibrated, TheBiasMakesUpForRoundedWeightsAtTheMeanInput) {
  const std::string text =
      "x = input float32[1, 16]\n w = constant float32[16, 8] random(1)\n y = matmul(x, w)\n output y";
  const std::vector<float> on_the_grid(16, 100 * calibrated_range / 127);
  const std::vector<Tensor> inputs = {Tensor::from({1, 16}, on_the_grid)};
  const Graph graph = parse_graph(text);
  const auto result_with = [&](const passes::ChannelStatistics& channels) {
    return reference::evaluate(passes::optimize(parse_graph(text), calibrated_for(graph, channels)), inputs)[0];
  };
  const Tensor want = reference::evaluate(graph, inputs)[0];
  EXPECT_FALSE(close_to(result_with({}), want, 1e-3));
  EXPECT_TRUE(close_to(result_with({std::vector(16, calibrated_range), on_the_grid}), want, 1e-5));
}

TEST(Calibrated, TheBiasStaysWhereMostTapsReadPadding) {
  const Graph graph = parse_graph(R"(
    x = input float32[1, 2, 2, 16]
    w = constant float32[8, 3, 3, 16] random(1)
    y = conv(x, w) dilations=[4, 4] pads_begin=[4, 4] pads_end=[4, 4]
    output y)");
  const auto result_with = [&](const passes::ChannelStatistics& channels) {
    return reference::evaluate(passes::optimize(graph, calibrated_for(graph, channels)), sample_inputs(graph))[0];
  };
  EXPECT_TRUE(close_to(result_with({std::vector(16, calibrated_range), std::vector(16, 50.0F)}), result_with({}), 0));
}

TEST(Calibrated, AResidualWithoutAFiniteRangeStaysAFloat) {
  const Graph graph = parse_graph(two_layers("conv(x, w)", "c = conv(x, w, bias) has_bias=true\n b = add(c, a)"));
  passes::Options options = calibrated_for(graph, {});
  const auto residuals_in_bytes = [&] {
    const auto has_residual = [](const auto& layer) { return layer.second.residual.has_value(); };
    return std::ranges::count_if(layers_to_quantize(passes::fuse_epilogues(graph), options), has_residual);
  };
  EXPECT_EQ(residuals_in_bytes(), 1);
  for (auto& [label, range] : options.layers.result_ranges) range = HUGE_VALF;
  EXPECT_EQ(residuals_in_bytes(), 0);
}

TEST(Calibrated, PaddingOfMinusInfinityKeepsNegativesUnlessItIsPooled) {
  const auto is_unsigned_after = [](const std::string& reader) {
    const Graph graph = parse_graph(R"(
      x = input float32[4, 4]
      a = relu(x)
      padded = reindex(a) [4, 4] source=[i0, i1 - 1] guards=[i1 - 1] fill=-inf
      y = )" + reader + "\n output y");
    return passes::non_negative_values(graph).contains(graph.outputs()[0].value);
  };
  EXPECT_TRUE(is_unsigned_after("reduce(padded) reduction=max axes=[1]"));
  EXPECT_FALSE(is_unsigned_after("max(padded, x)"));
}

TEST(Calibrated, AnActivationThatOnlyDipsBelowZeroUsesNearlyAllLevels) {
  const auto type_read = [](const std::string& reader) {
    const std::string text = two_layers("conv(x, w)", "s = sigmoid(a)\n h = mul(a, s)\n b = " + reader);
    const Graph graph = parse_graph(text);
    passes::Options options = calibrated_for(graph, {});
    for (auto& [label, range] : options.layers.input_ranges) range = label.starts_with("\"y\"") ? 0 : 8;
    const Graph quantized = passes::optimize(parse_graph(text), options);
    const std::vector<Tensor> inputs = sample_inputs(graph);
    EXPECT_TRUE(close_to(reference::evaluate(quantized, inputs)[0], reference::evaluate(graph, inputs)[0], 0.08));
    return node_of(quantized, "conv").output().element();
  };
  EXPECT_EQ(type_read("conv(h, w)"), DataType::uint8);
  EXPECT_EQ(type_read("conv(h, thin) groups=16 pads_begin=[1, 1]"), DataType::int8);
}

}  // namespace
}  // namespace ingot::test
