// The builder's nodes for decoders: Unpack, Linear and CachedAttention.

#include <bit>
#include <cstring>

#include "base/data_type.h"
#include "base/shape.h"
#include "graph/builder_state.h"
#include "graph/inspect.h"
#include "graph/packed_weights.h"

namespace ingot {
namespace {

/// `x` with exactly the expressions of `shape`, which it is required to have.
Value with_shape(Builder& builder, Value x, const Dims& shape, std::string_view role) {
  if (x.shape() == shape) return x;
  const std::string message = fmt::format("{} must be {}, not {}", role, shape_text(shape), shape_text(x.shape()));
  builder.require(x.shape().size() == shape.size() ? 0 : -1, message);
  for (size_t axis = 0; axis < shape.size(); ++axis) builder.require_equal(x.shape()[axis], shape[axis], message);
  return with_equal_shape(builder, x, shape);
}

/// A matrix with zeros at the end of each row, up to a multiple of `multiple` elements.
Tensor with_padded_rows(const Tensor& matrix, int64_t multiple) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  if (columns % multiple == 0) return matrix;
  Tensor padded(matrix.type(), {rows, round_up(columns, multiple)});
  const size_t bytes = columns * size_of(matrix.type()), pitch = padded.shape()[1] * size_of(matrix.type());
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<std::byte*>(padded.raw_data()) + row * pitch,
                static_cast<const std::byte*>(matrix.raw_data()) + row * bytes, bytes);
  }
  return padded;
}

/// The [N, K] that the three operands of an Unpack stand for. Nothing if they do not fit together.
std::optional<Dims> unpacked_shape(std::span<const Value> operands, const op::Unpack& how) {
  const auto is_matrix = [](Value operand) { return operand.rank() == 2 && static_shape(operand.shape()); };
  if (!std::ranges::all_of(operands, is_matrix) || !is_packable_block(how.block)) return std::nullopt;
  const DataType code = operands[0].element();
  const bool has_codes =
      code == DataType::uint8 ? how.bits == 4 || how.bits == 8 : code == DataType::float8e4m3fn && how.bits == 8;
  if (!has_codes) return std::nullopt;
  const Expr& n = operands[0].shape()[0];
  const int64_t k = operands[0].shape()[1].offset() * 8 / how.bits;
  const Dims blocks = {n, round_up(ceil_div(k, how.block), op::Unpack::blocks_multiple)};
  const bool is_codebook = how.bits == 4 && operands[2].type() == Type{DataType::float32, {1, 16}};
  const bool fits = k % op::Unpack::k_multiple == 0 && operands[1].type() == Type{DataType::float32, blocks} &&
                    (is_codebook || operands[2].type() == Type{DataType::uint8, blocks});
  return fits ? std::optional(Dims{n, k}) : std::nullopt;
}

}  // namespace

bool is_packable_block(int64_t block) {
  return block >= 16 && block <= any_size.max && std::has_single_bit(static_cast<uint64_t>(block));
}

Values packed_operands(Builder& builder, Value x, const PackedWeights& weights) {
  const Value unpacked = builder.unpack(
      {builder.constant(with_padded_rows(weights.codes, op::Unpack::k_multiple * weights.packing.bits / 8)),
       builder.constant(with_padded_rows(weights.scales, op::Unpack::blocks_multiple)),
       builder.constant(with_padded_rows(weights.zero_points, op::Unpack::blocks_multiple))},
      weights.packing);
  Dims padded = x.shape();
  padded.back() = unpacked.shape()[1];
  const Position at = identity_position(padded);
  return {builder.reindex(x, padded, {at, {x.shape().back() - 1 - at.back()}}),
          builder.cast(builder.transpose(unpacked, {1, 0}), x.element())};
}

Value unpack_behind(Value matrix) {
  const auto before_casts = [](Value value) {
    while (value.is(Function::cast)) value = value.input(0);
    return value;
  };
  matrix = before_casts(matrix);
  if (matrix.rank() != 2 || as_transpose(matrix) != Axes{1, 0}) return {};
  const Value source = before_casts(matrix.input(0));
  return source.as<op::Unpack>() != nullptr ? source : Value();
}

bool has_codebook(Value unpack) {
  return is_float(unpack.input(2).element());
}

bool are_packed_alike(Value a, Value b) {
  const bool share_values = a.input(2) == b.input(2) || (!has_codebook(a) && !has_codebook(b));
  return a.node().op == b.node().op && a.input(0).element() == b.input(0).element() && share_values;
}

Value Builder::unpack(Values inputs, op::Unpack how) {
  state_->expect_inputs(inputs, 3, "unpack");
  const std::optional<Dims> shape = unpacked_shape(inputs, how);
  if (!shape) state_->fail_validation("the codes, scales and zero points do not fit together");
  return state_->add(how, std::move(inputs), {DataType::float32, *shape});
}

Value Builder::linear(Values inputs, op::Linear how) {
  const Epilogue& epilogue = how.epilogue;
  state_->expect_inputs(inputs, how.residual_input() + (epilogue.has_residual() ? 1 : 0), "linear");
  state_->expect_rank(inputs[0], 2, "the input");
  state_->expect_float(inputs[0], "the input");
  state_->expect_rank(inputs[1], 2, "the weights");
  if (!how.is_packed()) state_->expect_element(inputs[1], epilogue.result, "the weights");
  const std::optional<Dims> weights =
      how.is_packed() ? unpacked_shape(std::span(inputs).subspan(1, 3), how.packing) : inputs[1].shape();
  if (!weights) state_->fail_validation("the codes, scales and zero points do not fit together");
  const Expr &n = (*weights)[0], &k = (*weights)[1];
  require(-mod(k, op::Unpack::k_multiple) - mod(n, how.gated ? 2 : 1), "a linear layer cannot be {} by {}", {n, k});

  const Type type = {epilogue.result, {inputs[0].shape()[0], floor_div(n, how.gated ? 2 : 1)}};
  inputs[0] = with_shape(*this, inputs[0], {type.shape[0], k}, "the input");
  for (int input = how.gain_input(); input < how.residual_input(); ++input) {
    state_->expect_element(inputs[input], DataType::float32, "a gain, a shift or a bias");
    inputs[input] = with_shape(*this, inputs[input], {input < how.bias_input() ? k : n}, "a gain, a shift or a bias");
  }
  if (epilogue.has_residual()) {
    state_->expect_element(inputs.back(), type.element, "the residual");
    inputs.back() = with_shape(*this, inputs.back(), type.shape, "the residual");
  }
  return state_->add(how, std::move(inputs), type);
}

Values Builder::cached_attention(Values inputs, op::CachedAttention how) {
  using enum op::CachedAttention::Operand;
  state_->expect_inputs(inputs, how.bias_input() + (how.has_bias ? 1 : 0), "cached attention");
  for (const int operand : {queries, keys, key_cache}) {
    state_->expect_rank(inputs[operand], 4, "each operand of attention");
    state_->expect_float(inputs[operand], "each operand of attention");
  }
  const Type q = inputs[queries].type();
  const Expr &batch = q.shape[0], &heads = q.shape[1], &tokens = q.shape[2], &size = q.shape[3];
  const Expr groups = inputs[keys].shape()[1];
  if (!static_shape({heads, groups, size}) || groups.offset() < 1 || heads.offset() % groups.offset() != 0) {
    state_->fail_validation("the queries {} do not fit {} key heads", shape_text(q.shape), to_string(groups));
  }
  const auto expect = [&](int operand, const Type& type, std::string_view role) {
    state_->expect_element(inputs[operand], type.element, role);
    inputs[operand] = with_shape(*this, inputs[operand], type.shape, role);
  };
  const Type cache = {inputs[key_cache].element(), {batch, groups, inputs[key_cache].shape()[2], size}};
  require(cache.shape[2] - tokens, "{} new tokens do not fit a cache of {}", {tokens, cache.shape[2]});
  for (const int operand : {keys, values}) {
    expect(operand, {q.element, {batch, groups, tokens, size}}, "the new keys and values");
  }
  for (const int operand : {key_cache, value_cache}) expect(operand, cache, "each cache");
  for (const int operand : {starts, ends}) expect(operand, {DataType::int64, {batch}}, "the lengths");
  if (how.rotates) {
    state_->expect_rank(inputs[cosines], 3, "the cosines");
    const int64_t turned = inputs[cosines].shape()[2].constant().value_or(0);
    if (turned < 2 || turned % 2 != 0 || turned > size.offset()) {
      state_->fail_validation("it cannot turn {} elements of a head of {}", turned, size.offset());
    }
    for (const int operand : {cosines, sines}) expect(operand, {DataType::float32, {batch, tokens, turned}}, "a table");
  }
  if (how.has_bias) expect(how.bias_input(), {DataType::float32, {batch, heads, tokens, cache.shape[2]}}, "the bias");
  const Node& node = state_->share(how, std::move(inputs), {{q.element, {batch, tokens, heads, size}}, cache, cache});
  return {node.output(0), node.output(1), node.output(2)};
}

}  // namespace ingot
