#include "api/internals.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/model_or_engine.h"
#include "cli_support/console.h"
#include "engine_file/container.h"

namespace ingot::cli {

void build_command(const Arguments& args) {
  const Stopwatch stopwatch;
  const ModelOrEngine source(args);
  if (!source.network()) {
    throw Error(Code::invalid_model, "it is an engine, Ingot's or TensorRT's, and not a model",
                "file " + quote(args.path), "build from the ONNX file");
  }
  source.check_destination(args.output, "the engine", "-o");
  const Engine engine = source.open(args.build);
  engine.save(args.output);

  size_t bytes = 0;
  write_engine(Internals::compiled(engine).image(), [&](std::string_view piece) { bytes += piece.size(); });
  print_note(fmt::format("wrote {}: {}, {} on {}, in {:.1f} s", quote(args.output), bytes_text(bytes),
                         to_string(args.build.precision), to_string(engine.device()), stopwatch.ms() / 1000));
}

}  // namespace ingot::cli
