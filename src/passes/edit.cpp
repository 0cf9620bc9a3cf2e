#include "passes/edit.h"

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

std::optional<Contraction> Contraction::of(Value value) {
  Contraction layer;
  if (const auto* matmul = value.as<op::MatMul>()) {
    layer.how = *matmul;
  } else if (const auto* conv = value.as<op::Conv>()) {
    layer.how = *conv;
  } else {
    return std::nullopt;
  }
  const Epilogue& epilogue = layer.epilogue();
  layer.x = value.input(0);
  layer.weights = value.input(1);
  if (epilogue.has_bias) layer.bias = value.input(Epilogue::bias_input);
  if (epilogue.quantized) {
    layer.scales = value.input(Epilogue::scales_input);
    layer.quant_params = value.input(Epilogue::quant_params_input);
  }
  if (epilogue.has_residual()) layer.residual = value.input(epilogue.residual_input());
  return layer;
}

std::optional<Contraction> Contraction::of(Rewriter& rewriter, Value old) {
  std::optional<Contraction> layer = of(old);
  if (!layer) return std::nullopt;
  for (Value* operand :
       {&layer->x, &layer->weights, &layer->bias, &layer->residual, &layer->scales, &layer->quant_params}) {
    if (*operand) *operand = rewriter[*operand];
  }
  return layer;
}

Epilogue& Contraction::epilogue() {
  return std::visit([](auto& kind) -> Epilogue& { return kind.epilogue; }, how);
}

const Activation& Contraction::activation() const {
  return epilogue_in(how)->activation;
}

bool Contraction::has_stored_floats() const {
  return !scales && stored_floats(before_movement(weights)) != nullptr;
}

bool Contraction::is_linear() const {
  return !residual && activation() == Activation{};
}

Value Contraction::build(Builder& builder) const {
  Contraction complete = *this;
  complete.epilogue().has_bias = static_cast<bool>(bias);
  complete.epilogue().quantized = static_cast<bool>(scales);
  Values inputs = {x, weights};
  if (bias) inputs.push_back(bias);
  if (scales) inputs.insert(inputs.end(), {scales, quant_params});
  if (residual) inputs.push_back(residual);
  return conv() ? builder.conv(inputs, *complete.conv()) : builder.matmul(inputs, std::get<op::MatMul>(complete.how));
}

}  // namespace ingot::passes
