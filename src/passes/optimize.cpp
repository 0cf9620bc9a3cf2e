#include "passes/optimize.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "graph/rewrite.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph&);
  bool (*applies)(const Options&) = [](const Options&) { return true; };
};

bool is_fp16(const Options& options) {
  return options.precision == Precision::fp16;
}

bool is_bf16(const Options& options) {
  return options.precision == Precision::bf16;
}

bool is_cuda(const Options& options) {
  return options.device == Device::Kind::cuda;
}

constexpr auto pipeline = std::to_array<Pass>({
    // Each of these four reveals work for the others.
    {"simplify_concats", simplify_concats},
    {"simplify_subscripts", simplify_subscripts},
    {"fold_small_constants", fold_small_constants},
    {"simplify_algebra", simplify_algebra},
    {"simplify_subscripts", simplify_subscripts},
    {"simplify_concats", simplify_concats},
    {"fold_small_constants", fold_small_constants},
    {"simplify_algebra", simplify_algebra},

    {"recognize_normalize", recognize_normalize},
    {"recognize_softmax", recognize_softmax},
    {"recognize_gelu", recognize_gelu},
    {"recognize_attention", recognize_attention},

    {"fold_pads", fold_pads},
    // Rows are hoisted once the bias is out of their way, and a Conv meets its scales once transposes have cancelled.
    {"fold_scales", fold_scales},
    {"hoist_rows", hoist_rows},
    {"sink_transposes", sink_transposes},
    {"fold_scales", fold_scales},
    {"hoist_rows", hoist_rows},
    {"fuse_epilogues", fuse_epilogues},
    {"multiply_patches", multiply_patches},
    {"skip_unread_rows", skip_unread_rows},
    {"merge_matmuls", merge_matmuls},
    {"fold_norm_scales", fold_norm_scales, is_cuda},  // On a CPU it would only cost a copy of the weights.
    {"fold_constants", fold_constants},

    // The precision of a product depends on the values of its weights, so these follow the folding.
    {"use_float16", [](const Graph& graph) { return use_half_precision(graph, DataType::float16); }, is_fp16},
    {"use_bfloat16", [](const Graph& graph) { return use_half_precision(graph, DataType::bfloat16); }, is_bf16},
    {"align_channels", align_channels, is_cuda},
    {"fold_constants", fold_constants},
});

bool has_subgraphs(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return std::holds_alternative<op::If>(node.op) || std::holds_alternative<op::Loop>(node.op);
  });
}

Graph run_everywhere(const Pass& pass, const Graph& graph) {
  if (!has_subgraphs(graph)) return pass.run(graph);
  const auto run_inside = [&](const Graph& subgraph) { return run_everywhere(pass, subgraph); };
  return pass.run(transform_subgraphs(graph, run_inside));
}

void dump(const Graph& graph, const std::string& folder, int number, std::string_view name) {
  if (folder.empty()) return;
  ::mkdir(folder.c_str(), 0777);  // If this fails, so does the write, with the reason.
  write_file(fmt::format("{}/{:02}_{}.ir", folder, number, name), to_string(graph));
}

}  // namespace

Graph optimize(Graph graph, const Options& options) {
  using Clock = std::chrono::steady_clock;
  const std::string dump_folder = environment("INGOT_DUMP_IR");
  dump(graph, dump_folder, 0, "import");

  int done = 0;
  for (const Pass& pass : pipeline) {
    options.reporter.progress("optimising", done++, pipeline.size());
    if (!pass.applies(options)) continue;
    const Clock::time_point start = Clock::now();
    at_place(fmt::format("pass {}", pass.name), [&] {
      graph = run_everywhere(pass, graph);
      if (options.after_pass) options.after_pass(pass.name, graph);
      dump(graph, dump_folder, done, pass.name);
      verify(graph);
    });
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    options.reporter.verbose("{}: {} nodes, {:.0f} ms", pass.name, graph.nodes().size(), time.count());
  }
  options.reporter.progress("optimising", done, pipeline.size());
  return graph;
}

}  // namespace ingot::passes
