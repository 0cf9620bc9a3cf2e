#include "cli/verify/report.h"

#include <cmath>
#include <filesystem>

#include "api/internals.h"
#include "base/error.h"
#include "base/text.h"
#include "cli_support/console.h"

namespace ingot::cli {
namespace {

using verification::RootCause;

void print_finding(std::string_view label, std::string_view text) {
  print_result(fmt::format("{:<19} {}", label, text));
}

std::string difference_text(const verification::Difference& difference) {
  return std::isfinite(difference.error) ? fmt::format("error {:.2g}; {}", difference.error, difference.detail)
                                         : difference.detail;
}

struct Explanation {
  std::string cause;
  std::string remedy;
};

Explanation explain(const RootCause& root_cause, const verification::Report& report) {
  const char* report_it = "please report it; --reduce SMALL.onnx makes a model to attach";
  switch (root_cause.kind) {
    case RootCause::Kind::pass:
      if (report.overflow)
        return {"pass " + root_cause.name + ", by that overflow",
                "build with samples of such inputs (--calibration), or in bf16"};
      if (root_cause.is_half_pass()) {
        return {"pass " + root_cause.name + ": 16 bits are too few here",
                "use a higher precision, or a wider --tolerance"};
      }
      return {fmt::format("pass {}: the graph is right before it, and after it {}", root_cause.name, root_cause.detail),
              report_it};
    case RootCause::Kind::tactic:
      if (root_cause.name.starts_with("plugin/")) {
        return {fmt::format("the plugin at {}: {}", root_cause.place, root_cause.detail),
                "make its functions agree, and give the same result each time"};
      }
      return {fmt::format("tactic {} at {}: {}", root_cause.name, root_cause.place, root_cause.detail),
              fmt::format("build with --exclude-tactic '{}', and {}", root_cause.name, report_it)};
    case RootCause::Kind::lowering:
      return {"lowering: the passes and the tactics are right, but the fused steps differ from the graph", report_it};
    case RootCause::Kind::runtime:
      return {"the runtime: the steps are right one at a time, and wrong back to back", report_it};
    case RootCause::Kind::rounding:
      return {"rounding: the model magnifies the last places of its arithmetic",
              "use a higher precision, or a wider --tolerance"};
    case RootCause::Kind::unknown: return {"unknown, since the oracle cannot run the model", root_cause.detail};
    case RootCause::Kind::reference: break;
  }
  if (report.overflow) return {"that overflow, which is in the model's own types", "export the model in float32"};
  return {"the data or the importer: the engine agrees with the oracle, and neither with the files",
          report.quantization_error
              ? "see the cost of quantising above; leave the output files out to check the engine alone"
              : "check that the files belong to this model and these inputs; if so, please report it"};
}

void print_reduced(const verification::Reproducer& reduced, const Engine& engine, const Arguments& args) {
  const std::string& path = args.reduced;
  const char* content = !reduced.has_fresh_weights ? "the ORIGINAL weights and activations, since the fault needs them"
                        : reduced.has_fresh_inputs ? "random weights and inputs"
                                                   : "random weights, but ORIGINAL activations as its inputs";
  const size_t nodes = reduced.given.model.graph.nodes.size();
  print_finding("reduced model",
                fmt::format("{}: {} node{}, with {}", quote(path), nodes, nodes == 1 ? "" : "s", content));
  const Precision precision = Internals::compiled(engine).image().options.precision;
  std::string flags = reduced.given.inputs.empty() ? "" : " --data " + quote(inputs_folder_of(path));
  if (args.tolerance) flags += fmt::format(" --tolerance {}", *args.tolerance);
  for (const std::string& plugin : args.plugin_files) flags += " --plugin " + quote(plugin);
  print_finding("to reproduce", fmt::format("ingot verify {}{} --device {} --precision {}", quote(path), flags,
                                            to_string(engine.device()), to_string(precision)));
}

}  // namespace

void print_verification(const verification::Report& report, const Engine& engine, const Arguments& args,
                        bool has_data) {
  for (size_t at = 0; at < report.outputs.size(); ++at) {
    const verification::Difference& difference = report.outputs[at];
    print_result(fmt::format("output {}: {}", quote(engine.outputs()[at].name),
                             difference.exceeds(report.tolerance)
                                 ? "WRONG, " + difference_text(difference)
                                 : fmt::format("right, error {:.2g}", difference.error)));
  }
  print_result(fmt::format("the engine {} {}, at a tolerance of {:g}", report.matches() ? "matches" : "does not match",
                           has_data ? "the data" : "the oracle", report.tolerance.limit));
  if (report.quantization_error) {
    print_finding("cost of quantising",
                  fmt::format("error {:.2g} against the model in floats", *report.quantization_error));
  }
  if (const auto& wrong = report.first_wrong) {
    print_finding("first wrong tensor", quote(wrong->name) + (wrong->node.empty() ? "" : ", from node " + wrong->node));
    print_finding("", difference_text(wrong->difference));
  }
  if (const auto& overflow = report.overflow) {
    print_finding("overflow", fmt::format("at {}: it reaches {:.3g}, and float16 ends at 65504", overflow->place,
                                          overflow->magnitude));
  }
  if (report.root_cause) {
    const Explanation explanation = explain(*report.root_cause, report);
    print_finding("cause", explanation.cause);
    print_finding("remedy", explanation.remedy);
  }
  if (report.reduced) {
    print_reduced(*report.reduced, engine, args);
  } else if (!args.reduced.empty()) {
    print_note("no reduced model was written, since no output was found to differ from the oracle's");
  }
}

std::string inputs_folder_of(const std::string& reduced_model) {
  return std::filesystem::path(reduced_model).replace_extension().string() + "_inputs";
}

}  // namespace ingot::cli
