#include "compile/optimize.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "compile/dump.h"
#include "graph/inspect.h"
#include "graph/rewrite.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "passes/passes.h"
#include "precision/passes.h"

namespace ingot::passes {
namespace {

/// What decides which passes run.
struct PassContext {
  const Options& options;
  bool has_quantizers = false;  ///< Of the model's own.
};

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph&, const Options&, PrecisionLog&);
  bool (*applies)(const PassContext&) = [](const PassContext&) { return true; };
  bool enters_subgraphs = false;  ///< The pass recurses by itself, so the driver does not.
};

template <Graph (*Run)(const Graph&)>
Graph plain(const Graph& graph, const Options& /*options*/, PrecisionLog& /*log*/) {
  return Run(graph);
}

/// A pass that has no work in a graph without one of these kinds of node.
template <Graph (*Run)(const Graph&), typename... Kinds>
Graph on(const Graph& graph, const Options& /*options*/, PrecisionLog& /*log*/) {
  return graph.has<Kinds...>() ? Run(graph) : graph;
}

template <DataType Half>
Graph use_half(const Graph& graph, const Options& options, PrecisionLog& log) {
  return use_half_precision(graph, Half, options, log);
}

Graph align_for_precision(const Graph& graph, const Options& options, PrecisionLog& /*log*/) {
  return options.precision == Precision::tf32 ? align_channels_for_tf32(graph) : align_channels(graph);
}

bool is_cuda(const PassContext& context) {
  return context.options.device == Device::Kind::cuda;
}

bool is_cpu(const PassContext& context) {
  return !is_cuda(context);
}

bool lacks_float16(const PassContext& context) {
  return is_cpu(context) && !emulates_half();
}

bool interleaves_gates(const PassContext& context) {
  return is_cuda(context) && !context.options.is_for_decoding;
}

bool has_quantizers(const PassContext& context) {
  return context.has_quantizers;
}

bool may_pack_weights(const PassContext& context) {
  return context.has_quantizers || context.options.weights != Weights::as_given;
}

bool is_calibrated(const PassContext& context) {
  return is_quantized(context.options.precision) && !context.has_quantizers;
}

bool has_8bit_values(const PassContext& context) {
  return is_quantized(context.options.precision) || context.has_quantizers;
}

bool is_fp16(const PassContext& context) {
  const Options& options = context.options;
  return options.precision == Precision::fp16 ||
         (is_quantized(options.precision) && is_cuda(context) && !options.layers.simulates);
}

bool is_bf16(const PassContext& context) {
  return context.options.precision == Precision::bf16;
}

constexpr auto pipeline = std::to_array<Pass>({
    // Each of these four reveals work for the others.
    {"simplify_concats", on<simplify_concats, op::Concat>},
    {"simplify_subscripts", plain<simplify_subscripts>},
    {"fold_small_constants", on<fold_small_constants, op::Constant, op::Iota>},
    {"simplify_algebra", plain<simplify_algebra>},
    {"simplify_subscripts", plain<simplify_subscripts>},
    {"simplify_concats", on<simplify_concats, op::Concat>},
    {"fold_small_constants", on<fold_small_constants, op::Constant, op::Iota>},
    {"simplify_algebra", plain<simplify_algebra>},

    {"scatter_by_rows", on<scatter_by_rows, op::Scatter>},
    {"recognize_normalize", on<recognize_normalize, op::Reduce>},
    {"recognize_softmax", on<recognize_softmax, op::Reduce>},
    {"recognize_gelu", plain<recognize_gelu>},
    {"recognize_attention", on<recognize_attention, op::MatMul>},

    {"fuse_rotary", on<fuse_rotary, op::CachedAttention>},
    {"center_zero_points", plain<center_zero_points>, has_quantizers},
    {"absorb_dequantizers", absorb_dequantizers, has_quantizers},

    {"pack_weights", pack_weights, may_pack_weights},
    {"widen_float16", on<widen_float16, op::Conv, op::MatMul, op::Attention>, lacks_float16},
    {"fold_pads", on<fold_pads, op::Conv>},
    // These need the bias to be fused, and the transposes between a Conv and its scales to have cancelled.
    {"fold_scales", on<fold_scales, op::Conv, op::MatMul>},
    {"hoist_rows", on<hoist_rows, op::MatMul>},
    {"sink_transposes", on<sink_transposes, op::Reindex, op::Gather>},
    {"fold_scales", on<fold_scales, op::Conv, op::MatMul>},
    {"hoist_rows", on<hoist_rows, op::MatMul>},
    {"fuse_epilogues", on<fuse_epilogues, op::Conv, op::MatMul>},
    {"multiply_patches", on<multiply_patches, op::Conv>},
    {"subpixel_convolutions", on<subpixel_convolutions, op::Conv>, is_cuda},
    {"skip_unread_rows", on<skip_unread_rows, op::Reindex>},
    {"merge_matmuls", on<merge_matmuls, op::MatMul>},
    {"fold_constants", on<fold_constants, op::Constant, op::Iota>, is_calibrated},
    // Calibration measured what a layer reads after the scale and shift of a normalisation.
    {"quantize_layers", quantize_layers, is_calibrated},
    {"expand_transposed_convs", on<expand_transposed_convs, op::Conv>, is_cpu},
    {"project_before_upsampling", on<project_before_upsampling, op::Concat>, is_cpu},
    {"reduce_by_stages", on<reduce_by_stages, op::Reduce>, is_cpu},
    // On a CPU it would cost a copy of the weights, and gain nothing.
    {"fold_norm_scales", on<fold_norm_scales, op::Normalize>, is_cuda},
    {"fold_constants", on<fold_constants, op::Constant, op::Iota>},

    // The precision of a layer depends on the values of its weights, so these follow the folding.
    {"use_float16", use_half<DataType::float16>, is_fp16, true},
    {"use_bfloat16", use_half<DataType::bfloat16>, is_bf16, true},
    {"align_channels", align_for_precision, is_cuda},
    {"fuse_quantizers", fuse_quantizers, has_8bit_values},
    {"multiply_integers", on<multiply_integers, op::MatMul>, is_cpu},
    {"multiply_in_floats", on<multiply_in_floats, op::MatMul>},
    {"fold_constants", on<fold_constants, op::Constant, op::Iota>},
    {"fuse_packed_linear", on<fuse_packed_linear, op::Unpack>, is_cpu},
    {"fuse_few_row_linear", on<fuse_few_row_linear, op::MatMul>, is_cuda},
    {"interleave_gates", on<interleave_gates, op::MatMul>, interleaves_gates},
    {"fold_constants", on<fold_constants, op::Constant, op::Iota>},
});

bool contains_quantizers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return std::holds_alternative<op::Quantize>(node.op) || std::holds_alternative<op::Dequantize>(node.op) ||
           std::ranges::any_of(subgraphs_of(node.op), [](const Graph* inner) { return contains_quantizers(*inner); });
  });
}

Graph run_everywhere(const Pass& pass, const Graph& graph, const Options& options, PrecisionLog& log) {
  if (pass.enters_subgraphs || !graph.has<op::If, op::Loop>()) return pass.run(graph, options, log);
  const auto run_inside = [&](const Graph& subgraph) { return run_everywhere(pass, subgraph, options, log); };
  return pass.run(transform_subgraphs(graph, run_inside), options, log);
}

void dump_graph(const Graph& graph, int number, std::string_view name) {
  dump(fmt::format("{:02}_{}.ir", number, name), [&] { return with_origins(graph); });
}

Graph run_passes(std::span<const Pass> passes, Graph graph, const Options& options, PrecisionLog& log) {
  using Clock = std::chrono::steady_clock;
  dump_graph(graph, 0, "import");

  const PassContext context = {options, contains_quantizers(graph)};
  int done = 0;
  std::set<std::string_view> idle;  // The passes that have found no work in the graph as it is now.
  for (const Pass& pass : passes) {
    const Progress progress = {"optimising", done++, pipeline.size()};
    if (!pass.applies(context)) continue;
    const Clock::time_point start = Clock::now();
    const auto run = [&] {
      Graph result = idle.contains(pass.name) ? graph : run_everywhere(pass, graph, options, log);
      if (options.after_pass) options.after_pass(pass.name, result);
      const bool is_unchanged = result.is_copy_of(graph);
      idle.insert(pass.name);
      if (!is_unchanged) idle.clear();
      graph = std::move(result);
      dump_graph(graph, done, pass.name);
      if (!is_unchanged || done == 1) verify(graph);
    };
    run_cancellable(options.reporter, progress, [&] { at_place(fmt::format("pass {}", pass.name), run); });
    const std::chrono::duration<double, std::milli> time = Clock::now() - start;
    options.reporter.verbose("{}: {} nodes, {:.0f} ms", pass.name, graph.nodes().size(), time.count());
  }
  options.reporter.progress("optimising", done, pipeline.size());
  return graph;
}

}  // namespace

bool emulates_half() {
  return environment("INGOT_CPU_EMULATE_HALF") == "1";
}

Graph recognize(Graph graph, const Options& options) {
  PrecisionLog unread;
  const auto* last = std::ranges::find(pipeline, "recognize_attention", &Pass::name);
  return run_passes({pipeline.begin(), last + 1}, std::move(graph), options, unread);
}

Graph optimize(Graph graph, const Options& options, PrecisionLog& log) {
  return run_passes(pipeline, std::move(graph), options, log);
}

Graph optimize(Graph graph, const Options& options) {
  PrecisionLog unread;
  return optimize(std::move(graph), options, unread);
}

}  // namespace ingot::passes
