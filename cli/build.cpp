#include <sys/stat.h>

#include "api/internals.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "console.h"
#include "engine_file/container.h"
#include "engines.h"

namespace ingot::cli {
namespace {

/// Finds a bad destination before the minutes of tuning, not after.
void check_destination(const Request& request) {
  struct stat model{};
  struct stat engine{};
  const bool exists = stat(request.output.c_str(), &engine) == 0;
  if (exists && stat(request.path.c_str(), &model) == 0 && model.st_dev == engine.st_dev &&
      model.st_ino == engine.st_ino) {
    throw Error(Code::invalid_argument, "the engine would replace its own model", "file " + quote(request.output),
                "give -o another path");
  }
  if (!exists || !S_ISFIFO(engine.st_mode)) const AtomicFile trial(request.output);
}

}  // namespace

void build_command(const Request& request) {
  const Stopwatch stopwatch;
  check_destination(request);
  const Source source(request);
  if (!source.network()) {
    throw Error(Code::invalid_model, "it is an engine, Ingot's or TensorRT's, and not a model",
                "file " + quote(request.path), "build from the ONNX file");
  }
  const Engine engine = source.open(request.build);
  engine.save(request.output);

  size_t bytes = 0;
  write_engine(Internals::compiled(engine).image(), [&](std::string_view piece) { bytes += piece.size(); });
  print_note(fmt::format("wrote {}: {}, {} on {}, in {:.1f} s", quote(request.output), bytes_text(bytes),
                         to_string(request.build.precision), to_string(engine.device()), stopwatch.ms() / 1000));
}

}  // namespace ingot::cli
