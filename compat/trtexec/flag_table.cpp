#include "compat/trtexec/flag_table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compat/trtexec/specs.h"
#include "options/values.h"

namespace ingot::exec {
namespace {

using Text = const std::string&;

template <int selector>
void add_profile_shapes(Settings& settings, Text text) {
  Spec<Shape>& shapes = settings.build.profiles[settings.build.open_profile][selector];
  for (auto& entry : parse_shapes(text)) shapes.push_back(std::move(entry));
}

void set_pool_sizes(Settings& settings, Text text) {
  for (const auto& [pool, size] : parse_spec(text)) {
    const size_t bytes = parse_pool_size(size);
    if (parse_choice(pool, {"workspace", "tacticSharedMem", "dlaSRAM", "dlaLocalDRAM", "dlaGlobalDRAM"}) == 0) {
      settings.build.options.workspace_limit = bytes;
    } else {
      settings.notes.push_back(fmt::format("the pool {} changes nothing: only the workspace has a limit", pool));
    }
  }
}

void set_optimization_level(Settings& settings, Text text) {
  if (parse_choice(text, {"0", "1", "2", "3", "4", "5"}) == 0) settings.build.options.time_limit = 0;
}

void set_tactic_sources(Settings& settings, Text text) {
  for (const std::string& entry : split(to_lower(text), ',')) {
    if (entry == "-cudnn") {
      settings.build.options.exclude_tactics.emplace_back("cudnn/*");
    } else if (entry == "-cublas_lt") {
      settings.build.options.exclude_tactics.emplace_back("cublaslt/*");
    } else if (entry.starts_with('+') || entry.starts_with('-')) {
      settings.notes.push_back(fmt::format("the tactic source {} changes nothing", quote(entry)));
    } else {
      fail(Code::invalid_argument, Remedy{"write it as -CUDNN"}, "{} starts with neither + nor -", quote(entry));
    }
  }
}

void add_layer_precisions(Settings& settings, Text text) {
  for (const auto& [layer, type] : parse_spec(text)) {
    settings.build.layer_precisions.emplace_back(layer, flags::parse_type(type));
  }
}

void add_layer_output_types(Settings& settings, Text text) {
  for (const auto& [layer, names] : parse_spec(text)) {
    std::vector<DataType> types;
    for (const std::string& name : split(names, '+')) types.push_back(flags::parse_type(name));
    settings.build.layer_output_types.emplace_back(layer, std::move(types));
  }
}

void set_sparsity(Settings& settings, Text text) {
  if (parse_choice(text, {"force", "enable", "disable"}) == 0) {
    fail(Code::unsupported, Remedy{"prune the model itself"}, "Ingot does not zero weights to make them sparse");
  }
  settings.notes.emplace_back("--sparsity changes nothing: all kernels are dense");
}

void set_percentiles(Settings& settings, Text text) {
  settings.report.percentiles.clear();
  for (const std::string& entry : split(text, ',')) {
    if (settings.report.percentiles.emplace_back(parse_real(entry)) <= 100) continue;
    fail(Code::invalid_argument, Remedy{"give 0 to 100"}, "{} is not a percentile", entry);
  }
}

void set_verbosity(Settings& settings, Text text) {
  settings.report.detailed_layers =
      parse_choice(text, {"detailed", "verbose", "layer_names_only", "default", "none"}) < 2;
}

void set_metric(Settings& settings, Text text) {
  settings.accuracy.metric = static_cast<Metric>(parse_choice(text, {"l0", "l1", "l2", "lInf", "cos"}));
}

// clang-format off
constexpr Flag general[] = {
    {"loadEngine", "FILE", "The engine to load instead", [](Settings& s, Text v) { s.load_path = v; }},
    {"saveEngine", "FILE", "Where to save the engine", [](Settings& s, Text v) { s.save_path = v; }},
    {"skipInference buildOnly", "", "Stop after the build", [](Settings& s, Text) { s.skip_inference = true; }},
    {"device", "N", "The GPU to use", [](Settings& s, Text v) { s.device = parse_integer(v); }},
    {"staticPlugins dynamicPlugins plugins plugin", "LIB", "A library of plugins, TensorRT's or Ingot's; repeatable",
     [](Settings& s, Text v) { s.plugins.push_back(v); }},
    {"useProfile", "N", "The profile to run", [](Settings& s, Text v) { s.used_profile = parse_integer(v); }},
    {"shapes", "NAME:DIMS,...", "The shapes to run",
     [](Settings& s, Text v) { std::ranges::copy(parse_shapes(v), std::back_inserter(s.shapes)); }},
    {"batch", "N", "The size of that axis to run", [](Settings& s, Text v) { s.batch = parse_integer(v); }},
    {"loadInputs", "NAME:FILE,...", "Raw inputs; the others are random",
     [](Settings& s, Text v) { std::ranges::copy(parse_spec(v), std::back_inserter(s.input_files)); }},
    {"profilingVerbosity nvtxMode", "LEVEL", "detailed describes each layer in full", set_verbosity},
    {"dumpLayerInfo", "", "Print the layers", [](Settings& s, Text) { s.report.dump_layers = true; }},
    {"exportLayerInfo", "FILE", "The layers, as JSON", [](Settings& s, Text v) { s.report.layers_path = v; }},
    {"verbose", "", "Say what happens", [](Settings& s, Text) { s.verbose = true; }},
    {"help", "", "Print this", [](Settings& s, Text) { s.help = true; }},
};

constexpr Flag building[] = {
    {"onnx", "FILE", "The model to build", [](Settings& s, Text v) { s.onnx_path = v; }},
    {"noTF32", "", "Keep fp32 convolutions and GEMMs out of TF32", [](Settings& s, Text) { s.build.allowed.tf32 = false; }},
    {"fp16", "", "Allow fp16", [](Settings& s, Text) { s.build.allowed.fp16 = true; }},
    {"bf16", "", "Allow bf16", [](Settings& s, Text) { s.build.allowed.bf16 = true; }},
    {"int8", "", "Allow int8", [](Settings& s, Text) { s.build.allowed.int8 = true; }},
    {"fp8", "", "Allow fp8", [](Settings& s, Text) { s.build.allowed.fp8 = true; }},
    {"best", "", "int8 where ranges are known, else fp16", [](Settings& s, Text) { s.build.best = true; }},
    {"stronglyTyped", "", "Compute in the model's types", [](Settings& s, Text) { s.build.strongly_typed = true; }},
    {"calib", "PATH", "A calibration cache, or a folder of samples",
     [](Settings& s, Text v) { s.build.options.calibration.path = v; }},
    {"precisionConstraints", "MODE", "none, obey or prefer: whether the next two flags count",
     [](Settings& s, Text v) { s.build.constraints = compat::Constraints(parse_choice(v, {"none", "obey", "prefer"})); }},
    {"layerPrecisions", "LAYER:TYPE,...", "The types that ONNX nodes compute in", add_layer_precisions},
    {"layerOutputTypes", "LAYER:TYPE,...", "The types of their results", add_layer_output_types},
    {"inputIOFormats", "TYPE:chw,...", "Types for the inputs",
     [](Settings& s, Text v) { s.build.input_types = parse_formats(v); }},
    {"outputIOFormats", "TYPE:chw,...", "Types for the outputs",
     [](Settings& s, Text v) { s.build.output_types = parse_formats(v); }},
    {"sparsity", "MODE", "disable or enable; kernels are dense either way", set_sparsity},
    {"minShapes", "NAME:DIMS,...", "A profile's smallest shapes", add_profile_shapes<0>},
    {"optShapes", "NAME:DIMS,...", "The shapes to tune for", add_profile_shapes<1>},
    {"maxShapes", "NAME:DIMS,...", "A profile's largest shapes", add_profile_shapes<2>},
    {"profile", "N", "Start a profile; each is tuned on its own",
     [](Settings& s, Text v) { s.build.open_profile = parse_integer(v); }},
    {"maxBatch", "N", "The largest size of a dynamic first axis",
     [](Settings& s, Text v) { s.build.max_batch = parse_integer(v); }},
    {"memPoolSize", "workspace:SIZE", "The most scratch memory for one step", set_pool_sizes},
    {"workspace", "MIB", "The same", [](Settings& s, Text v) { s.build.options.workspace_limit = parse_pool_size(v); }},
    {"builderOptimizationLevel", "N", "0 skips tuning; 1 to 5 tune in full", set_optimization_level},
    {"timingCacheFile", "FILE", "Where to keep timings", [](Settings& s, Text v) { s.build.options.timing_cache = v; }},
    {"noBuilderCache", "", "Keep no timings", [](Settings& s, Text) { s.build.options.timing_cache = ""; }},
    {"tacticSources", "-NAME,...", "-CUDNN and -CUBLAS_LT leave a library out", set_tactic_sources},
};

constexpr Flag running[] = {
    {"warmUp", "MS", "Run untimed first (200)", [](Settings& s, Text v) { s.timing.warm_up_ms = parse_real(v); }},
    {"duration", "S", "Time for at least so long (3)", [](Settings& s, Text v) { s.timing.seconds = parse_real(v); }},
    {"iterations", "N", "And at least so many runs (10)",
     [](Settings& s, Text v) { s.timing.iterations = parse_integer(v); }},
    {"idleTime", "MS", "Sleep between runs", [](Settings& s, Text v) { s.timing.idle_ms = parse_real(v); }},
    {"infStreams streams", "N", "Contexts that run at once (1)",
     [](Settings& s, Text v) { s.timing.streams = flags::parse_count(v); }},
    {"noDataTransfers", "", "Leave the data on the GPU", [](Settings& s, Text) { s.timing.transfers = false; }},
    {"includeDataTransfers", "", "Copy it for each run (default)", [](Settings& s, Text) { s.timing.transfers = true; }},
    {"exposeDMA", "", "Keep copies from overlapping runs",
     [](Settings& s, Text) { s.timing.overlaps_transfers = false; }},
    {"loadRefOutputs", "NAME:FILE,...", "Raw outputs to compare with",
     [](Settings& s, Text v) { std::ranges::copy(parse_spec(v), std::back_inserter(s.accuracy.references)); }},
    {"avgRuns", "N", "Runs in each average (10)",
     [](Settings& s, Text v) { s.report.averaged_runs = std::max(1, parse_integer(v)); }},
    {"percentile", "P,...", "The percentiles to print (90,95,99)", set_percentiles},
    {"dumpOutput", "", "Print the outputs", [](Settings& s, Text) { s.report.dump_output = true; }},
    {"dumpRawBindingsToFile", "", "Write each input and output to a .raw file",
     [](Settings& s, Text) { s.report.dump_raw_bindings = true; }},
    {"dumpProfile", "", "Print each layer's time", [](Settings& s, Text) { s.report.dump_profile = true; }},
    {"exportTimes", "FILE", "Each run's times, as JSON", [](Settings& s, Text v) { s.report.times_path = v; }},
    {"exportOutput", "FILE", "The outputs, as JSON", [](Settings& s, Text v) { s.report.output_path = v; }},
    {"exportProfile", "FILE", "Each layer's time, as JSON", [](Settings& s, Text v) { s.report.profile_path = v; }},
};

constexpr Flag comparing[] = {
    {"accuracyAlgorithm", "NAME", "l0 (default), l1, l2, lInf or cos", set_metric},
    {"accuracyThreshold", "X", "The largest loss that passes",
     [](Settings& s, Text v) { s.accuracy.threshold = parse_real(v); }},
    {"atol", "X", "The absolute tolerance of l0", [](Settings& s, Text v) { s.accuracy.atol = parse_real(v); }},
    {"rtol", "X", "Its relative tolerance", [](Settings& s, Text v) { s.accuracy.rtol = parse_real(v); }},
};

constexpr FlagSection honoured[] = {
    {"General", general, [](const Settings&) { return false; }},
    {"Building", building, [](const Settings& s) { return !s.load_path.empty(); }, "--loadEngine takes an engine as it is"},
    {"Running", running, [](const Settings& s) { return s.skip_inference; }, "--skipInference leaves the run out"},
    {"Comparing", comparing, [](const Settings& s) { return s.accuracy.references.empty(); }, "there is no --loadRefOutputs"},
};
// clang-format on

constexpr FlagGroup ignored[] = {
    {"explicitBatch explicitPrecision", "an ONNX model states its own"},
    {"useCudaGraph noCudaGraph", "Ingot captures a CUDA graph whenever a run repeats"},
    {"useSpinWait noSpinWait sleepTime useManagedMemory persistentCacheRatio allocationStrategy",
     "Ingot decides how to wait and where memory lies"},
    {"threads", "each stream always has a thread"},
    {"separateProfileRun", "layers are always timed in a run of their own"},
    {"heuristic minTiming avgTiming maxTactics maxAuxStreams tilingOptimizationLevel l2LimitForTiling preview "
     "noCompilationCache errorOnTimingCacheMiss directIO monitorMemory",
     "it steers TensorRT's builder"},
    {"versionCompatible vc hardwareCompatibilityLevel runtimePlatform excludeLeanRuntime useRuntime leanDLLPath "
     "tempdir "
     "tempfileControls",
     "an engine opens on any GPU and in every later release"},
    {"refit stripWeights stripAllWeights weightless dumpRefit timeRefit allowWeightStreaming weightStreamingBudget",
     "an engine holds its weights, and `ingot refit` replaces them"},
    {"setPluginsToSerialize ignoreParsedPluginLibs pluginInstanceNorm", "plugin libraries are named when loading"},
    {"minShapesCalib optShapesCalib maxShapesCalib calibProfile", "calibration takes the shapes of its samples"},
    {"allowGPUFallback", "every layer runs on the GPU"},
    {"timeDeserialize dumpOptimizationProfile", "the log always tells that"},
};

constexpr FlagGroup refused[] = {
    {"useDLACore buildDLAStandalone layerDeviceTypes", "Ingot does not run on a DLA"},
    {"uff uffInput uffNHWC deploy model output", "Ingot reads only ONNX models"},
    {"safe consistency restricted", "Ingot has no safety-certified runtime"},
    {"int4", "4-bit weights come from the model's own nodes"},
    {"markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors",
     "inner tensors are compared by `ingot verify`"},
    {"refPair", "one set of inputs is compared in each run"},
};

}  // namespace

std::span<const FlagSection> honoured_flags() {
  return honoured;
}

std::span<const FlagGroup> ignored_flags() {
  return ignored;
}

std::span<const FlagGroup> refused_flags() {
  return refused;
}

}  // namespace ingot::exec
