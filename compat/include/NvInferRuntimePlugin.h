#pragma once

#include "nvinfer_detail/plugin_v3.h"

// Creators and their registry.

namespace nvinfer1 {

class IPluginCreator : public IPluginCreatorInterface {
 public:
  InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN CREATOR_V1", 1, 0}; }
  virtual int32_t getTensorRTVersion() const INGOT_NOEXCEPT { return NV_TENSORRT_VERSION; }
  virtual const AsciiChar* getPluginName() const INGOT_NOEXCEPT = 0;
  virtual const AsciiChar* getPluginVersion() const INGOT_NOEXCEPT = 0;
  virtual const PluginFieldCollection* getFieldNames() INGOT_NOEXCEPT = 0;
  virtual IPluginV2* createPlugin(const AsciiChar* name, const PluginFieldCollection* fields) INGOT_NOEXCEPT = 0;
  virtual IPluginV2* deserializePlugin(const AsciiChar* name, const void* data, std::size_t length) INGOT_NOEXCEPT = 0;
  virtual void setPluginNamespace(const AsciiChar* pluginNamespace) INGOT_NOEXCEPT = 0;
  virtual const AsciiChar* getPluginNamespace() const INGOT_NOEXCEPT = 0;
};

/// One for the process. Failures go to the logger that was given last.
class IPluginRegistry {
 public:
  using PluginLibraryHandle = void*;

  /// False if that name, version and namespace are taken. A creator replaces a built-in one.
  virtual bool registerCreator(IPluginCreatorInterface& creator, const AsciiChar* pluginNamespace) noexcept = 0;
  virtual bool deregisterCreator(const IPluginCreatorInterface& creator) noexcept = 0;
  virtual IPluginCreatorInterface* getCreator(const AsciiChar* name, const AsciiChar* version,
                                              const AsciiChar* pluginNamespace = "") noexcept = 0;
  virtual IPluginCreator* getPluginCreator(const AsciiChar* name, const AsciiChar* version,
                                           const AsciiChar* pluginNamespace = "") noexcept = 0;
  /// Each list lasts until this thread asks for it again.
  virtual IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept = 0;
  virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;

  /// A library that was compiled with these headers, or one of Ingot's own plugins. It is never unloaded.
  virtual PluginLibraryHandle loadLibrary(const AsciiChar* path) noexcept = 0;
  /// Engines keep the plugins that they use.
  virtual void deregisterLibrary(PluginLibraryHandle handle) noexcept = 0;

 protected:
  ~IPluginRegistry() = default;
};

/// What `loadLibrary` gives to a library's `setLoggerFinder`.
class ILoggerFinder {
 public:
  virtual ILogger* findLogger() = 0;
  virtual ~ILoggerFinder() = default;
};

}  // namespace nvinfer1

extern "C" {
TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;
/// The logger that was given last, or one that prints nothing.
TENSORRTAPI nvinfer1::ILogger* getLogger() noexcept;
}

namespace nvinfer1 {

template <typename Creator>
class PluginRegistrar {
 public:
  PluginRegistrar() { getPluginRegistry()->registerCreator(creator_, ""); }

 private:
  Creator creator_{};
};

}  // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(Creator) \
  static nvinfer1::PluginRegistrar<Creator> pluginRegistrar##Creator {}
