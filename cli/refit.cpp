#include "api/compat_exports.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli_support/console.h"
#include "cli_support/destinations.h"
#include "compat/core/engine/engine_set.h"
#include "compat/core/plugins/registry.h"

namespace ingot::cli {

/// Through compat/core, so that an engine with several profiles keeps them all.
void refit_command(const Arguments& args) {
  const Stopwatch stopwatch;
  const Network model = Network::from_onnx(args.weights);
  check_destination(args.output, "the engine", "-o", files_of_model(args.weights, model));
  for (const std::string& file : args.plugin_files) compat::Registry::instance().load(file);
  const auto engines = at_place("file " + quote(args.path), [&] {
    return compat::EngineSet::load(read_file(args.path), std::nullopt, {.logger = console_logger(args.verbose)});
  });
  engines->refit(
      internal::weights_for(unpack_source(internal::image_of(engines->engine(0))), internal::model_of(model)));
  engines->save(args.output);
  print_note(fmt::format("wrote {} in {:.1f} s", quote(args.output), stopwatch.ms() / 1000));
}

}  // namespace ingot::cli
