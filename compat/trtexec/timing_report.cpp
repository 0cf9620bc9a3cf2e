#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/io/file.h"
#include "base/text.h"
#include "compat/trtexec/log.h"
#include "compat/trtexec/timing.h"

namespace ingot::exec {
namespace {

using Measure = double (*)(const Query&);

constexpr Measure latency = [](const Query& query) { return query.latency_ms(); };
constexpr Measure enqueue_time = [](const Query& query) { return query.enqueue.ms(); };
constexpr Measure compute_time = [](const Query& query) { return query.compute.ms(); };

double total_of(std::span<const Query> queries, Measure measure) {
  return std::transform_reduce(queries.begin(), queries.end(), 0.0, std::plus(), measure);
}

double mean_of(std::span<const Query> queries, Measure measure) {
  return total_of(queries, measure) / static_cast<double>(queries.size());
}

std::string statistics_text(std::span<const Query> queries, Measure measure, std::span<const double> percentiles) {
  std::vector<double> times(queries.size());
  std::ranges::transform(queries, times.begin(), measure);
  std::ranges::sort(times);
  const double median = std::midpoint(times[(times.size() - 1) / 2], times[times.size() / 2]);
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", times.front(),
                                 times.back(), mean_of(queries, measure), median);
  for (const double percentile : percentiles) {
    const auto rank = static_cast<size_t>(std::ceil(percentile * static_cast<double>(times.size()) / 100));
    text += fmt::format(", percentile({:g}%) = {:g} ms", percentile, times[std::max<size_t>(rank, 1) - 1]);
  }
  return text;
}

void print_averages(std::span<const Query> queries, size_t runs) {
  constexpr size_t most_lines = 100;
  log_info("=== Trace details ===");
  log_info(fmt::format("Trace averages of {} runs:", runs));
  const size_t groups = queries.size() / runs;
  for (size_t line = 0, lines = std::min(groups, most_lines); line < lines; ++line) {
    const auto group = queries.subspan(line * groups / lines * runs, runs);
    log_info(fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)", runs,
                         mean_of(group, compute_time), mean_of(group, latency), mean_of(group, enqueue_time)));
  }
}

void export_times(std::span<const Query> queries, const std::string& path) {
  const auto interval = [](const char* name, Interval times) {
    return fmt::format(R"("start{0}Ms": {1:.6f}, "end{0}Ms": {2:.6f})", name, times.start, times.end);
  };
  const auto object = [&](const Query& query) {
    return fmt::format(R"({{{}, {}, {}, {}, "h2dMs": {:g}, "computeMs": {:g}, "d2hMs": {:g}, "latencyMs": {:g}}})",
                       interval("Enq", query.enqueue), interval("H2d", query.to_device),
                       interval("Compute", query.compute), interval("D2h", query.to_host), query.to_device.ms(),
                       query.compute.ms(), query.to_host.ms(), query.latency_ms());
  };
  write_file(path, "[\n" + join(queries, ",\n", object) + "\n]\n");
}

}  // namespace

void report_times(const Trace& trace, const TimingSettings& timing, const ReportSettings& report) {
  const std::vector<Query>& queries = trace.queries;
  const Query& last = std::ranges::max(queries, {}, [](const Query& query) { return query.to_host.end; });
  const double wall_seconds = (last.to_host.end - queries.front().to_device.start) / 1000;
  log_info(fmt::format("Warmup completed {} queries over {:g} ms", trace.warm_up_queries, timing.warm_up_ms));
  log_info(fmt::format("Timing trace has {} queries over {:g} s", queries.size(), wall_seconds));
  print_averages(queries, report.averaged_runs);

  const auto print = [&](const char* label, Measure measure) {
    log_info(fmt::format("{}: {}", label, statistics_text(queries, measure, report.percentiles)));
  };
  log_info("=== Performance summary ===");
  log_info(fmt::format("Throughput: {:g} qps", static_cast<double>(queries.size()) / wall_seconds));
  print("Latency", latency);
  print("Enqueue Time", enqueue_time);
  print("H2D Latency", [](const Query& query) { return query.to_device.ms(); });
  print("GPU Compute Time", compute_time);
  print("D2H Latency", [](const Query& query) { return query.to_host.ms(); });
  log_info(fmt::format("Total Host Walltime: {:g} s", wall_seconds));
  log_info(fmt::format("Total GPU Compute Time: {:g} s", total_of(queries, compute_time) / 1000));
  if (!report.times_path.empty()) export_times(queries, report.times_path);
}

}  // namespace ingot::exec
