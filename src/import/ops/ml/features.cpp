// The operators of ai.onnx.ml that prepare features.

#include <cmath>

#include "import/operators.h"
#include "import/ops/ml/scores.h"

namespace ingot::frontend {
namespace {

/// One value for all the features of `x`, or one for each.
Array by_feature(const Array& values, const Array& x) {
  return values.count() == 1 ? sole_element(values) : conformed(values, {x.dim(-1)}, "it needs one value a feature");
}

Outputs import_scaler(NodeContext& node) {
  // Doubles keep their precision until the result is rounded.
  const Array x = node.input(0).type() == DataType::float64 ? node.input(0) : cast(node.input(0), DataType::float32);
  const auto stated = [&](const std::string& name, float preset) {
    return by_feature(cast(constant_vector(node, node.reals(name, std::vector{preset})), x.type()), x);
  };
  return cast((x - stated("offset", 0)) * stated("scale", 1), DataType::float32);
}

Outputs import_normalizer(NodeContext& node) {
  const Array x = cast(node.input(0), DataType::float32);
  const Axes last = {normalize_axis(-1, x.rank())};
  const std::string_view norm = node.choice("norm", {"MAX", "L1", "L2"});
  const Array divisor = norm == "MAX"  ? reduce(x, Reduction::max, last)
                        : norm == "L1" ? sum(apply(Function::abs, x), last)
                                       : apply(Function::sqrt, sum(x * x, last));
  return x / where(equal(divisor, 0), 1, divisor);
}

Outputs import_binarizer(NodeContext& node) {
  const Array x = node.input(0);
  const Array real = is_float(x.type()) ? x : cast(x, DataType::float64);
  return cast(real > node.real("threshold", 0), x.type());
}

Outputs import_imputer(NodeContext& node) {
  const Array x = node.input(0);
  const auto replaced = [&](const Array& is_missing, const Array& values) {
    return where(is_missing, by_feature(cast(values, x.type()), x), x);
  };
  if (!is_float(x.type())) {
    return replaced(equal(x, node.integer("replaced_value_int64", 0)),
                    constant_vector(node, node.integers("imputed_value_int64s")));
  }
  const double missing = node.real("replaced_value_float", 0);
  return replaced(std::isnan(missing) ? is_nan(x) : equal(x, missing),
                  constant_vector(node, node.reals("imputed_value_floats")));
}

Outputs import_array_feature_extractor(NodeContext& node) {
  const Array x = node.input(0);
  return take(x.rank() == 1 ? unsqueeze(x, 0) : x, cast(flattened(node.input(1)), DataType::int64), -1);
}

Outputs import_feature_vectorizer(NodeContext& node) {
  const Shape widths = node.integers("inputdimensions");
  if (widths.size() != node.items().size()) fail_validation("it needs one width for each input");
  Arrays parts;
  for (const Array& x : node.inputs()) {
    const int64_t width = widths[parts.size()];
    if (width < 0 || width > any_size.max) fail_validation("an input cannot have {} features", width);
    const Array rows = x.rank() == 1 ? unsqueeze(x, 0) : x;
    const Array flat = reshape(rows, {rows.dim(0), product(dims_between(rows.shape(), 1, rows.rank()))});
    parts.push_back(pad(cast(flat, DataType::float32), 1, 0, width - flat.dim(1)));
  }
  return concat(parts, 1);
}

/// The position of the last key that equals each element, or -1. NaN equals NaN.
Array key_positions(const Array& x, const Array& keys) {
  const Array each = unsqueeze(x, -1);
  Array matches = equal(each, keys);
  if (is_float(x.type())) matches = matches | (is_nan(each) & is_nan(keys));
  const Array last = reduce(where(matches, indices_along(keys, 0), -1), Reduction::max, {x.rank()});
  return maximum(squeeze(last, {x.rank()}), -1);
}

void refuse_strings(const NodeContext& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.has(name)) fail(Code::unsupported, Remedy{"handle text outside the model"}, "strings are not supported");
  }
}

Outputs import_one_hot_encoder(NodeContext& node) {
  refuse_strings(node, {"cats_strings"});
  const Array categories = constant_vector(node, node.integers("cats_int64s"));
  const Array all = indices_along(categories, 0);
  Array positions = key_positions(cast(node.input(0), DataType::int64), categories);
  if (!node.flag("zeros", true)) positions = take(all, positions, 0);  // Fails the run for an unknown category.
  return cast(equal(unsqueeze(positions, -1), all), DataType::float32);
}

Array stated_list(const NodeContext& node, const std::string& name) {
  if (node.has(name + "_tensor")) return flattened(node.emitter().constant(node.tensor(name + "_tensor")));
  if (node.has(name + "_floats")) return constant_vector(node, node.reals(name + "_floats"));
  return constant_vector(node, node.integers(name + "_int64s"));
}

Outputs import_label_encoder(NodeContext& node) {
  refuse_strings(node, {"classes_strings", "keys_strings", "values_strings"});
  Emitter& emitter = node.emitter();
  const Array keys = stated_list(node, "keys");
  const Array values = conformed(stated_list(node, "values"), keys.shape(), "it needs one value a key");
  const Scalar preset =
      is_float(values.type()) ? Scalar(node.real("default_float", -0.0F)) : Scalar(node.integer("default_int64", -1));
  const Array unknown = node.has("default_tensor") ? sole_element(emitter.constant(node.tensor("default_tensor")))
                                                   : emitter.full(values.type(), {}, preset);
  return take(concat({unsqueeze(unknown, 0), values}, 0), key_positions(node.input(0), keys) + 1, 0);
}

}  // namespace

Family ml_feature_operators() {
  static constexpr Operator table[] = {
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, import_array_feature_extractor, "", latest_ml_opset},
      {"ai.onnx.ml.Binarizer", 1, import_binarizer, "", latest_ml_opset},
      {"ai.onnx.ml.FeatureVectorizer", 1, import_feature_vectorizer, "", latest_ml_opset},
      {"ai.onnx.ml.Imputer", 1, import_imputer, "", latest_ml_opset},
      {"ai.onnx.ml.LabelEncoder", 2, import_label_encoder, "Numbers only. Time grows with the number of keys.",
       latest_ml_opset},
      {"ai.onnx.ml.Normalizer", 1, import_normalizer, "", latest_ml_opset},
      {"ai.onnx.ml.OneHotEncoder", 1, import_one_hot_encoder, "Numbers only.", latest_ml_opset},
      {"ai.onnx.ml.Scaler", 1, import_scaler, "", latest_ml_opset},
  };
  return {"Classical models: features", table};
}

}  // namespace ingot::frontend
