#pragma once

#include <NvInfer.h>

/// The members of the public classes that only the library may use.
struct nvinfer1::detail::Access {
  static LayerRecord*& record(ILayer& layer) { return layer.record_; }
  static void destroy(ILayer* layer) { delete layer; }
  static void notify(IOutputAllocator& to, const char* name, const Dims64& dims) { to.ingotNotify(name, dims); }

  static constexpr auto kind = &PluginBase::ingotKind;
  static constexpr auto supports = &PluginBase::ingotSupports;
  static constexpr auto configure = &PluginBase::ingotConfigure;
  static constexpr auto output_dims = &PluginBase::ingotOutputDims;
  static constexpr auto workspace = &PluginBase::ingotWorkspace;
  static constexpr auto enqueue = &PluginBase::ingotEnqueue;
};
