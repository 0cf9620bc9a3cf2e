#include <algorithm>

#include "passes/edit.h"
#include "precision/passes.h"

// A CPU's heavy routines copy each float16 operand to float32, and their result back. So they take float32 instead, and
// what follows them stays in float32 until something needs 16 bits.

namespace ingot::passes {
namespace {

template <typename... Kinds>
bool is_one_of(Value value) {
  return (std::holds_alternative<Kinds>(value.node().op) || ...);
}

bool can_follow(Value value) {
  return !value.is(Function::bitcast) &&
         is_one_of<op::Map, op::Reindex, op::Concat, op::Reduce, op::Softmax, op::Normalize>(value);
}

}  // namespace

Graph widen_float16(const Graph& graph) {
  Values wide(graph.value_count());
  const auto is_wide = [&](Value old) { return static_cast<bool>(wide[old.id()]); };
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (old.is(Function::cast)) {
      return old.element() == DataType::float32 ? wide[old.input(0).id()] : Value();
    }
    const Epilogue* epilogue = epilogue_in(old.node().op);
    const bool starts = epilogue != nullptr ? !epilogue->quantized : is_one_of<op::Attention>(old);
    if (old.element() != DataType::float16) return {};
    if (!starts && !(can_follow(old) && std::ranges::any_of(old.node().inputs, is_wide))) return {};
    Builder& builder = rewriter.builder();
    Values inputs;
    for (const Value input : old.node().inputs) {
      const DataType type = input.element() == DataType::float16 ? DataType::float32 : input.element();
      inputs.push_back(is_wide(input) ? wide[input.id()] : builder.cast(rewriter[input], type));
    }
    wide[old.id()] = builder.copy(old.node(), inputs)[0];
    return builder.cast(wide[old.id()], DataType::float16);
  });
}

}  // namespace ingot::passes
