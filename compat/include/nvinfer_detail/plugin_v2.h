#pragma once

#include <vector>

#include "../NvInferRuntimeBase.h"

// IPlugin and the IPluginV2 family. Each interface also says, in its `ingot*` functions, how the library's calls
// become its own. That happens here because the width of `Dims` depends on the release.

struct cudnnContext;
struct cublasContext;

// As in TensorRT, an interface has new signatures under its base's names.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 611, 997
#endif

namespace nvinfer1 {

struct PluginTensorDesc {
  Dims dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct DynamicPluginTensorDesc {
  PluginTensorDesc desc;
  Dims min;
  Dims max;
  Dims opt;
};

enum class DimensionOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kSUB, kEQUAL, kLESS, kFLOOR_DIV, kCEIL_DIV };

class IDimensionExpr {
 public:
  virtual bool isConstant() const noexcept = 0;
  virtual bool isSizeTensor() const noexcept = 0;
  detail::Extent getConstantValue() const noexcept { return static_cast<detail::Extent>(value()); }

 protected:
  ~IDimensionExpr() = default;
  virtual int64_t value() const noexcept = 0;
};

class IExprBuilder {
 public:
  virtual const IDimensionExpr* constant(int64_t value) noexcept = 0;
  virtual const IDimensionExpr* operation(DimensionOperation operation, const IDimensionExpr& first,
                                          const IDimensionExpr& second) noexcept = 0;
  /// A size that the plugin writes to that output. It must be a whole dimension: nothing may be computed from it.
  virtual const IDimensionExpr* declareSizeTensor(int32_t output, const IDimensionExpr& opt,
                                                  const IDimensionExpr& upper) noexcept = 0;

 protected:
  ~IExprBuilder() = default;
};

class DimsExprs {
 public:
  int32_t nbDims;
  const IDimensionExpr* d[Dims::MAX_DIMS];
};

namespace detail {

struct PluginPort {
  DataType type;
  TensorFormat format;
  Dims64 dims, min, opt, max;
};

/// A plugin's inputs and then its outputs. Before IPluginV2DynamicExt their dimensions leave out the batch.
struct PluginPorts {
  const PluginPort* ports;
  int32_t inputs;
  int32_t outputs;
  int32_t batch;
  int32_t maxBatch;
};

/// The ports as the arrays that plugins take.
template <typename Dimensions>
struct PluginArraysOf {
  explicit PluginArraysOf(const PluginPorts& all) : broadcasts(new bool[all.inputs + all.outputs + 1]()) {
    for (const PluginPort* port = all.ports; port != all.ports + all.inputs + all.outputs; ++port) {
      dims.push_back(narrow(port->dims));
      types.push_back(port->type);
      descs.push_back({dims.back(), port->type, port->format, 1.0F});
      ranges.push_back({descs.back(), narrow(port->min), narrow(port->max), narrow(port->opt)});
    }
  }

  std::vector<Dimensions> dims;
  std::vector<DataType> types;
  std::vector<PluginTensorDesc> descs;
  std::vector<DynamicPluginTensorDesc> ranges;
  std::unique_ptr<bool[]> broadcasts;
};
using PluginArrays = PluginArraysOf<Dims>;

#if INGOT_TENSORRT == 7
using PluginOutputs = void**;
#else
using PluginOutputs = void* const*;
#endif

enum class PluginKind : int32_t { kV1, kV2, kV2_EXT, kV2_DYNAMIC, kV3 };

/// What IPlugin and IPluginV2 share.
class PluginBase {
 public:
  virtual int32_t getNbOutputs() const INGOT_NOEXCEPT = 0;
  virtual Dims getOutputDimensions(int32_t index, const Dims* inputs, int32_t count) INGOT_NOEXCEPT = 0;
  virtual int32_t initialize() INGOT_NOEXCEPT = 0;
  virtual void terminate() INGOT_NOEXCEPT = 0;
  virtual std::size_t getWorkspaceSize(int32_t maxBatch) const INGOT_NOEXCEPT = 0;
  virtual int32_t enqueue(int32_t batch, const void* const* inputs, PluginOutputs outputs, void* workspace,
                          cudaStream_t stream) INGOT_NOEXCEPT = 0;
  virtual int32_t getTensorRTVersion() const INGOT_NOEXCEPT { return NV_TENSORRT_VERSION; }

 protected:
  PluginBase() = default;
  PluginBase(const PluginBase&) = default;
  PluginBase& operator=(const PluginBase&) = default;
  virtual ~PluginBase() = default;

  /// The older interfaces take one type and format for all their floating-point tensors.
  static const PluginPort& leader(const PluginPorts& all) {
    for (int32_t at = 0; at < all.inputs + all.outputs; ++at) {
      if (all.ports[at].type == DataType::kFLOAT || all.ports[at].type == DataType::kHALF) return all.ports[at];
    }
    return all.ports[0];
  }
  static bool followsLeader(int32_t position, const PluginPorts& all) {
    const PluginPort& port = all.ports[position];
    if (port.type != DataType::kFLOAT && port.type != DataType::kHALF) return port.format == TensorFormat::kLINEAR;
    return port.type == leader(all).type && port.format == leader(all).format;
  }

 private:
  friend struct Access;
  virtual PluginKind ingotKind() const = 0;
  virtual bool ingotSupports(int32_t position, const PluginPorts& all) = 0;
  virtual void ingotConfigure(const PluginPorts& all) = 0;
  virtual Dims64 ingotOutputDims(int32_t index, const PluginPorts& all) {
    return getOutputDimensions(index, PluginArrays(all).dims.data(), all.inputs);
  }
  virtual std::size_t ingotWorkspace(const PluginPorts& all) { return getWorkspaceSize(all.maxBatch); }
  virtual int32_t ingotEnqueue(const PluginPorts& all, const void* const* inputs, void** outputs, void* workspace,
                               cudaStream_t stream) {
    return enqueue(all.batch, inputs, outputs, workspace, stream);
  }
};

}  // namespace detail

#if INGOT_UNTIL(7)
/// It cannot be cloned, so contexts take turns at the program's own object. Once that is destroyed, their runs fail.
class IPlugin : public detail::PluginBase, public detail::Lent {
 public:
  virtual void configure(const Dims* inputs, int32_t nbInputs, const Dims* outputs, int32_t nbOutputs,
                         int32_t maxBatch) = 0;
  virtual std::size_t getSerializationSize() = 0;
  virtual void serialize(void* buffer) = 0;

 private:
  detail::PluginKind ingotKind() const override { return detail::PluginKind::kV1; }
  bool ingotSupports(int32_t position, const detail::PluginPorts& all) override {
    return all.ports[position].type != DataType::kHALF && all.ports[position].format == TensorFormat::kLINEAR;
  }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configure(is.dims.data(), all.inputs, is.dims.data() + all.inputs, all.outputs, all.maxBatch);
  }
};

class IPluginExt : public IPlugin {
 public:
  virtual bool supportsFormat(DataType type, PluginFormat format) const = 0;
  virtual void configureWithFormat(const Dims* inputs, int32_t nbInputs, const Dims* outputs, int32_t nbOutputs,
                                   DataType type, PluginFormat format, int32_t maxBatch) = 0;

 private:
  void configure(const Dims*, int32_t, const Dims*, int32_t, int32_t) override {}
  bool ingotSupports(int32_t position, const detail::PluginPorts& all) override {
    const detail::PluginPort& port = all.ports[position];
    return followsLeader(position, all) && (&port != &leader(all) || supportsFormat(port.type, port.format));
  }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configureWithFormat(is.dims.data(), all.inputs, is.dims.data() + all.inputs, all.outputs, leader(all).type,
                        leader(all).format, all.maxBatch);
  }
};

class IPluginFactory {
 public:
  /// The program keeps the plugin.
  virtual IPlugin* createPlugin(const char* layerName, const void* data, std::size_t length) = 0;
  virtual ~IPluginFactory() = default;
};
#else
class IPluginFactory;
#endif

/// The network clones it. Each context has a clone of its own, which is configured and then initialised.
class IPluginV2 : public detail::PluginBase {
 public:
  virtual const AsciiChar* getPluginType() const INGOT_NOEXCEPT = 0;
  virtual const AsciiChar* getPluginVersion() const INGOT_NOEXCEPT = 0;
  virtual bool supportsFormat(DataType type, PluginFormat format) const INGOT_NOEXCEPT = 0;
  virtual void configureWithFormat(const Dims* inputs, int32_t nbInputs, const Dims* outputs, int32_t nbOutputs,
                                   DataType type, PluginFormat format, int32_t maxBatch) INGOT_NOEXCEPT = 0;
  virtual std::size_t getSerializationSize() const INGOT_NOEXCEPT = 0;
  virtual void serialize(void* buffer) const INGOT_NOEXCEPT = 0;
  virtual void destroy() INGOT_NOEXCEPT = 0;
  virtual IPluginV2* clone() const INGOT_NOEXCEPT = 0;
  virtual void setPluginNamespace(const AsciiChar* pluginNamespace) INGOT_NOEXCEPT = 0;
  virtual const AsciiChar* getPluginNamespace() const INGOT_NOEXCEPT = 0;

 private:
  detail::PluginKind ingotKind() const override { return detail::PluginKind::kV2; }
  bool ingotSupports(int32_t position, const detail::PluginPorts& all) override {
    const detail::PluginPort& port = all.ports[position];
    return followsLeader(position, all) && (&port != &leader(all) || supportsFormat(port.type, port.format));
  }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configureWithFormat(is.dims.data(), all.inputs, is.dims.data() + all.inputs, all.outputs, leader(all).type,
                        leader(all).format, all.maxBatch);
  }
};

/// No input is broadcast across the batch, and `attachToContext` is given no handles.
class IPluginV2Ext : public IPluginV2 {
 public:
  virtual DataType getOutputDataType(int32_t index, const DataType* inputs, int32_t count) const INGOT_NOEXCEPT = 0;
  virtual bool isOutputBroadcastAcrossBatch(int32_t, const bool*, int32_t) const INGOT_NOEXCEPT { return false; }
  virtual bool canBroadcastInputAcrossBatch(int32_t) const INGOT_NOEXCEPT { return false; }
  virtual void configurePlugin(const Dims* inputs, int32_t nbInputs, const Dims* outputs, int32_t nbOutputs,
                               const DataType* inputTypes, const DataType* outputTypes, const bool* inputIsBroadcast,
                               const bool* outputIsBroadcast, PluginFormat format, int32_t maxBatch) INGOT_NOEXCEPT = 0;
  virtual void attachToContext(cudnnContext*, cublasContext*, IGpuAllocator*) INGOT_NOEXCEPT {}
  virtual void detachFromContext() INGOT_NOEXCEPT {}
  IPluginV2Ext* clone() const INGOT_NOEXCEPT override = 0;

 protected:
  void configureWithFormat(const Dims*, int32_t, const Dims*, int32_t, DataType, PluginFormat,
                           int32_t) INGOT_NOEXCEPT override {}

 private:
  detail::PluginKind ingotKind() const override { return detail::PluginKind::kV2_EXT; }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configurePlugin(is.dims.data(), all.inputs, is.dims.data() + all.inputs, all.outputs, is.types.data(),
                    is.types.data() + all.inputs, is.broadcasts.get(), is.broadcasts.get(), leader(all).format,
                    all.maxBatch);
  }
};

class IPluginV2IOExt : public IPluginV2Ext {
 public:
  virtual void configurePlugin(const PluginTensorDesc* inputs, int32_t nbInputs, const PluginTensorDesc* outputs,
                               int32_t nbOutputs) INGOT_NOEXCEPT = 0;
  virtual bool supportsFormatCombination(int32_t position, const PluginTensorDesc* all, int32_t nbInputs,
                                         int32_t nbOutputs) const INGOT_NOEXCEPT = 0;

 private:
  void configurePlugin(const Dims*, int32_t, const Dims*, int32_t, const DataType*, const DataType*, const bool*,
                       const bool*, PluginFormat, int32_t) INGOT_NOEXCEPT override {}
  bool supportsFormat(DataType, PluginFormat) const INGOT_NOEXCEPT override { return false; }

  bool ingotSupports(int32_t position, const detail::PluginPorts& all) override {
    return supportsFormatCombination(position, detail::PluginArrays(all).descs.data(), all.inputs, all.outputs);
  }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configurePlugin(is.descs.data(), all.inputs, is.descs.data() + all.inputs, all.outputs);
  }
};

/// It is configured again whenever its shapes change.
class IPluginV2DynamicExt : public IPluginV2Ext {
 public:
  static constexpr int32_t kFORMAT_COMBINATION_LIMIT = 100;

  IPluginV2DynamicExt* clone() const INGOT_NOEXCEPT override = 0;
  virtual DimsExprs getOutputDimensions(int32_t index, const DimsExprs* inputs, int32_t count,
                                        IExprBuilder& builder) INGOT_NOEXCEPT = 0;
  virtual bool supportsFormatCombination(int32_t position, const PluginTensorDesc* all, int32_t nbInputs,
                                         int32_t nbOutputs) INGOT_NOEXCEPT = 0;
  virtual void configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t nbInputs,
                               const DynamicPluginTensorDesc* outputs, int32_t nbOutputs) INGOT_NOEXCEPT = 0;
  virtual std::size_t getWorkspaceSize(const PluginTensorDesc* inputs, int32_t nbInputs,
                                       const PluginTensorDesc* outputs, int32_t nbOutputs) const INGOT_NOEXCEPT = 0;
  virtual int32_t enqueue(const PluginTensorDesc* inputDescs, const PluginTensorDesc* outputDescs,
                          const void* const* inputs, void* const* outputs, void* workspace,
                          cudaStream_t stream) INGOT_NOEXCEPT = 0;

 protected:
  Dims getOutputDimensions(int32_t, const Dims*, int32_t) INGOT_NOEXCEPT override { return Dims(); }
  void configurePlugin(const Dims*, int32_t, const Dims*, int32_t, const DataType*, const DataType*, const bool*,
                       const bool*, PluginFormat, int32_t) INGOT_NOEXCEPT override {}
  bool supportsFormat(DataType, PluginFormat) const INGOT_NOEXCEPT override { return false; }
  std::size_t getWorkspaceSize(int32_t) const INGOT_NOEXCEPT override { return 0; }
  int32_t enqueue(int32_t, const void* const*, detail::PluginOutputs, void*, cudaStream_t) INGOT_NOEXCEPT override {
    return 1;
  }

 private:
  detail::PluginKind ingotKind() const override { return detail::PluginKind::kV2_DYNAMIC; }
  bool ingotSupports(int32_t position, const detail::PluginPorts& all) override {
    return supportsFormatCombination(position, detail::PluginArrays(all).descs.data(), all.inputs, all.outputs);
  }
  void ingotConfigure(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    configurePlugin(is.ranges.data(), all.inputs, is.ranges.data() + all.inputs, all.outputs);
  }
  std::size_t ingotWorkspace(const detail::PluginPorts& all) override {
    const detail::PluginArrays is(all);
    return getWorkspaceSize(is.descs.data(), all.inputs, is.descs.data() + all.inputs, all.outputs);
  }
  int32_t ingotEnqueue(const detail::PluginPorts& all, const void* const* inputs, void** outputs, void* workspace,
                       cudaStream_t stream) override {
    const detail::PluginArrays is(all);
    return enqueue(is.descs.data(), is.descs.data() + all.inputs, inputs, outputs, workspace, stream);
  }
};

}  // namespace nvinfer1

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
#pragma GCC diagnostic pop
