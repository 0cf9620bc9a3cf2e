#include <algorithm>
#include <cmath>
#include <future>
#include <random>
#include <set>

#include "api/internals.h"
#include "base/parallel.h"
#include "cli/bench/report.h"
#include "cli/model_or_engine.h"
#include "cli_support/console.h"
#include "engine/random_inputs.h"

namespace ingot::cli {
namespace {

/// A context whose inputs are on the device already, and which holds its outputs there.
class ReadyContext {
 public:
  ReadyContext(const Engine& engine, const Tensors& inputs, int threads)
      : context_(engine.create_context({.threads = threads})) {
    bind(engine, inputs);
  }

  /// No run is in flight.
  void bind(const Engine& engine, const Tensors& inputs) {
    memory_.clear();
    for (const auto& [name, tensor] : inputs) {
      memory_.push_back(Internals::compiled(engine).device().upload({&tensor, 1}).front());
      context_.bind(name, {const_cast<void*>(memory_.back().get()), tensor.type(), tensor.shape(), engine.device()});
    }
  }

  /// One run on the host's clock, which also sees the work of preparing for new shapes.
  double wall_ms() {
    const Stopwatch stopwatch;
    run();
    return stopwatch.ms();
  }

  Executor& executor() const { return Internals::execution_context(context_).executor(); }
  void run() { context_.run(); }
  void wait() { context_.wait(); }
  void enqueue(int64_t runs = 1) {
    for (int64_t run = 0; run < runs; ++run) context_.enqueue();
  }
  /// The mean device time of `runs` back-to-back runs.
  double time_ms(int64_t runs) {
    return executor().time_ms([&] { enqueue(runs); }) / static_cast<double>(runs);
  }

 private:
  std::vector<std::shared_ptr<const void>> memory_;  // Outlives the context, which waits for its runs.
  Context context_;
};

double percentile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(values.size())));
  return values[std::max<size_t>(rank, 1) - 1];
}

std::vector<double> sample_for(double ms, size_t fewest, const std::function<double()>& measure) {
  constexpr size_t most_samples = 1'000'000;
  std::vector<double> samples;
  const Stopwatch stopwatch;
  while (samples.size() < fewest || (stopwatch.ms() < ms && samples.size() < most_samples)) {
    samples.push_back(measure());
  }
  return samples;
}

void measure_latency(ReadyContext& ready, double total_ms, BenchReport& report) {
  const auto single = [&] { return ready.time_ms(1); };
  const double rough_ms = percentile(sample_for(total_ms / 5, 2, single), 0.5);
  if (report.device.kind == Device::Kind::cpu) {
    const std::vector<double> times = sample_for(total_ms, 5, single);
    report.runs = std::ssize(times);
    report.median_ms = percentile(times, 0.5);
    report.p99_ms = percentile(times, 0.99);
    report.min_ms = percentile(times, 0);
    return;
  }
  // A single run includes an idle GPU's launch latency, so the median comes from batches of runs. Batch averages hide
  // the tail, so p99 comes from single runs.
  const auto batch = static_cast<int64_t>(std::clamp(10 / rough_ms, 4.0, 200.0));
  const std::vector<double> averages = sample_for(total_ms * 0.7, 5, [&] { return ready.time_ms(batch); });
  report.runs = batch * std::ssize(averages);
  report.median_ms = percentile(averages, 0.5);
  report.min_ms = percentile(averages, 0);
  report.p99_ms = std::max(report.median_ms, percentile(sample_for(total_ms * 0.3, 5, single), 0.99));
}

double measure_enqueue_us(ReadyContext& ready, double ms) {
  const auto once = [&] {
    const Stopwatch stopwatch;
    ready.enqueue();
    const double us = 1000 * stopwatch.ms();
    ready.wait();
    return us;
  };
  return percentile(sample_for(ms, 1, once), 0.5);
}

/// A shape for each input, with each dynamic size drawn from its range, or else from up to twice its tuned value.
std::map<std::string, ShapeRange> drawn_shapes(const Plan& plan, std::mt19937& random) {
  Sizes sizes;
  std::map<std::string, ShapeRange> shapes;
  for (const int input : plan.main.inputs) {
    const Buffer& buffer = plan.main.buffers[input];
    for (const Expr& dim : buffer.type.shape) {
      if (is_known(dim, sizes)) continue;
      const Range range = dim.range();
      const int64_t least = std::max<int64_t>(range.min, 1), tuned = evaluate(dim, plan.options.typical_sizes);
      const int64_t most = range.max < any_size.max ? range.max : 2 * tuned;
      sizes.set(dim.as_atom()->id, std::uniform_int_distribution(least, std::max(least, most))(random));
    }
    shapes[buffer.name] = ShapeRange::fixed(evaluate(buffer.type.shape, sizes));
  }
  return shapes;
}

/// Times the first run at each of many shapes, and a later one.
BenchReport::NewShapes measure_new_shapes(const Engine& engine, ReadyContext& ready, double ms) {
  const Compiled& compiled = Internals::compiled(engine);
  constexpr int most_misses = 20'000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  std::set<std::vector<Shape>> seen;
  std::vector<double> firsts, extras;
  const Stopwatch stopwatch;
  for (int misses = 0; compiled.executable() && misses < most_misses && (firsts.size() < 5 || stopwatch.ms() < ms);) {
    const std::map<std::string, ShapeRange> shapes = drawn_shapes(compiled.executable()->plan(), random);
    std::vector<Shape> in_order;
    for (const TensorInfo& input : engine.inputs()) in_order.push_back(shapes.at(input.name).opt);
    if (Sizes sizes; !seen.insert(in_order).second || refusal_of(*compiled.executable(), in_order, sizes)) {
      ++misses;
      continue;
    }
    ready.bind(engine, complete_inputs(compiled, {}, shapes));
    try {
      firsts.push_back(ready.wall_ms());
    } catch (const Error& error) {
      // Only a run shows that some shapes do not fit together, such as a mask that is shorter than a cache.
      if (error.code() != Code::invalid_argument) throw;
      misses += most_misses / 100;
      continue;
    }
    ready.run();  // A GPU captures its graph here.
    extras.push_back(firsts.back() - ready.wall_ms());
  }
  if (seen.size() < 2 || firsts.empty()) {
    fail(Code::invalid_argument, Remedy{"give an input a range, as --shape x=1x8:1x64:1x512"},
         "there are no shapes to draw");
  }
  return {std::ssize(firsts), percentile(firsts, 0.5), percentile(extras, 0.5)};
}

/// Runs per second by the host's clock, with a thread and a context for each stream.
double measure_throughput(const Engine& engine, const Tensors& inputs, const Arguments& args, double median_ms) {
  constexpr int warm_up_runs = 3;
  const int threads = args.threads > 0 ? args.threads : std::max(1, available_cores() / args.streams);
  std::deque<ReadyContext> contexts;
  for (int stream = 0; stream < args.streams; ++stream) {
    contexts.emplace_back(engine, inputs, threads).enqueue(warm_up_runs);
    contexts.back().wait();
  }
  const auto batch = static_cast<int64_t>(std::clamp(20 / median_ms, 1.0, 200.0));
  const Stopwatch stopwatch;
  const auto run_repeatedly = [&](ReadyContext& ready) {
    int64_t runs = 0;
    for (; runs == 0 || stopwatch.ms() < 1000 * args.seconds; runs += batch) {
      ready.enqueue(batch);
      ready.wait();
    }
    return runs;
  };
  std::vector<std::future<int64_t>> counts;
  for (ReadyContext& ready : contexts)
    counts.push_back(std::async(std::launch::async, run_repeatedly, std::ref(ready)));
  int64_t runs = 0;
  for (auto& count : counts) runs += count.get();
  return 1000 * static_cast<double>(runs) / stopwatch.ms();
}

}  // namespace

void bench_command(const Arguments& args) {
  const ModelOrEngine source(args);
  EngineWithInputs opened = source.open_with_inputs();
  const Engine& engine = opened.engine;
  const Compiled& compiled = Internals::compiled(engine);
  BenchReport report{.device = engine.device(),
                     .device_name = compiled.device().target().name,
                     .precision = compiled.image().options.precision,
                     .threads = args.threads > 0 ? args.threads : available_cores(),
                     .streams = args.streams};
  if (source.network()) report.build_ms = opened.opening_ms;
  report.load_ms = source.time_loading(engine);

  const Tensors inputs = complete_inputs(Internals::compiled(engine), std::move(opened.inputs), args.build.shapes);
  for (const TensorInfo& input : engine.inputs()) report.inputs.emplace_back(input.name, inputs.at(input.name).shape());
  ReadyContext ready(engine, inputs, args.threads);
  const Stopwatch first_run;
  ready.run();
  report.first_run_ms = first_run.ms();

  measure_latency(ready, 1000 * args.seconds, report);
  report.enqueue_us = measure_enqueue_us(ready, 100 * args.seconds);
  report.statistics = ready.executor().statistics();
  report.runs_per_second =
      args.streams > 1 ? measure_throughput(engine, inputs, args, report.median_ms) : 1000 / report.median_ms;
  if (args.profile) report.steps = profile_steps(ready.executor(), [&] { ready.enqueue(); });
  if (args.draws_shapes) report.new_shapes = measure_new_shapes(engine, ready, 1000 * args.seconds);
  report.peaks = PeakRates{args.peak_tflops, args.peak_gbps}.with_defaults(report.device_name, report.precision);
  args.json ? print_as_json(report) : print_as_text(report);
}

}  // namespace ingot::cli
