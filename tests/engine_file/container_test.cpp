#include "engine_file/container.h"

#include "base/hash.h"
#include "graph/text/text.h"
#include "lower/lower.h"
#include "plan/archive/archive.h"
#include "plan/text.h"
#include "support/tensors.h"

namespace ingot::test {
namespace {

const Target some_cpu = {.name = "AVX2", .libraries = "oneDNN 2.6.3"};

Plan some_plan() {
  const Graph graph = parse_graph(R"(x = input float32[100]; w = constant float32[100] random(1)
                                     y = add(x, w); output y)");
  Plan plan{.target = some_cpu, .main = lower(graph, Device::Kind::cpu)};
  plan.main.steps.at(0).code = Bytes::copy_of("machine code");
  return plan;
}

Tensor weight_of(const Plan& plan) {
  for (const Buffer& buffer : plan.main.buffers) {
    if (buffer.role == Buffer::Role::constant) return buffer.constant;
  }
  return {};
}

/// Its source has an equal copy of the plan's weight, and one weight more.
EngineImage some_image(const BuildOptions& options = {}) {
  const Plan plan = some_plan();
  onnx::Model model{.opsets = {{"", 20}}};
  model.graph.initializers = {{"w", weight_of(some_plan())}, {"other", random_tensor(DataType::int8, {333}, 2)}};
  model.graph.outputs = {{"w"}};
  return pack_engine(model, options, some_cpu, &plan);
}

std::string bytes_of(const EngineImage& image) {
  std::string file;
  write_engine(image, [&](std::string_view piece) { file += piece; });
  return file;
}

testing::AssertionResult is_refused(std::string_view file, const std::string& words = "") {
  return fails_with(Error::Code::invalid_engine, words, [&] { read_engine(Bytes::copy_of(file)); });
}

TEST(EngineFile, KeepsPluginsAndNamesWithAnyCharacter) {
  const std::string name("a\0b", 3);
  EngineImage written = some_image({.shapes = {{name, ShapeRange::fixed({1})}}, .io_types = {{name, DataType::int8}}});
  written.plugins = {{"test", name, 2}, {"", "Relu", 1}};
  const EngineImage image = read_engine(Bytes::copy_of(bytes_of(written)));
  EXPECT_EQ(image.plugins, written.plugins);
  EXPECT_TRUE(image.options.shapes.contains(name));
  EXPECT_EQ(image.options.io_types, written.options.io_types);
}

TEST(EngineFile, KeepsTheSourceThePlanAndTheOptions) {
  const BuildOptions options{.precision = Precision::bf16,
                             .shapes = {{"x", {{1}, {2}, {3}}}},
                             .io_types = {{"y", DataType::float16}},
                             .workspace_limit = 77,
                             .exclude_tactics = {"cudnn/*"},
                             .time_limit = 0,
                             .streams = 3};
  const std::string file = bytes_of(some_image(options));
  const EngineImage image = read_engine(Bytes::copy_of(file));
  EXPECT_EQ(image.target, some_cpu);
  EXPECT_EQ(image.options.precision, Precision::bf16);
  EXPECT_EQ(image.options.shapes.at("x").max, Shape{3});
  EXPECT_EQ(image.options.io_types, options.io_types);
  EXPECT_EQ(image.options.workspace_limit, 77);
  EXPECT_EQ(image.options.exclude_tactics, options.exclude_tactics);
  EXPECT_EQ(image.options.time_limit, 0);
  EXPECT_EQ(image.options.streams, 3);
  EXPECT_EQ(to_string(unpack_plan(image).main), to_string(some_plan().main));
  EXPECT_EQ(unpack_plan(image).main.steps[0].code.text(), "machine code");
  EXPECT_TRUE(close_to(unpack_source(image).graph.initializers[1].value, random_tensor(DataType::int8, {333}, 2)));
  EXPECT_EQ(bytes_of(image), file);
  EXPECT_EQ(bytes_of(some_image(options)), file);
  EXPECT_FALSE(read_engine(Bytes::copy_of(bytes_of(some_image()))).options.time_limit);
}

TEST(EngineFile, SourceAndPlanShareAWeightWhereItLiesInTheFile) {
  const Bytes file = Bytes::copy_of(bytes_of(some_image()));
  const EngineImage image = read_engine(file);
  const Tensor weight = weight_of(unpack_plan(image));
  EXPECT_EQ(weight.raw_data(), unpack_source(image).graph.initializers[0].value.raw_data());
  EXPECT_EQ(weight.raw_data(), image.pool[0].bytes.data());
  for (const Blob* section : {&image.source, &image.plan, &image.pool[0]}) {
    EXPECT_EQ((section->bytes.data() - file.data()) % 4096, 0);
  }
}

TEST(EngineFile, AChangeToAnyByteIsRefused) {
  std::string file = bytes_of(some_image());
  for (size_t position = 0; position < file.size(); ++position) {
    const char bit = static_cast<char>(1 << position % 8);
    file[position] ^= bit;
    ASSERT_TRUE(is_refused(file)) << position;
    file[position] ^= bit;
  }
  EXPECT_TRUE(is_refused(file + '\0', "other bytes follow"));
}

TEST(EngineFile, ACutAnywhereIsRefused) {
  const std::string file = bytes_of(some_image());
  EXPECT_TRUE(is_refused("", "empty"));
  for (size_t size = 1; size < file.size(); ++size) ASSERT_TRUE(is_refused(file.substr(0, size), "cut short")) << size;
}

TEST(EngineFile, OtherFilesAreRecognised) {
  EXPECT_TRUE(is_refused("ftrt\1\2\3\4", "TensorRT engine"));
  EXPECT_TRUE(is_refused("ptrt\1\2\3\4", "from the ONNX file"));
  EXPECT_TRUE(is_refused(std::string_view("\x50\x02\0\0{\"description\"", 18), "TensorRT engine"));
  EXPECT_TRUE(is_refused("\x08\x0a\x12\x07pytorch", "ONNX model"));
  EXPECT_TRUE(is_refused("hello", "not an Ingot engine"));
}

TEST(EngineFile, ALaterFormatAsksForALaterRelease) {
  std::string file = bytes_of(some_image());
  file[8] = engine_format_version + 1;
  const uint64_t checksum = hash_bytes(file.substr(0, 40));
  file.replace(40, 8, reinterpret_cast<const char*>(&checksum), 8);
  EXPECT_TRUE(is_refused(file, "newer release"));
}

TEST(EngineFile, APlanFitsOnlyItsTargetAndVersion) {
  EngineImage image = some_image();
  EXPECT_EQ(why_unfit(image, some_cpu), "");
  EXPECT_EQ(why_unfit(image, {Device::Kind::cuda, "H100"}),
            "it was built for a CPU (AVX2, with oneDNN 2.6.3), and this is a GPU (H100)");
  image.plan_version = plan_version + 1;
  EXPECT_NE(why_unfit(image, some_cpu), "");
}

}  // namespace
}  // namespace ingot::test
