#include "generate/decoder.h"

#include "base/text.h"
#include "compile/compile.h"
#include "compile/dump.h"
#include "compile/optimize.h"
#include "engine/gate.h"
#include "generate/in_place.h"
#include "generate/position_limit.h"
#include "lower/lower.h"
#include "passes/passes.h"
#include "plan/text.h"
#include "tune/tactics.h"

namespace ingot::generation {
namespace {

std::optional<DataType> half_type(Precision precision) {
  if (precision == Precision::fp16) return DataType::float16;
  return precision == Precision::bf16 ? std::optional(DataType::bfloat16) : std::nullopt;
}

Imported import_step(const StepModel& step, const BuildOptions& options) {
  ImportOptions how = {.shapes = step.shapes, .io_types = options.io_types, .plugins = options.plugins};
  std::variant<Imported, NeedsInputValues> result = import_model(step.model, how);
  if (const auto* needs = std::get_if<NeedsInputValues>(&result)) {
    fail(Code::unsupported, "the structure of the decoder depends on the values of {}",
         join(needs->names, ", ", quote));
  }
  return std::get<Imported>(std::move(result));
}

/// `sizes`, with those of `tokens_input` set to that shape.
Sizes with_tokens(Sizes sizes, const Graph& graph, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const Atom* size = graph.inputs()[0].shape()[axis].as_atom()) sizes.set(size->id, shape[axis]);
  }
  return sizes;
}

std::shared_ptr<const Executable> load_graph(const Graph& graph, const Sizes& typical, const BuildOptions& options,
                                             const std::shared_ptr<DeviceHandle>& device, const Reporter& reporter,
                                             const char* dump_name, const Executable* sharing = nullptr) {
  Plan plan = {
      device->target(), {typical, options.precision != Precision::fp32, options.workspace_limit, options.streams}, {}};
  run_cancellable(reporter, {"optimising", 1, 2}, [&] { plan.main = lower(graph, plan.target.kind); });
  passes::dump(dump_name, [&] { return to_string(plan.main, true); });
  assign_tactics(plan, backend_for(plan.target.kind), options, reporter);
  auto executable = std::make_shared<const Executable>(std::move(plan), device, sharing);
  guard_exit();
  return executable;
}

/// The keys and values of cross-attention pass from the projection to the decoder in 16 bits, if it computes in those.
std::map<std::string, DataType> cross_attention_types(const onnx::Model& decoder, Precision precision) {
  std::map<std::string, DataType> types;
  for (const onnx::ValueInfo& input : decoder.graph.inputs) {
    if (is_cross_attention_input(input.name) && input.type == DataType::float32) {
      types[input.name] = half_type(precision).value_or(DataType::float32);
    }
  }
  return types;
}

}  // namespace

Decoder compile_decoder(const ModelFiles& files, const GeneratorOptions& options,
                        const std::shared_ptr<DeviceHandle>& device, const Reporter& reporter) {
  BuildOptions build = options.build;
  build.device = device->id();
  build.precision = precision_on(device->target(), build.precision, reporter);
  const StepModel step = make_step_model(files, options);
  Decoder decoder = {{}, {}, {}, {}, step.caches, step.capacity, step.most_tokens};
  if (files.encoder)
    decoder.encoder = std::make_shared<const Compiled>(*files.encoder, build, calibration::Ranges(), device, reporter);
  build.io_types = cross_attention_types(step.model, build.precision);
  if (files.projection) {
    decoder.projection =
        std::make_shared<const Compiled>(*files.projection, build, calibration::Ranges(), device, reporter);
  }

  Imported imported;
  run_cancellable(reporter, {"importing", 0, 1}, [&] { imported = import_step(step, build); });
  const Target& target = device->target();
  passes::Options how = {target.kind,  build.precision, reporter, {}, layer_settings_for(step.model, build, {}, target),
                         build.weights};
  how.is_for_decoding = true;
  Graph graph = passes::recognize(std::move(imported.graph), how);
  if (std::optional<InPlaceStep> rewritten = update_caches_in_place(graph, step, half_type(build.precision))) {
    graph = std::move(rewritten->graph);
    decoder.is_in_place = true;
    decoder.shares_positions = step.shares_positions || rewritten->shares_positions;
  } else {
    reporter.info(
        "the model's attention is not one that updates its cache in place, so the cache is copied for each token");
    decoder.caches_grow = step.caches_grow;
    decoder.shares_positions = step.shares_positions || step.caches_grow;
  }
  decoder.capacity = find_position_limit(graph, step.capacity);
  const Dims logits = graph.outputs()[0].value.shape();
  if (logits.size() != 2 || logits[1].constant().value_or(0) < 1 || logits[1].offset() > 1 << 24) {
    fail(Code::invalid_model, "the model is no decoder: the logits of a token are {}", shape_text(logits));
  }
  decoder.most_batch = step.shapes.at(tokens_input).max[0];

  // A CPU's GEMM suits any number of rows. A GPU takes other kernels for a few, which read the weights by column.
  graph = passes::optimize(std::move(graph), how);
  Graph for_few = graph;
  if (target.kind == Device::Kind::cuda) {
    graph = passes::store_weights_by_column(graph);
    for_few = passes::fuse_all_linear(graph);
  }
  const bool is_one_plan = for_few.is_copy_of(graph) || step.most_tokens <= most_few_tokens;
  const Sizes few = with_tokens(imported.typical_sizes, graph, {decoder.most_batch, 1});
  decoder.for_few_tokens =
      load_graph(passes::fold_constants(for_few), few, build, device, reporter, "98_few_tokens.txt");
  decoder.for_many_tokens = is_one_plan ? decoder.for_few_tokens
                                        : load_graph(graph, imported.typical_sizes, build, device, reporter,
                                                     "99_many_tokens.txt", decoder.for_few_tokens.get());
  return decoder;
}

std::shared_ptr<const Executable> compile_sampler(const Decoder& decoder, const SamplerKind& kind,
                                                  const std::shared_ptr<DeviceHandle>& device) {
  const Graph graph = make_sampler(kind, decoder.logits(), decoder.capacity);
  return load_graph(graph, decoder.for_few_tokens->plan().options.typical_sizes,
                    {.device = device->id(), .time_limit = 0}, device, Reporter(), "97_sampler.txt");
}

}  // namespace ingot::generation
