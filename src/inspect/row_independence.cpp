// The proof runs backwards. Each output must hold its rows along its first axis. A node can give a value in some
// layout if its inputs come in certain layouts, which are then required in turn, up to the graph's inputs.

#include "inspect/row_independence.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "graph/inspect.h"
#include "graph/rewrite.h"
#include "inspect/row_layout.h"
#include "passes/passes.h"

namespace ingot {
namespace {

constexpr const char* mixes_rows = "may mix the rows of a batch";
constexpr const char* sees_batch = "may depend on the size of the batch, or on a row's place in it";
constexpr const char* controls_batch = "takes one decision for the whole batch, which may depend on its rows";

/// A value that must come in a layout.
struct Goal {
  Value value;
  RowLayout layout;
};

class RowProof {
 public:
  explicit RowProof(std::set<int> size_ids) : batch_(std::move(size_ids)) {}

  /// Throws `unsupported` at the first obstacle.
  void prove(const Graph& graph) {
    enter(graph);
    for (const auto& [name, value] : graph.outputs()) {
      const Dims& shape = value.shape();
      if (shape.empty() || !batch_.is_batch_size(shape[0]) || !batch_.fits(shape, {0}) || depends_on_data(shape)) {
        fail(Code::unsupported, "output {} does not have one row of a known shape for each input row", quote(name));
      }
    }
    for (const Node* node : structural_) require_uniform_structure(*node);
    for (const Output& output : graph.outputs()) require(output.value, {0});
    while (!pending_.empty()) {
      const Goal goal = std::move(pending_.back());
      pending_.pop_back();
      node_ = &goal.value.node();
      std::visit([&](const auto& kind) { derive(kind, goal); }, node_->op);
    }
  }

 private:
  /// Finds the control-flow nodes, the nodes that define sizes, and the values that each subgraph input is bound to.
  void enter(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      const std::vector<const Graph*> subgraphs = subgraphs_of(node.op);
      if (!subgraphs.empty() || !node.defines.empty()) structural_.push_back(&node);
      for (const Expr& size : node.defines) for_each_variable(size, [&](const Atom& a) { data_sizes_.insert(a.id); });
      const auto* loop = std::get_if<op::Loop>(&node.op);
      for (const Graph* subgraph : subgraphs) {
        enter(*subgraph);
        for (int input = 0; input < std::ssize(subgraph->inputs()); ++input) {
          Values& sources = sources_[&subgraph->inputs()[input].node()];
          sources.push_back(node.inputs[loop != nullptr ? input : input + 1]);
          const bool is_carried = loop != nullptr && input >= 1 && input <= 1 + loop->carried;
          if (is_carried) sources.push_back(subgraph->outputs()[input - 1].value);
        }
      }
    }
  }

  bool depends_on_data(const Dims& shape) const {
    bool depends = false;
    for (const Expr& dim : shape) for_each_variable(dim, [&](const Atom& a) { depends |= data_sizes_.contains(a.id); });
    return depends;
  }

  /// Branches, trip counts and sizes apply to the whole batch, so they must not depend on any row.
  void require_uniform_structure(const Node& node) {
    node_ = &node;
    require(node.inputs[0], {}, controls_batch);
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      require(node.inputs[1], {}, controls_batch);
      require(loop->body->outputs()[0].value, {}, controls_batch);
    }
    for (int slot = 0; slot < std::ssize(node.outputs); ++slot) {
      const Dims& shape = node.outputs[slot].shape;
      if (depends_on_data(shape)) require(node.output(slot), batch_.leading_layout(shape), controls_batch);
    }
  }

  void expect(bool holds, const char* obstacle) const {
    if (holds) return;
    const bool is_named = node_ != nullptr && !node_->origin.nodes().empty();
    const std::string kind(node_ != nullptr ? name_of(node_->op) : "output");
    fail(Code::unsupported, "{} {}", is_named ? node_->origin.text() : "an unnamed " + kind, obstacle);
  }

  void require(Value value, const RowLayout& layout, const char* obstacle = mixes_rows) {
    expect(batch_.fits(value.shape(), layout), obstacle);
    std::vector<RowLayout>& required = required_[{&value.node(), value.slot()}];
    if (std::ranges::count(required, layout) > 0) return;
    required.push_back(layout);
    pending_.push_back({value, layout});
  }

  void require_inputs(const RowLayout& layout, size_t first = 0) {
    for (size_t input = first; input < node_->inputs.size(); ++input) require(node_->inputs[input], layout);
  }

  /// Each element of the goal reads `input[source]`.
  void require_at(Value input, const Position& source, const Goal& goal) {
    const std::optional<RowLayout> layout =
        batch_.layout_at(batch_.within_row(source, goal.value.shape(), goal.layout));
    const bool has_rows = batch_.leading_layout(input.shape()).has_rows();
    expect(layout.has_value(), has_rows ? mixes_rows : sees_batch);
    if (layout) require(input, *layout, has_rows ? mixes_rows : sees_batch);
  }

  void expect_invariant(const std::vector<Expr>& exprs, const Goal& goal) const {
    for (const Expr& e : batch_.within_row(exprs, goal.value.shape(), goal.layout)) {
      expect(batch_.is_invariant(e), sees_batch);
    }
  }

  /// For a node that combines elements along some axes.
  void require_across(const Axes& axes, const Goal& goal) {
    expect(std::ranges::count(axes, goal.layout.axis) == 0, mixes_rows);
    require_inputs(goal.layout);
  }

  void require_epilogue(const Epilogue& epilogue, const Goal& goal) {
    for (int input = Epilogue::bias_input; input < std::ssize(node_->inputs); ++input) {
      require(node_->inputs[input], epilogue.is_vector_input(input) ? RowLayout() : goal.layout);
    }
  }

  void derive(const op::Input& /*kind*/, const Goal& goal) {
    // For the graph's own inputs, only the right layout fits the shape.
    for (const Value source : sources_[node_]) require(source, goal.layout);
  }
  void derive(const op::Constant& /*kind*/, const Goal& /*goal*/) {}
  void derive(const op::ReadSize& /*kind*/, const Goal& /*goal*/) {}
  void derive(const op::Iota& iota, const Goal& goal) const { expect_invariant({iota.value}, goal); }

  void derive(const op::Map& /*kind*/, const Goal& goal) { require_inputs(goal.layout); }
  void derive(const op::Quantize& /*kind*/, const Goal& goal) { require_inputs(goal.layout); }
  void derive(const op::Dequantize& /*kind*/, const Goal& goal) { require_inputs(goal.layout); }
  /// Valid along the batch axis too: each part must fit the layout, and so holds whole batches.
  void derive(const op::Concat& /*kind*/, const Goal& goal) { require_inputs(goal.layout); }

  void derive(const op::Reduce& reduce, const Goal& goal) { require_across(reduce.axes, goal); }
  void derive(const op::Normalize& normalize, const Goal& goal) { require_across(normalize.axes, goal); }
  void derive(const op::Softmax& softmax, const Goal& goal) { require_across({softmax.axis}, goal); }
  void derive(const op::Scan& scan, const Goal& goal) { require_across({scan.axis}, goal); }
  void derive(const op::TopK& top_k, const Goal& goal) { require_across({top_k.axis}, goal); }

  void derive(const op::Reindex& reindex, const Goal& goal) {
    require_at(node_->inputs[0], reindex.source, goal);
    expect_invariant(reindex.guards, goal);
  }

  void derive(const op::Gather& gather, const Goal& goal) {
    require_at(node_->inputs[0], gather.source, goal);
    require_inputs(goal.layout, 1);
  }

  void derive(const op::Scatter& scatter, const Goal& goal) {
    const Dims& shape = node_->inputs[1].shape();
    const RowLayout updates = goal.layout.along(batch_.leading_layout(shape).axis);
    require(node_->inputs[0], goal.layout);
    require_inputs(updates, 1);
    expect(batch_.layout_at(batch_.within_row(scatter.target, shape, updates)) == goal.layout, mixes_rows);
  }

  void derive(const op::MatMul& matmul, const Goal& goal) {
    const Value b = node_->inputs[1];
    const int axis = goal.layout.axis, columns = goal.value.rank() - 1;
    require(node_->inputs[0], axis == columns ? RowLayout() : goal.layout);
    if (axis == columns) {
      require(b, goal.layout.along(b.rank() - 1));
    } else {
      require(b, axis < columns - 1 && b.rank() > 2 ? goal.layout : RowLayout());
    }
    require_epilogue(matmul.epilogue, goal);
  }

  void derive(const op::Conv& conv, const Goal& goal) {
    expect(goal.layout.axis <= 0, mixes_rows);
    expect_invariant(conv.pads_begin, goal);
    require(node_->inputs[0], goal.layout);
    require(node_->inputs[1], {});
    require_epilogue(conv.epilogue, goal);
  }

  void derive(const op::Attention& attention, const Goal& goal) {
    expect(goal.layout.axis <= 0, mixes_rows);
    for (int input = 0; input < 3; ++input) require(node_->inputs[input], goal.layout);
    if (!attention.has_bias) return;
    const Value bias = node_->inputs[3];
    require_at(bias, {mod(Expr::index(0, goal.value.shape()[0]), bias.shape()[0])}, goal);
  }

  void derive(const op::Recurrent& /*kind*/, const Goal& goal) {
    expect(!goal.layout.has_rows() || goal.layout.axis == 1, mixes_rows);
    for (const int input : {0, 3}) require(node_->inputs[input], goal.layout);
    for (const int input : {1, 2}) require(node_->inputs[input], {});
    require(node_->inputs[4], goal.layout.along(0));
  }

  void derive(const op::NonMaxSuppression& /*kind*/, const Goal& goal) {
    expect(goal.layout.axis <= 0, mixes_rows);
    for (int input = 0; input < 4; ++input) require(node_->inputs[input], input < 2 ? goal.layout : RowLayout());
  }

  void derive(const op::Unpack& /*kind*/, const Goal& goal) {
    expect(!goal.layout.has_rows(), mixes_rows);
    require_inputs({});
  }

  void derive(const op::Linear& linear, const Goal& goal) {
    expect(goal.layout.axis <= 0, mixes_rows);
    for (int input = 0; input < std::ssize(node_->inputs); ++input) {
      require(node_->inputs[input], input == 0 || input == linear.residual_input() ? goal.layout : RowLayout());
    }
  }

  void derive(const op::CachedAttention& /*kind*/, const Goal& goal) {
    expect(goal.layout.axis <= 0, mixes_rows);
    require_inputs(goal.layout);
  }

  void derive(const op::Reinterpret& /*kind*/, const Goal& goal) {
    expect(!goal.layout.has_rows() || node_->inputs[0].shape() == goal.value.shape(), mixes_rows);
    require_inputs(goal.layout);
  }

  void derive(const op::If& branch, const Goal& goal) {
    require(branch.then_branch->outputs()[goal.value.slot()].value, goal.layout);
    require(branch.else_branch->outputs()[goal.value.slot()].value, goal.layout);
  }

  /// By induction over the trips: what the body requires of a carried value, it must also give.
  void derive(const op::Loop& loop, const Goal& goal) {
    const int slot = goal.value.slot();
    const Value result = loop.body->outputs()[1 + slot].value;
    if (slot < loop.carried) {
      require(node_->inputs[2 + slot], goal.layout);
      require(result, goal.layout);
    } else {
      expect(goal.layout.axis != 0, mixes_rows);
      require(result, goal.layout.along(goal.layout.axis - (goal.value.rank() - result.rank())));
    }
  }

  void derive(const op::Plugin& /*kind*/, const Goal& /*goal*/) const { expect(false, mixes_rows); }

  BatchAlgebra batch_;
  const Node* node_ = nullptr;  // The one to blame.
  std::vector<const Node*> structural_;
  std::set<int> data_sizes_;
  std::map<const Node*, Values> sources_;
  std::map<std::pair<const Node*, int>, std::vector<RowLayout>> required_;
  std::vector<Goal> pending_;
};

/// Exporters index a batch by tensors of row numbers, as in `mask[arange(n), ...]`. This makes them index expressions.
Graph with_known_subscripts(const Graph& given) {
  Graph graph = transform_subgraphs(given, with_known_subscripts);
  for (int round = 0; round < 2; ++round) {
    graph = passes::simplify_subscripts(passes::simplify_concats(graph));
    graph = passes::simplify_algebra(passes::fold_small_constants(graph));
  }
  return graph;
}

std::set<int> batch_sizes_of(const Graph& graph) {
  if (graph.inputs().empty()) fail(Code::unsupported, "it has no input");
  std::set<int> ids;
  for (const Value input : graph.inputs()) {
    const Atom* size = input.rank() > 0 ? input.shape()[0].as_atom() : nullptr;
    if (size == nullptr) {
      fail(Code::unsupported, "input {} has no first axis of variable size", quote(input.as<op::Input>()->name));
    }
    ids.insert(size->id);
  }
  for (const Value input : graph.inputs()) {
    if (BatchAlgebra(ids).fits(input.shape(), {0})) continue;
    fail(Code::unsupported, "input {} has the size of the batch on another axis too",
         quote(input.as<op::Input>()->name));
  }
  return ids;
}

}  // namespace

std::string why_unbatchable(const Graph& graph) {
  try {
    RowProof(batch_sizes_of(graph)).prove(with_known_subscripts(graph));
    return {};
  } catch (const Error& error) {
    if (error.code() == Code::out_of_memory) throw;
    return error.cause();
  }
}

}  // namespace ingot
