#pragma once

#include <span>

#include "compat/core/plugins/shape_tape.h"

namespace ingot::compat {

using PluginKind = nv::detail::PluginKind;

/// How the registry knows a plugin's creator.
struct PluginId {
  std::string type;
  std::string version = "1";
  std::string space = {};

  auto operator<=>(const PluginId&) const = default;
};

/// A plugin's inputs and then its outputs, with the batch where they have one.
struct PluginPorts {
  std::vector<nv::detail::PluginPort> all;
  int inputs = 0;
  int max_batch = 1;

  int outputs() const { return static_cast<int>(all.size()) - inputs; }
};

/// One of the program's plugin objects, of any interface. Each method throws if the plugin fails.
class PluginObject {
 public:
  /// These two own it, and throw for null.
  static std::shared_ptr<PluginObject> adopt(nv::IPluginV2* plugin);
  static std::shared_ptr<PluginObject> adopt(nv::IPluginV3* plugin);
  /// An IPlugin has no type of its own, so it goes by `name`.
  static std::shared_ptr<PluginObject> borrow(nv::IPlugin& plugin, const std::string& name);

  virtual ~PluginObject() = default;

  std::string label() const;
  nv::LayerType layer_type() const;
  /// The older interfaces take the first axis for the batch, and need all others to be fixed.
  bool is_dynamic() const { return kind >= PluginKind::kV2_DYNAMIC; }

  /// As the interface that the program gave it by.
  virtual void* address() const = 0;
  virtual int output_count() const = 0;
  /// For a build, or for a context. An IPlugin gives itself.
  virtual std::shared_ptr<PluginObject> clone(bool for_context) = 0;

  /// `inputs` ends with `shape_inputs` lists of values.
  virtual std::vector<nv::DimsExprs> output_shapes(std::span<const nv::DimsExprs> inputs, int shape_inputs,
                                                   ShapeTape& tape) = 0;
  virtual std::vector<nv::DataType> output_types(const std::vector<nv::DataType>& inputs) = 0;
  /// Given the types and formats of the ports before it.
  virtual bool supports(int position, const PluginPorts& ports) = 0;
  virtual void configure(const PluginPorts& ports) = 0;
  virtual std::string serialize() = 0;

  /// Nothing if only a plugin that was made for building could tell.
  virtual std::optional<size_t> workspace_bytes(const PluginPorts& ports) = 0;
  /// Makes it ready for those shapes, unless it is.
  virtual void prepare(const PluginPorts& ports) = 0;
  virtual void enqueue(const PluginPorts& ports, const void* const* inputs, void** outputs, void* workspace,
                       void* stream) = 0;

  PluginKind kind = PluginKind::kV2;
  PluginId id;
  int32_t tactic = 0;  ///< Of an IPluginV3.

 protected:
  /// Whether the shapes differ from those of the last call.
  bool notice_shapes(const PluginPorts& ports);
  static void expect_success(int status, const char* call);

 private:
  std::optional<Shape> last_sizes_;
};

/// An IPluginV3's state is a list of fields.
std::string pack_fields(const nv::PluginFieldCollection* fields);
/// The fields point into `storage`.
std::vector<nv::PluginField> unpack_fields(std::string_view packed, std::deque<std::string>& storage);
/// Of its data.
size_t field_bytes(const nv::PluginField& field);

}  // namespace ingot::compat
