// The edges of the model: its inputs, its outputs and its assertions.

#include "compat/core/network/source.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/text.h"
#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

ShapeRange each_shape(const ShapeRange& range, const std::function<Shape(const Shape&)>& change) {
  return {change(range.min), change(range.opt), change(range.max)};
}

Shape prefixed(int64_t first, Shape shape) {
  shape.insert(shape.begin(), first);
  return shape;
}

/// The profile in terms of the model's inputs.
std::map<std::string, ShapeRange> model_ranges(Definition& network, const Profile& profile, int max_batch) {
  profile.check();
  if (network.has_implicit_batch && max_batch < 1) refuse("the largest batch is below 1", "call setMaxBatchSize");
  std::map<std::string, ShapeRange> ranges = profile.shapes;
  // A shape tensor becomes an empty tensor with its values for sizes, so that one plan serves all of them.
  for (const auto& [name, range] : profile.values) {
    ranges[name] = each_shape(range, [](const Shape& values) { return prefixed(0, values); });
  }
  for (const NetworkTensor* input : network.inputs) {
    if (network.has_implicit_batch) {
      const Shape shape = network.shape_of(*input);
      ranges[input->name] = {prefixed(1, shape), prefixed(max_batch, shape), prefixed(max_batch, shape)};
    }
    if (format_of(*input) == nv::TensorFormat::kLINEAR || !ranges.contains(input->name)) continue;
    ranges[input->name] = each_shape(ranges[input->name], [&](const Shape& shape) {
      return in_order(shape, channels_last(std::ssize(shape), format_of(*input)));
    });
  }
  return ranges;
}

class SourceWriter {
 public:
  SourceWriter(Definition& network, const Profile& profile, int max_batch, Device device)
      : network_(network),
        profile_(profile),
        w_(network, Writer::Target{device, model_ranges(network, profile, max_batch)}) {
    notes_.name = network.name;
    notes_.max_batch = network.has_implicit_batch ? max_batch : 0;
    for (const Layer& layer : network.layers) {
      if (layer.type == nv::LayerType::kASSERTION) assertions_.push_back(&layer);
      has_plugins_ |= layer.plugin != nullptr;
    }
  }

  Source write() {
    if (network_.outputs.empty()) refuse("the network is empty, or has no output", "parse a model, or call markOutput");
    for (const NetworkTensor* input : network_.inputs) w_.reserve(input->name, nullptr);
    for (const NetworkTensor* output : network_.outputs) {
      if (!output->is_input) w_.reserve(output->name, is_plain(*output) ? output : nullptr);
    }
    for (const NetworkTensor* input : network_.inputs)
      at_place("input " + quote(input->name), [&] { add_input(*input); });
    write_parsed_layers();
    for (const NetworkTensor* output : network_.outputs) {
      at_place("output " + quote(output->name), [&] { add_output(*output); });
    }
    note_magnitudes();
    notes_.weights = w_.weights_entries;
    source_.model = w_.main_graph().model;
    notes_.write_to(source_.model);
    std::ranges::copy(w_.functions, std::back_inserter(source_.model.functions));
    std::ranges::copy_if(w_.plugins, std::back_inserter(source_.plugins),
                         [](const Plugin& plugin) { return plugin.domain() != "tensorrt.layers"; });
    source_.shapes = w_.target->shapes;
    return std::move(source_);
  }

 private:
  onnx::Graph& graph() { return w_.main_graph().model.graph; }

  bool is_plain(const NetworkTensor& output) const {
    return format_of(output) == nv::TensorFormat::kLINEAR && !network_.has_implicit_batch && assertions_.empty();
  }

  void note_edge(const NetworkTensor& tensor, std::optional<DataType> own) {
    if (tensor.location == nv::TensorLocation::kHOST) {
      refuse("only an input with shape values in each profile can be on the host", "keep it in kDEVICE");
    }
    if (format_of(tensor) != nv::TensorFormat::kLINEAR) notes_.formats[tensor.name] = format_of(tensor);
    if (!own) return;
    const DataType wanted = tensor.type.value_or(network_.release.nearest(*own));
    if (wanted == *own) return;
    if (wanted == DataType::int8) refuse("it would be cast to int8, not scaled", "keep it in float32 or float16");
    source_.io_types[tensor.name] = wanted;
  }

  void add_input(const NetworkTensor& input) {
    onnx::ValueInfo declared = input.declared;
    declared.name = input.name;
    if (profile_.values.contains(input.name)) return add_shape_tensor(input);
    note_edge(input, declared.type);
    Shape order;
    if (format_of(input) != nv::TensorFormat::kLINEAR) {
      order = channels_last(std::ssize(network_.shape_of(input)) + w_.batch_axes(), format_of(input));
      declared.shape = in_order(*declared.shape, order);
    }
    // A plugin is told which sizes are constant, and the older kinds take no others.
    const auto range = w_.target->shapes.find(input.name);
    if (has_plugins_ && declared.shape && range != w_.target->shapes.end()) {
      for (size_t axis = w_.batch_axes(); axis < std::min(declared.shape->size(), range->second.min.size()); ++axis) {
        std::optional<int64_t>& size = (*declared.shape)[axis].size;
        if (!size && range->second.min[axis] == range->second.max[axis]) size = range->second.min[axis];
      }
    }
    graph().inputs.push_back(declared);
    w_.frame().values[&input] = w_.transposed(input.name, inverse_order(order));
  }

  void add_shape_tensor(const NetworkTensor& input) {
    const Shape shape = network_.shape_of(input);
    const size_t count = profile_.values.at(input.name).opt.size();
    const DataType type = network_.type_of(input);
    if ((type != DataType::int32 && type != DataType::int64) || shape.size() > 1 ||
        (shape.empty() ? 1 : shape[0]) != count) {
      refuse(fmt::format("it is no vector of {} integers, as its profile's shape values are", count), "correct either");
    }
    notes_.shape_tensors[input.name] = {type, shape.empty()};
    std::vector<onnx::Dimension> dims(count + 1);
    dims[0].size = 0;
    graph().inputs.push_back({input.name, DataType::float32, dims});
    const Name values = w_.reshaped(w_.sizes(input.name, 1, std::ssize(dims)), shape);
    w_.frame().values[&input] = w_.cast(values, *input.declared.type);
  }

  /// In the model's order, which is also the one that `ingot build` would see.
  void write_parsed_layers() {
    std::set<const Layer*> needed;
    std::vector<const NetworkTensor*> pending(network_.outputs.begin(), network_.outputs.end());
    while (!pending.empty()) {
      const Layer* layer = pending.back() != nullptr ? pending.back()->producer : nullptr;
      pending.pop_back();
      if (layer == nullptr || layer->scope != nullptr || !needed.insert(layer).second) continue;
      pending.insert(pending.end(), layer->inputs.begin(), layer->inputs.end());
      for (const auto& [name, tensor] : layer->captured) pending.push_back(tensor);
    }
    for (const Layer& layer : network_.layers) {
      if (layer.node && needed.contains(&layer)) w_.value_of(*layer.outputs.front());
    }
  }

  void add_output(const NetworkTensor& output) {
    Name value = w_.value_of(output);
    const size_t first_node = graph().nodes.size();
    onnx::ValueInfo declared = output.declared;
    if (!is_plain(output)) {
      if (output.is_input) refuse("it is an input too", "mark the output of an identity layer");
      value = w_.with_whole_batch(value);
      if (&output == network_.outputs.front()) {
        for (const Layer* assertion : assertions_)
          value = w_.on_behalf_of(*assertion, [&] { return asserted(w_, value); });
      }
      if (format_of(output) != nv::TensorFormat::kLINEAR) {
        value = w_.transposed(value, channels_last(w_.rank(value), format_of(output)));
        declared = {};
      }
    }
    value = w_.named(value, output.name, first_node);
    if (!declared.type) {
      try {
        declared.type = w_.element(value);
      } catch (const Error& error) {
        // A graph that depends on an input's values is built when a run gives them.
        if (error.code() != Code::unsupported) throw;
      }
    }
    declared.name = value;
    graph().outputs.push_back(declared);
    note_edge(output, declared.type);
  }

  /// A layer may read a tensor through nodes that only move its elements.
  void note_magnitudes() {
    std::map<std::string, float>& found = source_.magnitudes;
    for (const auto& [tensor, value] : w_.frame().values) {
      if (tensor->range) found[value] = std::max(std::abs(tensor->range->first), std::abs(tensor->range->second));
    }
    for (const onnx::Node& node : graph().nodes) {
      const auto is = [&](std::string_view op_type) { return node.op_type.starts_with(op_type); };
      if (!(is("Reshape") || is("Flatten") || is("Transpose") || is("Pad") || is("Cast"))) continue;
      if (found.contains(node.inputs[0])) found.emplace(node.outputs[0], found[node.inputs[0]]);
    }
  }

  Definition& network_;
  const Profile& profile_;
  Writer w_;
  Notes notes_;
  Source source_;
  std::vector<const Layer*> assertions_;
  bool has_plugins_ = false;
};

}  // namespace

nv::TensorFormat format_of(const NetworkTensor& tensor) {
  using enum nv::TensorFormat;
  for (const nv::TensorFormat format : {kLINEAR, kHWC, kDHWC}) {
    if ((tensor.formats & nv::detail::bit(format)) != 0) return format;
  }
  throw Error(Code::unsupported, "its allowed formats are all vectorised", "tensor " + quote(tensor.name),
              "allow LINEAR, HWC or DHWC");
}

Source write_source(Definition& network, const Profile& profile, int max_batch, Device device) {
  return SourceWriter(network, profile, max_batch, device).write();
}

}  // namespace ingot::compat
