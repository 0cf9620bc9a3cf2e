#include "network.h"

#include <cmath>

#include "plugins.h"
#include "weights.h"

namespace yolo {
namespace {

using Value = std::string;

constexpr float activation_slope = 0.1F;
constexpr int64_t numbers_per_cell = 255;  // Three anchors, each with a box, a score and 80 classes.

/// max(x, slope * x), which fuses with its neighbours and needs no code.
ingot::Plugin leaky_relu_function() {
  ingot::Network body;
  const Value x = body.add_input("x", ingot::DataType::float32, {"count"});
  const Value slope = body.add_input("slope", ingot::DataType::float32, {});
  body.mark_output(body.apply("Max", {x, body.mul(x, slope)}));
  return body.to_plugin("yolo", "LeakyRelu", 1, {{"slope", activation_slope}});
}

/// Adds the layers in Darknet's order, which is that of the weights.
class Maker {
 public:
  explicit Maker(const Design& design) : design_(design), weights_(design.weights) {}

  ingot::Network make() {
    const int64_t side = design_.image_side();
    const Value image = network_.add_input("input", ingot::DataType::float32, {"batch", 3, side, side});
    const Value at_8 = stage(stage(stage(conv(image, 32, 3), 64, 1), 128, 2), 256, 8);
    const Value at_16 = stage(at_8, 512, 8);
    const Value coarse = detect(stage(at_16, 1024, 4), 512, "coarse");
    const Value middle = detect(network_.concat({upsample(conv(coarse, 256, 1)), at_16}, 1), 256, "middle");
    detect(network_.concat({upsample(conv(middle, 128, 1)), at_8}, 1), 128, "fine");
    weights_.expect_end();
    return network_;
  }

 private:
  Value activate(const Value& x) {
    if (design_.operators == Operators::built_in) return network_.leaky_relu(x, activation_slope);
    if (design_.operators == Operators::function) return network_.apply(function_, {x});
    const auto plugin = std::make_unique<LeakyRelu>();
    plugin->slope = activation_slope;
    return network_.apply(*plugin, {x});  // The network has its own copy, so this one may go.
  }

  Value upsample(const Value& x) {
    if (design_.operators == Operators::built_in) return network_.resize(x, {1, 1, 2, 2});
    const auto plugin = std::make_unique<Upsample>();
    plugin->factor = 2;
    return network_.apply(*plugin, {x});
  }

  ingot::Tensor filters(const Value& x, int64_t channels, int64_t size) {
    const int64_t inputs = network_.info(x).shape[1].size;
    return weights_.next({channels, inputs, size, size}, 0, std::sqrt(4 / static_cast<float>(inputs * size * size)));
  }

  Value conv(const Value& x, int64_t channels, int64_t size, int64_t stride = 1) {
    if (design_.is_small) channels /= 8;
    const ingot::Tensor bias = weights_.next({channels}, 0, 0.1F);
    const ingot::Tensor scale = weights_.next({channels}, 1, 0.1F);
    const ingot::Tensor mean = weights_.next({channels}, 0, 0.1F);
    const ingot::Tensor variance = weights_.next({channels}, 1, 0.1F);
    const Value sums = network_.conv(x, filters(x, channels, size), {}, {{stride}, {size / 2}});
    return activate(network_.batch_norm(sums, scale, bias, mean, variance));
  }

  Value stage(const Value& input, int64_t channels, int blocks) {
    Value x = conv(input, channels, 3, 2);
    for (int block = 0; block < (design_.is_small ? 1 : blocks); ++block) {
      x = network_.add(x, conv(conv(x, channels / 2, 1), channels, 3));
    }
    return x;
  }

  /// Adds an output, and returns the features that the next finer one starts from.
  Value detect(const Value& input, int64_t channels, const std::string& output) {
    Value x = conv(input, channels, 1);
    for (int pair = 0; pair < 2; ++pair) x = conv(conv(x, 2 * channels, 3), channels, 1);
    const Value head = conv(x, 2 * channels, 3);
    const ingot::Tensor bias = weights_.next({numbers_per_cell}, 0, 0.1F);
    network_.mark_output(network_.conv(head, filters(head, numbers_per_cell, 1), bias), output);
    return x;
  }

  Design design_;
  Weights weights_;
  ingot::Network network_;
  ingot::Plugin function_ = leaky_relu_function();
};

}  // namespace

ingot::Network make_network(const Design& design) {
  return Maker(design).make();
}

}  // namespace yolo
