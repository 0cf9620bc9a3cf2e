// Layers that compute each element alone, and matrix products.

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "compat/core/layers/layers.h"
#include "compat/core/layers/operators.h"

namespace ingot::compat {
namespace {

/// Whether each of the weights is a float32 of that value, as programs give for a term that they do not need.
bool is_all(const nv::Weights& weights, float value) {
  const auto* first = static_cast<const float*>(weights.values);
  return weights.type == nv::DataType::kFLOAT && first != nullptr &&
         std::all_of(first, first + weights.count, [&](float each) { return each == value; });
}

/// alpha or beta, from the layer's input or else from its settings.
Name fill_operand(Writer& w, size_t input, const std::string& key, DataType type) {
  const Layer& layer = w.layer();
  if (layer.has_input(input)) return w.cast(w.input(input), type);
  if (!layer.given.contains(key + "_int64")) return w.scalar(layer.setting<double>(key), type);
  return w.cast(w.constant(Tensor::from<int64_t>({}, {layer.integer(key + "_int64")})), type);
}

}  // namespace

Name write_activation(Writer& w) {
  using enum nv::ActivationType;
  const Layer& layer = w.layer();
  const Name x = w.input(0);
  const char* op_type = chosen(w, "type", activation_operators);
  const auto setting = [&](const char* key, float preset) {
    return layer.given.contains(key) ? layer.real(key) : preset;
  };
  const auto scalar = [&](const char* key, float preset) { return w.scalar(setting(key, preset), w.element(x)); };
  const auto times = [&](const Name& value, const char* key) {
    return setting(key, 1) == 1 ? value : w("Mul", {value, scalar(key, 1)});
  };
  switch (layer.choice<nv::ActivationType>("type")) {
    case kLEAKY_RELU: return w(op_type, {x}, {{"alpha", setting("alpha", 0.01F)}});
    case kELU:
    case kTHRESHOLDED_RELU: return w(op_type, {x}, {{"alpha", setting("alpha", 1)}});
    case kSELU:
      return w(op_type, {x}, {{"alpha", setting("alpha", 1.6732632F)}, {"gamma", setting("beta", 1.050701F)}});
    case kHARD_SIGMOID: return w(op_type, {x}, {{"alpha", setting("alpha", 0.2F)}, {"beta", setting("beta", 0.5F)}});
    case kCLIP: return w(op_type, {x, scalar("alpha", 0), scalar("beta", 0)});
    case kSOFTPLUS: return times(w(op_type, {times(x, "beta")}), "alpha");
    case kSCALED_TANH: return times(w("Tanh", {times(x, "beta")}), "alpha");
    case kGELU_TANH: return w(op_type, {x}, {{"approximate", std::string("tanh")}});
    default: return w(op_type, {x});
  }
}

Name write_elementwise(Writer& w) {
  const Names both = w.unified({w.input(0), w.input(1)});
  if (w.rank(both[0]) != w.rank(both[1])) {
    refuse(fmt::format("its inputs are {} and {}", to_string(w.type(both[0])), to_string(w.type(both[1]))),
           "give them the same number of axes");
  }
  if (const std::string op_type = chosen(w, "op", elementwise_operators); !op_type.empty()) return w(op_type, both);
  if (is_float(w.element(both[0]))) return w("Floor", {w("Div", both)});
  return w("Div", {w("Sub", {both[0], w("Mod", both)}), both[1]});
}

Name write_identity(Writer& w) {
  const Layer& layer = w.layer();
  Name x = w.input(0);
  const std::optional<DataType> to = layer.asked_types.contains(0) ? layer.asked_types.at(0) : layer.outputs[0]->type;
  // To TensorRT, int8 here is a precision with a scale, and no integer.
  if (!to || (to == DataType::int8 && is_float(w.element(x)))) return x;
  return w.cast(x, w.network.working_type(*to));
}

Name write_scale(Writer& w) {
  const Layer& layer = w.layer();
  Name x = w.input(0);
  const int64_t rank = w.rank(x), given = layer.integer("channel_axis");
  Shape shape;
  if (layer.choice<nv::ScaleMode>("mode") != nv::ScaleMode::kUNIFORM) {
    const int64_t channels = given < 0 ? w.channel_axis(x) : w.axis(given, x);
    const bool is_per_channel = layer.choice<nv::ScaleMode>("mode") == nv::ScaleMode::kCHANNEL;
    for (int64_t axis = channels; axis < rank; ++axis)
      shape.push_back(is_per_channel && axis > channels ? 1 : w.size(x, axis));
  }
  const DataType type = w.element(x);
  const auto apply = [&](const char* op_type, const char* key, nv::WeightsRole role) {
    if (w.has_weights(key)) x = w(op_type, {x, w.cast(w.weights(key, role, shape), type)});
  };
  apply("Mul", "scale", nv::WeightsRole::kSCALE);
  apply("Add", "shift", nv::WeightsRole::kSHIFT);
  if (!is_all(layer.setting<nv::Weights>("power"), 1)) apply("Pow", "power", nv::WeightsRole::kANY);
  return x;
}

Name write_matrix_multiply(Writer& w) {
  Names both = w.unified({w.input(0), w.input(1)});
  Shape added;  // The axes of the product that stand for a vector.
  for (const int64_t side : {0, 1}) {
    const auto op = w.layer().choice<nv::MatrixOperation>(side == 0 ? "op0" : "op1");
    const int64_t rank = w.rank(both[side]);
    if (op == nv::MatrixOperation::kVECTOR) {
      both[side] = w("Unsqueeze", {both[side], w.integers({side - 2})});
      added.push_back(side - 2);
    } else if (rank - w.batch_axes() < 2) {
      refuse(fmt::format("its input {} is no matrix", side), "reshape it, or use kVECTOR");
    } else if (op == nv::MatrixOperation::kTRANSPOSE) {
      both[side] = w.transposed(both[side], axes_moving(rank, rank - 2, rank - 1));
    }
  }
  const Name product = w("MatMul", both);
  return added.empty() ? product : w("Squeeze", {product, w.integers(added)});
}

/// Every expert is computed for every token, since gathering their weights for each token would take far more memory.
Name write_mixture_of_experts(Writer& w) {
  const Layer& layer = w.layer();
  const Name given = w.input(0);
  if (w.rank(given) != 3) refuse("its hidden states have not 3 axes", "give batch, length and size");
  if (!layer.has_input(3)) refuse("it has no weights", "call setGatedWeights");
  const DataType type = w.element(given);
  const auto linear = [&](const Name& x, size_t weights) {
    Name y = w("MatMul", w.unified({x, w.input(weights)}));
    if (!layer.has_input(weights + 3)) return y;
    return w("Add", w.unified({y, w("Unsqueeze", {w.input(weights + 3), w.integers({1})})}));
  };
  const auto setting = [&](const char* key) { return w.scalar(layer.real(key), type); };
  const Name tokens = w.reshaped(given, {1, -1, w.size(given, 2)});
  Name gate = linear(tokens, 3), up = linear(tokens, 4);
  if (std::isfinite(layer.real("swiglu_param_limit"))) {
    gate = w("Min", {gate, setting("swiglu_param_limit")});
    up = w("Clip", {up, w("Neg", {setting("swiglu_param_limit")}), setting("swiglu_param_limit")});
  }
  if (chosen(w, "activation_type", {false, true})) {
    gate = w("Mul", {gate, w("Sigmoid", {w("Mul", {gate, setting("swiglu_param_alpha")})})});
  }
  const Name all = linear(w("Mul", {gate, w("Add", {up, setting("swiglu_param_beta")})}), 5);
  const auto by_token = [&](const Name& x) { return w.reshaped(x, {-1, w.size(x, 2), 1}); };
  const Name picked = w("GatherND", {w.transposed(all, {1, 0, 2}), by_token(w.cast(w.input(1), DataType::int64))},
                        {{"batch_dims", number(1)}});
  const Name sum = w("ReduceSum", {w("Mul", w.unified({picked, by_token(w.input(2))})), w.integers({1})});
  return w("Reshape", {sum, w("Shape", {given})});
}

Name write_fill(Writer& w) {
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  const Name shape = layer.has_input(0) ? w.vector_input(0) : w.integers(layer.shape("shape"));
  const DataType preset =
      layer.has_input(1) ? w.element(w.input(1)) : layer.outputs[0]->type.value_or(DataType::float32);
  const DataType type = chosen_type(w, "to_type", layer.asked_types.contains(0) ? layer.asked_types.at(0) : preset);
  const DataType exact = is_float(type) ? DataType::float32 : DataType::int64;
  const Name alpha = fill_operand(w, 1, "alpha", exact), beta = fill_operand(w, 2, "beta", exact);
  const char* const generators[] = {nullptr, "RandomUniformLike", "RandomNormalLike"};
  Name y = alpha;
  if (const char* generator = chosen(w, "operation", generators)) {
    const Name width = generator == generators[1] ? w("Sub", {beta, alpha}) : beta;
    y = w("Add", {w("Mul", {w(generator, {w("ConstantOfShape", {shape})}), width}), alpha});
    return w.cast(y, w.network.working_type(type));
  }
  const int64_t rank = w.size(shape, 0);
  const Name steps = w.reshaped(beta, {rank});
  for (int64_t axis = 0; axis < rank; ++axis) {
    Shape along(rank, 1);
    along[axis] = -1;
    const Name at = w.integers({axis});
    const Name counts = w.reshaped(w.cast(count_up_to(w, w("Gather", {shape, at})), exact), along);
    y = w("Add", {y, w("Mul", {counts, w("Gather", {steps, at})})});
  }
  return w.cast(y, w.network.working_type(type));
}

}  // namespace ingot::compat
