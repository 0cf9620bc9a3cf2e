// cuDNN's tactics: an engine with its knobs, which takes the whole epilogue or leaves all of it to a kernel of ours.

#include <algorithm>
#include <cstring>

#include "backends/cuda/libraries/cudnn_attention.h"
#include "backends/cuda/libraries/cudnn_convolution.h"
#include "backends/cuda/libraries/cudnn_probe.h"
#include "backends/cuda/libraries/library.h"
#include "base/error.h"
#include "graph/inspect.h"

namespace ingot::cuda {
namespace {

constexpr size_t max_notes_or_knobs = 64;

struct EngineChoice {
  bool fused = false;
  std::optional<int64_t> engine = {};  ///< Unset: ask the heuristics.
  std::map<int64_t, int64_t> knobs = {};

  static EngineChoice from(const Tactic& tactic) {
    std::vector<int64_t> words(tactic.settings.size() / sizeof(int64_t));
    if (words.size() < 2) return {};
    std::memcpy(words.data(), tactic.settings.data(), words.size() * sizeof(int64_t));
    EngineChoice choice{words[0] != 0, words[1]};
    for (size_t i = 2; i + 1 < words.size(); i += 2) choice.knobs[words[i]] = words[i + 1];
    return choice;
  }

  Tactic to_tactic() const {
    std::string name = fmt::format("cudnn/{}eng{}", fused ? "fused_" : "", *engine);
    std::vector<int64_t> words = {int64_t{fused}, *engine};
    for (const auto& [knob, value] : knobs) {
      name += fmt::format("_k{}={}", knob, value);
      words.insert(words.end(), {knob, value});
    }
    return {name, {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)}};
  }
};

/// A convolution's graph, and the ways to run it.
class Planner {
 public:
  Planner(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes, bool fused)
      : gpu_(queue.gpu()),
        step_(step),
        sizes_(sizes),
        handle_(cudnn_handle(queue)),
        graph_(convolution_graph(handle_, step, sizes, fused)),
        fused_(fused),
        is_float32_(step.inputs[0].element == DataType::float32),
        options_(options) {}

  /// What the heuristics offer that is accurate and repeatable, best guess first.
  std::vector<EngineChoice> suggest(cudnnBackendHeurMode_t mode) const {
    std::vector<EngineChoice> choices;
    for (const CudnnDescriptor& config : suggested_configs(graph_, mode)) {
      const CudnnDescriptor engine =
          config.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      if (!is_acceptable(engine)) continue;
      EngineChoice& choice =
          choices.emplace_back(EngineChoice{fused_, engine.get_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)});
      for (const CudnnDescriptor& knob : config.get_parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                          CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, max_notes_or_knobs)) {
        const auto type =
            knob.get_array<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1);
        choice.knobs[type.at(0)] = knob.get_integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
      }
    }
    return choices;
  }

  /// Throws `unsupported` if the engine does not suit.
  CudnnDescriptor plan(const EngineChoice& choice) const {
    const CudnnDescriptor engine = CudnnDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                                       .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_)
                                       .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, *choice.engine)
                                       .finalize();
    std::vector<CudnnDescriptor> knobs;
    for (const auto& [knob, value] : choice.knobs) {
      knobs.push_back(CudnnDescriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, static_cast<int32_t>(knob))
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
                          .finalize());
    }
    const CudnnDescriptor config = CudnnDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
                                       .set(CUDNN_ATTR_ENGINECFG_ENGINE, engine)
                                       .set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs)
                                       .finalize();
    CudnnDescriptor plan = execution_plan(handle_, config);
    if (static_cast<size_t>(plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) > options_.workspace_limit) {
      fail(Code::unsupported, "cuDNN's engine {} needs more than the workspace limit", *choice.engine);
    }
    if (!keeps_minus_infinity(gpu_, plan, *choice.engine, fused_, step_, sizes_)) {
      fail(Code::unsupported, "cuDNN's engine {} stores minus infinity as a finite number", *choice.engine);
    }
    return plan;
  }

  std::optional<CudnnDescriptor> try_plan(const EngineChoice& choice) const {
    try {
      return plan(choice);
    } catch (const Error& error) {
      if (error.code() != Code::unsupported) throw;
      return std::nullopt;
    }
  }

  /// The first suggestion that works at these sizes.
  CudnnDescriptor plan_by_heuristics() const {
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const EngineChoice& choice : suggest(mode)) {
        if (std::optional<CudnnDescriptor> found = try_plan(choice)) return *std::move(found);
      }
    }
    fail(Code::unsupported, Remedy{"build with --exclude-tactic 'cudnn/*'"}, "cuDNN has no engine for these sizes");
  }

 private:
  bool is_acceptable(const CudnnDescriptor& engine) const {
    const auto behaviours = engine.get_array<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                         CUDNN_TYPE_BEHAVIOR_NOTE, max_notes_or_knobs);
    // Such an engine would compile again in every context, and for every new shape.
    if (std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0) return false;
    const auto notes = engine.get_array<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                     CUDNN_TYPE_NUMERICAL_NOTE, max_notes_or_knobs);
    return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
      switch (note) {
        case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return !is_float32_ || allows_tf32(step_, options_);
        case CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP: return true;
        // This includes Winograd and FFT, which spread a NaN or an outlier beyond its windows.
        default: return false;
      }
    });
  }

  Gpu& gpu_;
  const Step& step_;
  const Sizes& sizes_;
  cudnnHandle_t handle_;
  CudnnDescriptor graph_;
  bool fused_;
  bool is_float32_;
  const StepOptions& options_;
};

CudnnDescriptor make_plan(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes) {
  const EngineChoice choice = EngineChoice::from(step.tactic);
  const Planner planner(queue, step, options, sizes, choice.fused);
  return choice.engine && is_at_typical_sizes(step, options, sizes) ? planner.plan(choice)
                                                                    : planner.plan_by_heuristics();
}

class CudnnLaunch final : public Launch {
 public:
  CudnnLaunch(StreamQueue& queue, const Step& step, const StepOptions& options, const Sizes& sizes)
      : queue_(queue),
        plan_(make_plan(queue, step, options, sizes)),
        input_count_(EngineChoice::from(step.tactic).fused ? step.inputs.size() : 2) {}

  size_t workspace_bytes() const override { return plan_.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE); }

  void run(const Operands& operands) override {
    run_convolution(queue_, plan_, operands.inputs.first(input_count_), operands.outputs[0], operands.workspace);
  }

 private:
  StreamQueue& queue_;
  CudnnDescriptor plan_;
  size_t input_count_;
};

/// cuDNN refuses an empty tensor. A step whose result is empty never runs.
bool may_read_nothing(const Step& step) {
  const Dims& image = step.inputs[0].shape;
  for (size_t axis = 1; axis + 1 < image.size(); ++axis) {
    if (may_read_only_padding(image[axis], step.outputs[0].shape[axis])) return true;
  }
  return image.back().range().min == 0;
}

/// What every version of cuDNN has an engine for.
std::optional<Tactic> cudnn_default(const Step& step) {
  const auto* conv = std::get_if<op::Conv>(&step.work);
  if (conv == nullptr || is_quantized(step) || conv->transposed || conv->strides.empty() || conv->strides.size() > 3)
    return std::nullopt;
  const auto is_dense = [](const View& view) { return pixel_pitch(view) == view.shape.back(); };
  if (conv->pads_begin != conv->pads_end || may_read_nothing(step)) return std::nullopt;
  if (!is_dense(step.inputs[0]) || !is_dense(step.outputs[0])) return std::nullopt;
  return Tactic{"cudnn/heuristic"};
}

std::vector<Tactic> cudnn_candidates(StreamQueue& queue, const Step& step, const StepOptions& options) {
  if (std::holds_alternative<op::Attention>(step.work)) return cudnn_attention_candidates(queue, step, options);
  if (!cudnn_default(step)) return {};
  // On Hopper's tensor cores ours nearly always win, so more engines would only slow the build.
  const bool is_outrun = queue.gpu().hardware().architecture == 90 && is_half(step.outputs[0].element);
  const size_t engines_to_time = is_outrun ? 3 : 10;
  std::vector<Tactic> tactics;
  for (const bool fused : {true, false}) {
    if (fused && !cudnn_can_fuse(epilogue_of(step))) continue;
    // An engine that needs a second kernel seldom beats one that does not.
    const size_t limit = tactics.empty() ? engines_to_time : tactics.size() + engines_to_time / 3;
    try {
      const Planner planner(queue, step, options, options.typical_sizes, fused);
      for (const EngineChoice& choice : planner.suggest(CUDNN_HEUR_MODE_A)) {
        Tactic tactic = choice.to_tactic();
        if (tactics.size() < limit && std::ranges::count(tactics, tactic) == 0 && planner.try_plan(choice))
          tactics.push_back(std::move(tactic));
      }
    } catch (const Error& error) {
      if (error.code() != Code::unsupported) throw;
    }
  }
  return tactics;
}

}  // namespace

const Library cudnn_library = {
    .name = "cudnn",
    .title = "cuDNN",
    .info = []() -> const LibraryInfo& { return cudnn().info; },
    .start = start_cudnn,
    .default_tactic = cudnn_default,
    .candidates = cudnn_candidates,
    .remaining_epilogue =
        [](const Step& step) {
          const Epilogue* epilogue = epilogue_in(step.work);
          return epilogue == nullptr || EngineChoice::from(step.tactic).fused ? Epilogue{} : *epilogue;
        },
    .load = [](const Step& step, const StepOptions& options) -> std::unique_ptr<Routine> {
      if (std::holds_alternative<op::Attention>(step.work)) return load_cudnn_attention(step, options);
      return std::make_unique<LibraryRoutine<CudnnLaunch>>(step, options);
    },
};

}  // namespace ingot::cuda
