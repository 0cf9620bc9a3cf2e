// What ONNX Runtime's quantisers emit beyond the standard operators. A static one is a float operator between a
// Dequantize and a Quantize.

#include "base/convert.h"
#include "graph/inspect.h"
#include "graph/packed_weights.h"
#include "import/array/coded.h"
#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

/// The result of a standard operator with the node's attributes, on other inputs.
Array apply_standard(std::string_view op_type, const NodeContext& node, const Arrays& inputs) {
  NodeContext standard = node;
  standard.items().assign(inputs.begin(), inputs.end());
  return import_as(op_type, standard).items.front().tensor;
}

Outputs import_contrib_quantize(NodeContext& node) {
  return import_as("QuantizeLinear", node);
}

Outputs import_contrib_dequantize(NodeContext& node) {
  return import_as("DequantizeLinear", node);
}

template <Function function>
Outputs import_qlinear_binary(NodeContext& node) {
  return quantized_output(node, apply(function, {dequantized_input(node, 0), dequantized_input(node, 3)}), 6);
}

Array qlinear_unary(NodeContext& node, std::string_view op_type) {
  const bool channels_last = node.flag("channels_last");
  const Array x = dequantized_input(node, 0);
  const Array y = apply_standard(op_type, node, {channels_last ? move_axis(x, -1, 1) : x});
  return quantized_output(node, channels_last ? move_axis(y, 1, -1) : y, 3);
}

Outputs import_qlinear_average_pool(NodeContext& node) {
  return qlinear_unary(node, "AveragePool");
}

Outputs import_qlinear_global_average_pool(NodeContext& node) {
  return qlinear_unary(node, "GlobalAveragePool");
}

Outputs import_qlinear_leaky_relu(NodeContext& node) {
  return qlinear_unary(node, "LeakyRelu");
}

Outputs import_qlinear_sigmoid(NodeContext& node) {
  return qlinear_unary(node, "Sigmoid");
}

Outputs import_qlinear_softmax(NodeContext& node) {
  const Array x = dequantized_input(node, 0);
  const int axis = node.axis(x.rank(), -1);
  if (node.integer("opset") >= 13) return quantized_output(node, softmax(x, axis), 3);
  const Dims rows = joined(dims_between(x.shape(), 0, axis), {product(dims_between(x.shape(), axis, x.rank()))});
  return quantized_output(node, reshape(softmax(reshape(x, rows), axis), x.shape()), 3);
}

Outputs import_qlinear_concat(NodeContext& node) {
  Arrays parts = {dequantized_input(node, 2)};
  for (size_t position = 5; position < node.items().size(); position += 3) {
    parts.push_back(dequantized_input(node, position));
  }
  return quantized_output(node, concat(parts, node.integer("axis")), 0, 2);
}

Outputs import_qlinear_where(NodeContext& node) {
  return quantized_output(node, where(node.input(0), dequantized_input(node, 1), dequantized_input(node, 4)), 7, 1);
}

Outputs import_qgemm(NodeContext& node) {
  Arrays inputs = {dequantized_input(node, 0), dequantized_input(node, 3, node.flag("transB") ? 0 : 1)};
  if (node.has_input(6)) inputs.push_back(dequantized_bias(node, 6, 1, 4) * node.real("alpha", 1));
  const Array y = apply_standard("Gemm", node, inputs);
  return node.has_input(7) ? quantized_output(node, y, 7) : y;
}

/// A MatMulNBits's weights, if they are constants that kernels can multiply as they are.
std::optional<PackedWeights> stored_nbits(NodeContext& node, const op::Unpack& packing, int64_t columns,
                                          int64_t blocks) {
  const auto stored = [&](size_t position, int64_t count, bool is_real) -> std::optional<Tensor> {
    const Value value = node.input(position).value();
    const auto* constant = (is_reshape(value) ? value.input(0) : value).as<op::Constant>();
    const bool has_type = is_real ? is_float(value.element()) : value.element() == DataType::uint8;
    if (constant == nullptr || !has_type || product(value.shape()) != Expr(columns) * count) return std::nullopt;
    return constant->value.reshaped({columns, count});
  };
  const int bits = packing.bits;
  if (bits == 2 || !is_packable_block(packing.block)) return std::nullopt;
  const auto codes = stored(1, blocks * packing.block * bits / 8, false), scales = stored(2, blocks, true);
  const auto zeros = node.has_input(3) ? stored(3, ceil_div(blocks * bits, 8), false) : std::nullopt;
  if (!codes || !scales || (node.has_input(3) && !zeros)) return std::nullopt;
  Tensor zero_points(DataType::uint8, {columns, blocks});
  uint8_t* next = zero_points.data<uint8_t>();
  for (int64_t column = 0; column < columns; ++column) {
    const uint8_t* row = zeros ? zeros->data<uint8_t>() + column * zeros->shape()[1] : nullptr;
    for (int64_t bit = 0; bit < blocks * bits; bit += bits) {
      *next++ = row != nullptr ? row[bit / 8] >> bit % 8 & ((1 << bits) - 1) : 1 << (bits - 1);
    }
  }
  return PackedWeights{packing, *codes,
                       scales->type() == DataType::float32 ? *scales : converted(*scales, DataType::float32),
                       zero_points};
}

Outputs import_matmul_nbits(NodeContext& node) {
  const int64_t k = node.integer("K"), columns = node.integer("N"), block = node.integer("block_size");
  const int64_t bits = node.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || node.has_input(4) || node.flag("weight_prepacked")) {
    fail(Code::unsupported, Remedy{"quantise it to 2, 4 or 8 bits, with no `g_idx` and no prepacking"},
         "its weights are packed in a way that is not supported");
  }
  if (k < 1 || columns < 1 || block < 8 || block % 8 != 0 || std::max({k, columns, block}) > any_size.max) {
    fail_validation("K is {}, N is {} and the block size is {}", k, columns, block);
  }
  const int64_t blocks = ceil_div(k, block);
  const auto by_column = [&](size_t position, int64_t count) {
    const Array x = node.input(position);
    node.emitter().require_equal(x.count(), Expr(columns) * count, "an input's size does not fit K and N");
    return reshape(x, {columns, count});
  };
  const auto fields = [&](size_t position, int64_t stored, int64_t count) {
    if (node.input(position).type() != DataType::uint8) fail_validation("its packed inputs must be uint8");
    return slice(unpacked(by_column(position, ceil_div(stored * bits, 8)), static_cast<int>(bits)), 1, 0, count);
  };

  const Array x = node.input(0);
  if (x.rank() >= 2 && x.dim(-1) == k && (x.type() == DataType::float32 || is_half(x.type()))) {
    if (const auto packed = stored_nbits(node, {static_cast<int>(bits), block}, columns, blocks)) {
      Builder& builder = node.emitter().builder();
      const Array y = node.emitter().wrap(builder.matmul(packed_operands(builder, x.value(), *packed)));
      return node.has_input(5) ? y + node.input(5) : y;
    }
  }
  const Array codes = fields(1, blocks * block, k);
  const auto spread = [&](const Array& parameter) { return parameter_by_block(parameter, codes, 1, block); };
  const Array scales = cast(spread(by_column(2, blocks)), DataType::float32);
  Array zero_points = node.emitter().full(DataType::uint8, {}, 1 << (bits - 1));
  if (node.has_input(3)) {
    zero_points = spread(is_float(node.input(3).type()) ? by_column(3, blocks) : fields(3, blocks, blocks));
  }
  const Array weights = (cast(codes, DataType::float32) - cast(zero_points, DataType::float32)) * scales;
  const Array y = matmul(node.input(0), transpose(cast(weights, node.input(0).type()), {1, 0}));
  return node.has_input(5) ? y + node.input(5) : y;
}

Outputs import_dynamic_quantize_matmul(NodeContext& node) {
  const Array x = node.input(0);
  const ScaleAndZeroPoint params = dynamic_quant_params(x);
  const Array y = integer_matmul(quantize(x, params), params, node.input(1), {node.input(2), node.optional_input(3)});
  return node.has_input(4) ? y + node.input(4) : y;
}

Outputs import_matmul_integer_to_float(NodeContext& node) {
  // ONNX Runtime's optimiser cannot tell the two scales apart, so a vector of them is by column in either place.
  Array a_scale = node.input(2), b_scale = node.input(3);
  if (a_scale.rank() == 1 && b_scale.count() == 1) std::swap(a_scale, b_scale);
  const Array y = integer_matmul(node.input(0), {a_scale, node.optional_input(4)}, node.input(1),
                                 {b_scale, node.optional_input(5)});
  return node.has_input(6) ? y + node.input(6) : y;
}

/// The values of bitsandbytes' 4-bit codes, for a block whose largest magnitude is 1.
Array bnb4_values(Emitter& emitter, bool is_nf4) {
  constexpr double fp4[] = {0, 1 / 192., 2 / 3., 1, 1 / 3., 1 / 2., 1 / 6., 1 / 4.};
  constexpr double nf4[] = {-1,
                            -0.6961928009986877,
                            -0.5250730514526367,
                            -0.39491748809814453,
                            -0.28444138169288635,
                            -0.18477343022823334,
                            -0.09105003625154495,
                            0,
                            0.07958029955625534,
                            0.16093020141124725,
                            0.24611230194568634,
                            0.33791524171829224,
                            0.44070982933044434,
                            0.5626170039176941,
                            0.7229568362236023,
                            1};
  Arrays values;
  for (size_t code = 0; code < std::size(nf4); ++code) {
    values.push_back(emitter.full(DataType::float32, {1}, is_nf4 ? nf4[code] : fp4[code % 8] * (code < 8 ? 1 : -1)));
  }
  return emitter.simplified(concat(values, 0));
}

Outputs import_matmul_bnb4(NodeContext& node) {
  const int64_t k = node.integer("K"), columns = node.integer("N"), block = node.integer("block_size");
  const int64_t kind = node.integer("quant_type");
  if (std::min({k, columns, block}) < 1 || std::max({k, columns, block}) > any_size.max) {
    fail_validation("K is {}, N is {} and the block size is {}", k, columns, block);
  }
  if (kind != 0 && kind != 1) fail_validation("its `quant_type` must be 0 or 1, not {}", kind);
  if (node.input(1).type() != DataType::uint8) fail_validation("its packed weights must be uint8");
  const int64_t count = k * columns;
  const Array bytes = conformed(flattened(node.input(1)), {ceil_div(count, 2)}, "the weights do not fit K and N");
  // The first of a byte's two codes is in its high bits.
  const Array codes = slice(flattened(flip(unpacked(unsqueeze(bytes, 1), 4), 1)), 0, 0, count);
  const Array scales = promoted(parameter_by_block(flattened(node.input(2)), codes, 0, block));
  const Array values = take(bnb4_values(node.emitter(), kind == 1), cast(codes, DataType::int64), 0) * scales;
  const Array weights = reshape(cast(values, node.input(0).type()), {columns, k});
  return matmul(node.input(0), node.flag("transB", true) ? transpose(weights, {1, 0}) : weights);
}

Outputs import_gather_block_quantized(NodeContext& node) {
  const Array table = node.input(0);
  const int axis = normalize_axis(node.integer("gather_axis", 0), table.rank());
  const int blocked = normalize_axis(node.integer("quantize_axis", 1), table.rank());
  const int64_t block = node.integer("block_size", 128), bits = node.integer("bits", 4);
  const bool is_packed = table.model_type() == DataType::uint8;
  if (is_float(table.type()) || blocked <= axis || (is_packed && blocked != table.rank() - 1)) {
    fail(Code::unsupported, Remedy{"quantise the table to integers, in blocks along its last axis"},
         "its table is quantised in a way that is not supported");
  }
  if (block < 1 || block > any_size.max || (bits != 2 && bits != 4 && bits != 8)) {
    fail_validation("it has {} bits and a block size of {}", bits, block);
  }
  const Array indices = wrapped(node.input(1), table.dim(axis));
  // Only the chosen rows are decoded.
  const auto rows = [&](size_t position) { return take_clamped(node.input(position), indices, axis); };
  const auto fields = [&](size_t position) {
    if (node.input(position).model_type() != table.model_type()) fail_validation("its zero points are of another type");
    return cast(is_packed ? unpacked(rows(position), static_cast<int>(bits)) : rows(position), DataType::float32);
  };
  const Array codes = fields(0);
  const int along = blocked + indices.rank() - 1;
  const auto spread = [&](const Array& parameter) { return parameter_by_block(parameter, codes, along, block); };
  Array zero_points = node.emitter().full(DataType::float32, {}, is_packed ? 1 << (bits - 1) : 0);
  if (node.has_input(3)) {
    const Array stored = fields(3);
    const Expr blocks = ceil_div(codes.dim(along), block);
    node.emitter().require_at_most(blocks, stored.dim(along), "it needs one zero point a block");
    zero_points = spread(slice(stored, along, 0, blocks));
  }
  const Array y = (codes - zero_points) * cast(spread(rows(2)), DataType::float32);
  // Unlike Gather, it gives zeros for an index out of range.
  const Array is_inside = placed_at((indices >= 0) & (indices < table.dim(axis)), axis, y.rank());
  return cast(where(is_inside, y, 0), node.input(2).type());
}

}  // namespace

Family onnx_runtime_quantized_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.DequantizeLinear", only, import_contrib_dequantize, "", only},
      {"com.microsoft.DynamicQuantizeMatMul", only, import_dynamic_quantize_matmul, "", only},
      {"com.microsoft.GatherBlockQuantized", only, import_gather_block_quantized,
       "Integers, in blocks along an axis after the gathered one.", only},
      {"com.microsoft.MatMulBnb4", only, import_matmul_bnb4, "", only},
      {"com.microsoft.MatMulIntegerToFloat", only, import_matmul_integer_to_float, "", only},
      {"com.microsoft.MatMulNBits", only, import_matmul_nbits,
       "2, 4 or 8 bits, with no `g_idx`. Activations stay floats at every `accuracy_level`.", only},
      {"com.microsoft.QGemm", only, import_qgemm, "", only},
      {"com.microsoft.QLinearAdd", only, import_qlinear_binary<Function::add>, "", only},
      {"com.microsoft.QLinearAveragePool", only, import_qlinear_average_pool, "", only},
      {"com.microsoft.QLinearConcat", only, import_qlinear_concat, "", only},
      {"com.microsoft.QLinearGlobalAveragePool", only, import_qlinear_global_average_pool, "", only},
      {"com.microsoft.QLinearLeakyRelu", only, import_qlinear_leaky_relu, "", only},
      {"com.microsoft.QLinearMul", only, import_qlinear_binary<Function::mul>, "", only},
      {"com.microsoft.QLinearSigmoid", only, import_qlinear_sigmoid, "", only},
      {"com.microsoft.QLinearSoftmax", only, import_qlinear_softmax, "", only},
      {"com.microsoft.QLinearWhere", only, import_qlinear_where, "", only},
      {"com.microsoft.QuantizeLinear", only, import_contrib_quantize, "", only},
  };
  return {"ONNX Runtime's quantised operators", table};
}

}  // namespace ingot::frontend
