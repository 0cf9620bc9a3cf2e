#include <sys/stat.h>

#include "api/internals.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "console.h"
#include "engine_file/container.h"
#include "engines.h"
#include "network/external_files.h"

namespace ingot::cli {
namespace {

/// Finds a bad destination before the minutes of tuning, not after.
void check_destination(const Request& request) {
  struct stat engine{};
  const bool exists = stat(request.output.c_str(), &engine) == 0;
  const auto protect = [&](const std::string& path, const std::string& what) {
    struct stat file{};
    if (stat(path.c_str(), &file) != 0 || file.st_dev != engine.st_dev || file.st_ino != engine.st_ino) return;
    throw Error(Code::invalid_argument, "the engine would replace " + what, "file " + quote(request.output),
                "give -o another path");
  };
  if (exists) protect(request.path, "its own model");
  // A model from a pipe has no external data, and cannot be read again.
  if (struct stat model{}; exists && stat(request.path.c_str(), &model) == 0 && S_ISREG(model.st_mode)) {
    for (const std::string& file : onnx::external_files(request.path)) protect(file, "its model's external data");
  }
  if (!exists || !S_ISFIFO(engine.st_mode)) const AtomicFile trial(request.output);
}

}  // namespace

void build_command(const Request& request) {
  const Stopwatch stopwatch;
  const Source source(request);
  if (!source.network()) {
    throw Error(Code::invalid_model, "it is an engine, Ingot's or TensorRT's, and not a model",
                "file " + quote(request.path), "build from the ONNX file");
  }
  check_destination(request);
  const Engine engine = source.open(request.build);
  engine.save(request.output);

  size_t bytes = 0;
  write_engine(Internals::compiled(engine).image(), [&](std::string_view piece) { bytes += piece.size(); });
  print_note(fmt::format("wrote {}: {}, {} on {}, in {:.1f} s", quote(request.output), bytes_text(bytes),
                         to_string(request.build.precision), to_string(engine.device()), stopwatch.ms() / 1000));
}

}  // namespace ingot::cli
