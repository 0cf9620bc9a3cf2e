#include "targets/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/io/npy.h"
#include "base/text.h"
#include "engine_file/calibration_cache.h"
#include "engine_file/container.h"
#include "engine_file/metadata.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "import/import.h"
#include "lower/lower.h"
#include "network/serialize.h"
#include "plan/archive/archive.h"
#include "tune/timing_cache.h"

namespace ingot::test {
namespace {

using Seeds = std::vector<std::string>;

std::string source_file(const std::string& path) {
  return std::string(read_file(SOURCE_FOLDER "/" + path).text());
}

bool is_accepted(const std::function<void()>& read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.code() == Code::internal) throw;
    return false;
  }
}

Seeds onnx_seeds() {
  return {source_file("examples/digits/digits.onnx")};
}

bool read_onnx(std::string_view input) {
  is_accepted([&] { onnx::read_tensor(input); });
  is_accepted([&] { onnx::read_outline(input); });
  return is_accepted([&] {
    const auto imported = import_model(onnx::read_model(input));
    if (const auto* model = std::get_if<Imported>(&imported)) verify(model->graph);
  });
}

Seeds npy_seeds() {
  std::string big_endian_fortran = npy_header(DataType::int16, {2, 3, 2}) + std::string(24, '\1');
  big_endian_fortran.replace(big_endian_fortran.find("False"), 5, "True ");
  big_endian_fortran.replace(big_endian_fortran.find('<'), 1, ">");
  return {source_file("examples/digits/seven.npy"), big_endian_fortran, npy_header(DataType::boolean, {}) + '\2'};
}

bool read_npy_file(std::string_view input) {
  return is_npy(input) && is_accepted([&] { read_npy(input); });
}

// Checksums stop nearly every change to a whole engine, so its parts are also read by themselves.
// Here a blob's number is its size.
Seeds engine_seeds() {
  const std::string file = source_file("tests/api/fixtures/format_1.ingot");
  const Graph graph = parse_graph(R"(
      x = input f32[batch, 6, n, 4]; ids = input i64[batch, 3]; flag = input bool[]; w = constant f32[4, 3, 3, 4] random(1)
      c = conv(x, w) activation=relu
      r = reindex(c) [batch, 9] source=[i0, (i1 + 2)%4, min(i1, n - 3), i1/3] guards=[n - 3] fill=-inf
      s = softmax(r) axis=1
      g = gather(s, ids) source=[i0, d0]
      y = if(flag, g) f32[batch, 3] then_branch={ a = input f32[batch, 3]; b = scan(a); output b } else_branch={
        a = input f32[batch, 3]; output a
      }
      output y)");
  const Plan plan = {{}, {}, lower(graph, Device::Kind::cpu)};
  return {file, write_metadata(read_engine(Bytes::copy_of(file)), {{}, {}}),
          write_plan(plan, [](const Bytes& blob) { return blob.size(); })};
}

bool read_engine_or_part(std::string_view input) {
  const Bytes bytes = Bytes::copy_of(input);
  const auto whole = [&] {
    const EngineImage image = read_engine(bytes);
    unpack_source(image);
    if (image.plan_version == plan_version) unpack_plan(image);
  };
  const auto metadata = [&] {
    EngineImage image;
    read_metadata(bytes, image);
  };
  const auto zeros = [](uint64_t size) { return Bytes::copy_of(std::string(std::min<uint64_t>(size, 4096), '\0')); };
  return is_accepted(whole) || is_accepted(metadata) || is_accepted([&] { read_plan(input, zeros); });
}

Seeds cache_seeds() {
  return {"winner\tkey\tlibrary/algorithm\t00ff\nstrike\tkey\tbad\t\nstrike\tkey\tbad\t",
          "TRT-8601-MinMaxCalibration\r\nx: 3c010a14\nbounds 2.5 1e-3\nmeans 0.5 -5e-4\ny:0: 0\n"};
}

/// As a calibration cache, then as a timing cache, where each line comes both as it is and behind a right checksum.
bool read_cache(std::string_view input) {
  if (is_accepted([&] { calibration::write_cache(calibration::read_cache(input), {}); })) return true;
  std::string text(input);
  for (const std::string& line : split(input, '\n')) text += fmt::format("\n{:016x}\t{}\n", hash_bytes(line), line);
  const Descriptor file(memfd_create("timings", MFD_CLOEXEC));
  ensure(write(file.get(), text.data(), text.size()) == std::ssize(text), "a file in memory takes its bytes");
  const TimingCache cache(fmt::format("/proc/self/fd/{}", file.get()), {});
  return !cache.winners("key").empty() && !cache.banned("key").empty();
}

}  // namespace

std::span<const FuzzTarget> fuzz_targets() {
  static constexpr FuzzTarget targets[] = {
      {"onnx", onnx_seeds, read_onnx},
      {"npy", npy_seeds, read_npy_file},
      {"engine", engine_seeds, read_engine_or_part},
      {"cache", cache_seeds, read_cache},
  };
  return targets;
}

}  // namespace ingot::test
