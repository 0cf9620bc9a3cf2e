// Creators for TensorRT's NMS plugins. Ingot has those as operators, so each object only carries a node's attributes.

#include <algorithm>

#include "compat/core/plugins/registry.h"

namespace ingot::compat {
namespace {

class BuiltInPlugin final : public nv::IPluginV2 {
 public:
  explicit BuiltInPlugin(onnx::Node node) : node(std::move(node)) {}

  const char* getPluginType() const override { return node.op_type.c_str(); }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  int32_t getNbOutputs() const override { return 4; }
  nv::IPluginV2* clone() const override { return new (std::nothrow) BuiltInPlugin(node); }
  void destroy() override { delete this; }

  // A network never runs it, and so calls none of these.
  void setPluginNamespace(const char*) override {}
  nv::Dims getOutputDimensions(int32_t, const nv::Dims*, int32_t) override { return invalid_dims; }
  bool supportsFormat(nv::DataType, nv::PluginFormat) const override { return false; }
  void configureWithFormat(const nv::Dims*, int32_t, const nv::Dims*, int32_t, nv::DataType, nv::PluginFormat,
                           int32_t) override {}
  int32_t initialize() override { return 1; }
  void terminate() override {}
  size_t getWorkspaceSize(int32_t) const override { return 0; }
  int32_t enqueue(int32_t, const void* const*, void* const*, void*, cudaStream_t) override { return 1; }
  size_t getSerializationSize() const override { return 0; }
  void serialize(void*) const override {}

  const onnx::Node node;
};

class BuiltInCreator final : public nv::IPluginCreator {
 public:
  BuiltInCreator(const char* name, std::initializer_list<const char*> integers,
                 std::initializer_list<const char*> reals)
      : name_(name) {
    for (const char* field : integers) fields_.emplace_back(field, nullptr, nv::PluginFieldType::kINT32, 1);
    for (const char* field : reals) fields_.emplace_back(field, nullptr, nv::PluginFieldType::kFLOAT32, 1);
    collection_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
  }

  const char* getPluginName() const override { return name_; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  void setPluginNamespace(const char* /*space*/) override {}
  const nv::PluginFieldCollection* getFieldNames() override { return &collection_; }
  nv::IPluginV2* deserializePlugin(const char* /*name*/, const void* /*data*/, size_t /*length*/) override {
    return nullptr;
  }

  nv::IPluginV2* createPlugin(const char* /*name*/, const nv::PluginFieldCollection* given) override {
    return Log::latest().create([&] {
      if (given == nullptr) refuse(quoted(name_) + " is given no fields", "give a collection");
      onnx::Node node = {name_};
      for (const nv::PluginField& field : std::span(given->fields, std::max(given->nbFields, 0))) {
        node.attributes[or_empty(field.name)] = value_of(field);
      }
      return new BuiltInPlugin(std::move(node));  // NOLINT(bugprone-unhandled-exception-at-new): `create` catches it.
    });
  }

 private:
  onnx::Attribute value_of(const nv::PluginField& field) const {
    using enum nv::PluginFieldType;
    const auto own = std::ranges::find(fields_, or_empty(field.name), &nv::PluginField::name);
    if (own == fields_.end() || field.data == nullptr || field.type != own->type) {
      refuse(fmt::format("{} has no field {} of that type, or it has no data", quoted(name_), quoted(field.name)),
             "see getFieldNames");
    }
    if (field.type == kFLOAT32) return *static_cast<const float*>(field.data);
    return int64_t{*static_cast<const int32_t*>(field.data)};
  }

  const char* name_;
  std::vector<nv::PluginField> fields_;
  nv::PluginFieldCollection collection_ = {};
};

}  // namespace

std::vector<std::unique_ptr<nv::IPluginCreator>> built_in_creators() {
  std::vector<std::unique_ptr<nv::IPluginCreator>> creators;
  using List = std::initializer_list<const char*>;
  creators.push_back(std::make_unique<BuiltInCreator>(
      "EfficientNMS_TRT",
      List{"max_output_boxes", "background_class", "score_activation", "class_agnostic", "box_coding"},
      List{"score_threshold", "iou_threshold"}));
  for (const char* name : {"BatchedNMS_TRT", "BatchedNMSDynamic_TRT"}) {
    creators.push_back(
        std::make_unique<BuiltInCreator>(name,
                                         List{"shareLocation", "backgroundLabelId", "numClasses", "topK", "keepTopK",
                                              "isNormalized", "clipBoxes", "scoreBits", "caffeSemantics"},
                                         List{"scoreThreshold", "iouThreshold"}));
  }
  return creators;
}

std::optional<onnx::Node> built_in_node(const PluginObject& plugin) {
  if (plugin.kind != PluginKind::kV2) return std::nullopt;
  const auto* own = dynamic_cast<const BuiltInPlugin*>(static_cast<nv::IPluginV2*>(plugin.address()));
  return own != nullptr ? std::optional(own->node) : std::nullopt;
}

}  // namespace ingot::compat
