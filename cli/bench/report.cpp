#include "cli/bench/report.h"

#include "base/error.h"
#include "base/io/json.h"
#include "base/shape.h"
#include "base/text.h"
#include "cli_support/console.h"
#include "plan/text.h"

namespace ingot::cli {
namespace {

std::string shapes_text(const std::vector<Shape>& shapes) {
  return join(shapes, ", ", [](const Shape& shape) { return shape_text(shape); });
}

std::string nodes_text(const Origin& origin) {
  constexpr size_t most_shown = 3;
  const auto nodes = origin.nodes();
  if (nodes.size() <= most_shown) return join(nodes, ", ");
  return fmt::format("{} and {} more", join(nodes.first(most_shown), ", "), nodes.size() - most_shown);
}

/// The time of one step, or of several.
struct StepTotals {
  int steps = 0;
  double ms = 0;
  double floor_ms = 0;

  void add(const StepProfile& profile, const PeakRates& peaks) {
    ++steps;
    ms += profile.ms;
    floor_ms += peaks.floor_ms(profile.workload).value_or(0);
  }
  std::string text(int number, const StepTotals& total) const {
    const std::string floor = floor_ms > 0 ? fmt::format("{:>10.1f} {:>7.1f}x", 1000 * floor_ms, ms / floor_ms) : "-";
    return fmt::format("{:>5} {:>10.1f} {:>5.1f}% {:>19}", number, 1000 * ms, 100 * ms / total.ms, floor);
  }
};

void print_profile(const std::vector<StepProfile>& steps, const PeakRates& peaks) {
  StepTotals total;
  std::map<std::string_view, StepTotals> by_kind;
  for (const StepProfile& profile : steps) {
    total.add(profile, peaks);
    by_kind[kind_of(*profile.step)].add(profile, peaks);
  }
  print_result(fmt::format("\n{:>5} {:>10} {:>6} {:>10} {:>8}  {:<10} {:<28} shapes and ONNX nodes", "step", "us",
                           "share", "floor us", "over it", "kind", "tactic"));
  for (const StepProfile& profile : steps) {
    StepTotals own;
    own.add(profile, peaks);
    print_result(fmt::format(
        "{}  {:<10} {:<28} {} -> {}{}  {}", own.text(profile.number, total), kind_of(*profile.step), profile.tactic,
        shapes_text(profile.inputs), shapes_text(profile.outputs),
        profile.calls > 1 ? fmt::format(" ({} calls)", profile.calls) : "", nodes_text(profile.step->origin)));
  }
  print_result("");
  for (const auto& [kind, tally] : by_kind) print_result(fmt::format("{}  {}", tally.text(tally.steps, total), kind));
  if (total.steps > 0) print_result(total.text(total.steps, total) + "  in all");
  print_result(peaks.floor_ms({}) ? fmt::format("Floors assume {:g} TFLOP/s and {:g} GB/s.", peaks.tflops, peaks.gbps)
                                  : "For floors, give --peak-tflops and --peak-gbps.");
}

std::string shape_json(const Shape& shape) {
  return json::array(shape, json::integer);
}

std::string step_json(const StepProfile& profile, const PeakRates& peaks) {
  const std::optional<double> floor_ms = peaks.floor_ms(profile.workload);
  return json::object({{"step", json::integer(profile.number)},
                       {"kind", json::string(kind_of(*profile.step))},
                       {"tactic", json::string(profile.tactic)},
                       {"ms", json::real(profile.ms)},
                       {"floor_ms", floor_ms ? json::real(*floor_ms) : "null"},
                       {"operations", json::real(profile.workload.operations)},
                       {"bytes", json::real(profile.workload.bytes)},
                       {"calls", json::integer(profile.calls)},
                       {"kernels", json::integer(profile.kernels)},
                       {"inputs", json::array(profile.inputs, shape_json)},
                       {"outputs", json::array(profile.outputs, shape_json)},
                       {"nodes", json::array(profile.step->origin.nodes(), json::string)}});
}

}  // namespace

void print_as_text(const BenchReport& report) {
  const RunStatistics& statistics = report.statistics;
  const bool on_cpu = report.device.kind == Device::Kind::cpu;
  print_result(fmt::format("device      {} ({}), {}{}", to_string(report.device), report.device_name,
                           to_string(report.precision),
                           on_cpu ? fmt::format(", {} thread{}", report.threads, report.threads == 1 ? "" : "s") : ""));
  for (const auto& [name, shape] : report.inputs) {
    print_result(fmt::format("input       {} {}", quote(name), shape_text(shape)));
  }
  print_result(fmt::format("latency     {:.4g} ms median, {:.4g} ms p99, {:.4g} ms best, over {} runs",
                           report.median_ms, report.p99_ms, report.min_ms, report.runs));
  print_result(fmt::format("throughput  {:.1f} runs/s{}", report.runs_per_second,
                           report.streams > 1 ? fmt::format(" on {} streams", report.streams) : ""));
  print_result(fmt::format("kernels     {}{}", statistics.kernels,
                           on_cpu ? "" : fmt::format(", enqueued in {:.1f} us", report.enqueue_us)));
  print_result(fmt::format("memory      {} of arena for {} live at once, {} of workspace",
                           bytes_text(statistics.arena_bytes), bytes_text(statistics.peak_live_bytes),
                           bytes_text(statistics.workspace_bytes)));
  print_result(
      fmt::format("start-up    {:.1f} ms to load, {:.1f} ms for the first run", report.load_ms, report.first_run_ms));
  if (const auto& drawn = report.new_shapes) {
    print_result(
        fmt::format("new shapes  {:.4g} ms median for a first run, {:.3f} ms more than a later one, over {} shapes",
                    drawn->first_ms, drawn->extra_ms, drawn->count));
  }
  if (report.steps) print_profile(*report.steps, report.peaks);
}

void print_as_json(const BenchReport& report) {
  const RunStatistics& statistics = report.statistics;
  json::Fields inputs;
  for (const auto& [name, shape] : report.inputs) inputs.emplace_back(name, shape_json(shape));
  json::Fields fields = {{"median_ms", json::real(report.median_ms)},
                         {"p99_ms", json::real(report.p99_ms)},
                         {"min_ms", json::real(report.min_ms)},
                         {"runs", json::integer(report.runs)},
                         {"device", json::string(to_string(report.device))},
                         {"device_name", json::string(report.device_name)},
                         {"precision", json::string(to_string(report.precision))},
                         {"inputs", json::object(inputs)},
                         {"threads", json::integer(report.threads)},
                         {"streams", json::integer(report.streams)},
                         {"runs_per_second", json::real(report.runs_per_second)},
                         {"kernels", json::integer(statistics.kernels)},
                         {"enqueue_us", json::real(report.enqueue_us)},
                         {"load_ms", json::real(report.load_ms)},
                         {"first_run_ms", json::real(report.first_run_ms)},
                         {"arena_bytes", json::integer(statistics.arena_bytes)},
                         {"peak_live_bytes", json::integer(statistics.peak_live_bytes)},
                         {"workspace_bytes", json::integer(statistics.workspace_bytes)}};
  if (const auto& drawn = report.new_shapes) {
    fields.emplace_back("new_shapes", json::object({{"count", json::integer(drawn->count)},
                                                    {"first_ms", json::real(drawn->first_ms)},
                                                    {"extra_ms", json::real(drawn->extra_ms)}}));
  }
  if (report.build_ms) fields.emplace_back("build_ms", json::real(*report.build_ms));
  if (report.steps) {
    const auto to_json = [&](const StepProfile& profile) { return step_json(profile, report.peaks); };
    fields.emplace_back("steps", json::array(*report.steps, to_json));
  }
  print_result(json::object(fields));
}

}  // namespace ingot::cli
