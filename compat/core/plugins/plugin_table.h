#pragma once

#include <ingot/plugin.h>

#include "compat/core/plugins/plugin_object.h"
#include "network/model.h"

// TensorRT's plugins behind Ingot's plugin interface. A node says in its attributes all that was negotiated.

namespace ingot::compat {

/// Where a format puts the channels of a tensor.
struct Layout {
  nv::TensorFormat format = nv::TensorFormat::kLINEAR;
  int64_t vector = 1;    ///< The channels are padded to a multiple of it.
  int64_t spatial = 0;   ///< How many axes follow the channels.
  bool is_last = false;  ///< Whether all channels come last, and not just each vector of them.

  /// Those that plugins are offered, the plainest first.
  static std::span<const Layout> all();
  static const Layout& of(nv::TensorFormat format);
  /// Where an axis other than the channels lies in memory.
  int64_t stored_axis(int64_t rank, int64_t axis) const { return is_last && axis >= rank - spatial ? axis - 1 : axis; }
};

/// The attributes of a plugin's node. Released engines hold them.
struct PluginNode {
  struct Port {
    nv::DataType type = nv::DataType::kFLOAT;
    nv::TensorFormat format = nv::TensorFormat::kLINEAR;
    Shape dims = {};    ///< As the plugin sees them. Both are positions on the tape.
    Shape stored = {};  ///< Of an output, as it lies in memory.
  };

  std::string key;  ///< Tells it from the model's other nodes.
  std::string layer;
  PluginKind kind = PluginKind::kV2;
  PluginId id;
  std::string state;
  int64_t tactic = 0;
  int64_t inputs =
      0;  ///< How many of the ports are. The node's further inputs give values, as the sizes of an empty tensor.
  int64_t max_batch = 1;
  int64_t workspace_bytes = 0;
  Shape tape;
  std::vector<Port> ports;

  onnx::Node to_onnx() const;
  static PluginNode from(const std::map<std::string, onnx::Attribute>& attributes);
  /// With the values of the tape's entries.
  PluginPorts ports_for(const Shape& values) const;
};

/// The plugin objects of one model, by their nodes' keys. Each context runs clones of them.
class PluginTable : public std::enable_shared_from_this<PluginTable> {
 public:
  void add(const std::string& key, std::shared_ptr<PluginObject> object) { objects_[key] = std::move(object); }
  PluginObject& at(const std::string& key) const;

  /// Ingot's plugin for the nodes of that type. It has a function for that device only, since a TensorRT plugin cannot
  /// tell one kind of pointer from the other.
  Plugin plugin_for(const std::string& op_type, Device::Kind device);

  /// Creates the objects of a loaded engine from their serialised states, and returns the plugins that run them.
  static std::vector<Plugin> revive(const onnx::Model& model, Device::Kind device, nv::IPluginFactory* factory);

 private:
  std::map<std::string, std::shared_ptr<PluginObject>> objects_;
};

}  // namespace ingot::compat
