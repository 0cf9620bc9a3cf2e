// The builder's bookkeeping: nodes, checks and the finished graph.

#include "graph/builder.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/hash.h"
#include "base/overloaded.h"
#include "base/reporter.h"
#include "graph/builder_state.h"
#include "graph/check.h"
#include "graph/indexing.h"
#include "graph/op_hash.h"

namespace ingot {
namespace {

std::vector<bool> find_needed_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.nodes().size());
  for (const Output& output : graph.outputs()) needed[output.value.node().id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!node->defines.empty() || std::holds_alternative<op::Input>(node->op)) needed[node->id] = true;
    if (!needed[node->id]) continue;
    for (const Value input : node->inputs) needed[input.node().id] = true;
  }
  return needed;
}

Values outputs_of(const Node& node) {
  Values outputs;
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) outputs.push_back(node.output(static_cast<int>(slot)));
  return outputs;
}

/// Ties go to the size that was declared first, so that all nodes choose the same one.
bool is_simpler(const Expr& a, const Expr& b) {
  const int a_atoms = atom_count({&a, 1}, most_composed_atoms);
  const int b_atoms = atom_count({&b, 1}, most_composed_atoms);
  if (a_atoms != b_atoms) return a_atoms < b_atoms;
  if (a.as_atom() != nullptr && b.as_atom() != nullptr) return a.as_atom()->id < b.as_atom()->id;
  return FormLess()(a, b);
}

}  // namespace

const Node& Builder::State::append(Node node) {
  poll_cancellation();
  for (const Type& type : node.outputs) {
    if (std::ranges::any_of(type.shape, [](const Expr& size) { return size.range().max < 0; })) {
      fail_validation("the shape {} has a negative size", shape_text(type.shape));
    }
  }
  node.id = static_cast<int>(graph.nodes().size());
  node.first_value_id = graph.value_count_;
  graph.value_count_ += static_cast<int>(node.outputs.size());
  graph.kinds_.set(node.op.index());
  return graph.shared_->nodes.emplace_back(std::move(node));
}

const Node& Builder::State::share(Op op, Values inputs, std::vector<Type> outputs) {
  uint64_t hash = hash_of(op);
  for (const Value input : inputs) hash = hash_combine(hash, input.id());
  for (const Type& type : outputs) hash = hash_of(hash_combine(hash, static_cast<uint64_t>(type.element)), type.shape);

  const auto is_equal = [&](const Node& known) {
    return known.inputs == inputs && known.outputs == outputs && known.op == op;
  };
  if (const Node* known = nodes_by_hash.find(hash, is_equal)) return *known;
  const Node& node = append({std::move(op), std::move(inputs), std::move(outputs), {}, origin});
  nodes_by_hash.insert(hash, node);
  return node;
}

Builder::Builder() : state_(std::make_unique<State>()) {}
Builder::Builder(Builder&&) noexcept = default;
Builder::~Builder() = default;

void Builder::set_origin(Origin origin) {
  state_->origin = std::move(origin);
}

const Origin& Builder::origin() const {
  return state_->origin;
}

Value Builder::input(std::string name, Type type) {
  const Value value = state_->append({op::Input{std::move(name)}, {}, {std::move(type)}, {}, origin()}).output();
  state_->graph.inputs_.push_back(value);
  return value;
}

void Builder::output(std::string name, Value value) {
  ensure(static_cast<bool>(value), "an output has a value");
  state_->graph.outputs_.push_back({std::move(name), value});
}

Graph Builder::finish() {
  Graph draft = std::exchange(state_->graph, {});
  const std::vector<bool> needed = find_needed_nodes(draft);
  if (std::ranges::count(needed, false) == 0) {
    *state_ = {};
    return draft;
  }

  std::vector<const Node*> moved_to(draft.nodes().size());
  const auto moved = [&](Value value) { return moved_to[value.node().id]->output(value.slot()); };

  for (Node& node : draft.shared_->nodes) {
    const int old_id = node.id;
    if (!needed[old_id]) continue;
    for (Value& input : node.inputs) input = moved(input);
    moved_to[old_id] = &state_->append({std::move(node.op), std::move(node.inputs), std::move(node.outputs),
                                        std::move(node.defines), std::move(node.origin)});
  }
  Graph graph = std::move(state_->graph);
  for (const Value input : draft.inputs_) graph.inputs_.push_back(moved(input));
  for (const Output& output : draft.outputs_) graph.outputs_.push_back({output.name, moved(output.value)});
  graph.checks_ = std::move(draft.checks_);
  *state_ = {};
  return graph;
}

void Builder::require(const Expr& condition, std::string message, std::vector<Expr> shown) {
  if (state_->checked_conditions.contains(condition) || proves_non_negative(condition)) return;
  Check check = {condition, std::move(message), std::move(shown), origin()};
  if (proves_less(condition, 0)) state_->fail_validation("{}", message_of(check, {}));
  state_->checked_conditions.insert(condition);
  state_->graph.checks_.push_back(std::move(check));
}

Expr Builder::require_equal(const Expr& a, const Expr& b, std::string message) {
  if (a == b) return a;
  require(a - b, message, {a, b});
  require(b - a, std::move(message), {a, b});
  return is_simpler(b, a) ? b : a;
}

void Builder::read_size(Value scalar, Expr size) {
  state_->expect_scalar(scalar, DataType::int64, "a size");
  state_->append({op::ReadSize{}, {scalar}, {}, {std::move(size)}, origin()});
}

Values Builder::plugin(op::Plugin how, Values inputs, std::vector<Type> outputs) {
  return outputs_of(state_->append({std::move(how), std::move(inputs), std::move(outputs), {}, origin()}));
}

Values Builder::control_flow(Op op, Values inputs, std::vector<Type> outputs, std::vector<Expr> defines) {
  if (std::holds_alternative<op::If>(op)) {
    ensure(!inputs.empty(), "an If has a condition");
    state_->expect_scalar(inputs[0], DataType::boolean, "the condition");
  } else {
    ensure(std::holds_alternative<op::Loop>(op) && inputs.size() >= 2, "a Loop has a trip count and a condition");
    state_->expect_scalar(inputs[0], DataType::int64, "the trip count");
    state_->expect_scalar(inputs[1], DataType::boolean, "the condition");
  }
  return outputs_of(
      state_->append({std::move(op), std::move(inputs), std::move(outputs), std::move(defines), origin()}));
}

Values Builder::copy(const Node& node, Values inputs) {
  ensure(inputs.size() == node.inputs.size(), "a copy has as many inputs as the node");
  const auto after = [&](int count) { return Values(inputs.begin() + count, inputs.end()); };
  const auto copy_map = [&](const op::Map& how) {
    if (how.function == Function::cast) return cast(inputs[0], node.outputs[0].element, how.checks_overflow);
    if (how.function == Function::bitcast) return bitcast(inputs[0], node.outputs[0].element);
    return map(how.function, std::move(inputs));
  };
  const Overloaded copy_of = {
      [&](const op::Input& how) -> Values { return {input(how.name, node.outputs[0])}; },
      [&](const op::Constant& how) -> Values { return {constant(how.value)}; },
      [&](const op::Iota& how) -> Values { return {iota(node.outputs[0], how.value)}; },
      [&](const op::Map& how) -> Values { return {copy_map(how)}; },
      [&](const op::Reindex& how) -> Values { return {reindex(inputs[0], node.outputs[0].shape, how)}; },
      [&](const op::Concat& how) -> Values { return {concat(std::move(inputs), how.axis)}; },
      [&](const op::Gather& how) -> Values { return {gather(inputs[0], after(1), how.source)}; },
      [&](const op::Reduce& how) -> Values { return {reduce(inputs[0], how.reduction, how.axes)}; },
      [&](const op::MatMul& how) -> Values { return {matmul(std::move(inputs), how)}; },
      [&](const op::Conv& how) -> Values { return {conv(std::move(inputs), how)}; },
      [&](const op::Attention& how) -> Values { return {attention(std::move(inputs), how)}; },
      [&](const op::Recurrent& how) -> Values { return {recurrent(std::move(inputs), how)}; },
      [&](const op::Softmax& how) -> Values { return {softmax(inputs[0], how.axis)}; },
      [&](const op::Normalize& how) -> Values { return {normalize(inputs[0], how)}; },
      [&](const op::Quantize&) -> Values { return {quantize(inputs[0], inputs[1], inputs[2])}; },
      [&](const op::Dequantize&) -> Values { return {dequantize(inputs[0], inputs[1], inputs[2])}; },
      [&](const op::Reinterpret&) -> Values { return {reinterpret(inputs[0], node.outputs[0])}; },
      [&](const op::Scatter& how) -> Values { return {scatter(inputs[0], inputs[1], after(2), how)}; },
      [&](const op::Scan& how) -> Values { return {scan(inputs[0], how)}; },
      [&](const op::TopK& how) -> Values { return top_k(inputs[0], how); },
      [&](const op::NonMaxSuppression&) -> Values {
        return {non_max_suppression(inputs[0], inputs[1], inputs[2], inputs[3])};
      },
      [&](const op::ReadSize&) -> Values {
        read_size(inputs[0], node.defines[0]);
        return {};
      },
      [&](const op::Unpack& how) -> Values { return {unpack(std::move(inputs), how)}; },
      [&](const op::Linear& how) -> Values { return {linear(std::move(inputs), how)}; },
      [&](const op::CachedAttention& how) { return cached_attention(std::move(inputs), how); },
      [&](const op::Plugin& how) {
        ensure(std::ranges::equal(inputs, node.inputs, {}, &Value::element, &Value::element),
               "a plugin keeps its types");
        return plugin(how, std::move(inputs), node.outputs);
      },
      [&](const op::If&) { return control_flow(node.op, std::move(inputs), node.outputs, node.defines); },
      [&](const op::Loop&) { return control_flow(node.op, std::move(inputs), node.outputs, node.defines); },
  };
  return std::visit(copy_of, node.op);
}

}  // namespace ingot
