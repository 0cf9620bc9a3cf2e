// IPlugin and the IPluginV2 family, and what all plugin objects share.

#include <mutex>

#include "base/text.h"
#include "compat/core/access.h"
#include "compat/core/plugins/plugin_object.h"

namespace ingot::compat {
namespace {

using nv::detail::Access;

nv::Dims64 without_batch(const nv::Dims64& dims) {
  return dims.nbDims < 1 ? dims : to_dims(Shape(dims.d + 1, dims.d + dims.nbDims));
}

class BasicPlugin : public PluginObject {
 public:
  int output_count() const override {
    const int count = base().getNbOutputs();
    if (count < 1) fail(Code::plugin, "{} has {} outputs", label(), count);
    return count;
  }

  std::vector<nv::DimsExprs> output_shapes(std::span<const nv::DimsExprs> inputs, int /*shape_inputs*/,
                                           ShapeTape& tape) override {
    PluginPorts ports = {.inputs = static_cast<int>(inputs.size())};
    for (const nv::DimsExprs& input : inputs) {
      if (input.nbDims < 1) refuse("an input of this kind of plugin needs a first axis for the batch", "reshape it");
      nv::Dims64& dims = ports.all.emplace_back().dims = {input.nbDims, {}};
      for (int axis = 1; axis < input.nbDims; ++axis) {
        if (!input.d[axis]->isConstant())
          refuse("only the batch of its inputs may be dynamic", "use IPluginV2DynamicExt");
        dims.d[axis] = input.d[axis]->getConstantValue();
      }
    }
    std::vector<nv::DimsExprs> outputs;
    for (int at = 0; at < output_count(); ++at) {
      const nv::Dims64 dims = (base().*Access::output_dims)(at, View(*this, ports).all);
      if (dims.nbDims < 0 || dims.nbDims >= nv::Dims64::MAX_DIMS)
        fail(Code::plugin, "it gives an output {} axes", dims.nbDims);
      nv::DimsExprs& output = outputs.emplace_back(nv::DimsExprs{dims.nbDims + 1, {inputs[0].d[0]}});
      for (int axis = 0; axis < dims.nbDims; ++axis) output.d[axis + 1] = tape.constant(dims.d[axis]);
    }
    return outputs;
  }

  std::vector<nv::DataType> output_types(const std::vector<nv::DataType>& inputs) override {
    const auto type = inputs[0] == nv::DataType::kHALF ? inputs[0] : nv::DataType::kFLOAT;
    return std::vector(output_count(), type);
  }

  bool supports(int position, const PluginPorts& ports) override {
    return (base().*Access::supports)(position, View(*this, ports).all);
  }
  void configure(const PluginPorts& ports) override { (base().*Access::configure)(View(*this, ports).all); }
  std::optional<size_t> workspace_bytes(const PluginPorts& ports) override {
    return (base().*Access::workspace)(View(*this, ports).all);
  }

  void enqueue(const PluginPorts& ports, const void* const* inputs, void** outputs, void* workspace,
               void* stream) override {
    const View view(*this, ports);
    expect_success((base().*Access::enqueue)(view.all, inputs, outputs, workspace, static_cast<cudaStream_t>(stream)),
                   "enqueue");
  }

 protected:
  virtual nv::detail::PluginBase& base() const = 0;

  /// A plugin may write more than it announced, and that should be an error rather than a damaged heap.
  static std::string written_by(size_t size, const std::function<void(void*)>& write) {
    constexpr size_t guard = 4096;
    constexpr char unwritten = '\xA5';
    std::string state = std::string(size, '\0').append(guard, unwritten);
    write(state.data());
    if (state.find_first_not_of(unwritten, size) != std::string::npos) {
      fail(Code::plugin, Remedy{"correct getSerializationSize"}, "it serialises more than {} bytes", size);
    }
    return state.substr(0, size);
  }

 private:
  /// The ports as this kind of plugin sees them.
  struct View {
    View(const BasicPlugin& plugin, const PluginPorts& ports) : own(ports.all) {
      const auto batch = static_cast<int32_t>(own[0].dims.d[0]);
      for (nv::detail::PluginPort& port : own) {
        if (!plugin.is_dynamic()) port.min = port.opt = port.max = port.dims = without_batch(port.dims);
      }
      all = {own.data(), ports.inputs, ports.outputs(), batch, std::max(batch, ports.max_batch)};
    }

    std::vector<nv::detail::PluginPort> own;
    nv::detail::PluginPorts all = {};
  };
};

class PluginV2 final : public BasicPlugin {
 public:
  explicit PluginV2(nv::IPluginV2& plugin) : plugin_(plugin) {
    kind = (plugin.*Access::kind)();
    id = {or_empty(plugin.getPluginType()), or_empty(plugin.getPluginVersion())};
  }
  PluginV2(const PluginV2&) = delete;
  PluginV2& operator=(const PluginV2&) = delete;
  ~PluginV2() override {
    if (is_initialized_ && kind >= PluginKind::kV2_EXT) extended().detachFromContext();
    if (is_initialized_) plugin_.terminate();
    plugin_.destroy();
  }

  void* address() const override { return &plugin_; }

  std::shared_ptr<PluginObject> clone(bool /*for_context*/) override {
    const std::lock_guard lock(mutex_);
    auto copy = adopt(plugin_.clone());
    copy->id = id;
    return copy;
  }

  std::vector<nv::DimsExprs> output_shapes(std::span<const nv::DimsExprs> inputs, int shape_inputs,
                                           ShapeTape& tape) override {
    if (!is_dynamic()) return BasicPlugin::output_shapes(inputs, shape_inputs, tape);
    std::vector<nv::DimsExprs> outputs;
    for (int at = 0; at < output_count(); ++at) {
      outputs.push_back(static_cast<nv::IPluginV2DynamicExt&>(plugin_).getOutputDimensions(
          at, inputs.data(), static_cast<int32_t>(inputs.size()), tape));
    }
    return outputs;
  }

  std::vector<nv::DataType> output_types(const std::vector<nv::DataType>& inputs) override {
    std::vector<nv::DataType> types = BasicPlugin::output_types(inputs);
    for (int at = 0; kind >= PluginKind::kV2_EXT && at < std::ssize(types); ++at) {
      types[at] = extended().getOutputDataType(at, inputs.data(), static_cast<int32_t>(inputs.size()));
    }
    return types;
  }

  std::string serialize() override {
    return written_by(plugin_.getSerializationSize(), [&](void* to) { plugin_.serialize(to); });
  }

  void prepare(const PluginPorts& ports) override {
    if (notice_shapes(ports) && (is_dynamic() || !is_initialized_)) configure(ports);
    if (is_initialized_) return;
    expect_success(plugin_.initialize(), "initialize");
    is_initialized_ = true;
    if (kind >= PluginKind::kV2_EXT) extended().attachToContext(nullptr, nullptr, nullptr);
  }

 private:
  nv::detail::PluginBase& base() const override { return plugin_; }
  nv::IPluginV2Ext& extended() const { return static_cast<nv::IPluginV2Ext&>(plugin_); }

  nv::IPluginV2& plugin_;
  std::mutex mutex_;
  bool is_initialized_ = false;
};

/// All contexts share it, one at a time.
class LentPlugin final : public BasicPlugin, public std::enable_shared_from_this<LentPlugin> {
 public:
  LentPlugin(nv::IPlugin& plugin, const std::string& name) : plugin_(&plugin) {
    kind = PluginKind::kV1;
    id.type = name;
  }
  LentPlugin(const LentPlugin&) = delete;
  LentPlugin& operator=(const LentPlugin&) = delete;
  ~LentPlugin() override {
    if (is_initialized_ && plugin_.get() != nullptr) plugin_.get()->terminate();
  }

  void* address() const override { return plugin_.get(); }
  std::shared_ptr<PluginObject> clone(bool /*for_context*/) override { return shared_from_this(); }

  std::string serialize() override {
    return written_by(alive().getSerializationSize(), [&](void* to) { alive().serialize(to); });
  }

  void prepare(const PluginPorts& /*ports*/) override {
    const std::lock_guard lock(mutex_);
    if (!is_initialized_) expect_success(alive().initialize(), "initialize");
    is_initialized_ = true;
  }

  void enqueue(const PluginPorts& ports, const void* const* inputs, void** outputs, void* workspace,
               void* stream) override {
    const std::lock_guard lock(mutex_);
    BasicPlugin::enqueue(ports, inputs, outputs, workspace, stream);
  }

 private:
  nv::IPlugin& alive() const {
    if (nv::IPlugin* plugin = plugin_.get()) return *plugin;
    fail(Code::plugin, Remedy{"keep it for as long as the engine runs, since it cannot be cloned"},
         "the program has destroyed the IPlugin of {}", quote(id.type));
  }
  nv::detail::PluginBase& base() const override { return alive(); }

  Borrowed<nv::IPlugin> plugin_;
  std::mutex mutex_;
  bool is_initialized_ = false;
};

}  // namespace

std::shared_ptr<PluginObject> PluginObject::adopt(nv::IPluginV2* plugin) {
  if (plugin == nullptr) fail(Code::plugin, "a plugin's clone or creator returned null");
  return std::make_shared<PluginV2>(*plugin);
}

std::shared_ptr<PluginObject> PluginObject::borrow(nv::IPlugin& plugin, const std::string& name) {
  return std::make_shared<LentPlugin>(plugin, name);
}

std::string PluginObject::label() const {
  return "plugin " + quote(id.type);
}

nv::LayerType PluginObject::layer_type() const {
  using enum nv::LayerType;
  return kind == PluginKind::kV1 ? kPLUGIN : kind == PluginKind::kV3 ? kPLUGIN_V3 : kPLUGIN_V2;
}

bool PluginObject::notice_shapes(const PluginPorts& ports) {
  Shape sizes;
  for (const nv::detail::PluginPort& port : ports.all)
    sizes.insert(sizes.end(), port.dims.d, port.dims.d + port.dims.nbDims);
  return std::exchange(last_sizes_, sizes) != sizes;
}

void PluginObject::expect_success(int status, const char* call) {
  if (status != 0) fail(Code::plugin, "its {} returned {}", call, status);
}

}  // namespace ingot::compat
