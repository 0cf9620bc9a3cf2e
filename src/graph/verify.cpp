// The builder has checked operands and worked out types. What remains is what it takes on trust: the variables in
// expressions, and the signatures of subgraphs.

#include "graph/verify.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"

namespace ingot {
namespace {

const Atom* as_size(const Expr& e) {
  const Atom* atom = e.as_atom();
  return atom != nullptr && atom->kind == Atom::Kind::size ? atom : nullptr;
}

class GraphVerifier {
 public:
  /// `enclosing` is the verifier of the graph around this one, if there is one.
  explicit GraphVerifier(const GraphVerifier* enclosing) : enclosing_(enclosing) {}

  void verify_graph(const Graph& graph) {
    for (const Value input : graph.inputs()) {
      for (const Expr& dimension : input.shape()) {
        if (const Atom* size = as_size(dimension)) {
          known_sizes_.insert(size->id);
        } else if (enclosing_ == nullptr && !dimension.is_constant()) {
          fail(Code::internal, "input {} has the dimension {}, which is neither a constant nor a size",
               quote(input.as<op::Input>()->name), to_string(dimension));
        }
      }
    }
    for (const Node& node : graph.nodes()) {
      try {
        verify_node(node);
      } catch (const Error& error) {
        fail(Code::internal, "v{} ({}) from {}: {}", node.first_value_id, name_of(node.op),
             node.origin.nodes().empty() ? "no node" : node.origin.text(), error.cause());
      }
    }
    for (const Check& check : graph.checks()) verify_variables({&check.condition, 1});
  }

 private:
  bool knows(int id) const { return known_sizes_.contains(id) || (enclosing_ != nullptr && enclosing_->knows(id)); }

  /// Indices must range over `shape`, and there are `data` subscripts.
  void verify_variables(std::span<const Expr> exprs, const Dims& shape = {}, size_t data = 0) const {
    for (const Expr& e : exprs) {
      for_each_variable(e, [&](const Atom& atom) {
        if (atom.kind == Atom::Kind::size && !knows(atom.id)) {
          fail(Code::internal, "the size {} is used before anything defines it", atom.name);
        }
        if (atom.kind == Atom::Kind::index && (atom.id >= std::ssize(shape) || atom.right != shape[atom.id])) {
          fail(Code::internal, "i{} has the extent {}, which does not fit the shape {}", atom.id, to_string(atom.right),
               shape_text(shape));
        }
        if (atom.kind == Atom::Kind::datum && atom.id >= static_cast<int>(data)) {
          fail(Code::internal, "there is no subscript for d{}", atom.id);
        }
      });
    }
  }

  /// Checks only where the coordinates' ranges are exact, so that a valid graph never fails.
  static void verify_bounds(const Position& source, const Dims& shape, const Dims& input) {
    const std::optional<Shape> sizes = static_shape(shape);
    if (!sizes || std::ranges::count(*sizes, 0) > 0) return;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      const std::optional<Strided> strided = as_strided(source[axis], static_cast<int>(shape.size()));
      if (!strided || !strided->offset.is_constant() || !static_shape(strided->strides)) continue;
      const Range range = source[axis].range();
      if (range.min < 0 || range.max >= input[axis].range().max) {
        fail(Code::internal, "the coordinate {} leaves axis {} of {}", to_string(source[axis]), axis,
             shape_text(input));
      }
    }
  }

  /// Sizes may be spelled differently across a subgraph's boundary, or grow with each trip, so only constants are
  /// compared.
  static void verify_fit(const Type& given, const Type& expected) {
    bool fits = given.element == expected.element && given.shape.size() == expected.shape.size();
    for (size_t axis = 0; fits && axis < given.shape.size(); ++axis) {
      const Expr& size = given.shape[axis];
      fits = !size.is_constant() || !expected.shape[axis].is_constant() || size == expected.shape[axis];
    }
    if (!fits) fail(Code::internal, "a subgraph has {} where {} is due", to_string(given), to_string(expected));
  }

  void verify_subgraph(const std::shared_ptr<const Graph>& graph, std::span<const Value> arguments,
                       size_t results) const {
    if (!graph || graph->inputs().size() != arguments.size() || graph->outputs().size() != results) {
      fail(Code::internal, "a subgraph must have {} inputs and {} outputs", arguments.size(), results);
    }
    for (size_t at = 0; at < arguments.size(); ++at) verify_fit(graph->inputs()[at].type(), arguments[at].type());
    GraphVerifier(this).verify_graph(*graph);
  }

  void verify_if(const op::If& branch, const Node& node) const {
    for (const auto& graph : {branch.then_branch, branch.else_branch}) {
      verify_subgraph(graph, std::span(node.inputs).subspan(1), node.outputs.size());
      for (size_t at = 0; at < node.outputs.size(); ++at)
        verify_fit(graph->outputs()[at].value.type(), node.outputs[at]);
    }
  }

  void verify_loop(const op::Loop& loop, const Node& node) const {
    if (loop.carried < 0 || loop.carried > std::ssize(node.outputs) || loop.carried + 2 > std::ssize(node.inputs)) {
      fail(Code::internal, "the loop cannot carry {} values", loop.carried);
    }
    verify_subgraph(loop.body, node.inputs, 1 + node.outputs.size());
    const std::vector<Output>& results = loop.body->outputs();
    verify_fit(results[0].value.type(), {DataType::boolean, {}});
    for (int at = 0; at < std::ssize(node.outputs); ++at) {
      Type type = results[1 + at].value.type();
      if (at < loop.carried) {
        const Type& incoming = loop.body->inputs()[2 + at].type();
        for (size_t axis = 0; axis < std::min(type.shape.size(), incoming.shape.size()); ++axis) {
          // A size of the body's own is bound anew on each trip, so it may grow.
          const Atom* size = as_size(incoming.shape[axis]);
          if (size != nullptr && !knows(size->id)) type.shape[axis] = incoming.shape[axis];
        }
        verify_fit(type, incoming);
      } else if (!node.outputs[at].shape.empty()) {
        if (type.shape.size() == node.outputs[at].shape.size()) type.shape.erase(type.shape.begin());
        type.shape.insert(type.shape.begin(), node.outputs[at].shape[0]);
      } else {
        fail(Code::internal, "a stacked output cannot be a scalar");
      }
      verify_fit(type, node.outputs[at]);
    }
  }

  void define_sizes(const Node& node) {
    for (const Expr& size : node.defines) {
      if (as_size(size) == nullptr || knows(as_size(size)->id)) {
        fail(Code::internal, "it defines {}, which is not a fresh size", to_string(size));
      }
      const auto shows_size = [&](const Type& type) { return std::ranges::count(type.shape, size) > 0; };
      if (!std::holds_alternative<op::ReadSize>(node.op) && std::ranges::none_of(node.outputs, shows_size)) {
        fail(Code::internal, "it defines {}, which is no dimension of an output", to_string(size));
      }
      known_sizes_.insert(as_size(size)->id);
    }
  }

  void verify_node(const Node& node) {
    const auto shape = [&]() -> const Dims& { return node.outputs[0].shape; };
    const Overloaded verify_kind = {
        [&](const op::Iota& iota) { verify_variables({&iota.value, 1}, shape()); },
        [&](const op::Reindex& reindex) {
          verify_variables(reindex.source, shape());
          verify_variables(reindex.guards, shape());
          if (reindex.guards.empty()) verify_bounds(reindex.source, shape(), node.inputs[0].shape());
        },
        [&](const op::Gather& gather) { verify_variables(gather.source, shape(), node.inputs.size() - 1); },
        [&](const op::Scatter& scatter) {
          verify_variables(scatter.target, node.inputs[1].shape(), node.inputs.size() - 2);
        },
        [&](const op::Conv& conv) {
          verify_variables(conv.pads_begin);
          verify_variables(conv.pads_end);
        },
        [&](const op::If& branch) { verify_if(branch, node); },
        [&](const op::Loop& loop) { verify_loop(loop, node); },
        [](const auto&) {},
    };
    std::visit(verify_kind, node.op);
    define_sizes(node);
    for (const Type& type : node.outputs) verify_variables(type.shape);
  }

  const GraphVerifier* enclosing_;
  std::set<int> known_sizes_;
};

}  // namespace

void verify(const Graph& graph) {
  GraphVerifier(nullptr).verify_graph(graph);
}

}  // namespace ingot
