#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/recognize/activations.h"
#include "passes/recognize/pattern_origin.h"

namespace ingot::passes {

// The other activations are cheap as plain Maps, so they are recognised only when epilogues are fused.
Graph recognize_gelu(const Graph& graph) {
  struct Gelu {
    Function function = Function::gelu;
    Value argument = {};
  };
  const Uses& uses = graph.uses();
  std::vector<Gelu> gelus(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (int slot = 0; slot < node.outputs.size(); ++slot) {
      const Value x = node.output(slot);
      for (const FoundActivation& found : find_activations(x, uses)) {
        if (found.activation.kind == Activation::Kind::gelu) gelus[found.result.id()] = {Function::gelu, x};
        if (found.activation.kind == Activation::Kind::gelu_tanh) gelus[found.result.id()] = {Function::gelu_tanh, x};
      }
    }
  }
  return replace_values(graph, [&](Rewriter& rewriter, Value old) {
    const Gelu& gelu = gelus[old.id()];
    if (!gelu.argument) return Value();
    attribute_to_pattern(rewriter.builder(), gelu.argument, old);
    return rewriter.builder().map(gelu.function, {rewriter[gelu.argument]});
  });
}

}  // namespace ingot::passes
