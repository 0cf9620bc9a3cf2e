#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/recognize/activations.h"

namespace ingot::passes {
namespace {

/// The nodes after a MatMul or Conv that its epilogue can replace.
struct Chain {
  Value layer = {};
  Epilogue epilogue = {};
  Value residual = {};
  Origin origin = {};
};

/// Whether an epilogue can read `value` in place. Any other Reindex is better fused into a kernel with the Add.
bool is_read_in_place(Value value) {
  if (!value.as<op::Reindex>() || is_reshape(value)) return true;
  // A range of channels.
  const op::Reindex* reindex = as_unguarded(value);
  const Dims& whole = value.input(0).shape();
  if (reindex == nullptr || whole.size() != value.rank()) return false;
  const Position here = identity_position(value.shape());
  return std::equal(whole.begin(), whole.end() - 1, value.shape().begin()) &&
         std::equal(here.begin(), here.end() - 1, reindex->source.begin()) &&
         !(reindex->source.back() - here.back()).varies();
}

class ChainFinder {
 public:
  explicit ChainFinder(const Graph& graph) : uses_(graph.uses()), claimed_(graph), chains_(graph.value_count()) {
    // Where two layers feed one Add, the later one fuses it, so that the earlier need not wait for the later.
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (node->outputs.size() != 1 || !is_kernel_float(node->output().element())) continue;
      if (std::optional<Contraction> layer = Contraction::of(node->output())) {
        follow({node->output(), layer->epilogue(), layer->residual, node->origin});
      }
    }
  }

  /// The chain that ends in `value`; its `layer` is unset if there is none.
  const Chain& ending_in(Value value) const { return chains_[value.id()]; }

 private:
  void follow(Chain chain) {
    Value end = chain.layer;
    while (const Value next = extend(chain, end)) {
      end = next;
      chain.origin = chain.origin.merged(end.node().origin);
    }
    if (end != chain.layer) chains_[end.id()] = std::move(chain);
  }

  Value extend(Chain& chain, Value end) {
    const Node* reader = uses_.sole_reader(end);
    if (reader != nullptr && reader->outputs.size() == 1 && is_reshape(reader->output())) end = reader->output();

    const bool has_activation = chain.epilogue.activation != Activation{};
    if (!has_activation) {
      for (const FoundActivation& found : find_activations(end, uses_)) {
        if (!found.is_self_contained) continue;
        chain.epilogue.activation = found.activation;
        if (chain.residual) chain.epilogue.residual = Epilogue::Residual::before_activation;
        return found.result;
      }
    }

    reader = uses_.sole_reader(end);
    if (chain.residual || reader == nullptr || reader->outputs.size() != 1) return {};
    const Value sum = reader->output();
    if (!sum.is(Function::add) || claimed_.contains(sum)) return {};
    const Value other = sum.input(sum.input(0) == end ? 1 : 0);
    if (other == end || !is_read_in_place(other)) return {};
    claimed_.insert(sum);
    chain.residual = other;
    chain.epilogue.residual =
        has_activation ? Epilogue::Residual::after_activation : Epilogue::Residual::before_activation;
    return sum;
  }

  const Uses& uses_;
  ValueSet claimed_;
  std::vector<Chain> chains_;
};

}  // namespace

Graph fuse_epilogues(const Graph& graph) {
  const ChainFinder finder(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const Chain& chain = finder.ending_in(old);
    if (!chain.layer) return {};
    Builder& builder = rewriter.builder();
    Contraction layer = *Contraction::of(rewriter, chain.layer);
    layer.epilogue() = chain.epilogue;
    if (chain.residual) layer.residual = builder.reshape(rewriter[chain.residual], chain.layer.shape());
    builder.set_origin(chain.origin);
    return builder.reshape(layer.build(builder), old.shape());
  });
}

}  // namespace ingot::passes
