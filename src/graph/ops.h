#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "expr/dims.h"
#include "graph/function.h"

namespace ingot {

class Graph;
struct PluginDefinition;
using Axes = std::vector<int>;

struct Activation {
  enum class Kind { none, relu, leaky_relu, clip, sigmoid, tanh, silu, hard_swish, gelu, gelu_tanh };

  Kind kind = Kind::none;
  float alpha = 0;  ///< The slope of leaky_relu; the lower bound of clip.
  float beta = 0;   ///< The upper bound of clip.

  bool operator==(const Activation&) const = default;
};

/// What a MatMul or Conv does to each accumulator before storing it. The bias and the residual follow the two
/// operands, and have their type.
///
/// A quantised layer has the inputs (a, b, bias, scales, quant_params, residual). Its operands are int8 or uint8 by
/// int8, accumulated in int32, or of one float type, float8e4m3fn included. The bias and the scales are float32
/// vectors, and each accumulator is first multiplied by its scale. The residual and the result each have an 8-bit or
/// float type of their own, and an element stands for (element - zero) * scale, by the four float32 numbers of
/// `quant_params`. The result is rounded to even, and saturates. Padding is the element 0. The operands' zero points
/// are folded into the bias. Scales are inputs so that layers which differ only in them are equal steps.
struct Epilogue {
  enum class Residual { none, before_activation, after_activation };

  bool has_bias = false;  ///< A vector along the result's last axis, added first.
  Activation activation = {};
  Residual residual = Residual::none;   ///< A tensor of the result's shape.
  bool quantized = false;               ///< It needs `has_bias`.
  DataType result = DataType::float32;  ///< Of a quantised layer.
  bool checks_overflow = false;         ///< As a cast does; see `op::Map`.
  bool forbids_tf32 = false;            ///< TF32 rounds operands as float16 does, too coarsely for this layer.

  static constexpr int bias_input = 2;
  static constexpr int scales_input = 3;
  static constexpr int quant_params_input = 4;
  /// Indices into `quant_params`. A float has the scale 1 and the zero point 0.
  enum QuantParam { residual_scale, residual_zero, result_scale, result_zero, quant_param_count };

  int residual_input() const { return quantized ? 5 : has_bias ? 3 : 2; }
  /// Whether that input is the bias, the scales or the quant params.
  bool is_vector_input(int input) const { return input >= bias_input && input < residual_input(); }
  bool has_residual() const { return residual != Residual::none; }
  /// Whether the accumulators are stored unchanged.
  bool is_empty() const { return !has_bias && !has_residual() && activation.kind == Activation::Kind::none; }

  bool operator==(const Epilogue&) const = default;
};

/// The kinds of node. In their expressions, index k is the position along the result's axis k.
namespace op {

struct Input {
  std::string name;
  bool operator==(const Input&) const = default;
};

struct Constant {
  Tensor value;
  /// Small tensors are compared by content, large ones by address.
  bool operator==(const Constant& other) const;
};

/// Each element is `value` at its position: ranges, and sizes as data.
struct Iota {
  Expr value;
  bool operator==(const Iota&) const = default;
};

/// A scalar function of inputs that all have the result's shape. Broadcasting is a Reindex.
struct Map {
  Function function = Function::add;
  /// Of a cast to float16 that the model did not ask for: a finite value that becomes infinite raises the run's flag.
  bool checks_overflow = false;
  bool operator==(const Map&) const = default;
};

/// All movement: each element is `input[source]` where every guard is at least 0, and `fill` elsewhere.
/// Where the guards hold, `source` lies within the input. Pooling is a Reindex into windows, then a Reduce.
struct Reindex {
  Position source;
  std::vector<Expr> guards = {};
  Scalar fill = {};
  bool operator==(const Reindex&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// (data, subscripts...): each element is `data[source]`, in which datum j is subscript tensor j at the same position.
/// Subscripts are int64 and have the result's shape. One outside [0, its datum's extent) fails the run.
struct Gather {
  Position source;
  bool operator==(const Gather&) const = default;
};

/// The sorted `axes` stay, with size 1. 16-bit floats accumulate in float32.
struct Reduce {
  Reduction reduction = Reduction::sum;
  Axes axes;
  bool operator==(const Reduce&) const = default;
};

/// (a [..., M, K], b): b is [K, N], or [..., K, N] with a's leading sizes.
struct MatMul {
  Epilogue epilogue = {};
  bool operator==(const MatMul&) const = default;
};

/// Channels last: (x [N, space..., C], weights [O, window..., C / groups]) gives [N, space..., O].
/// Tap k joins output p to input p * stride + k * dilation - pad_begin. When transposed, input and output trade
/// places in that formula, and the output has (in - 1) * stride + (window - 1) * dilation + 1 - pads elements.
/// Only a transposed Conv may have negative pads.
struct Conv {
  Shape strides;
  Shape dilations;
  Dims pads_begin;
  Dims pads_end;
  int64_t groups = 1;
  bool transposed = false;
  Epilogue epilogue = {};
  bool operator==(const Conv&) const = default;
};

/// (q [B, H, S, D], k [B, G, T, D], v [B, G, T, E], bias) gives softmax(scale * q k' + bias) v, [B, H, S, E].
/// Head h uses key head h / (H / G). The bias is [P, H, S, T], of q's type or float32; P divides B, and batch b reads
/// b mod P. A row whose scores are all -inf gives zeros.
struct Attention {
  float scale = 1;
  bool has_bias = false;
  bool causal = false;  ///< Query s sees keys 0 to s.
  /// If negative, the bias holds a mask too: an element at or below this replaces its score, even a NaN or a huge one.
  float mask_limit = 0;
  bool forbids_tf32 = false;  ///< As in an `Epilogue`.

  bool has_mask() const { return mask_limit < 0; }
  /// What the softmax takes, for a scaled score and its bias.
  double biased(double score, double bias) const { return has_mask() && bias <= mask_limit ? bias : score + bias; }

  bool operator==(const Attention&) const = default;
};

/// A recurrent layer of H units, in D directions, with ONNX's default activations and order of gates.
///
/// (x [T, B, D, gates * H], weights [D, gates * H, H], bias [D, gates * H], start [states, B, D, H], lengths [B]) gives
/// [T + states, B, D, H]: the hidden state at each time, then the final states. x is the input's share of the gates;
/// the weights and the bias make the hidden state's. Past its length, an int64 of at most T, a sequence keeps its
/// state and gives zeros. x and the weights may have 16 bits, and the hidden state may be rounded to the weights' type
/// for their product. All else is float32.
struct Recurrent {
  /// A GRU applies its reset gate after the product. An LSTM's states are the hidden one and the cell's.
  enum class Cell { tanh, relu, gru, lstm };

  Cell cell = Cell::lstm;
  bool reverses_last = false;  ///< The last direction runs backwards in time.

  int gates() const { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
  int states() const { return cell == Cell::lstm ? 2 : 1; }

  bool operator==(const Recurrent&) const = default;
};

/// Composite; see decompose.h.
struct Softmax {
  int axis = 0;
  bool operator==(const Softmax&) const = default;
};

/// Composite: x / sqrt(mean(x * x) + epsilon) over the sorted `axes`, after subtracting the mean if `centered`.
struct Normalize {
  Axes axes;
  float epsilon = 0;
  bool centered = true;
  bool operator==(const Normalize&) const = default;
};

/// Composite: (x, scale, zero point) gives round(x / scale) + zero point, saturated to the zero point's type: an
/// integer, or float8e4m3fn, whose own rounding then applies instead. x is any float, and the scale and the arithmetic
/// are float32. As for a Map, all inputs have the result's shape.
struct Quantize {
  bool operator==(const Quantize&) const = default;
};

/// Composite: (x, scale, zero point) gives (x - zero point) * scale as float32. The zero point has the type of x.
struct Dequantize {
  bool operator==(const Dequantize&) const = default;
};

/// The input's bytes as a tensor of another type, and of as many bytes. It alone reads or gives a coded type, which
/// a graph has only at its inputs and outputs.
struct Reinterpret {
  bool operator==(const Reinterpret&) const = default;
};

/// (data, updates, subscripts...): a copy of data in which each update goes to `target`, in row-major order.
/// Indices range over the updates; subscripts are as in Gather.
struct Scatter {
  Position target;
  std::optional<Reduction> combine = {};  ///< Unset: the update replaces the element.
  bool operator==(const Scatter&) const = default;
};

/// The running reduction along an axis.
struct Scan {
  Reduction reduction = Reduction::sum;
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
  bool operator==(const Scan&) const = default;
};

/// The first k along an axis in sorted order, and their int64 positions. Ties keep their order; NaN is largest.
struct TopK {
  Expr k;
  int axis = 0;
  bool largest = true;
  bool operator==(const TopK&) const = default;
};

/// The core of non-maximum suppression. (boxes [G, N, 4] as float32 y0 x0 y1 x1 with y0 <= y1 and x0 <= x1,
/// eligible [G, N], overlap limit, most to keep as int64) gives kept [G, N]. In each group, in order, an eligible box
/// is kept unless its intersection over union with a kept one exceeds the limit.
struct NonMaxSuppression {
  bool operator==(const NonMaxSuppression&) const = default;
};

/// Defines one size as the value of an int64 scalar, for shapes that depend on data. It has no outputs.
struct ReadSize {
  bool operator==(const ReadSize&) const = default;
};

/// (boolean scalar, arguments...). Both branches take the arguments, and see the enclosing graph's sizes.
/// Where their results' shapes differ or use a branch's own sizes, the node defines a size for that dimension.
struct If {
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;
  bool operator==(const If&) const = default;
};

/// (most trips as int64, boolean, carried..., invariant...) gives (carried..., stacked...). The body maps (trip,
/// boolean, carried..., invariant...) to (boolean, carried..., a slice of each stacked). Slices of the output's rank
/// are concatenated. A body input's dimension that is a size unknown to the enclosing graph is bound anew on each trip.
struct Loop {
  std::shared_ptr<const Graph> body;
  int carried = 0;
  bool operator==(const Loop&) const = default;
};

/// Composite: (codes, scales, zero points) gives (code - zero point) * scale, as float32 [N, K]. Codes are uint8 or
/// float8e4m3fn [N, K * bits / 8], low bits first. The float32 scales and uint8 zero points, one a block, are [N, a
/// multiple of `blocks_multiple`]. A float32 codebook [1, 16] in place of the latter gives codebook[code] * scale.
struct Unpack {
  static constexpr int64_t k_multiple = 32;  ///< K is a multiple of this.
  static constexpr int64_t blocks_multiple = 16;

  int bits = 0;       ///< 4 or 8.
  int64_t block = 0;  ///< A power of two, from 16 up.

  bool operator==(const Unpack&) const = default;
};

/// A MatMul that is bound by reading its weights, with what a decoder does around it. x is [M, K], of any kernel
/// float, and the result is [M, N], or [M, N / 2] with a gate. The weights are the three operands of an Unpack, or
/// else [N, K] of the result's type. The residual has that type too, and the vectors are float32.
///
/// In order: a Normalize of each row, a gain and a shift along K, the product, and the epilogue. A gate activates
/// one half of the columns, and multiplies it by the other.
struct Linear {
  Unpack packing = {};  ///< No bits: the weights are floats.
  bool normalizes = false;
  bool centered = false;
  float epsilon = 0;
  bool has_gain = false;
  bool has_shift = false;
  Epilogue epilogue = {};  ///< Never quantized; its `result` is the result's type.
  bool gated = false;
  bool gate_is_last = false;

  bool is_packed() const { return packing.bits != 0; }
  int gain_input() const { return is_packed() ? 4 : 2; }
  int shift_input() const { return gain_input() + (has_gain ? 1 : 0); }
  int bias_input() const { return shift_input() + (has_shift ? 1 : 0); }
  int residual_input() const { return bias_input() + (epilogue.has_bias ? 1 : 0); }

  bool operator==(const Linear&) const = default;
};

/// Appends to a KV cache, and attends to it. Lengths are operands, so the shapes are the same for every token.
///
/// (q [B, H, S, D], k and v [B, G, S, D], key and value caches [B, G, C, D], starts and ends [B], cosines and sines
/// [B, S, R], bias [B, H, S, C]) gives the result [B, S, H, D] and the two caches, with k and v from `starts` on.
/// Query s is at position start + s, and sees no key from `ends` on. Both are int64, and are clamped to fit the cache.
/// The caches may have another float type than q, k and v. The tables and the bias are float32.
struct CachedAttention {
  enum Operand { queries, keys, values, key_cache, value_cache, starts, ends, cosines, sines };

  float scale = 1;
  float softcap = 0;  ///< If positive, a scaled score s becomes softcap * tanh(s / softcap), before the bias.
  bool causal = true;
  int64_t window = 0;            ///< If positive, the query at position p sees no key at or before p - window.
  bool counts_from_end = false;  ///< Query s is at position end - S + s instead.
  /// RoPE of the first R elements of q and k: x * cos + (-x2, x1) * sin, where x1 and x2 are the halves of those
  /// elements, or the two of each pair if `interleaved`.
  bool rotates = false;
  bool interleaved = false;
  bool has_bias = false;  ///< -inf hides a key, whatever its score.

  int bias_input() const { return rotates ? sines + 1 : cosines; }

  bool operator==(const CachedAttention&) const = default;
};

/// Code of the user's own, over dense tensors. It is never shared, folded or given other types.
struct Plugin {
  struct Attribute {
    std::string name;
    int kind = 0;  ///< As in <ingot/plugin_abi.h>.
    Tensor value;
    bool operator==(const Attribute& other) const {
      return name == other.name && kind == other.kind && Constant{value} == Constant{other.value};
    }
  };

  std::string domain;
  std::string name;
  int64_t version = 1;
  std::vector<Attribute> attributes = {};
  std::shared_ptr<const PluginDefinition> definition = {};  ///< No archive holds it.
  bool operator==(const Plugin&) const = default;
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Iota, op::Map, op::Reindex, op::Concat, op::Gather, op::Reduce,
                        op::MatMul, op::Conv, op::Attention, op::Softmax, op::Normalize, op::Scatter, op::Scan,
                        op::TopK, op::NonMaxSuppression, op::ReadSize, op::If, op::Loop, op::Quantize, op::Dequantize,
                        op::Reinterpret, op::Plugin, op::Recurrent, op::Unpack, op::Linear, op::CachedAttention>;

/// The epilogue, if the variant holds a MatMul or a Conv.
template <typename Kinds>
const Epilogue* epilogue_in(const Kinds& kind) {
  if (const auto* matmul = std::get_if<op::MatMul>(&kind)) return &matmul->epilogue;
  if (const auto* conv = std::get_if<op::Conv>(&kind)) return &conv->epilogue;
  return nullptr;
}

/// "matmul", or a Map's function.
std::string_view name_of(const Op& op);
std::string_view name_of(Activation::Kind kind);
std::string_view name_of(op::Recurrent::Cell cell);

}  // namespace ingot
