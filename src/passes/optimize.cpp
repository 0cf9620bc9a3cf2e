#include "passes/optimize.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "graph/rewrite.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "passes/dump.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// What decides which passes run.
struct Occasion {
  const Options& options;
  bool has_quantizers = false;  ///< Of the model's own.
};

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph&, const Options&);
  bool (*applies)(const Occasion&) = [](const Occasion&) { return true; };
};

template <Graph (*Run)(const Graph&)>
Graph plain(const Graph& graph, const Options& /*options*/) {
  return Run(graph);
}

template <DataType Half>
Graph use_half(const Graph& graph, const Options& /*options*/) {
  return use_half_precision(graph, Half);
}

bool is_cuda(const Occasion& occasion) {
  return occasion.options.device == Device::Kind::cuda;
}

bool is_cpu(const Occasion& occasion) {
  return !is_cuda(occasion);
}

bool has_quantizers(const Occasion& occasion) {
  return occasion.has_quantizers;
}

bool is_calibrated(const Occasion& occasion) {
  return is_quantized(occasion.options.precision) && !occasion.has_quantizers;
}

bool has_bytes(const Occasion& occasion) {
  return is_quantized(occasion.options.precision) || occasion.has_quantizers;
}

bool is_fp16(const Occasion& occasion) {
  const Options& options = occasion.options;
  return options.precision == Precision::fp16 ||
         (is_quantized(options.precision) && is_cuda(occasion) && !options.quantization.simulate);
}

bool is_bf16(const Occasion& occasion) {
  return occasion.options.precision == Precision::bf16;
}

constexpr auto pipeline = std::to_array<Pass>({
    // Each of these four reveals work for the others.
    {"simplify_concats", plain<simplify_concats>},
    {"simplify_subscripts", plain<simplify_subscripts>},
    {"fold_small_constants", plain<fold_small_constants>},
    {"simplify_algebra", plain<simplify_algebra>},
    {"simplify_subscripts", plain<simplify_subscripts>},
    {"simplify_concats", plain<simplify_concats>},
    {"fold_small_constants", plain<fold_small_constants>},
    {"simplify_algebra", plain<simplify_algebra>},

    {"recognize_normalize", plain<recognize_normalize>},
    {"recognize_softmax", plain<recognize_softmax>},
    {"recognize_gelu", plain<recognize_gelu>},
    {"recognize_attention", plain<recognize_attention>},

    {"center_grids", plain<center_grids>, has_quantizers},
    {"absorb_dequantizers", absorb_dequantizers, has_quantizers},

    {"fold_pads", plain<fold_pads>},
    // Rows are hoisted once the bias is out of their way, and a Conv meets its scales once transposes have cancelled.
    {"fold_scales", plain<fold_scales>},
    {"hoist_rows", plain<hoist_rows>},
    {"sink_transposes", plain<sink_transposes>},
    {"fold_scales", plain<fold_scales>},
    {"hoist_rows", plain<hoist_rows>},
    {"fuse_epilogues", plain<fuse_epilogues>},
    {"multiply_patches", plain<multiply_patches>},
    {"skip_unread_rows", plain<skip_unread_rows>},
    {"merge_matmuls", plain<merge_matmuls>},
    {"fold_constants", plain<fold_constants>, is_calibrated},
    // Calibration measured what a product reads after the scale and shift of a normalisation.
    {"quantize_layers", quantize_layers, is_calibrated},
    {"fold_norm_scales", plain<fold_norm_scales>, is_cuda},  // On a CPU it would only cost a copy of the weights.
    {"fold_constants", plain<fold_constants>},

    // The precision of a product depends on the values of its weights, so these follow the folding.
    {"use_float16", use_half<DataType::float16>, is_fp16},
    {"use_bfloat16", use_half<DataType::bfloat16>, is_bf16},
    {"align_channels", plain<align_channels>, is_cuda},
    {"fuse_quantizers", fuse_quantizers, has_bytes},
    {"multiply_integers", plain<multiply_integers>, is_cpu},
    {"fold_constants", plain<fold_constants>},
});

bool contains_quantizers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    if (const auto* branch = std::get_if<op::If>(&node.op)) {
      return contains_quantizers(*branch->then_branch) || contains_quantizers(*branch->else_branch);
    }
    if (const auto* loop = std::get_if<op::Loop>(&node.op)) return contains_quantizers(*loop->body);
    return std::holds_alternative<op::Quantize>(node.op) || std::holds_alternative<op::Dequantize>(node.op);
  });
}

bool has_subgraphs(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return std::holds_alternative<op::If>(node.op) || std::holds_alternative<op::Loop>(node.op);
  });
}

Graph run_everywhere(const Pass& pass, const Graph& graph, const Options& options) {
  if (!has_subgraphs(graph)) return pass.run(graph, options);
  const auto run_inside = [&](const Graph& subgraph) { return run_everywhere(pass, subgraph, options); };
  return pass.run(transform_subgraphs(graph, run_inside), options);
}

void dump_graph(const Graph& graph, int number, std::string_view name) {
  dump(fmt::format("{:02}_{}.ir", number, name), [&] { return with_origins(graph); });
}

}  // namespace

Graph optimize(Graph graph, const Options& options) {
  using Clock = std::chrono::steady_clock;
  dump_graph(graph, 0, "import");

  const Occasion occasion = {options, contains_quantizers(graph)};
  int done = 0;
  for (const Pass& pass : pipeline) {
    options.reporter.progress("optimising", done++, pipeline.size());
    if (!pass.applies(occasion)) continue;
    const Clock::time_point start = Clock::now();
    at_place(fmt::format("pass {}", pass.name), [&] {
      Graph result = run_everywhere(pass, graph, options);
      if (options.after_pass) options.after_pass(pass.name, result);
      const bool is_verified = done > 1 && result.is_copy_of(graph);
      graph = std::move(result);
      dump_graph(graph, done, pass.name);
      if (!is_verified) verify(graph);
    });
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    options.reporter.verbose("{}: {} nodes, {:.0f} ms", pass.name, graph.nodes().size(), time.count());
  }
  options.reporter.progress("optimising", done, pipeline.size());
  return graph;
}

}  // namespace ingot::passes
