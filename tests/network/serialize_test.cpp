#include "network/serialize.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/io/file.h"
#include "base/scalar.h"
#include "support/tensors.h"

namespace ingot::onnx {
namespace {

using namespace std::string_literals;
using test::close_to;
using test::fails_with;
using testing::ElementsAre;
namespace fs = std::filesystem;

const Tensor& weights() {
  static const auto* tensor = new Tensor(test::random_tensor(DataType::float32, {4, 3}, 1));
  return *tensor;
}

Model dense_model() {
  return {.opsets = {{"", 17}},
          .graph = {"dense",
                    {{"x", DataType::float32, {{{.name = "batch"}, {}, {.size = 4}}}}},
                    {{"y", DataType::float32, std::vector<Dimension>()}},
                    {{"w", weights()}},
                    {{"MatMul", {"x", "w"}, {"y"}, {}, "projection"}}}};
}

/// A length-delimited field of under 128 bytes.
std::string field(int number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} + content;
}

TEST(Serialize, KeepsNamedUnknownAndFixedSizesAndScalars) {
  const Model model = read_model(write_model(dense_model()));
  const auto& shape = *model.graph.inputs.at(0).shape;
  ASSERT_EQ(shape.size(), 3);
  EXPECT_EQ(shape[0].name, "batch");
  EXPECT_TRUE(!shape[1].size && shape[1].name.empty());
  EXPECT_EQ(shape[2].size, 4);
  EXPECT_TRUE(model.graph.outputs.at(0).shape.value().empty());
  EXPECT_TRUE(close_to(model.graph.initializers.at(0).value, weights(), 0));
}

TEST(Serialize, KeepsEveryKindOfAttributeAndFunctions) {
  Model model = dense_model();
  model.graph.nodes[0].inputs.emplace_back("");
  model.graph.nodes[0].attributes = {{"zero", int64_t{0}},
                                     {"real", 0.5F},
                                     {"text", "a\0b"s},
                                     {"tensor", weights()},
                                     {"graph", std::make_shared<const Graph>(dense_model().graph)},
                                     {"none", std::vector<int64_t>()},
                                     {"integers", std::vector<int64_t>{-1, int64_t{1} << 40}},
                                     {"reals", std::vector<float>{1, 2}},
                                     {"texts", std::vector<std::string>{"", "b"}}};
  const Node call = {"Elu", {"a"}, {"b"}, {{"alpha", AttributeReference{"slope", 1}}}};
  model.functions = {{"F", "local", {"a"}, {"b"}, {{"slope", 2.0F}, {"other", {}}}, {call}, {{"", 13}}, "second"}};
  model.metadata = {{"author", "me"}};

  const std::string bytes = write_model(model);
  const Model read = read_model(bytes);
  EXPECT_EQ(write_model(read), bytes);
  const Node& node = read.graph.nodes.at(0);
  EXPECT_THAT(node.inputs, ElementsAre("x", "w", ""));
  for (const auto& [name, value] : model.graph.nodes[0].attributes) {
    EXPECT_EQ(node.attributes.at(name).index(), value.index()) << name;
  }
  EXPECT_THAT(std::get<std::vector<int64_t>>(node.attributes.at("integers")), ElementsAre(-1, int64_t{1} << 40));
  EXPECT_EQ(std::get<AttributeReference>(read.functions.at(0).nodes.at(0).attributes.at("alpha")).name, "slope");
  EXPECT_EQ(read.functions[0].overload, "second");
  EXPECT_EQ(read.metadata, model.metadata);
}

TEST(Serialize, ReadsTypedFieldsPackedOrNot) {
  const std::string two = "\x08\x02";  // The shape.
  const Tensor floats = read_tensor(two + "\x10\x01\x25\0\0\x80\x3f"s + field(4, "\0\0\0\xc0"s)).value;
  EXPECT_TRUE(close_to(floats, Tensor::from<float>({2}, {1, -2}), 0));
  const Tensor bytes = read_tensor(two + "\x10\x03" + field(5, "\x07" + std::string(9, '\xff') + "\x01")).value;
  EXPECT_TRUE(close_to(bytes, Tensor::from<int8_t>({2}, {7, -1})));
  const Tensor halves = read_tensor(two + "\x10\x0a" + field(5, "\x80\x78\x80\x80\x03")).value;
  EXPECT_EQ(element_at(halves, 0), Scalar(1.0));
  EXPECT_EQ(element_at(halves, 1), Scalar(-2.0));
  const Tensor flags = read_tensor(two + "\x10\x09" + field(9, "\0\x07"s)).value;
  EXPECT_EQ(static_cast<const uint8_t*>(flags.raw_data())[1], 1);
}

TEST(Serialize, MakesSparseInitializersDense) {
  const std::string sparse = field(1, write_tensor({"s", Tensor::from<float>({2}, {5, 6})})) +
                             field(2, write_tensor({"", Tensor::from<int64_t>({2, 2}, {0, 1, 1, 0})})) +
                             field(3, "\2\2");
  const Model model = read_model(field(7, field(15, sparse)));
  EXPECT_TRUE(close_to(model.graph.initializers.at(0).value, Tensor::from<float>({2, 2}, {0, 5, 6, 0})));
}

TEST(Serialize, RefusesEveryCutWithinTheGraph) {
  const std::string bytes = write_model(dense_model());
  const size_t opset_bytes = 6;
  for (size_t size = 1; size < bytes.size() - opset_bytes; ++size) {
    EXPECT_TRUE(fails_with(Code::invalid_model, "truncated", [&] { read_model(bytes.substr(0, size)); })) << size;
  }
}

TEST(Serialize, NamesTheFormatOfAFileThatIsNotOnnx) {
  const std::pair<std::string, std::string> files[] = {{"", "empty"},
                                                       {"version https://git-lfs.github.com/spec/v1\n", "LFS"},
                                                       {"\n  <!DOCTYPE HTML><html></html>", "HTML"},
                                                       {"PK\3\4\x14\0\0\0"s, "zip"},
                                                       {"ftrt\0\0\0\0\xe8\0\0\0"s, "TensorRT engine"},
                                                       {"ptrt\0\0\0\0\xcd\0\0\0"s, "TensorRT engine"},
                                                       {"\x40\1\0\0\0\0\0\0{\"weight\":"s, "safetensors"},
                                                       {"Entry not found", "\"Entry not found\""}};
  for (const auto& file : files) {
    EXPECT_TRUE(fails_with(Code::invalid_model, file.second, [&] { read_model(file.first); }));
  }
}

TEST(Serialize, BoundsNesting) {
  const auto nested = [](int depth) {
    Model model = dense_model();
    for (int level = 0; level < depth; ++level) {
      model.graph = {.nodes = {{"If", {}, {}, {{"then_branch", std::make_shared<const Graph>(model.graph)}}}}};
    }
    return write_model(model);
  };
  EXPECT_EQ(read_model(nested(max_nesting)).graph.nodes.size(), 1);
  EXPECT_TRUE(fails_with(Code::unsupported, "nested", [&] { read_model(nested(max_nesting + 1)); }));
}

class ExternalFiles : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(root_ / "model");
    fs::create_directories(root_ / "blobs");
  }
  void TearDown() override { fs::remove_all(root_); }

  void write_weights(const fs::path& path) const {
    write_file(root_ / path, "pad" + std::string(Bytes::of(weights()).text()));
  }
  void write_model_at(const fs::path& path, const std::string& location, size_t offset = 3) const {
    write_file(root_ / path, write_model(dense_model(), [&](const Tensor& tensor) {
                 return ExternalData{location, offset, tensor.byte_count()};
               }));
  }
  Tensor loaded() const { return read_model_file(root_ / "model/model.onnx").graph.initializers.at(0).value; }

  const fs::path root_ = fs::path(testing::TempDir()) / ("ingot-external-" + std::to_string(getpid()));
};

TEST_F(ExternalFiles, AreReadFromAnyOffset) {
  write_weights("model/w.bin");
  write_model_at("model/model.onnx", "./w.bin");
  EXPECT_TRUE(close_to(loaded(), weights(), 0));
}

TEST_F(ExternalFiles, MayBeLinksIntoTheFolderThatTheModelLinksTo) {
  write_weights("blobs/1");
  write_model_at("blobs/2", "w.bin");
  fs::create_symlink("../blobs/1", root_ / "model/w.bin");
  fs::create_symlink("../blobs/2", root_ / "model/model.onnx");
  EXPECT_TRUE(close_to(loaded(), weights(), 0));
}

TEST_F(ExternalFiles, MayNotLieElsewhere) {
  write_weights("blobs/1");
  fs::create_symlink("../blobs/1", root_ / "model/link");
  fs::create_directory_symlink("../blobs", root_ / "model/folder");
  for (const std::string& location : {"../blobs/1"s, (root_ / "blobs/1").string(), "link"s, "folder/1"s}) {
    write_model_at("model/model.onnx", location);
    EXPECT_TRUE(fails_with(Code::invalid_model, "outside the model's folder", [&] { loaded(); })) << location;
  }
}

TEST_F(ExternalFiles, MustExistAndBeLongEnough) {
  write_model_at("model/model.onnx", "w.bin", 4);
  EXPECT_TRUE(fails_with(Code::io, "\"w.bin\"", [&] { loaded(); }));
  write_weights("model/w.bin");
  EXPECT_TRUE(fails_with(Code::invalid_model, "truncated", [&] { loaded(); }));
  write_model_at("model/model.onnx", "w.bin", SIZE_MAX);
  EXPECT_TRUE(fails_with(Code::invalid_model, "not a count of bytes", [&] { loaded(); }));
  EXPECT_TRUE(fails_with(Code::invalid_model, "by its path",
                         [&] { read_model(read_file(root_ / "model/model.onnx").text()); }));
}

}  // namespace
}  // namespace ingot::onnx
