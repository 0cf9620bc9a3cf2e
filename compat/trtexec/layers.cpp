#include "compat/trtexec/layers.h"

#include <algorithm>
#include <numeric>

#include "api/internals.h"
#include "base/io/file.h"
#include "base/io/json.h"
#include "compat/core/engine/layer_info.h"
#include "compat/trtexec/log.h"
#include "compat/trtexec/timing.h"

namespace ingot::exec {
namespace {

constexpr int profile_passes = 3;

struct LayerTimes {
  std::string name;
  std::vector<double> passes = {};

  double total() const { return std::reduce(passes.begin(), passes.end()); }
};

std::vector<LayerTimes> time_layers(const InferenceSetup& run) {
  const std::unique_ptr<InferenceStream> stream = make_stream(run);
  Context& context = stream->context();
  context.run();
  Executor& executor = Internals::execution_context(context).executor();
  const EngineDescription engine =
      describe_engine(Internals::compiled(run.engine).image(), executor.executable().plan());
  std::vector<LayerTimes> layers;
  for (const StepDescription& step : engine.steps) {
    layers.push_back({compat::layer_name(step), std::vector<double>(profile_passes)});
  }
  for (int pass = 0; pass < profile_passes; ++pass) {
    for (const StepProfile& step : profile_steps(executor, [&] { context.enqueue(); })) {
      layers.at(step.number - 1).passes[pass] = step.ms;
    }
  }
  for (LayerTimes& layer : layers) std::ranges::sort(layer.passes);
  return layers;
}

}  // namespace

void report_layers(const Engine& engine, const ReportSettings& report) {
  if (!report.dump_layers && report.layers_path.empty()) return;
  const EngineDescription description = compat::describe_layers(Internals::compiled(engine).image());
  if (report.dump_layers) {
    log_info("Layers:");
    for (const StepDescription& step : description.steps) {
      log_info(report.detailed_layers ? compat::layer_line(step) : compat::layer_name(step));
    }
  }
  if (!report.layers_path.empty()) {
    write_file(report.layers_path, compat::layers_json(description, report.detailed_layers) + "\n");
  }
}

void report_profile(const InferenceSetup& run, const ReportSettings& report) {
  if (!report.dump_profile && report.profile_path.empty()) return;
  const std::vector<LayerTimes> layers = time_layers(run);
  const double total =
      std::transform_reduce(layers.begin(), layers.end(), 0.0, std::plus(), std::mem_fn(&LayerTimes::total));
  std::vector<std::string> lines = {fmt::format("=== Profile ({} iterations ) ===", profile_passes),
                                    "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer"};
  std::vector<std::string> objects = {json::object({{"count", json::integer(profile_passes)}})};
  for (const LayerTimes& layer : layers) {
    const double average = layer.total() / profile_passes;
    const double median = layer.passes[profile_passes / 2];
    const double share = total > 0 ? 100 * layer.total() / total : 0;
    lines.push_back(
        fmt::format("{:11.4f} {:12.4f} {:12.4f} {:9.1f}   {}", layer.total(), average, median, share, layer.name));
    objects.push_back(json::object({{"name", json::string(layer.name)},
                                    {"timeMs", json::real(layer.total())},
                                    {"averageMs", json::real(average)},
                                    {"medianMs", json::real(median)},
                                    {"percentage", json::real(share)}}));
  }
  if (report.dump_profile) std::ranges::for_each(lines, log_info);
  if (!report.profile_path.empty()) write_file(report.profile_path, "[\n" + join(objects, ",\n") + "\n]\n");
}

}  // namespace ingot::exec
