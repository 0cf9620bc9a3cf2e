#include "verify/reduce.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/data_type.h"
#include "base/scalar.h"
#include "reference/arithmetic.h"

namespace ingot::verification {
namespace {

/// Calls `edit` on the graph, and on a copy of each graph inside it, which takes that one's place.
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

/// The same for a model, whose functions count as graphs of nodes alone.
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

class Scrambler {
 public:
  Scrambler(int seed, double gain) : random_(seed), gain_(gain) {}

  void scramble_weights(onnx::Model& model) {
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
        if (!geometry.contains(name)) scramble(value, dequantized.contains(name));
      }
      for (onnx::Node& node : graph.nodes) {
        if (node.outputs.empty() || geometry.contains(node.outputs[0])) continue;
        for (auto& [name, attribute] : node.attributes) scramble_attribute(node, attribute);
      }
    });
  }

  /// Keeps the sign of what has only one, such as a variance, and the mean and the spread to a power of two.
  /// Single numbers, and wide integers that are no quantised bias, are structure and stay.
  void scramble(Tensor& tensor, bool is_quantized = false) {
    const DataType type = tensor.type();
    if (tensor.element_count() < 2) return;
    if (is_coded(type)) return resample_bytes(tensor);
    if (!is_float(type) && !is_byte(type) && !is_quantized) return;
    std::vector<double> values = reals_in(tensor);
    const bool is_positive = std::ranges::all_of(values, [](double value) { return value >= 0; });
    const auto [mean, spread] = moments_of(values);
    std::normal_distribution<double> normal;
    for (double& value : values) {
      if (!std::isfinite(value)) continue;
      value = gain_ * (coarsened(mean) + coarsened(spread) * normal(random_));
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

  void scramble_attribute(const onnx::Node& node, onnx::Attribute& attribute) {
    if (auto* tensor = std::get_if<Tensor>(&attribute)) scramble(*tensor);
    if (auto* list = std::get_if<std::vector<float>>(&attribute); list != nullptr && node.op_type == "Constant") {
      Tensor tensor = Tensor::from({std::ssize(*list)}, *list);
      scramble(tensor);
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

  static double coarsened(double value) {
    return std::copysign(std::exp2(std::round(std::log2(std::abs(value)))), value);
  }

  std::mt19937_64 random_;
  double gain_;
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

Reduced disguise(const Workbench& workbench, const Failure& failure, const Culprit& culprit,
                 const Tolerance& tolerance) {
  const auto still_fails = [&](const Case& given) {
    const std::optional<Failure> again = try_case(workbench, given, tolerance);
    if (!again || again->difference.kind != failure.difference.kind) return false;
    const Culprit same = find_culprit(workbench, *again, tolerance);
    return same.kind == culprit.kind && same.name == culprit.name;
  };
  const auto scrambled = [&]() -> Reduced {
    int seed = 0;
    for (const bool scrambles_inputs : {true, false}) {
      // Trained weights line up with their inputs, so random ones must be larger to overflow as they did. But the
      // builder sees larger weights and may keep them wide, so larger inputs are tried first.
      for (const auto& [gain, gain_of_inputs] : {std::pair(1.0, 1.0), {1, 1}, {0.5, 2}, {1, 2}, {2, 2}, {8, 8}}) {
        if (!scrambles_inputs && gain != gain_of_inputs) continue;
        Case given = {failure.given.model, failure.given.inputs};
        Scrambler(++seed, gain).scramble_weights(given.model);
        Scrambler scrambler(++seed, gain_of_inputs);
        for (auto& [name, tensor] : given.inputs) {
          if (scrambles_inputs) scrambler.scramble(tensor);
        }
        if (still_fails(given)) return {std::move(given), true, scrambles_inputs};
      }
    }
    return {failure.given};
  };

  Reduced reduced = scrambled();
  onnx::Model& model = reduced.given.model;
  model.metadata.clear();
  model.producer = "ingot verify --reduce";
  drop_uncalled_functions(model);
  if (!workbench.has_ranges()) anonymize(reduced.given);  // Calibrated ranges go by name.
  return reduced;
}

}  // namespace ingot::verification
