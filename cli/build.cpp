#include "api/internals.h"
#include "base/error.h"
#include "base/text.h"
#include "console.h"
#include "engine_file/container.h"
#include "engines.h"

namespace ingot::cli {

void build_command(const Request& request) {
  const Stopwatch stopwatch;
  const Source source(request);
  if (!source.network()) {
    throw Error(Code::invalid_model, "it is an engine, Ingot's or TensorRT's, and not a model",
                "file " + quote(request.path), "build from the ONNX file");
  }
  source.check_destination(request.output, "the engine", "-o");
  const Engine engine = source.open(request.build);
  engine.save(request.output);

  size_t bytes = 0;
  write_engine(Internals::compiled(engine).image(), [&](std::string_view piece) { bytes += piece.size(); });
  print_note(fmt::format("wrote {}: {}, {} on {}, in {:.1f} s", quote(request.output), bytes_text(bytes),
                         to_string(request.build.precision), to_string(engine.device()), stopwatch.ms() / 1000));
}

}  // namespace ingot::cli
