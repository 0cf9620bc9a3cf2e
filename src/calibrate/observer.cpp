#include "calibrate/observer.h"

#include <cmath>

#include "base/error.h"
#include "base/half.h"
#include "base/text.h"
#include "engine_file/calibration_cache.h"

namespace ingot::calibration {
namespace {

std::string elements_output(const std::string& tensor) {
  return "ingot.elements." + tensor;
}

std::string amax_output(const std::string& tensor) {
  return "ingot.amax." + tensor;
}

onnx::Node cast_to_float32(const std::string& from, const std::string& to) {
  return {"Cast", {from}, {to}, {{"to", static_cast<int64_t>(DataType::float32)}}};
}

std::map<std::string, float> tensors_in_half(const ProbeSetup& setup) {
  std::map<std::string, float> amaxes;
  if (passes::is_quantized(setup.options.precision) && setup.options.calibration.plain) return amaxes;
  for (const std::string& name : tensors_around_layers(setup.model)) amaxes[name] = 0;
  return amaxes;
}

}  // namespace

RangeObserver::RangeObserver(const ProbeSetup& setup)
    : how_(setup.options.calibration),
      reporter_(setup.reporter),
      quantizes_(passes::is_quantized(setup.options.precision)),
      quantized_(tensors_to_quantize(setup)),
      amaxes_(tensors_in_half(setup)),
      trial_(build(setup)) {}

std::vector<RangeObserver::Quantized> RangeObserver::tensors_to_quantize(const ProbeSetup& setup) {
  const BuildOptions& options = setup.options;
  std::vector<Quantized> tensors;
  if (!passes::is_quantized(options.precision)) return tensors;
  const bool has_use_for_channels = !options.calibration.plain && options.precision == Precision::int8;
  for (const auto& [name, axis] : observed_tensors(setup.model)) {
    tensors.push_back({name, ChannelObserver(has_use_for_channels ? axis : ChannelAxis::unknown)});
  }
  return tensors;
}

ProbeEngine RangeObserver::build(const ProbeSetup& setup) const {
  onnx::Model model = setup.model;
  onnx::Graph& graph = model.graph;
  if (!quantized_.empty() || !amaxes_.empty()) graph.outputs.clear();
  for (const Quantized& tensor : quantized_) {
    graph.nodes.push_back(cast_to_float32(tensor.name, elements_output(tensor.name)));
    graph.outputs.push_back({elements_output(tensor.name)});
  }
  for (const auto& [name, amax] : amaxes_) {
    graph.nodes.push_back(cast_to_float32(name, "ingot.float32." + name));
    graph.nodes.push_back({"Abs", {"ingot.float32." + name}, {"ingot.abs." + name}});
    graph.nodes.push_back({"ReduceMax", {"ingot.abs." + name}, {amax_output(name)}});
    graph.outputs.push_back({amax_output(name)});
  }
  return ProbeEngine::exact({model, setup.options, setup.device, setup.reporter, setup.has_generated_inputs});
}

void RangeObserver::observe(const Tensors& sample, bool is_held_out) {
  const Tensors observed = *trial_.run(sample);
  for (Quantized& tensor : quantized_) {
    const Tensor& elements = observed.at(elements_output(tensor.name));
    Histogram unused;
    Histogram& histogram = is_held_out ? unused : tensor.histogram;
    if (!histogram.add({elements.data<float>(), static_cast<size_t>(elements.element_count())}, how_.method)) {
      fail(Code::invalid_argument, Remedy{"repair the sample, or leave it out"},
           "it makes the tensor {} infinite or NaN", quote(tensor.name));
    }
    if (!is_held_out) tensor.channels.add(elements);
  }
  for (auto& [name, amax] : amaxes_) {
    // A mask's infinity fits any float.
    if (const float seen = *observed.at(amax_output(name)).data<float>(); std::isfinite(seen))
      amax = std::max(amax, seen);
  }
}

Ranges RangeObserver::ranges(CalibrationMethod method) const {
  Ranges ranges;
  // On a GPU, 8-bit builds run the other layers in fp16, so they also need each amax that fp16 cannot hold.
  for (const auto& [name, amax] : amaxes_) {
    if (!quantizes_ || passes::range_headroom * amax > largest_half) ranges[name] = {amax};
  }
  int64_t done = 0;
  for (const Quantized& tensor : quantized_) {
    reporter_.progress("choosing ranges", done++, std::ssize(quantized_));
    ranges[tensor.name] = {tensor.histogram.range(method, how_.percentile), tensor.channels.channels()};
  }
  return as_stored(ranges);
}

}  // namespace ingot::calibration
