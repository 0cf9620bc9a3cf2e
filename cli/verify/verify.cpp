#include "verify/verify.h"

#include <filesystem>

#include "api/internals.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cli/model_or_engine.h"
#include "cli/verify/report.h"
#include "cli_support/console.h"
#include "compile/compile.h"
#include "engine/random_inputs.h"
#include "network/serialize.h"

namespace ingot::cli {
namespace {

/// `folder/input_0.npy` or `.pb`, and so on for as long as they go. A leading slash or dot keeps an '=' in the
/// folder's name from being parsed as "NAME=".
std::vector<std::string> numbered_files(const std::string& folder, std::string_view stem) {
  std::vector<std::string> paths;
  for (size_t before = SIZE_MAX; !folder.empty() && paths.size() != before;) {
    before = paths.size();
    for (const char* ending : {"npy", "pb"}) {
      const std::string path =
          fmt::format("{}{}/{}_{}.{}", folder.starts_with('/') ? "" : "./", folder, stem, before, ending);
      if (paths.size() == before && std::filesystem::exists(path)) paths.push_back(path);
    }
  }
  return paths;
}

[[noreturn]] void refuse_data(const Arguments& args, std::string cause) {
  throw Error(Code::invalid_argument, std::move(cause), "folder " + quote(args.data),
              "give input_K and output_K as .npy or .pb files, with K counting from 0 in the model's order");
}

Arguments with_data_inputs(Arguments args) {
  std::ranges::move(numbered_files(args.data, "input"), std::back_inserter(args.inputs));
  if (!args.data.empty() && args.inputs.empty() && numbered_files(args.data, "output").empty()) {
    refuse_data(args, "it holds no input_0 and no output_0");
  }
  return args;
}

std::vector<Tensor> read_expected(const Arguments& args, const EngineWithInputs& opened) {
  const std::vector<std::string> paths = numbered_files(args.data, "output");
  const auto expect_count = [&](const char* what, size_t given, size_t wanted) {
    if (given != wanted) refuse_data(args, fmt::format("it gives {} of the model's {} {}", given, wanted, what));
  };
  if (paths.empty()) return {};
  const auto is_given = [&](const TensorInfo& input) { return opened.inputs.contains(input.name); };
  expect_count("inputs", std::ranges::count_if(opened.engine.inputs(), is_given), opened.engine.inputs().size());
  expect_count("outputs", paths.size(), opened.engine.outputs().size());
  const Tensors by_name = read_inputs(paths, opened.engine.outputs());
  std::vector<Tensor> tensors;
  for (const TensorInfo& output : opened.engine.outputs()) tensors.push_back(by_name.at(output.name));
  return tensors;
}

/// The plan that runs these inputs. The case's model is restated as that plan was compiled from it.
verification::BuildUnderTest subject_of(const Compiled& compiled, verification::Case& whole,
                                        const std::vector<Plugin>& plugins) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, tensor] : whole.inputs) shapes[name] = tensor.shape();
  const Feed feed = compiled.feed_of(shapes);
  const InputReader read = [&](int input) -> const Tensor& {
    const int64_t optional = input - std::ssize(compiled.inputs());
    return whole.inputs.at(optional < 0 ? compiled.inputs()[input].name : feed.optional[optional]);
  };
  const Specialization plan = compiled.specialize(read, feed);
  BuildOptions options = compiled.image().options;
  options.plugins = plugins;
  onnx::Model& model = whole.model;
  require_inputs(model, feed.optional);
  if (plan.fit) ensure(fit_inputs(model, options.shapes, feed.shapes, *plan.fit), "a fitted plan's shapes fit");
  const Target& target = compiled.device().target();
  return {plan.executable,
          backend_for(target.kind),
          import_options_of(options),
          {.device = target.kind,
           .precision = options.precision,
           .layers = layer_settings_for(model, options, unpack_ranges(compiled.image()), target)}};
}

void write_reduced(const verification::Case& reduced, const std::string& path) {
  write_file(path, onnx::write_model(reduced.model));
  const std::string folder = inputs_folder_of(path);
  std::filesystem::create_directories(folder);
  for (const std::string& stale : numbered_files(folder, "input")) std::filesystem::remove(stale);
  int written = 0;
  for (const onnx::ValueInfo& input : reduced.model.graph.inputs) {
    const auto tensor = reduced.inputs.find(input.name);
    if (tensor == reduced.inputs.end()) continue;
    write_file(fmt::format("{}/input_{}.pb", folder, written++), onnx::write_tensor({input.name, tensor->second}));
  }
}

}  // namespace

bool verify_command(const Arguments& given) {
  const Arguments args = with_data_inputs(given);
  const ModelOrEngine source(args);
  if (!args.reduced.empty()) source.check_destination(args.reduced, "the reduced model", "--reduce");
  EngineWithInputs opened = source.open_with_inputs();
  const Engine& engine = opened.engine;
  const Compiled& compiled = Internals::compiled(engine);
  std::vector<Tensor> expected = read_expected(args, opened);
  const bool has_data = !expected.empty();
  verification::Case whole = {unpack_source(compiled.image()),
                              complete_inputs(compiled, std::move(opened.inputs), args.build.shapes),
                              std::move(expected)};
  // Reports a bad input with the usual message. Unlike `run`, it does not switch to FP32 after an overflow.
  ExecutionContext(Internals::shared(engine), {}).try_run(whole.inputs);

  verification::BuildUnderTest subject = subject_of(compiled, whole, args.build.plugins);
  const verification::Report report = verification::verify(
      std::move(subject), std::move(whole),
      {args.tolerance, !args.reduced.empty(), make_reporter(console_logger(args.verbose), console_progress())});
  if (report.reduced) write_reduced(report.reduced->given, args.reduced);
  print_verification(report, engine, args, has_data);
  return report.matches();
}

}  // namespace ingot::cli
