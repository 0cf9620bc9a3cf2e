#include "import/array/coded.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/io/bytes.h"
#include "base/minifloat.h"

namespace ingot::frontend {
namespace {

constexpr int float_mantissa_bits = 23;
constexpr int float_bias = 127;
constexpr int float_exponent_mask = 0x7f800000;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Array with_bits_as(const Array& x, DataType type) {
  return x.emitter().wrap(x.emitter().builder().bitcast(x.value(), type));
}

/// The low `bits` of 8-bit integers, with their sign extended if the type has one.
Array low_bits(const Array& x, int bits) {
  if (is_unsigned(x.type())) return x & ((1 << bits) - 1);
  return apply(Function::shift_right, {apply(Function::shift_left, {x, 8 - bits}), 8 - bits});
}

/// From a flat array of bytes.
Array decoded_bytes(const Array& bytes, const Type& type) {
  const int bits = bits_of(type.element);
  const Array codes = reshape(slice(unpacked(bytes, bits), 0, 0, product(type.shape)), type.shape);
  if (is_unsigned(type.element)) return codes.as_model_type(type.element);
  if (is_integer(type.element)) return low_bits(with_bits_as(codes, DataType::int8), bits).as_model_type(type.element);

  Tensor table(DataType::float32, {int64_t{1} << bits});
  for (int code = 0; code < 1 << bits; ++code) set_element(table, code, Minifloat::of(type.element).decode(code));
  return take(bytes.emitter().constant(table), cast(codes, DataType::int64), 0).as_model_type(type.element);
}

/// The format's ulp at `x`.
Array spacing_at(const Array& x, const Minifloat& format) {
  const Array power = with_bits_as(with_bits_as(x, DataType::int32) & float_exponent_mask, DataType::float32);
  return maximum(power, std::ldexp(1.0, 1 - format.bias)) * std::ldexp(1.0, -format.mantissa_bits);
}

/// For values that the format holds exactly.
Array codes_of(const Array& x, const Minifloat& format) {
  const Array word = with_bits_as(x, DataType::int32);
  const Array exponent = apply(Function::shift_right, {word & float_exponent_mask, float_mantissa_bits});
  if (format.mantissa_bits == 0) return exponent;

  const Array magnitude = apply(Function::abs, x);
  const Array binades = maximum(exponent + (format.bias - float_bias - 1), 0);
  Array code = cast(magnitude / spacing_at(x, format), DataType::int32) + binades * (1 << format.mantissa_bits);
  if (format.has_infinity) code = where(magnitude > format.largest(), format.largest_code + 1, code);
  const Array is_negative = format.nan_code == format.sign_bit ? x < 0 : word < 0;
  return where(is_nan(x), format.encode(not_a_number), where(is_negative, code + format.sign_bit, code));
}

/// A flat array of codes as bytes.
Array packed(const Array& codes, int bits) {
  const int per_byte = 8 / bits;
  const Expr count = ceil_div(codes.dim(0), per_byte);
  const Array fields = reshape(pad(codes, 0, 0, count * per_byte - codes.dim(0)), {count, per_byte});
  Array bytes = pick(fields, 1, 0);
  for (int field = 1; field < per_byte; ++field) {
    bytes = bytes | apply(Function::shift_left, {pick(fields, 1, field), field * bits});
  }
  return bytes;
}

Array nearest_of(const Array& x, const Minifloat& format, bool saturates) {
  const double largest = format.largest();
  const double bound = saturates ? largest : 2 * largest;
  const Array finite = clamp(x, -bound, bound);
  const Array spacing = spacing_at(finite, format);
  const Array nearest = apply(Function::round, finite / spacing) * spacing;
  if (format.nan_code < 0) return where(is_nan(x), -0.0, nearest);
  if (saturates) return nearest;
  const double overflow = format.has_infinity ? std::numeric_limits<double>::infinity() : not_a_number;
  return where(apply(Function::abs, nearest) > largest, nearest * overflow, nearest);
}

Array power_of_two_near(const Array& x, const Minifloat& format, CastOptions how) {
  constexpr int fraction = (1 << float_mantissa_bits) - 1;
  using enum CastOptions::Rounding;
  const int carry = how.rounding == up ? fraction : how.rounding == nearest ? (fraction + 1) / 2 : 0;
  const double least = format.decode(0);
  const Array magnitude = apply(Function::abs, x);
  const Array word =
      (with_bits_as(minimum(magnitude, format.largest()), DataType::int32) + carry) & float_exponent_mask;
  // The smallest power is subnormal in float32, so masking the exponent cannot produce it.
  const Array power = where(magnitude <= least, least, maximum(with_bits_as(word, DataType::float32), least));
  const Array overflows = ~(magnitude <= format.largest()) | (magnitude < least);
  return where(how.saturates ? is_nan(x) : overflows, not_a_number, power);
}

}  // namespace

DataType holding_type(DataType type) {
  if (!is_coded(type)) return type;
  return is_float(type) ? DataType::float32 : is_unsigned(type) ? DataType::uint8 : DataType::int8;
}

Array unpacked(const Array& bytes, int bits) {
  if (bits == 8) return bytes;
  const int last = bytes.rank() - 1;
  const int per_byte = 8 / bits;
  const Dims shape = with_dim(bytes.shape(), last, bytes.dim(last) * per_byte);
  Position source = identity_position(shape);
  const Expr shift = mod(source[last], per_byte) * bits;
  source[last] = floor_div(source[last], per_byte);
  // Constant folding leaves a shift by an Iota alone, so that weights stay packed.
  const Array shifts = bytes.emitter().wrap(bytes.emitter().builder().iota({DataType::uint8, shape}, shift));
  return low_bits(apply(Function::shift_right, {reindex(bytes, shape, {source}), shifts}), bits);
}

Array decoded_constant(Emitter& emitter, const Tensor& tensor) {
  const Tensor bytes = Bytes::of(tensor).to_tensor(DataType::uint8, {static_cast<int64_t>(tensor.byte_count())});
  return emitter.simplified(decoded_bytes(emitter.constant(bytes), {tensor.type(), to_dims(tensor.shape())}));
}

Array decoded(Emitter& emitter, Value input) {
  if (!is_coded(input.element())) return emitter.wrap(input);
  const Type bytes = {DataType::uint8, {ceil_div(product(input.shape()) * bits_of(input.element()), 8)}};
  return decoded_bytes(emitter.wrap(emitter.builder().reinterpret(input, bytes)), input.type());
}

Value encoded(const Array& x) {
  const DataType type = x.model_type();
  if (!is_coded(type)) return x.value();
  const Array codes = cast(is_float(type) ? codes_of(x, Minifloat::of(type)) : x, DataType::uint8);
  const Array bytes = packed(flattened(low_bits(codes, bits_of(type))), bits_of(type));
  return x.emitter().builder().reinterpret(bytes.value(), {type, x.shape()});
}

Array cast_with_options(const Array& x, DataType to, CastOptions how) {
  if (x.model_type() == to) return x;
  if (to == DataType::float8e4m3fn && !how.saturates) {
    return cast(nearest_of(cast(x, DataType::float32), Minifloat::of(to), false), to);
  }
  const Array held = cast(x, holding_type(to));
  if (!is_coded(to)) return held;
  if (is_integer(to)) return low_bits(held, bits_of(to)).as_model_type(to);
  const Minifloat format = Minifloat::of(to);
  if (format.mantissa_bits == 0) return power_of_two_near(held, format, how).as_model_type(to);
  return nearest_of(held, format, how.saturates || format.nan_code < 0).as_model_type(to);
}

bool only_moves(std::string_view op_type) {
  constexpr std::string_view names[] = {"Concat",  "Expand", "Flatten", "Gather",  "Identity",  "Pad",
                                        "Reshape", "Slice",  "Split",   "Squeeze", "Transpose", "Unsqueeze"};
  return std::ranges::count(names, op_type) > 0;
}

bool reads_coded_types(std::string_view op_type) {
  constexpr std::string_view names[] = {"BitCast", "Cast",  "CastLike",      "DequantizeLinear", "GatherBlockQuantized",
                                        "IsInf",   "IsNaN", "QLinearMatMul", "QuantizeLinear",   "Shape",
                                        "Size"};
  return std::ranges::count(names, op_type) > 0;
}

}  // namespace ingot::frontend
