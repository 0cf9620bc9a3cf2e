#pragma once

#include <initializer_list>

#include "control_flow.h"

namespace nvinfer1 {

#if INGOT_TENSORRT <= 8
enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kEXPLICIT_PRECISION };
#elif INGOT_TENSORRT == 10
/// A network always states its batch. A strongly typed one keeps its own types, whatever the builder's flags allow.
enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kSTRONGLY_TYPED };
#else
/// Every network is strongly typed.
enum class NetworkDefinitionCreationFlag : int32_t { kSTRONGLY_TYPED };
#endif
using NetworkDefinitionCreationFlags = uint32_t;

/// Layers may be added to those of a parser. A layer is checked when dimensions after it are asked for, or by the
/// build.
class INetworkDefinition : public detail::Recording {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept { return (getFlags() & detail::bit(flag)) != 0; }

  virtual ITensor* addInput(const char* name, DataType type, const Dims64& dims) noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
  /// Removes an input that no layer reads.
  virtual void removeTensor(ITensor& tensor) noexcept = 0;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual ILayer* getLayer(int32_t index) const noexcept = 0;
  /// For `IRefitter::setNamedWeights`. Weights go by their address.
  virtual bool setWeightsName(Weights weights, const char* name) noexcept = 0;

  virtual ILoop* addLoop() noexcept = 0;
  virtual IIfConditional* addIfConditional() noexcept = 0;
  virtual IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t count, IPluginV2& plugin) noexcept = 0;
  virtual IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t count, ITensor* const* shapeInputs,
                                      int32_t shapeCount, IPluginV3& plugin) noexcept = 0;

  IConvolutionLayer* addConvolutionNd(ITensor& x, int64_t maps, const Dims& window, Weights kernel,
                                      Weights bias) noexcept {
    auto* layer = add<IConvolutionLayer>(LayerType::kCONVOLUTION, {&x});
    return layer && layer->setNbOutputMaps(static_cast<detail::Extent>(maps)) && layer->setKernelSizeNd(window) &&
                   layer->setKernelWeights(kernel) && layer->setBiasWeights(bias)
               ? layer
               : nullptr;
  }
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& x, int64_t maps, const Dims& window, Weights kernel,
                                          Weights bias) noexcept {
    auto* layer = add<IDeconvolutionLayer>(LayerType::kDECONVOLUTION, {&x});
    return layer && layer->setNbOutputMaps(static_cast<detail::Extent>(maps)) && layer->setKernelSizeNd(window) &&
                   layer->setKernelWeights(kernel) && layer->setBiasWeights(bias)
               ? layer
               : nullptr;
  }
  IPoolingLayer* addPoolingNd(ITensor& x, PoolingType type, const Dims& window) noexcept {
    auto* layer = add<IPoolingLayer>(LayerType::kPOOLING, {&x});
    return layer && layer->setPoolingType(type) && layer->setWindowSizeNd(window) ? layer : nullptr;
  }
  IPaddingLayer* addPaddingNd(ITensor& x, const Dims& before, const Dims& after) noexcept {
    auto* layer = add<IPaddingLayer>(LayerType::kPADDING, {&x});
    return layer && layer->setPrePaddingNd(before) && layer->setPostPaddingNd(after) ? layer : nullptr;
  }
  IActivationLayer* addActivation(ITensor& x, ActivationType type) noexcept {
    auto* layer = add<IActivationLayer>(LayerType::kACTIVATION, {&x});
    return layer && layer->setActivationType(type) ? layer : nullptr;
  }
  ILRNLayer* addLRN(ITensor& x, detail::Extent window, float alpha, float beta, float k) noexcept {
    auto* layer = add<ILRNLayer>(LayerType::kLRN, {&x});
    return layer && layer->setWindowSize(window) && layer->setAlpha(alpha) && layer->setBeta(beta) && layer->setK(k)
               ? layer
               : nullptr;
  }
  IScaleLayer* addScale(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power) noexcept {
    auto* layer = add<IScaleLayer>(LayerType::kSCALE, {&x});
    return layer && layer->setMode(mode) && layer->setShift(shift) && layer->setScale(scale) && layer->setPower(power)
               ? layer
               : nullptr;
  }
  IScaleLayer* addScaleNd(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power,
                          int32_t axis) noexcept {
    auto* layer = addScale(x, mode, shift, scale, power);
    return layer && layer->setChannelAxis(axis) ? layer : nullptr;
  }
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t count) noexcept {
    return add<IConcatenationLayer>(LayerType::kCONCATENATION, inputs, count);
  }
  IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t count, const char* equation) noexcept {
    auto* layer = add<IEinsumLayer>(LayerType::kEINSUM, inputs, count);
    return layer && layer->setEquation(equation) ? layer : nullptr;
  }
  IElementWiseLayer* addElementWise(ITensor& a, ITensor& b, ElementWiseOperation op) noexcept {
    auto* layer = add<IElementWiseLayer>(LayerType::kELEMENTWISE, {&a, &b});
    return layer && layer->setOperation(op) ? layer : nullptr;
  }
  IUnaryLayer* addUnary(ITensor& x, UnaryOperation op) noexcept {
    auto* layer = add<IUnaryLayer>(LayerType::kUNARY, {&x});
    return layer && layer->setOperation(op) ? layer : nullptr;
  }
  IReduceLayer* addReduce(ITensor& x, ReduceOperation op, uint32_t axes, bool keepsDims) noexcept {
    auto* layer = add<IReduceLayer>(LayerType::kREDUCE, {&x});
    return layer && layer->setOperation(op) && layer->setReduceAxes(axes) && layer->setKeepDimensions(keepsDims)
               ? layer
               : nullptr;
  }
  ITopKLayer* addTopK(ITensor& x, TopKOperation op, int32_t k, uint32_t axes,
                      DataType indices = DataType::kINT32) noexcept {
    auto* layer = add<ITopKLayer>(LayerType::kTOPK, {&x});
    return layer && layer->setOperation(op) && layer->setK(k) && layer->setReduceAxes(axes) &&
                   layer->setIndicesType(indices)
               ? layer
               : nullptr;
  }
  INonZeroLayer* addNonZero(ITensor& x, DataType indices = DataType::kINT32) noexcept {
    auto* layer = add<INonZeroLayer>(LayerType::kNON_ZERO, {&x});
    return layer && layer->setIndicesType(indices) ? layer : nullptr;
  }
  INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& mostPerClass,
                    DataType indices = DataType::kINT32) noexcept {
    auto* layer = add<INMSLayer>(LayerType::kNMS, {&boxes, &scores, &mostPerClass});
    return layer && layer->setIndicesType(indices) ? layer : nullptr;
  }
  IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis) noexcept {
    auto* layer = add<IGatherLayer>(LayerType::kGATHER, {&data, &indices});
    return layer && layer->setGatherAxis(axis) ? layer : nullptr;
  }
  IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) noexcept {
    auto* layer = add<IGatherLayer>(LayerType::kGATHER, {&data, &indices});
    return layer && layer->setMode(mode) ? layer : nullptr;
  }
  IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates, ScatterMode mode) noexcept {
    auto* layer = add<IScatterLayer>(LayerType::kSCATTER, {&data, &indices, &updates});
    return layer && layer->setMode(mode) ? layer : nullptr;
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, MatrixOperation opA, ITensor& b, MatrixOperation opB) noexcept {
    auto* layer = add<IMatrixMultiplyLayer>(LayerType::kMATRIX_MULTIPLY, {&a, &b});
    return layer && layer->setOperation(0, opA) && layer->setOperation(1, opB) ? layer : nullptr;
  }
  IConstantLayer* addConstant(const Dims& dims, Weights weights) noexcept {
    auto* layer = add<IConstantLayer>(LayerType::kCONSTANT, {});
    return layer && layer->setDimensions(dims) && layer->setWeights(weights) ? layer : nullptr;
  }
  ICastLayer* addCast(ITensor& x, DataType type) noexcept {
    auto* layer = add<ICastLayer>(LayerType::kCAST, {&x});
    return layer && layer->setToType(type) ? layer : nullptr;
  }
  ISliceLayer* addSlice(ITensor& x, const Dims& start, const Dims& size, const Dims& stride) noexcept {
    auto* layer = add<ISliceLayer>(LayerType::kSLICE, {&x});
    return layer && layer->setStart(start) && layer->setSize(size) && layer->setStride(stride) ? layer : nullptr;
  }
  IFillLayer* addFill(const Dims& dims, FillOperation op) noexcept {
    auto* layer = add<IFillLayer>(LayerType::kFILL, {});
    return layer && layer->setDimensions(dims) && layer->setOperation(op) ? layer : nullptr;
  }
  IFillLayer* addFill(const Dims& dims, FillOperation op, DataType type) noexcept {
    auto* layer = addFill(dims, op);
    return layer && layer->setToType(type) ? layer : nullptr;
  }
  IQuantizeLayer* addQuantize(ITensor& x, ITensor& scale) noexcept {
    return add<IQuantizeLayer>(LayerType::kQUANTIZE, {&x, &scale});
  }
  IQuantizeLayer* addQuantize(ITensor& x, ITensor& scale, DataType type) noexcept {
    auto* layer = addQuantize(x, scale);
    return layer && layer->setToType(type) ? layer : nullptr;
  }
  IDequantizeLayer* addDequantize(ITensor& x, ITensor& scale) noexcept {
    return add<IDequantizeLayer>(LayerType::kDEQUANTIZE, {&x, &scale});
  }
  IDequantizeLayer* addDequantize(ITensor& x, ITensor& scale, DataType type) noexcept {
    auto* layer = addDequantize(x, scale);
    return layer && layer->setToType(type) ? layer : nullptr;
  }
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis) noexcept {
    auto* layer = add<IOneHotLayer>(LayerType::kONE_HOT, {&indices, &values, &depth});
    return layer && layer->setAxis(axis) ? layer : nullptr;
  }
  IAssertionLayer* addAssertion(ITensor& condition, const char* message) noexcept {
    auto* layer = add<IAssertionLayer>(LayerType::kASSERTION, {&condition});
    return layer && layer->setMessage(message) ? layer : nullptr;
  }
  INormalizationLayer* addNormalization(ITensor& x, ITensor& scale, ITensor& bias, uint32_t axes) noexcept {
    auto* layer = add<INormalizationLayer>(LayerType::kNORMALIZATION, {&x, &scale, &bias});
    return layer && layer->setAxes(axes) ? layer : nullptr;
  }
  /// With groups, the scale and the bias of either form may be for each group or for each channel.
  INormalizationLayer* addNormalizationV2(ITensor& x, ITensor& scale, ITensor& bias, uint32_t axes) noexcept {
    return addNormalization(x, scale, bias, axes);
  }
  ICumulativeLayer* addCumulative(ITensor& x, ITensor& axis, CumulativeOperation op, bool exclusive,
                                  bool reverse) noexcept {
    auto* layer = add<ICumulativeLayer>(LayerType::kCUMULATIVE, {&x, &axis});
    return layer && layer->setOperation(op) && layer->setExclusive(exclusive) && layer->setReverse(reverse) ? layer
                                                                                                            : nullptr;
  }
  ISoftMaxLayer* addSoftMax(ITensor& x) noexcept { return add<ISoftMaxLayer>(LayerType::kSOFTMAX, {&x}); }
  IRaggedSoftMaxLayer* addRaggedSoftMax(ITensor& x, ITensor& bounds) noexcept {
    return add<IRaggedSoftMaxLayer>(LayerType::kRAGGED_SOFTMAX, {&x, &bounds});
  }
  IShuffleLayer* addShuffle(ITensor& x) noexcept { return add<IShuffleLayer>(LayerType::kSHUFFLE, {&x}); }
  IIdentityLayer* addIdentity(ITensor& x) noexcept { return add<IIdentityLayer>(LayerType::kIDENTITY, {&x}); }
  IShapeLayer* addShape(ITensor& x) noexcept { return add<IShapeLayer>(LayerType::kSHAPE, {&x}); }
  IResizeLayer* addResize(ITensor& x) noexcept { return add<IResizeLayer>(LayerType::kRESIZE, {&x}); }
  IParametricReLULayer* addParametricReLU(ITensor& x, ITensor& slopes) noexcept {
    return add<IParametricReLULayer>(LayerType::kPARAMETRIC_RELU, {&x, &slopes});
  }
  ISelectLayer* addSelect(ITensor& condition, ITensor& ifTrue, ITensor& ifFalse) noexcept {
    return add<ISelectLayer>(LayerType::kSELECT, {&condition, &ifTrue, &ifFalse});
  }
  IGridSampleLayer* addGridSample(ITensor& x, ITensor& grid) noexcept {
    return add<IGridSampleLayer>(LayerType::kGRID_SAMPLE, {&x, &grid});
  }
  IReverseSequenceLayer* addReverseSequence(ITensor& x, ITensor& lengths) noexcept {
    return add<IReverseSequenceLayer>(LayerType::kREVERSE_SEQUENCE, {&x, &lengths});
  }
  ISqueezeLayer* addSqueeze(ITensor& x, ITensor& axes) noexcept {
    return add<ISqueezeLayer>(LayerType::kSQUEEZE, {&x, &axes});
  }
  IUnsqueezeLayer* addUnsqueeze(ITensor& x, ITensor& axes) noexcept {
    return add<IUnsqueezeLayer>(LayerType::kUNSQUEEZE, {&x, &axes});
  }

#if INGOT_SINCE(10)
  IDynamicQuantizeLayer* addDynamicQuantizeV2(ITensor& x, const Dims& block, DataType type,
                                              DataType scaleType) noexcept {
    auto* layer = add<IDynamicQuantizeLayer>(LayerType::kDYNAMIC_QUANTIZE, {&x});
    return layer && layer->setBlockShape(block) && layer->setToType(type) && layer->setScaleType(scaleType) ? layer
                                                                                                            : nullptr;
  }
  IDynamicQuantizeLayer* addDynamicQuantize(ITensor& x, int32_t axis, int32_t blockSize, DataType type,
                                            DataType scaleType) noexcept {
    auto* layer = addDynamicQuantizeV2(x, Dims(), type, scaleType);
    return layer && layer->setAxis(axis) && layer->setBlockSize(blockSize) ? layer : nullptr;
  }
  IMoELayer* addMoE(ITensor& x, ITensor& experts, ITensor& scores) noexcept {
    return add<IMoELayer>(LayerType::kMOE, {&x, &experts, &scores});
  }
  IAttention* addAttentionV2(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp op,
                             CausalMaskKind causal) noexcept {
    auto* layer = add<IAttention>(LayerType::kATTENTION_OUTPUT, {&query, &key, &value});
    return layer && layer->setNormalizationOperation(op) && layer->setCausalKind(causal) ? layer : nullptr;
  }
  IAttention* addAttention(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp op,
                           bool causal) noexcept {
    auto* layer = add<IAttention>(LayerType::kATTENTION_OUTPUT, {&query, &key, &value});
    return layer && layer->setNormalizationOperation(op) && layer->setCausal(causal) ? layer : nullptr;
  }
  IRotaryEmbeddingLayer* addRotaryEmbedding(ITensor& x, ITensor& cosines, ITensor& sines, bool interleaved,
                                            int32_t dim) noexcept {
    auto* layer = add<IRotaryEmbeddingLayer>(LayerType::kROTARY_EMBEDDING, {&x, &cosines, &sines});
    return layer && layer->setInterleaved(interleaved) && layer->setRotaryEmbeddingDim(dim) ? layer : nullptr;
  }
  IKVCacheUpdateLayer* addKVCacheUpdate(ITensor& cache, ITensor& update, ITensor& positions,
                                        KVCacheMode mode) noexcept {
    auto* layer = add<IKVCacheUpdateLayer>(LayerType::kKVCACHE_UPDATE, {&cache, &update, &positions});
    return layer && layer->setCacheMode(mode) ? layer : nullptr;
  }
#endif

#if INGOT_UNTIL(8)
  IFullyConnectedLayer* addFullyConnected(ITensor& x, int32_t outputs, Weights kernel, Weights bias) noexcept {
    auto* layer = add<IFullyConnectedLayer>(LayerType::kFULLY_CONNECTED, {&x});
    return layer && layer->setNbOutputChannels(outputs) && layer->setKernelWeights(kernel) &&
                   layer->setBiasWeights(bias)
               ? layer
               : nullptr;
  }
  IRNNv2Layer* addRNNv2(ITensor& x, int32_t layers, int32_t hidden, int32_t length, RNNOperation op) noexcept {
    auto* layer = add<IRNNv2Layer>(LayerType::kRNN_V2, {&x});
    return layer && layer->setLayerCount(layers) && layer->setHiddenSize(hidden) && layer->setMaxSeqLength(length) &&
                   layer->setOperation(op)
               ? layer
               : nullptr;
  }
  IConvolutionLayer* addConvolution(ITensor& x, int32_t maps, DimsHW window, Weights kernel, Weights bias) noexcept {
    return addConvolutionNd(x, maps, window, kernel, bias);
  }
  IDeconvolutionLayer* addDeconvolution(ITensor& x, int32_t maps, DimsHW window, Weights kernel,
                                        Weights bias) noexcept {
    return addDeconvolutionNd(x, maps, window, kernel, bias);
  }
  IPoolingLayer* addPooling(ITensor& x, PoolingType type, DimsHW window) noexcept {
    return addPoolingNd(x, type, window);
  }
  IPaddingLayer* addPadding(ITensor& x, DimsHW before, DimsHW after) noexcept { return addPaddingNd(x, before, after); }
  bool hasExplicitPrecision() const noexcept { return false; }
#endif

#if INGOT_UNTIL(7)
  /// The plugin must last for as long as the engine is to run.
  IPluginLayer* addPlugin(ITensor* const* inputs, int32_t count, IPlugin& plugin) noexcept {
    return static_cast<IPluginLayer*>(addLentPlugin(inputs, count, plugin));
  }
  IPluginLayer* addPluginExt(ITensor* const* inputs, int32_t count, IPluginExt& plugin) noexcept {
    return addPlugin(inputs, count, plugin);
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, bool transposesA, ITensor& b, bool transposesB) noexcept {
    return addMatrixMultiply(a, static_cast<MatrixOperation>(transposesA), b,
                             static_cast<MatrixOperation>(transposesB));
  }
#endif

  /// What the functions above come to. The layer has the class of its type, and that type's default settings.
  virtual ILayer* addLayer(LayerType type, ITensor* const* inputs, int32_t count) noexcept = 0;

 protected:
  virtual ILayer* addLentPlugin(ITensor* const* inputs, int32_t count, detail::PluginBase& plugin) noexcept = 0;

 private:
  template <typename Layer>
  Layer* add(LayerType type, ITensor* const* inputs, int32_t count) noexcept {
    return static_cast<Layer*>(addLayer(type, inputs, count));
  }
  template <typename Layer>
  Layer* add(LayerType type, std::initializer_list<ITensor*> inputs) noexcept {
    return add<Layer>(type, inputs.begin(), static_cast<int32_t>(inputs.size()));
  }
};

}  // namespace nvinfer1
