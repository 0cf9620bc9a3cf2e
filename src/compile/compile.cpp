#include "compile/compile.h"

#include "base/error.h"
#include "compile/tactics.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "plan/text.h"

namespace ingot {
namespace {

/// Takes the graph, so that the weights that lowering has replaced are freed before tuning.
Program optimize_and_lower(Graph graph, const passes::Options& options) {
  options.reporter.progress("optimising", 0, 2);
  graph = passes::optimize(std::move(graph), options);
  options.reporter.progress("optimising", 1, 2);
  Program program = lower(graph, options.device);
  options.reporter.progress("optimising", 2, 2);
  return program;
}

void report_waits(const Program& program, const Reporter& reporter) {
  for (const Step& step : program.steps) {
    const auto* branch = std::get_if<Branch>(&step.work);
    const auto* repeat = std::get_if<Repeat>(&step.work);
    if (branch == nullptr && repeat == nullptr && !std::holds_alternative<op::ReadSize>(step.work)) continue;
    const std::string place = step.origin.nodes().empty() ? "an unnamed step" : step.origin.text();
    reporter.verbose("waits for the device: {} at {}", kind_of(step), place);
    if (branch != nullptr) {
      report_waits(*branch->then_program, reporter);
      report_waits(*branch->else_program, reporter);
    }
    if (repeat != nullptr) report_waits(*repeat->body, reporter);
  }
}

}  // namespace

Plan compile(Imported model, const BuildOptions& options, const Target& target, const Reporter& reporter) {
  if (options.streams < 1) fail(Code::invalid_argument, "the number of streams is {}, not at least 1", options.streams);
  Plan plan = {target,
               {model.typical_sizes, options.precision != Precision::fp32, options.workspace_limit, options.streams},
               {}};
  plan.main = optimize_and_lower(std::move(model.graph), {target.kind, options.precision, reporter});
  report_waits(plan.main, reporter);
  assign_tactics(plan, backend_for(target.kind), options, reporter);
  return plan;
}

}  // namespace ingot
