#include "passes/edit.h"

#include "passes/grid.h"
#include "passes/match.h"

namespace ingot::passes {

Graph replace_values(const Graph& graph, const std::function<Value(Rewriter&, Value)>& rule) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    if (node.outputs.size() != 1 || !node.defines.empty()) return std::nullopt;
    if (const Value replacement = rule(rewriter, node.output())) return Values{replacement};
    return std::nullopt;
  });
}

void add_origin(Builder& builder, Value absorbed) {
  builder.set_origin(absorbed.node().origin.merged(builder.origin()));
}

Value scale_by(Builder& builder, Value x, double factor) {
  return factor == 1 ? x : builder.map(Function::mul, {x, builder.full(x.type(), factor)});
}

Value pad_with_zeros(Builder& builder, Value x, int axis, int64_t size) {
  if (x.shape()[axis] == size) return x;
  Dims shape = x.shape();
  shape[axis] = size;
  const Position source = identity_position(shape);
  return builder.reindex(x, shape, {source, {x.shape()[axis] - 1 - source[axis]}, Scalar(0).as(x.element())});
}

std::optional<Product> Product::of(Value value) {
  Product product;
  if (const auto* matmul = value.as<op::MatMul>()) {
    product.how = *matmul;
  } else if (const auto* conv = value.as<op::Conv>()) {
    product.how = *conv;
  } else {
    return std::nullopt;
  }
  const Epilogue& epilogue = product.epilogue();
  product.x = value.input(0);
  product.weights = value.input(1);
  if (epilogue.has_bias) product.bias = value.input(Epilogue::bias_input);
  if (epilogue.quantized) {
    product.scales = value.input(Epilogue::scales_input);
    product.grids = value.input(Epilogue::grids_input);
  }
  if (epilogue.has_residual()) product.residual = value.input(epilogue.residual_input());
  return product;
}

std::optional<Product> Product::of(Rewriter& rewriter, Value old) {
  std::optional<Product> product = of(old);
  if (!product) return std::nullopt;
  for (Value* operand :
       {&product->x, &product->weights, &product->bias, &product->residual, &product->scales, &product->grids}) {
    if (*operand) *operand = rewriter[*operand];
  }
  return product;
}

Epilogue& Product::epilogue() {
  return std::visit([](auto& kind) -> Epilogue& { return kind.epilogue; }, how);
}

const Activation& Product::activation() const {
  return epilogue_in(how)->activation;
}

bool Product::has_stored_floats() const {
  return !scales && stored_floats(before_movement(weights)) != nullptr;
}

bool Product::is_linear() const {
  return !residual && activation() == Activation{};
}

std::string_view Product::obstacle_to_bytes(Device::Kind device, bool has_constant_weights) const {
  if (!has_constant_weights || (!conv() && weights.rank() != 2)) return "it has no constant matrix of weights";
  if (conv() && conv()->groups != 1 && device == Device::Kind::cuda) {
    const bool keeps_channels = is_depthwise() && weights.shape()[0] == conv()->groups;
    if (!keeps_channels || conv()->groups % byte_channel_multiple != 0) {
      return "the GPU has no 8-bit kernel for its groups";
    }
  }
  if (conv() && conv()->transposed) return "there is no 8-bit kernel for a transposed convolution";
  return {};
}

Value Product::build(Builder& builder) const {
  Product complete = *this;
  complete.epilogue().has_bias = static_cast<bool>(bias);
  complete.epilogue().quantized = static_cast<bool>(scales);
  Values inputs = {x, weights};
  if (bias) inputs.push_back(bias);
  if (scales) inputs.insert(inputs.end(), {scales, grids});
  if (residual) inputs.push_back(residual);
  return conv() ? builder.conv(inputs, *complete.conv()) : builder.matmul(inputs, std::get<op::MatMul>(complete.how));
}

}  // namespace ingot::passes
