#include "verify/reproducer.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/data_type.h"
#include "base/scalar.h"
#include "reference/arithmetic.h"

namespace ingot::verification {
namespace {

/// Calls `edit` on the graph and on each subgraph. Subgraphs are shared, so each is replaced by an edited copy.
void edit_graphs(onnx::Graph& graph, const std::function<void(onnx::Graph&)>& edit) {
  edit(graph);
  for (onnx::Node& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      auto* inner = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
      if (inner == nullptr) continue;
      auto copy = std::make_shared<onnx::Graph>(**inner);
      edit_graphs(*copy, edit);
      *inner = std::move(copy);
    }
  }
}

/// The same for a model. Each function is passed as a graph that has only nodes.
void edit_graphs(onnx::Model& model, const std::function<void(onnx::Graph&)>& edit) {
  edit_graphs(model.graph, edit);
  for (onnx::Function& function : model.functions) {
    onnx::Graph body;
    body.nodes = std::move(function.nodes);
    edit_graphs(body, edit);
    function.nodes = std::move(body.nodes);
  }
}

void drop_uncalled_functions(onnx::Model& model) {
  for (size_t before = SIZE_MAX; model.functions.size() < before;) {
    before = model.functions.size();
    std::set<std::pair<std::string, std::string>> called;
    edit_graphs(model, [&](onnx::Graph& graph) {
      for (const onnx::Node& node : graph.nodes) called.emplace(node.domain, node.op_type);
    });
    std::erase_if(model.functions, [&](const onnx::Function& f) { return !called.contains({f.domain, f.name}); });
  }
}

class Randomizer {
 public:
  Randomizer(int seed, double scale) : random_(seed), scale_(scale) {}

  void randomize_weights(onnx::Model& model) {
    std::set<std::string> geometry;  // Floats that decide a shape.
    std::set<std::string> dequantized;
    edit_graphs(model, [&](onnx::Graph& graph) {
      for (const onnx::Node& node : graph.nodes) {
        if (node.op_type.find("Linear") != std::string::npos)
          dequantized.insert(node.inputs.begin(), node.inputs.end());
        if (node.op_type == "Resize" || node.op_type == "Upsample")
          geometry.insert(node.inputs.begin() + 1, node.inputs.end());
      }
    });
    edit_graphs(model, [&](onnx::Graph& graph) {
      for (auto& [name, value] : graph.initializers) {
        if (!geometry.contains(name)) randomize(value, dequantized.contains(name));
      }
      for (onnx::Node& node : graph.nodes) {
        if (node.outputs.empty() || geometry.contains(node.outputs[0])) continue;
        for (auto& [name, attribute] : node.attributes) randomize_attribute(node, attribute);
      }
    });
  }

  /// Keeps the mean and the standard deviation, each rounded to a power of two, and keeps a non-negative tensor such as
  /// a variance non-negative. Scalars, and integers of over 8 bits other than quantised biases, describe the model's
  /// structure and are left alone.
  void randomize(Tensor& tensor, bool is_quantized = false) {
    const DataType type = tensor.type();
    if (tensor.element_count() < 2) return;
    if (is_coded(type)) return resample_bytes(tensor);
    if (!is_float(type) && !is_8bit(type) && !is_quantized) return;
    std::vector<double> values = reals_in(tensor);
    const bool is_positive = std::ranges::all_of(values, [](double value) { return value >= 0; });
    const auto [mean, deviation] = moments_of(values);
    std::normal_distribution<double> normal;
    for (double& value : values) {
      if (!std::isfinite(value)) continue;
      value = scale_ * (nearest_power_of_two(mean) + nearest_power_of_two(deviation) * normal(random_));
      value = std::clamp(is_positive ? std::abs(value) : value, lowest_of(type).real(), highest_of(type).real());
    }
    tensor = Tensor(type, tensor.shape());
    for (int64_t at = 0; at < std::ssize(values); ++at) set_element(tensor, at, values[at]);
  }

 private:
  void resample_bytes(Tensor& tensor) {
    Tensor fresh(tensor.type(), tensor.shape());
    const auto* old = static_cast<const std::byte*>(tensor.raw_data());
    std::generate_n(static_cast<std::byte*>(fresh.raw_data()), fresh.byte_count(),
                    [&] { return old[random_() % fresh.byte_count()]; });
    tensor = std::move(fresh);
  }

  void randomize_attribute(const onnx::Node& node, onnx::Attribute& attribute) {
    if (auto* tensor = std::get_if<Tensor>(&attribute)) randomize(*tensor);
    if (auto* list = std::get_if<std::vector<float>>(&attribute); list != nullptr && node.op_type == "Constant") {
      Tensor tensor = Tensor::from({std::ssize(*list)}, *list);
      randomize(tensor);
      std::copy_n(tensor.data<float>(), list->size(), list->begin());
    }
  }

  static std::pair<double, double> moments_of(std::vector<double> values) {
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    const auto count = static_cast<double>(std::max<size_t>(values.size(), 1));
    double mean = 0;
    double variance = 0;
    for (const double value : values) mean += value / count;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    return {mean, std::sqrt(variance)};
  }

  static double nearest_power_of_two(double value) {
    return std::copysign(std::exp2(std::round(std::log2(std::abs(value)))), value);
  }

  std::mt19937_64 random_;
  double scale_;
};

void anonymize(Case& given) {
  std::map<std::string, std::string> numbered = {{"", ""}};
  const auto rename = [&](std::string& name) {
    name = numbered.try_emplace(name, fmt::format("t{}", numbered.size())).first->second;
  };
  const auto rename_infos = [&](std::vector<onnx::ValueInfo>& infos) {
    for (onnx::ValueInfo& info : infos) {
      rename(info.name);
      if (!info.shape) continue;
      for (onnx::Dimension& dimension : *info.shape) rename(dimension.name);
    }
  };
  int nodes = 0;
  edit_graphs(given.model, [&](onnx::Graph& graph) {
    graph.name = "reduced";
    rename_infos(graph.inputs);
    for (onnx::Initializer& initializer : graph.initializers) rename(initializer.name);
    for (onnx::Node& node : graph.nodes) {
      node.name = fmt::format("n{}", ++nodes);
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
    }
    rename_infos(graph.outputs);
  });
  for (onnx::Function& function : given.model.functions) {
    std::ranges::for_each(function.inputs, rename);
    std::ranges::for_each(function.outputs, rename);
  }
  for (const auto& [name, tensor] : std::exchange(given.inputs, {})) given.inputs[numbered.at(name)] = tensor;
}

}  // namespace

Reproducer make_reproducer(const Rebuilder& rebuilder, const FailingCase& failure, const RootCause& root_cause,
                           const Tolerance& tolerance) {
  const auto still_fails = [&](const Case& given) {
    const std::optional<FailingCase> again = try_case(rebuilder, given, tolerance);
    if (!again || again->difference.kind != failure.difference.kind) return false;
    const RootCause same = find_root_cause(rebuilder, *again, tolerance);
    return same.kind == root_cause.kind && same.name == root_cause.name;
  };
  const auto randomized = [&]() -> Reproducer {
    int seed = 0;
    for (const bool randomizes_inputs : {true, false}) {
      // Trained weights correlate with their inputs, so random data must be larger to reproduce an overflow. Larger
      // weights may push the layer into fp32, so larger inputs are tried first.
      for (const auto& [scale, input_scale] : {std::pair(1.0, 1.0), {1, 1}, {0.5, 2}, {1, 2}, {2, 2}, {8, 8}}) {
        if (!randomizes_inputs && scale != input_scale) continue;
        Case given = {failure.given.model, failure.given.inputs};
        Randomizer(++seed, scale).randomize_weights(given.model);
        Randomizer randomizer(++seed, input_scale);
        for (auto& [name, tensor] : given.inputs) {
          if (randomizes_inputs) randomizer.randomize(tensor);
        }
        if (still_fails(given)) return {std::move(given), true, randomizes_inputs};
      }
    }
    return {failure.given};
  };

  Reproducer reduced = randomized();
  onnx::Model& model = reduced.given.model;
  model.metadata.clear();
  model.producer = "ingot verify --reduce";
  drop_uncalled_functions(model);
  if (!rebuilder.has_ranges()) anonymize(reduced.given);  // Calibrated ranges are looked up by name.
  return reduced;
}

}  // namespace ingot::verification
