#include <bit>

#include "base/io/file.h"
#include "helpers.h"

namespace ingot::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

using Engines = InFolder;

Logger log_into(std::vector<std::string>& lines) {
  return [&lines](Severity, const std::string& line) { lines.push_back(line); };
}

TEST_F(Engines, DescribeThemselvesAndSayWhatTheyAssumed) {
  std::vector<std::string> lines;
  BuildOptions options = quick_options();
  options.logger = log_into(lines);
  const Engine engine = build(example::dense_layer(), options);
  EXPECT_EQ(engine.device(), example::device());
  EXPECT_EQ(engine.inputs().at(0).name, "x");
  EXPECT_EQ(engine.outputs().at(0).shape.at(0).name, "batch");
  EXPECT_EQ(engine.outputs().at(0).shape.at(1).size, 3);
  EXPECT_THAT(lines, Contains(HasSubstr("as asked")));
  EXPECT_THAT(lines, Contains(HasSubstr("input \"x\" takes any [batch, 2]; assuming 1x2")));
  EXPECT_TRUE(computes_dense_layer(engine));
}

TEST_F(Engines, GoToFilesAndBytesAndKeepNoTieToThem) {
  const std::string path = folder + "/é n.ingot";
  build_quickly(example::dense_layer()).save(path);
  const Engine loaded = Engine::load(path, {.allow_rebuild = false});
  const Bytes file = read_file(path);
  std::filesystem::resize_file(path, 10);
  EXPECT_TRUE(computes_dense_layer(loaded));
  EXPECT_EQ(loaded.rebuild_reason(), "");

  std::vector<std::byte> bytes = loaded.to_bytes();
  EXPECT_EQ(Bytes::copy_of(bytes.data(), bytes.size()), file);
  EXPECT_EQ(build_quickly(example::dense_layer()).to_bytes(), bytes);
  const Engine copied = Engine::from_bytes(bytes.data(), bytes.size());
  bytes.assign(bytes.size(), {});
  EXPECT_TRUE(computes_dense_layer(copied));
  EXPECT_TRUE(fails_with(Code::invalid_engine, "n.ingot\": the engine is cut short", [&] { Engine::load(path); }));
}

// The fixture computes the dense layer. It has a weight in the pool, and a plan version that no release has.
const std::string first_format = own_folder() + "/fixtures/format_1.ingot";

TEST_F(Engines, OfTheFirstFormatOpenByRebuildingOnce) {
  std::vector<std::string> lines;
  const LoadOptions options{.device = example::device(), .logger = log_into(lines)};
  const Engine rebuilt = Engine::load(first_format, options);
  EXPECT_THAT(rebuilt.rebuild_reason(), HasSubstr("plan version 0"));
  EXPECT_THAT(lines, Contains(HasSubstr("rebuilding the engine")));
  EXPECT_TRUE(computes_dense_layer(rebuilt));

  lines.clear();
  EXPECT_TRUE(computes_dense_layer(Engine::load(first_format, options)));
  EXPECT_THAT(lines, Not(Contains(HasSubstr("rebuilding the engine"))));

  rebuilt.save(folder + "/current.ingot");
  EXPECT_EQ(Engine::load(folder + "/current.ingot").rebuild_reason(), "");
}

TEST_F(Engines, AreRebuiltDespiteADamagedOrMissingCache) {
  Engine::load(first_format);
  int damaged = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/ingot/rebuilt")) {
    std::filesystem::resize_file(entry.path(), 5000);
    ++damaged;
  }
  EXPECT_EQ(damaged, 1);
  EXPECT_TRUE(computes_dense_layer(Engine::load(first_format)));
  setenv("XDG_CACHE_HOME", first_format.c_str(), 1);
  EXPECT_TRUE(computes_dense_layer(Engine::load(first_format)));
}

TEST_F(Engines, NeedNotBeRebuiltUnasked) {
  EXPECT_TRUE(
      fails_with(Code::invalid_engine, "does not fit", [] { Engine::load(first_format, {.allow_rebuild = false}); }));
}

TEST_F(Engines, RefuseInputsThatDoNotFit) {
  BuildOptions options = quick_options();
  options.shapes["x"] = {{1, 2}, {2, 2}, {4, 2}};
  const Engine engine = build(example::dense_layer(), options);
  const auto refuses = [&](const Tensors& inputs, const std::string& words) {
    return fails_with(Code::invalid_argument, words, [&] { engine.run(inputs); });
  };
  EXPECT_TRUE(computes_dense_layer(engine));
  EXPECT_TRUE(refuses({}, "input \"x\": no tensor was given"));
  EXPECT_TRUE(refuses({{"x", dense_input()}, {"y", dense_output()}}, "\"y\" is no input"));
  EXPECT_TRUE(refuses({{"x", Tensor(DataType::float64, {2, 2})}}, "it must be float32, but float64 was given"));
  EXPECT_TRUE(refuses({{"x", Tensor(DataType::float32, {5, 2})}}, "size 5 of axis 0 is outside the range 1 to 4"));
  EXPECT_TRUE(computes_dense_layer(engine));
}

TEST_F(Engines, SpecialiseOnInputsThatDecideTheGraph) {
  Network network;
  network.add_input("x", DataType::float32, {2, 2});
  network.add_input("axes", DataType::int64, {1});
  network.add_node("ReduceSum", {"x", "axes"}, {"y"}, {{"keepdims", int64_t{0}}});
  network.mark_output("y");
  const std::vector<std::byte> bytes = build_quickly(network).to_bytes();
  std::vector<std::string> lines;
  const Engine engine = Engine::from_bytes(bytes.data(), bytes.size(), {.logger = log_into(lines)});
  const auto sum_along = [&](int64_t axis) {
    return engine.run({{"x", dense_input()}, {"axes", Tensor::from<int64_t>({1}, {axis})}}).at("y");
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(close_to(sum_along(0), Tensor::from<float>({2}, {1, 4})));
    EXPECT_TRUE(close_to(sum_along(1), Tensor::from<float>({2}, {2, 3})));
    EXPECT_THROW(sum_along(2), Error);
  }
  EXPECT_THAT(lines, Contains(HasSubstr("compiling for new values")).Times(2));
}

TEST_F(Engines, APrecisionOutsideTheEnumIsRefused) {
  BuildOptions options = quick_options();
  options.precision = std::bit_cast<Precision>(9);
  EXPECT_TRUE(fails_with(Code::invalid_argument, "use fp32", [&] { build(example::dense_layer(), options); }));
}

TEST_F(Engines, CallbacksMayCancelAndWhatTheyThrowBecomesAnError) {
  BuildOptions options = quick_options();
  options.progress = [](const Progress&) { return false; };
  EXPECT_TRUE(fails_with(Code::cancelled, "cancelled", [&] { build(example::dense_layer(), options); }));
  options.progress = [](const Progress&) -> bool { throw 7; };
  EXPECT_THROW(build(example::dense_layer(), options), Error);
}

TEST_F(Engines, NeverLandOnAnotherDeviceThanTheOneAskedFor) {
  EXPECT_TRUE(fails_with(Code::device_unavailable, "cuda:99",
                         [] { build(example::dense_layer(), {.device = Device::cuda(99)}); }));
}

using Networks = InFolder;

TEST_F(Networks, AreSavedAsOnnx) {
  example::dense_layer().save(folder + "/dense.onnx");
  const std::vector<std::byte> bytes = Network::from_onnx(folder + "/dense.onnx").to_bytes();
  Network network = Network::from_bytes(bytes.data(), bytes.size());
  EXPECT_TRUE(computes_dense_layer(build_quickly(network)));
  network.mark_output("sums");
  EXPECT_EQ(build_quickly(network).run({{"x", dense_input()}}).at("sums").data<float>()[1], -3);
  EXPECT_TRUE(fails_with(Code::invalid_engine, "ONNX model", [&] { Engine::load(folder + "/dense.onnx"); }));
}

TEST_F(Networks, RefuseUnknownAndRepeatedNamesAtOnce) {
  Network network = example::dense_layer();
  EXPECT_TRUE(fails_with(Code::invalid_argument, "no value \"z\"", [&] { network.add_node("Neg", {"z"}, {"w"}); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "already has", [&] { network.add_node("Neg", {"x"}, {"y"}); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "no value \"w\"", [&] { network.mark_output("w"); }));
  EXPECT_TRUE(computes_dense_layer(build_quickly(network)));
}

TEST_F(Networks, CopyTheirConstants) {
  Tensor constant = dense_input();
  Network network;
  network.add_constant("c", constant);
  network.mark_output("c");
  constant.data<float>()[0] = 99;
  EXPECT_TRUE(close_to(build_quickly(network).run({}).at("c"), dense_input()));
}

}  // namespace
}  // namespace ingot::test
