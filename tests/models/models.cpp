#include "models/models.h"

#include "models/layers.h"

namespace ingot::test {
namespace {

constexpr int64_t model_width = 16;

Expr batch_size() {
  return Expr::size(0, "batch");
}

Value image_input(Layers& layers, int64_t side) {
  return layers.builder().input("image", {DataType::float32, {batch_size(), 3, side, side}});
}

Value classify_image(Layers& layers, Value x) {
  return layers.linear(layers.builder().reshape(layers.mean(x, {2, 3}), {batch_size(), x.shape()[1]}), 8);
}

Value swin_block(Layers& layers, Value x, int64_t shift) {
  constexpr int64_t side = 2;
  constexpr int64_t area = side * side;
  constexpr int64_t heads = 2;
  const Dims shape = x.shape();
  const int64_t across = shape[1].offset() / side;
  const Axes swapped = {0, 1, 3, 2, 4, 5};

  Value y = layers.layer_norm(x);
  Values biases = {layers.weights({1, heads, area, area})};
  if (shift > 0) {
    y = layers.roll(layers.roll(y, 1, shift), 2, shift);
    biases.push_back(layers.weights({across * across, 1, area, area}));
  }
  y = layers.rearrange(y, {shape[0], across, side, across, side, shape[3]}, swapped,
                       {shape[0] * across * across, area, shape[3]});
  y = layers.self_attention(y, heads, biases);
  y = layers.rearrange(y, {shape[0], across, across, side, side, shape[3]}, swapped, shape);
  if (shift > 0) y = layers.roll(layers.roll(y, 1, across * side - shift), 2, across * side - shift);
  x = layers.add(x, y);
  return layers.add(x, layers.feed_forward(layers.layer_norm(x)));
}

Value merge_patches(Layers& layers, Value x) {
  Builder& builder = layers.builder();
  const Expr half = floor_div(x.shape()[1], 2);
  Values corners;
  for (int k = 0; k < 4; ++k) corners.push_back(builder.slice(builder.slice(x, 1, k % 2, half, 2), 2, k / 2, half, 2));
  return layers.linear(layers.layer_norm(builder.concat(corners, 3)), 2 * x.shape()[3].offset());
}

}  // namespace

Graph small_resnet(int64_t narrowest) {
  Layers layers;
  const auto relu = [&](Value x) { return layers.builder().map(Function::relu, {x}); };
  Value x = layers.max_pool(relu(layers.conv_norm(image_input(layers, 16), narrowest, 7, 2)));
  for (const int64_t stride : {2, 1}) {
    const Value narrow = relu(layers.conv_norm(relu(layers.conv_norm(x, narrowest, 1)), narrowest, 3, stride));
    const Value wide = layers.conv_norm(narrow, 2 * narrowest, 1);
    x = relu(layers.add(wide, stride == 1 ? x : layers.conv_norm(x, 2 * narrowest, 1, stride)));
  }
  return layers.finish({classify_image(layers, x)});
}

Graph small_yolo(int64_t narrowest) {
  Layers layers;
  Builder& builder = layers.builder();
  const auto unit = [&](Value x, int64_t channels, int64_t window, int64_t stride) {
    const Value y = layers.conv_norm(x, channels, window, stride);
    const Value is_negative = layers.apply(Function::less, y, 0);
    return builder.map(Function::select, {is_negative, layers.apply(Function::mul, y, 0.1), y});
  };
  Value fine = unit(image_input(layers, 8), 2 * narrowest, 3, 1);
  fine = layers.add(fine, unit(unit(fine, narrowest, 1, 1), 2 * narrowest, 3, 1));
  const Value coarse = unit(fine, 2 * narrowest, 3, 2);
  const Value far = layers.conv(coarse, 8, 1, 1, 0);
  const Value joined = builder.concat({layers.upsample(unit(coarse, narrowest, 1, 1)), fine}, 1);
  return layers.finish({far, layers.conv(unit(joined, narrowest, 3, 1), 8, 1, 1, 0)});
}

Graph small_swin() {
  Layers layers;
  const Value patches = layers.conv(image_input(layers, 16), model_width, 2, 2, 0);
  Value x = layers.layer_norm(layers.builder().transpose(patches, {0, 2, 3, 1}));
  x = merge_patches(layers, swin_block(layers, swin_block(layers, x, 0), 1));
  x = layers.layer_norm(swin_block(layers, swin_block(layers, x, 0), 1));
  return layers.finish({classify_image(layers, layers.builder().transpose(x, {0, 3, 1, 2}))});
}

Graph small_vit(int blocks) {
  Layers layers;
  Builder& builder = layers.builder();
  const Value patches = layers.conv(image_input(layers, 8), model_width, 4, 4, 0);
  const Value tokens = builder.transpose(builder.reshape(patches, {batch_size(), model_width, 4}), {0, 2, 1});
  const Value class_token = builder.broadcast(layers.weights({1, 1, model_width}), {batch_size(), 1, model_width});
  Value x = layers.add(builder.concat({class_token, tokens}, 1), layers.weights({1, 5, model_width}));
  for (int block = 0; block < blocks; ++block) {
    x = layers.add(x, layers.self_attention(layers.layer_norm(x), 2));
    x = layers.add(x, layers.feed_forward(layers.layer_norm(x)));
  }
  const Value first = builder.reshape(builder.slice(layers.layer_norm(x), 1, 0, 1), {batch_size(), model_width});
  return layers.finish({layers.linear(first, 8)});
}

Graph small_bert(int blocks) {
  Layers layers;
  Builder& builder = layers.builder();
  const Expr length = Expr::size(1, "length", {1, 32});
  const Type tokens = {DataType::int64, {batch_size(), length}};
  const Value words = layers.embedding(builder.input("ids", tokens), 8, model_width);
  const Value places =
      layers.embedding(builder.iota({DataType::int64, {1, length}}, Expr::index(1, length)), 32, model_width);
  const Value mask = builder.reshape(builder.input("mask", tokens), {batch_size(), 1, 1, length});
  const Value is_hidden =
      builder.cast(builder.map(Function::equal, {mask, builder.full(mask.type(), 0)}), DataType::float32);
  const Value bias = layers.apply(Function::mul, is_hidden, -10000);

  Value x = layers.layer_norm(layers.add(words, places));
  for (int block = 0; block < blocks; ++block) {
    const Values qkv = {layers.linear(x, model_width), layers.linear(x, model_width), layers.linear(x, model_width)};
    x = layers.layer_norm(layers.add(layers.linear(layers.attend(qkv[0], qkv[1], qkv[2], 2, {bias}), model_width), x));
    x = layers.layer_norm(layers.add(layers.feed_forward(x), x));
  }
  const Value first = builder.reshape(builder.slice(x, 1, 0, 1), {batch_size(), model_width});
  return layers.finish({x, builder.map(Function::tanh, {layers.linear(first, model_width)})});
}

}  // namespace ingot::test
