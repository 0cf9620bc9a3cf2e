"""TensorRT's Python interface: `import ingot.tensorrt as trt`.

It has the names of release 10, or of the one that INGOT_TENSORRT gives: 7, 8 or 11. As there, a failure is logged and
returns None or False. It needs a GPU unless INGOT_DEVICE=cpu is set.
"""

# ruff: noqa: F401
from ingot.tensorrt import _enums
from ingot.tensorrt._builder import Builder, OnnxParser, ParserError
from ingot.tensorrt._callbacks import (
    IErrorRecorder,
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
    ILogger,
    IOutputAllocator,
    IProfiler,
    IProgressMonitor,
    IStreamReader,
    Logger,
    Profiler,
)
from ingot.tensorrt._common import Dims, Dims2, Dims3, Dims4, DimsHW, IHostMemory, Permutation, Weights, nptype, volume
from ingot.tensorrt._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ingot.tensorrt._context import IExecutionContext
from ingot.tensorrt._enums import (
    ActivationType,
    AttentionNormalizationOp,
    BoundingBoxFormat,
    BuilderFlag,
    CalibrationAlgoType,
    CausalMaskKind,
    CumulativeOperation,
    DataType,
    DeviceType,
    ElementWiseOperation,
    EngineCapability,
    ErrorCode,
    ErrorCodeTRT,
    ExecutionContextAllocationStrategy,
    FillOperation,
    GatherMode,
    InterpolationMode,
    KVCacheMode,
    LayerInformationFormat,
    LayerType,
    LoopOutput,
    MatrixOperation,
    MemoryPoolType,
    MoEActType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PaddingMode,
    PluginFieldType,
    PoolingType,
    ProfilingVerbosity,
    ReduceOperation,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    RNNDirection,
    RNNGateType,
    RNNInputMode,
    RNNOperation,
    SampleMode,
    ScaleMode,
    ScatterMode,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    TensorRTPhase,
    TopKOperation,
    TripLimit,
    UnaryOperation,
    WeightsRole,
)
from ingot.tensorrt._layers import (
    IActivationLayer,
    IAssertionLayer,
    IAttention,
    ICastLayer,
    IConcatenationLayer,
    IConditionLayer,
    IConstantLayer,
    IConvolutionLayer,
    ICumulativeLayer,
    IDeconvolutionLayer,
    IDequantizeLayer,
    IDynamicQuantizeLayer,
    IEinsumLayer,
    IElementWiseLayer,
    IFillLayer,
    IFullyConnectedLayer,
    IGatherLayer,
    IGridSampleLayer,
    IIdentityLayer,
    IIfConditionalInputLayer,
    IIfConditionalOutputLayer,
    IIteratorLayer,
    IKVCacheUpdateLayer,
    ILayer,
    ILoopOutputLayer,
    ILRNLayer,
    IMatrixMultiplyLayer,
    IMoELayer,
    INMSLayer,
    INonZeroLayer,
    INormalizationLayer,
    IOneHotLayer,
    IPaddingLayer,
    IParametricReLULayer,
    IPluginV2Layer,
    IPluginV3Layer,
    IPoolingLayer,
    IQuantizeLayer,
    IRaggedSoftMaxLayer,
    IRecurrenceLayer,
    IReduceLayer,
    IResizeLayer,
    IReverseSequenceLayer,
    IRNNv2Layer,
    IRotaryEmbeddingLayer,
    IScaleLayer,
    IScatterLayer,
    ISelectLayer,
    IShapeLayer,
    IShuffleLayer,
    ISliceLayer,
    ISoftMaxLayer,
    ISqueezeLayer,
    ITensor,
    ITopKLayer,
    ITripLimitLayer,
    IUnaryLayer,
    IUnsqueezeLayer,
)
from ingot.tensorrt._network import IIfConditional, ILoop, INetworkDefinition
from ingot.tensorrt._plugins import (
    IPluginCreator,
    IPluginRegistry,
    IPluginV2,
    PluginField,
    PluginFieldCollection,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from ingot.tensorrt._runtime import EngineInspector, ICudaEngine, OnnxParserRefitter, Refitter, Runtime

__version__ = _enums.VERSION

float32 = DataType.FLOAT
float16 = DataType.HALF
fp8 = DataType.FP8
int8 = DataType.INT8
uint8 = DataType.UINT8
int32 = DataType.INT32
bool = DataType.BOOL
if _enums.RELEASE >= 10:
    bfloat16, int64, int4 = DataType.BF16, DataType.INT64, DataType.INT4
    fp4, e8m0 = DataType.FP4, DataType.E8M0
    IPluginV3 = IPluginV2
    del IFullyConnectedLayer, IRNNv2Layer, RNNDirection, RNNGateType, RNNInputMode, RNNOperation
else:
    ResizeMode, SliceMode = InterpolationMode, SampleMode
if _enums.RELEASE >= 11:
    del IInt8Calibrator, IInt8EntropyCalibrator, IInt8EntropyCalibrator2, IInt8LegacyCalibrator, IInt8MinMaxCalibrator

__all__ = [name for name in dir() if not name.startswith("_")]
