// A plugin's node, with the casts and changes of layout that its negotiation calls for.

#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "compat/core/layers/layers.h"
#include "compat/core/plugins/registry.h"
#include "expr/sizes.h"
#include "plugin/definition.h"

namespace ingot::compat {
namespace {

Name to_layout(Writer& w, Name x, const Layout& layout) {
  if (layout.format == nv::TensorFormat::kLINEAR) return x;
  const int64_t rank = w.rank(x), axis = rank - layout.spatial - 1, channels = w.size(x, axis);
  const int64_t padded = round_up(channels, layout.vector);
  if (padded > channels) x = w("Pad", {x, w.integers({0, padded - channels}), "", w.integers({axis})});
  x = w.transposed(x, axes_moving(rank, axis, rank - 1));
  if (layout.is_last) return x;
  Shape split(rank - 1, 0);
  split.insert(split.end(), {padded / layout.vector, layout.vector});
  return w.transposed(w.reshaped(x, split), axes_moving(rank + 1, rank - 1, axis));
}

Name from_layout(Writer& w, Name x, const Layout& layout, int64_t rank, int64_t channels) {
  const int64_t axis = rank - layout.spatial - 1;
  if (!layout.is_last) {
    Shape merged(rank - 1, 0);
    merged.push_back(round_up(channels, layout.vector));
    x = w.reshaped(w.transposed(x, axes_moving(rank + 1, axis, rank - 1)), merged);
  }
  x = w.transposed(x, axes_moving(rank, rank - 1, axis));
  return w("Slice", {x, w.integers({0}), w.integers({channels}), w.integers({axis})});
}

class PluginWriter {
 public:
  explicit PluginWriter(Writer& w)
      : w_(w), layer_(w.layer()), plugin_(w.target ? layer_.plugin->clone(false) : layer_.plugin) {
    if (plugin_->kind == PluginKind::kV1) plugin_->id.type = layer_.name();
    node_ = {
        .key = w.unique(layer_.name() + "/plugin"), .layer = layer_.name(), .kind = plugin_->kind, .id = plugin_->id};
    node_.inputs = std::ssize(layer_.inputs) - static_cast<int64_t>(layer_.shape_inputs);
  }

  Names write() {
    if (plugin_->is_dynamic()) expect_explicit_batch(w_);
    if (node_.inputs < 1) refuse("it has only shape inputs", "give it a tensor too");
    trace_shapes();
    const std::vector<nv::DataType> results = plugin_->output_types(input_types());
    for (size_t at = 0; at < results.size(); ++at) node_.ports[node_.inputs + at].type = results[at];
    if (w_.target) settle();
    for (size_t at = node_.inputs; at < node_.ports.size(); ++at) node_.ports[at].stored = stored_dims(at);
    node_.tape = tape_.record();

    onnx::Node node = node_.to_onnx();
    node.inputs = operands_;
    for (int64_t at = 0; at < node_.inputs; ++at) {
      const PluginNode::Port& port = node_.ports[at];
      node.inputs[at] = to_layout(w_, w_.cast(operands_[at], from_nv(port.type)), Layout::of(port.format));
    }
    if (!find_plugin(w_.plugins, node.domain, node.op_type, {})) {
      w_.plugins.push_back(
          w_.plugin_table->plugin_for(node.op_type, w_.target ? w_.target->device.kind : Device::Kind::cuda));
    }
    const Names stored = w_.add(std::move(node), static_cast<int>(results.size()));
    Names outputs;
    for (size_t at = 0; at < stored.size(); ++at) {
      outputs.push_back(w_.cast(restored(stored, at), w_.network.working_type(from_nv(results[at]))));
    }
    return outputs;
  }

 private:
  const ShapeTape::Entry& entry(size_t port, int64_t axis) const { return tape_.entry(shapes_[port].d[axis]); }

  std::vector<nv::DataType> input_types() const {
    std::vector<nv::DataType> types;
    for (const PluginNode::Port& port : std::span(node_.ports).first(node_.inputs)) types.push_back(port.type);
    return types;
  }

  void trace_shapes() {
    for (size_t at = 0; at < layer_.inputs.size(); ++at) {
      const bool gives_values = at >= node_.inputs;
      const auto as_sizes = [&] {
        return w_("ConstantOfShape", {w_("Concat", {w_.integers({0}), w_.vector_input(at)}, {{"axis", number(0)}})});
      };
      const Type type = w_.type(operands_.emplace_back(gives_values ? as_sizes() : w_.with_whole_batch(w_.input(at))));
      nv::DimsExprs& dims = shapes_.emplace_back();
      to_dims(Shape(type.shape.size() - gives_values));  // Throws for too many axes.
      for (int64_t axis = gives_values; axis < std::ssize(type.shape); ++axis) {
        const std::optional<int64_t> fixed = type.shape[axis].constant();
        dims.d[dims.nbDims++] = fixed ? tape_.constant(*fixed) : tape_.input_size(static_cast<int64_t>(at), axis);
      }
      if (!gives_values) node_.ports.push_back({to_nv(w_.network.release.nearest(type.element))});
    }
    const std::vector<nv::DimsExprs> outputs =
        plugin_->output_shapes(shapes_, static_cast<int>(layer_.shape_inputs), tape_);
    if (outputs.size() != layer_.outputs.size()) fail(Code::plugin, "its number of outputs has changed");
    shapes_.resize(node_.inputs);
    shapes_.insert(shapes_.end(), outputs.begin(), outputs.end());
    node_.ports.resize(shapes_.size());
    for (size_t at = 0; at < shapes_.size(); ++at) {
      if (shapes_[at].nbDims < 0 || shapes_[at].nbDims > nv::Dims64::MAX_DIMS)
        fail(Code::plugin, "it gives an output {} axes", shapes_[at].nbDims);
      for (int axis = 0; axis < shapes_[at].nbDims; ++axis) node_.ports[at].dims.push_back(entry(at, axis).position);
    }
  }

  /// The tape's values at one corner of the profile, or with no selector where they are fixed.
  Shape tape_values(std::optional<nv::OptProfileSelector> select) {
    Sizes sizes;
    GrowingGraph& graph = *w_.frame().graph;
    for (const onnx::ValueInfo& input : graph.model.graph.inputs) {
      const auto range = w_.target->shapes.find(input.name);
      if (!select || range == w_.target->shapes.end() || !input.shape) continue;
      const Dims dims = graph.type_of(input.name).shape;
      const Shape& corner = select_shape(range->second, *select);
      for (size_t axis = 0; axis < std::min(dims.size(), corner.size()); ++axis) {
        if (const Atom* size = dims[axis].as_atom()) sizes.set(size->id, corner[axis]);
      }
    }
    return ShapeTape::replay(tape_.record(), [&](int64_t input, int64_t axis) {
      const Expr size = w_.type(operands_[input]).shape[axis];
      return is_known(size, sizes) ? evaluate(size, sizes) : -1;
    });
  }

  /// Negotiates, configures a clone, and takes its state.
  void settle() {
    using enum nv::OptProfileSelector;
    ports_ = node_.ports_for(tape_values({}));
    for (const auto& [select, corner] : {std::pair(kMIN, &nv::detail::PluginPort::min),
                                         {kOPT, &nv::detail::PluginPort::opt},
                                         {kMAX, &nv::detail::PluginPort::max}}) {
      const PluginPorts at_corner = node_.ports_for(tape_values(select));
      for (size_t at = 0; at < ports_.all.size(); ++at) ports_.all[at].*corner = at_corner.all[at].dims;
    }
    node_.max_batch = ports_.max_batch = static_cast<int>(std::max<int64_t>(ports_.all[0].max.d[0], 1));
    if (!negotiate(0)) {
      fail(Code::plugin, Remedy{"let it support kFLOAT or kHALF"}, "{} accepts no types and formats that Ingot offers",
           plugin_->label());
    }
    plugin_->configure(ports_);
    node_.tactic = plugin_->tactic;
    node_.state = plugin_->serialize();
    const auto is_bounded = [](const nv::detail::PluginPort& port) { return is_complete(to_shape(port.max)); };
    if (plugin_->kind == PluginKind::kV3 && std::ranges::all_of(ports_.all, is_bounded)) {
      node_.workspace_bytes = static_cast<int64_t>(plugin_->workspace_bytes(ports_).value_or(0));
    }
    w_.plugin_table->add(node_.key, plugin_);
  }

  /// The tensor's own type comes first, unless the layer asks for another, so that nothing is rounded needlessly.
  std::vector<nv::DataType> types_to_offer(size_t position) {
    using enum nv::DataType;
    const bool is_input = position < node_.inputs;
    const nv::DataType own = is_input ? to_nv(w_.network.release.nearest(w_.element(operands_[position])))
                                      : plugin_->output_types(input_types())[position - node_.inputs];
    if (w_.network.is_strongly_typed) return {own};
    if (own == kINT64) return {own, kINT32};
    if (own != kFLOAT && own != kHALF) return {own};
    const bool prefers_half =
        own == kHALF || (is_input && layer_.asked_types.contains(-1) && layer_.asked_types.at(-1) == DataType::float16);
    return prefers_half ? std::vector{kHALF, kFLOAT} : std::vector{kFLOAT, kHALF};
  }

  bool can_have(size_t position, const Layout& layout) const {
    if (layout.format == nv::TensorFormat::kLINEAR) return true;
    const nv::DimsExprs& dims = shapes_[position];
    return dims.nbDims > layout.spatial && dims.d[dims.nbDims - layout.spatial - 1]->isConstant() &&
           std::none_of(dims.d, dims.d + dims.nbDims, std::mem_fn(&nv::IDimensionExpr::isSizeTensor));
  }

  bool negotiate(size_t position) {
    constexpr int most_offers = 100'000;
    if (position == node_.ports.size()) return true;
    for (const nv::DataType type : types_to_offer(position)) {
      for (const Layout& layout : Layout::all()) {
        if (!can_have(position, layout) || ++offers_ > most_offers) continue;
        ports_.all[position].type = node_.ports[position].type = type;
        ports_.all[position].format = node_.ports[position].format = layout.format;
        if (plugin_->supports(static_cast<int>(position), ports_) && negotiate(position + 1)) return true;
      }
    }
    return false;
  }

  Shape stored_dims(size_t position) {
    const Layout& layout = Layout::of(node_.ports[position].format);
    Shape dims = node_.ports[position].dims;
    if (layout.format == nv::TensorFormat::kLINEAR) return dims;
    const int64_t axis = std::ssize(dims) - layout.spatial - 1, channels = entry(position, axis).value();
    const auto fixed = [&](int64_t size) { return tape_.entry(tape_.constant(size)).position; };
    dims[axis] = fixed(ceil_div(channels, layout.vector));
    if (layout.is_last) dims.erase(dims.begin() + axis);
    dims.push_back(fixed(layout.is_last ? round_up(channels, layout.vector) : layout.vector));
    return dims;
  }

  /// An output in the linear layout, and cut to the sizes that the plugin found.
  Name restored(const Names& stored, size_t output) {
    const size_t position = node_.inputs + output;
    const Layout& layout = Layout::of(node_.ports[position].format);
    const nv::DimsExprs& dims = shapes_[position];
    if (layout.format != nv::TensorFormat::kLINEAR) {
      return from_layout(w_, stored[output], layout, dims.nbDims,
                         entry(position, dims.nbDims - layout.spatial - 1).value());
    }
    if (std::none_of(dims.d, dims.d + dims.nbDims, std::mem_fn(&nv::IDimensionExpr::isSizeTensor)))
      return stored[output];
    // The elements are dense at the start of the buffer. Slicing a bound gives each size its limit.
    Names sizes;
    Name count = w_.integers({1});
    for (int64_t axis = 0; axis < dims.nbDims; ++axis) {
      Name size = w_.sizes(stored[output], axis, axis + 1);
      if (const int source = entry(position, axis).size_output; source >= 0) {
        if (source >= std::ssize(stored)) fail(Code::plugin, "its size tensor is output {}, which it lacks", source);
        const Name found = w_.reshaped(w_.cast(stored[source], DataType::int64), {1});
        size = w_("Shape", {w_("Slice", {count_up_to(w_, size), w_.integers({0}), found})});
      }
      count = w_("Mul", {count, sizes.emplace_back(size)});
    }
    const Name dense = w_("Slice", {w_.reshaped(stored[output], {-1}), w_.integers({0}), count});
    return w_("Reshape", {dense, w_("Concat", sizes, {{"axis", number(0)}})}, {{"allowzero", number(1)}});
  }

  Writer& w_;
  const Layer& layer_;
  const std::shared_ptr<PluginObject> plugin_;
  PluginNode node_;
  ShapeTape tape_;
  Names operands_;
  std::vector<nv::DimsExprs> shapes_;  // By port.
  PluginPorts ports_;
  int offers_ = 0;
};

}  // namespace

Names write_plugin(Writer& w) {
  std::optional<onnx::Node> node = built_in_node(*w.layer().plugin);
  if (!node) return PluginWriter(w).write();
  for (size_t at = 0; at < w.layer().inputs.size(); ++at) node->inputs.push_back(w.with_whole_batch(w.input(at)));
  return w.add(std::move(*node), static_cast<int>(w.layer().outputs.size()));
}

}  // namespace ingot::compat
