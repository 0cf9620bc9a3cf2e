"""The part of TensorRT's Python interface that deployment code uses: `import ingot.tensorrt as trt`.

It has the names of TensorRT 10, and the binding calls of 8. As there, a failure is logged and returns None or False.
It needs a GPU unless INGOT_DEVICE=cpu is set.
"""

from ingot.tensorrt._builder import Builder
from ingot.tensorrt._calibrators import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ingot.tensorrt._common import Dims, Dims2, Dims3, Dims4, IHostMemory, ILogger, Logger, nptype, volume
from ingot.tensorrt._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ingot.tensorrt._context import IExecutionContext, IOutputAllocator
from ingot.tensorrt._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PluginFieldType,
    ProfilingVerbosity,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ingot.tensorrt._network import ILayer, INetworkDefinition, ITensor, OnnxParser, ParserError
from ingot.tensorrt._plugins import (
    IPluginRegistry,
    PluginField,
    PluginFieldCollection,
    get_plugin_registry,
    init_libnvinfer_plugins,
)
from ingot.tensorrt._runtime import ICudaEngine, IStreamReader, Runtime

__version__ = "10.0.0"

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
int8 = DataType.INT8
uint8 = DataType.UINT8
int32 = DataType.INT32
int64 = DataType.INT64
bool = DataType.BOOL

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPluginRegistry",
    "IStreamReader",
    "ITensor",
    "ITimingCache",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "PluginField",
    "PluginFieldCollection",
    "PluginFieldType",
    "ProfilingVerbosity",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "fp8",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "int32",
    "int64",
    "int8",
    "nptype",
    "uint8",
    "volume",
]
