// IPluginV3, and its fields.

#include <cstring>
#include <mutex>

#include "compat/core/plugins/plugin_object.h"

namespace ingot::compat {
namespace {

class PluginV3 final : public PluginObject {
 public:
  explicit PluginV3(nv::IPluginV3* plugin) : plugin_(plugin) {
    kind = PluginKind::kV3;
    const auto& core = capability<nv::IPluginV3OneCore>(nv::PluginCapabilityType::kCORE);
    id = {or_empty(core.getPluginName()), or_empty(core.getPluginVersion()), or_empty(core.getPluginNamespace())};
  }

  void* address() const override { return plugin_.get(); }
  int output_count() const override {
    const int count = builder().getNbOutputs();
    if (count < 1) fail(Code::plugin, "{} has {} outputs", label(), count);
    return count;
  }

  std::shared_ptr<PluginObject> clone(bool for_context) override {
    static nv::IPluginResourceContext no_resources;
    const std::lock_guard lock(mutex_);
    return adopt(for_context ? runner().attachToContext(&no_resources) : plugin_->clone());
  }

  std::vector<nv::DimsExprs> output_shapes(std::span<const nv::DimsExprs> inputs, int shape_inputs,
                                           ShapeTape& tape) override {
    std::vector<nv::DimsExprs> outputs(output_count());
    const int data_inputs = static_cast<int>(inputs.size()) - shape_inputs;
    expect_success(builder().getOutputShapes(inputs.data(), data_inputs, inputs.data() + data_inputs, shape_inputs,
                                             outputs.data(), output_count(), tape),
                   "getOutputShapes");
    return outputs;
  }

  std::vector<nv::DataType> output_types(const std::vector<nv::DataType>& inputs) override {
    std::vector<nv::DataType> types(output_count());
    expect_success(
        builder().getOutputDataTypes(types.data(), output_count(), inputs.data(), static_cast<int32_t>(inputs.size())),
        "getOutputDataTypes");
    return types;
  }

  bool supports(int position, const PluginPorts& ports) override {
    return builder().supportsFormatCombination(position, arrays(ports).ranges.data(), ports.inputs, ports.outputs());
  }

  void configure(const PluginPorts& ports) override {
    const auto all = arrays(ports).ranges;
    expect_success(builder().configurePlugin(all.data(), ports.inputs, all.data() + ports.inputs, ports.outputs()),
                   "configurePlugin");
    std::vector<int32_t> tactics(std::max(builder().getNbTactics(), 0));
    if (tactics.empty()) return;
    expect_success(builder().getValidTactics(tactics.data(), static_cast<int32_t>(tactics.size())), "getValidTactics");
    tactic = tactics.front();
  }

  std::string serialize() override { return pack_fields(runner().getFieldsToSerialize()); }

  std::optional<size_t> workspace_bytes(const PluginPorts& ports) override {
    if (plugin_->getCapabilityInterface(nv::PluginCapabilityType::kBUILD) == nullptr) return std::nullopt;
    const auto all = arrays(ports).ranges;
    return builder().getWorkspaceSize(all.data(), ports.inputs, all.data() + ports.inputs, ports.outputs());
  }

  void prepare(const PluginPorts& ports) override {
    if (!notice_shapes(ports)) return;
    const auto all = arrays(ports).descs;
    expect_success(runner().setTactic(tactic), "setTactic");
    expect_success(runner().onShapeChange(all.data(), ports.inputs, all.data() + ports.inputs, ports.outputs()),
                   "onShapeChange");
  }

  void enqueue(const PluginPorts& ports, const void* const* inputs, void** outputs, void* workspace,
               void* stream) override {
    const auto all = arrays(ports).descs;
    expect_success(runner().enqueue(all.data(), all.data() + ports.inputs, inputs, outputs, workspace,
                                    static_cast<cudaStream_t>(stream)),
                   "enqueue");
  }

 private:
  static nv::detail::PluginArrays arrays(const PluginPorts& ports) {
    return nv::detail::PluginArrays({ports.all.data(), ports.inputs, ports.outputs()});
  }

  template <typename Capability>
  Capability& capability(nv::PluginCapabilityType type) const {
    if (nv::IPluginCapability* found = plugin_->getCapabilityInterface(type)) return static_cast<Capability&>(*found);
    fail(Code::plugin, "an IPluginV3 lacks capability {}", static_cast<int>(type));
  }
  nv::IPluginV3OneBuild& builder() const { return capability<nv::IPluginV3OneBuild>(nv::PluginCapabilityType::kBUILD); }
  nv::IPluginV3OneRuntime& runner() const {
    return capability<nv::IPluginV3OneRuntime>(nv::PluginCapabilityType::kRUNTIME);
  }

  std::unique_ptr<nv::IPluginV3> plugin_;
  std::mutex mutex_;
};

/// Each is followed by the field's name and its data.
struct FieldHeader {
  int32_t type, length;
  uint64_t name_bytes, data_bytes;
};

}  // namespace

std::shared_ptr<PluginObject> PluginObject::adopt(nv::IPluginV3* plugin) {
  if (plugin == nullptr) fail(Code::plugin, "a plugin's clone, attachToContext or creator returned null");
  return std::make_shared<PluginV3>(plugin);
}

size_t field_bytes(const nv::PluginField& field) {
  constexpr size_t sizes[] = {2, 4, 8, 1, 2, 4, 1, sizeof(nv::Dims64), 1, 2, 8, 1};  // By PluginFieldType.
  const auto type = static_cast<size_t>(field.type);
  if (type >= std::size(sizes) || field.length < 0) fail(Code::plugin, "the field {} is malformed", quoted(field.name));
  return field.data == nullptr ? 0 : sizes[type] * field.length;
}

std::string pack_fields(const nv::PluginFieldCollection* fields) {
  if (fields == nullptr) fail(Code::plugin, "its getFieldsToSerialize returned null");
  std::string packed;
  for (const nv::PluginField& field : std::span(fields->fields, std::max(fields->nbFields, 0))) {
    const std::string name = or_empty(field.name);
    const FieldHeader header = {static_cast<int32_t>(field.type), field.length, name.size(), field_bytes(field)};
    packed.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(name);
    if (header.data_bytes > 0) packed.append(static_cast<const char*>(field.data), header.data_bytes);
  }
  return packed;
}

std::vector<nv::PluginField> unpack_fields(std::string_view packed, std::deque<std::string>& storage) {
  const auto take = [&](size_t bytes) {
    if (bytes > packed.size()) fail(Code::invalid_engine, "a plugin's fields are cut short");
    std::string& taken = storage.emplace_back(packed.substr(0, bytes));
    packed.remove_prefix(bytes);
    return taken.c_str();
  };
  std::vector<nv::PluginField> fields;
  while (!packed.empty()) {
    FieldHeader header = {};
    std::memcpy(&header, take(sizeof(header)), sizeof(header));
    const char* name = take(header.name_bytes);
    fields.emplace_back(name, header.data_bytes > 0 ? take(header.data_bytes) : nullptr,
                        static_cast<nv::PluginFieldType>(header.type), header.length);
  }
  return fields;
}

}  // namespace ingot::compat
