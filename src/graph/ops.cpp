#include "graph/ops.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/io/bytes.h"
#include "base/overloaded.h"
#include "graph/op_hash.h"

namespace ingot {
namespace {

bool is_compared_by_content(const Tensor& tensor) {
  return tensor.byte_count() <= 1024;
}

uint64_t hash_constant(const Tensor& tensor) {
  if (is_compared_by_content(tensor)) return hash_bytes(Bytes::of(tensor).text());
  return reinterpret_cast<uintptr_t>(tensor.raw_data());
}

}  // namespace

bool op::Constant::operator==(const Constant& other) const {
  if (value.type() != other.value.type() || value.shape() != other.value.shape()) return false;
  if (value.raw_data() == other.value.raw_data()) return true;
  return is_compared_by_content(value) && Bytes::of(value) == Bytes::of(other.value);
}

uint64_t hash_of(uint64_t seed, std::span<const Expr> exprs) {
  for (const Expr& e : exprs) seed = hash_combine(seed, e.hash());
  return seed;
}

uint64_t hash_of(const Op& op) {
  const Overloaded attributes = {
      [](const op::Constant& constant) { return hash_constant(constant.value); },
      [](const op::Iota& iota) { return iota.value.hash(); },
      [](const op::Map& map) { return static_cast<uint64_t>(map.function); },
      [](const op::Reindex& reindex) { return hash_of(hash_of(0, reindex.source), reindex.guards); },
      [](const op::Gather& gather) { return hash_of(0, gather.source); },
      [](const auto&) { return uint64_t{0}; },  // Few nodes of these kinds share their inputs.
  };
  return hash_combine(op.index(), std::visit(attributes, op));
}

std::string_view name_of(const Op& op) {
  using Name = std::string_view;
  const Overloaded name = {
      [](const op::Input&) -> Name { return "input"; },
      [](const op::Constant&) -> Name { return "constant"; },
      [](const op::Iota&) -> Name { return "iota"; },
      [](const op::Map& map) -> Name { return name_of(map.function); },
      [](const op::Reindex&) -> Name { return "reindex"; },
      [](const op::Concat&) -> Name { return "concat"; },
      [](const op::Gather&) -> Name { return "gather"; },
      [](const op::Reduce&) -> Name { return "reduce"; },
      [](const op::MatMul&) -> Name { return "matmul"; },
      [](const op::Conv&) -> Name { return "conv"; },
      [](const op::Attention&) -> Name { return "attention"; },
      [](const op::Recurrent&) -> Name { return "recurrent"; },
      [](const op::Softmax&) -> Name { return "softmax"; },
      [](const op::Normalize&) -> Name { return "normalize"; },
      [](const op::Quantize&) -> Name { return "quantize"; },
      [](const op::Dequantize&) -> Name { return "dequantize"; },
      [](const op::Reinterpret&) -> Name { return "reinterpret"; },
      [](const op::Scatter&) -> Name { return "scatter"; },
      [](const op::Scan&) -> Name { return "scan"; },
      [](const op::TopK&) -> Name { return "top_k"; },
      [](const op::NonMaxSuppression&) -> Name { return "nms"; },
      [](const op::ReadSize&) -> Name { return "read_size"; },
      [](const op::Unpack&) -> Name { return "unpack"; },
      [](const op::Linear&) -> Name { return "linear"; },
      [](const op::CachedAttention&) -> Name { return "cached_attention"; },
      [](const op::Plugin&) -> Name { return "plugin"; },
      [](const op::If&) -> Name { return "if"; },
      [](const op::Loop&) -> Name { return "loop"; },
  };
  return std::visit(name, op);
}

std::string_view name_of(op::Recurrent::Cell cell) {
  constexpr std::string_view names[] = {"tanh", "relu", "gru", "lstm"};
  return names[static_cast<int>(cell)];
}

std::string_view name_of(Activation::Kind kind) {
  switch (kind) {
    case Activation::Kind::none: return "none";
    case Activation::Kind::relu: return "relu";
    case Activation::Kind::leaky_relu: return "leaky_relu";
    case Activation::Kind::clip: return "clip";
    case Activation::Kind::sigmoid: return "sigmoid";
    case Activation::Kind::tanh: return "tanh";
    case Activation::Kind::silu: return "silu";
    case Activation::Kind::hard_swish: return "hard_swish";
    case Activation::Kind::gelu: return "gelu";
    case Activation::Kind::gelu_tanh: return "gelu_tanh";
  }
  fail(Code::internal, "{} is not an activation", static_cast<int>(kind));
}

}  // namespace ingot
