// Loops and conditionals. Each is written whole, when one of its outputs is first needed.

#include <algorithm>

#include "base/text.h"
#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

using LayerSet = std::set<const Layer*>;

bool is_exit(const Layer& layer) {
  return layer.type == nv::LayerType::kLOOP_OUTPUT || layer.type == nv::LayerType::kCONDITIONAL_OUTPUT;
}

/// The layers that follow from the scope's entries, and all of each other scope that one of them feeds.
LayerSet layers_inside(const Definition& network, const Scope& scope) {
  LayerSet inside;
  for (const Layer* layer : scope.layers) {
    if (!is_exit(*layer) && !layer->outputs.empty()) inside.insert(layer);
  }
  const auto is_inside = [&](const NetworkTensor* tensor) {
    return tensor != nullptr && inside.contains(tensor->producer);
  };
  for (size_t count = 0; std::exchange(count, inside.size()) != inside.size();) {
    for (const Layer& layer : network.layers) {
      if (layer.scope == &scope || std::ranges::none_of(layer.inputs, is_inside)) continue;
      inside.insert(&layer);
      if (layer.scope != nullptr) inside.insert(layer.scope->layers.begin(), layer.scope->layers.end());
    }
  }
  return inside;
}

Name input_of(Writer& w, const Layer& layer, size_t at) {
  return w.on_behalf_of(layer, [&] {
    if (layer.mistake) throw Error(*layer.mistake);
    return w.input(at);
  });
}

/// A subgraph may not return an outer value itself.
void add_result(Writer& w, const Name& value) {
  const Name own = w("Identity", {value});
  w.frame().graph->model.graph.outputs.push_back({own});
}

onnx::Attribute graph_of(const GrowingGraph& graph) {
  return std::make_shared<const onnx::Graph>(graph.model.graph);
}

Name iterated(Writer& w, const Layer& iterator, const Name& iteration, bool may_overrun) {
  return w.on_behalf_of(iterator, [&] {
    const Name x = input_of(w, iterator, 0);
    const int64_t axis = w.axis(iterator.integer("axis"), x);
    const Name last = w("Sub", {w.reshaped(w.sizes(x, axis, axis + 1), {}), w.scalar(1, DataType::int64)});
    const Name index = may_overrun ? w("Min", {iteration, last}) : iteration;
    return w("Gather", {x, iterator.integer("reverse") != 0 ? w("Sub", {last, index}) : index}, {{"axis", axis}});
  });
}

class LoopWriter {
 public:
  LoopWriter(Writer& w, const Scope& loop)
      : w_(w),
        loop_(loop),
        inside_(layers_inside(w.network, loop)),
        recurrences_(loop.layers_of(nv::LayerType::kRECURRENCE)) {
    for (const Layer* limit : loop.layers_of(nv::LayerType::kTRIP_LIMIT)) {
      const Layer*& slot = limit->choice<nv::TripLimit>("kind") == nv::TripLimit::kCOUNT ? count_ : while_;
      if (slot != nullptr) refuse(quote(loop.name) + " has two trip limits of one kind", "give it one of each at most");
      slot = limit;
    }
    if (count_ == nullptr && while_ == nullptr) refuse(quote(loop.name) + " has no trip limit", "call addTripLimit");
  }

  void write() {
    Names initial;
    for (const Layer* recurrence : recurrences_) initial.push_back(input_of(w_, *recurrence, 0));
    Names operands = {count_ != nullptr ? w_.reshaped(w_.cast(input_of(w_, *count_, 0), DataType::int64), {}) : "",
                      while_ != nullptr ? goes_on(w_.scalar(0, DataType::int64), initial) : ""};
    operands.insert(operands.end(), initial.begin(), initial.end());
    std::vector<const Layer*> scans = loop_.layers_of(nv::LayerType::kLOOP_OUTPUT);
    std::erase_if(scans, [](const Layer* output) {
      return output->choice<nv::LoopOutput>("kind") == nv::LoopOutput::kLAST_VALUE;
    });

    const Names results =
        w_.add({"Loop", operands, {}, {{"body", body(initial, scans)}}}, std::ssize(initial) + std::ssize(scans));
    size_t next_scan = initial.size();
    for (const Layer* output : loop_.layers_of(nv::LayerType::kLOOP_OUTPUT)) {
      w_.frame().values[output->outputs[0]] = w_.on_behalf_of(*output, [&] {
        if (std::ranges::count(scans, output) > 0) return concatenation(results[next_scan++]);
        const auto source = std::ranges::find(recurrences_, output->inputs[0]->producer);
        if (source == recurrences_.end()) refuse("its input is no recurrence of its loop", "use one for kLAST_VALUE");
        return results[source - recurrences_.begin()];
      });
    }
  }

 private:
  /// A frame in the current graph for that iteration, with those values of the recurrences.
  Frame iteration_frame(Frame& outer, const Name& iteration, const Names& carried, bool may_overrun) {
    Frame frame = {w_.frame().graph, &outer, &inside_};
    for (size_t at = 0; at < carried.size(); ++at) frame.values[recurrences_[at]->outputs[0]] = carried[at];
    for (const Layer* iterator : loop_.layers_of(nv::LayerType::kITERATOR)) {
      frame.values[iterator->outputs[0]] = iterated(w_, *iterator, iteration, may_overrun);
    }
    return frame;
  }

  /// TensorRT tests the condition before an iteration, and ONNX after the one before. So it is written twice.
  Name goes_on(const Name& iteration, const Names& carried) {
    Frame frame = iteration_frame(home_, iteration, carried, true);
    return w_.within(frame, [&] { return w_.reshaped(input_of(w_, *while_, 0), {}); });
  }

  onnx::Attribute body(const Names& initial, const std::vector<const Layer*>& scans) {
    const std::unique_ptr<GrowingGraph> graph = w_.new_subgraph();
    const auto add_input = [&](const char* stem, const Type& type) {
      return graph->model.graph.inputs.emplace_back(declaration_of(w_.unique(stem), type)).name;
    };
    const Name iteration = add_input("iteration", {DataType::int64}),
               running = add_input("running", {DataType::boolean});
    Names carried;
    for (const Name& value : initial) carried.push_back(add_input("carried", w_.type(value)));
    Frame frame = {graph.get(), &home_, &inside_};
    w_.within(frame, [&] {
      frame = iteration_frame(home_, iteration, carried, false);
      Names next;
      for (size_t at = 0; at < carried.size(); ++at) {
        next.push_back(w_.cast(input_of(w_, *recurrences_[at], 1), w_.element(carried[at])));
      }
      add_result(w_,
                 while_ != nullptr ? goes_on(w_("Add", {iteration, w_.scalar(1, DataType::int64)}), next) : running);
      for (const Name& value : next) add_result(w_, value);
      for (const Layer* scan : scans) add_result(w_, input_of(w_, *scan, 0));
    });
    return graph_of(*graph);
  }

  Name concatenation(Name stacked) {
    const Layer& output = w_.layer();
    const Name first = w_.integers({0});
    if (output.choice<nv::LoopOutput>("kind") == nv::LoopOutput::kREVERSE) {
      stacked = w_("Slice", {stacked, w_.integers({-1}), w_.integers({INT64_MIN}), first, w_.integers({-1})});
    }
    if (output.has_input(1) && (while_ != nullptr || output.inputs[1] != count_->inputs[0])) {
      const Name length = w_.vector_input(1);
      const Name missing = w_("Sub", {length, w_.sizes(stacked, 0, 1)});
      stacked = w_("Pad", {stacked, w_("Concat", {first, missing}, {{"axis", number(0)}}), "", first});
    }
    return w_.transposed(stacked, axes_moving(w_.rank(stacked), 0, w_.axis(output.integer("axis"), stacked)));
  }

  Writer& w_;
  Frame& home_ = w_.frame();
  const Scope& loop_;
  const LayerSet inside_;
  const std::vector<const Layer*> recurrences_;
  const Layer* count_ = nullptr;
  const Layer* while_ = nullptr;
};

void write_conditional(Writer& w, const Scope& conditional) {
  const std::vector<const Layer*> conditions = conditional.layers_of(nv::LayerType::kCONDITION);
  if (conditions.size() != 1) refuse(quote(conditional.name) + " needs one condition", "call setCondition once");
  const std::vector<const Layer*> outputs = conditional.layers_of(nv::LayerType::kCONDITIONAL_OUTPUT);
  const LayerSet inside = layers_inside(w.network, conditional);
  NodeAttributes branches;
  for (const size_t side : {0, 1}) {
    const std::unique_ptr<GrowingGraph> graph = w.new_subgraph();
    Frame frame = {graph.get(), &w.frame(), &inside};
    for (const Layer* entry : conditional.layers_of(nv::LayerType::kCONDITIONAL_INPUT)) {
      frame.values[entry->outputs[0]] = input_of(w, *entry, 0);
    }
    w.within(frame, [&] {
      for (const Layer* output : outputs) add_result(w, input_of(w, *output, side));
    });
    branches[side == 0 ? "then_branch" : "else_branch"] = graph_of(*graph);
  }
  const Names results = w.add({"If", {input_of(w, *conditions[0], 0)}, {}, branches}, std::ssize(outputs));
  for (size_t at = 0; at < outputs.size(); ++at) w.frame().values[outputs[at]->outputs[0]] = results[at];
}

}  // namespace

Name write_boundary(Writer& w) {
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  if (is_exit(layer)) {
    layer.type == nv::LayerType::kLOOP_OUTPUT ? LoopWriter(w, *layer.scope).write()
                                              : write_conditional(w, *layer.scope);
    return w.frame().values.at(layer.outputs[0]);
  }
  // Reached from outside. A draft takes the first iteration, which has the dimensions that the program asks for.
  if (w.target && layer.type != nv::LayerType::kCONDITIONAL_INPUT) {
    refuse("it is used outside " + quote(layer.scope->name), "pass the value through addLoopOutput");
  }
  return layer.type == nv::LayerType::kITERATOR ? iterated(w, layer, w.scalar(0, DataType::int64), false) : w.input(0);
}

}  // namespace ingot::compat
