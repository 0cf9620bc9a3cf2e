"""TensorRT's enumerations. Scripts shift by their numbers, so those are TensorRT's too."""

import enum
import os
from typing import Any

from ingot._errors import refusal

_VERSIONS = {"7": "7.2.3", "8": "8.6.1", "10": "10.0.0", "11": "11.0.0"}
if (_asked := os.environ.get("INGOT_TENSORRT") or "10") not in _VERSIONS:
    raise refusal(f'INGOT_TENSORRT is "{_asked}"', "use 7 (also for releases 4 to 6), 8, 10 or 11")
RELEASE, VERSION = int(_asked), _VERSIONS[_asked]


class _Enum(enum.IntEnum):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class DataType(_Enum):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    if RELEASE >= 10:
        BF16 = 7
        INT64 = 8
        INT4 = 9
        FP4 = 10
        E8M0 = 11

    @property
    def itemsize(self) -> int:
        return {"FLOAT": 4, "HALF": 2, "INT32": 4, "BF16": 2, "INT64": 8}.get(self.name, 1)


class BuilderFlag(_Enum):
    DEBUG = 2
    GPU_FALLBACK = 3
    REFIT = 4
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    SPARSE_WEIGHTS = 7
    DIRECT_IO = 11
    REJECT_EMPTY_ALGORITHMS = 12
    VERSION_COMPATIBLE = 13
    if RELEASE <= 10:
        FP16 = 0
        INT8 = 1
        OBEY_PRECISION_CONSTRAINTS = 9
        PREFER_PRECISION_CONSTRAINTS = 10
        FP8 = 15
        BF16 = 17
    if RELEASE <= 8:
        STRICT_TYPES = 30


class NetworkDefinitionCreationFlag(_Enum):
    if RELEASE <= 10:
        EXPLICIT_BATCH = 0
    if RELEASE <= 8:
        EXPLICIT_PRECISION = 1
    else:
        STRONGLY_TYPED = 1 if RELEASE == 10 else 0


class OnnxParserFlag(_Enum):
    NATIVE_INSTANCENORM = 0


class MemoryPoolType(_Enum):
    WORKSPACE = 0


class TacticSource(_Enum):
    CUBLAS = 0
    CUBLAS_LT = 1
    CUDNN = 2
    EDGE_MASK_CONVOLUTIONS = 3
    JIT_CONVOLUTIONS = 4


class ProfilingVerbosity(_Enum):
    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2


class DeviceType(_Enum):
    GPU = 0
    DLA = 1


class CalibrationAlgoType(_Enum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class TensorIOMode(_Enum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class TensorLocation(_Enum):
    DEVICE = 0
    HOST = 1


class PluginFieldType(_Enum):
    FLOAT16 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    INT8 = 3
    INT16 = 4
    INT32 = 5
    CHAR = 6
    DIMS = 7
    UNKNOWN = 8
    BF16 = 9
    INT64 = 10


class Severity(_Enum):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


def _numbered(name: str, members: str, **others: int) -> Any:
    numbers = {member: number for number, member in enumerate(members.split())} | others
    return _Enum(name, numbers, module=__name__)  # type: ignore[call-arg, arg-type]


LayerType = _numbered(
    "LayerType",
    """CONVOLUTION CAST ACTIVATION POOLING LRN SCALE SOFTMAX DECONVOLUTION CONCATENATION ELEMENTWISE PLUGIN UNARY
    PADDING SHUFFLE REDUCE TOPK GATHER MATRIX_MULTIPLY RAGGED_SOFTMAX CONSTANT IDENTITY PLUGIN_V2 SLICE SHAPE
    PARAMETRIC_RELU RESIZE TRIP_LIMIT RECURRENCE ITERATOR LOOP_OUTPUT SELECT FILL QUANTIZE DEQUANTIZE CONDITION
    CONDITIONAL_INPUT CONDITIONAL_OUTPUT SCATTER EINSUM ASSERTION ONE_HOT NON_ZERO GRID_SAMPLE NMS REVERSE_SEQUENCE
    NORMALIZATION PLUGIN_V3 SQUEEZE UNSQUEEZE CUMULATIVE DYNAMIC_QUANTIZE""",
    ATTENTION_OUTPUT=52,
    ROTARY_EMBEDDING=53,
    KV_CACHE_UPDATE=54,
    MOE=55,
    RNN_V2=62,
    FULLY_CONNECTED=63,
    OTHER=-1,  # A parsed node that is no single layer of TensorRT's.
)
ActivationType = _numbered(
    "ActivationType",
    """RELU SIGMOID TANH LEAKY_RELU ELU SELU SOFTSIGN SOFTPLUS CLIP HARD_SIGMOID SCALED_TANH THRESHOLDED_RELU
    GELU_ERF GELU_TANH""",
)
ElementWiseOperation = _numbered(
    "ElementWiseOperation", "SUM PROD MAX MIN SUB DIV POW FLOOR_DIV AND OR XOR EQUAL GREATER LESS"
)
UnaryOperation = _numbered(
    "UnaryOperation",
    """EXP LOG SQRT RECIP ABS NEG SIN COS TAN SINH COSH ASIN ACOS ATAN ASINH ACOSH ATANH CEIL FLOOR ERF NOT SIGN
    ROUND ISINF ISNAN""",
)
PaddingMode = _numbered(
    "PaddingMode",
    "EXPLICIT_ROUND_DOWN EXPLICIT_ROUND_UP SAME_UPPER SAME_LOWER" + " CAFFE_ROUND_DOWN CAFFE_ROUND_UP" * (RELEASE <= 8),
)
PoolingType = _numbered("PoolingType", "MAX AVERAGE MAX_AVERAGE_BLEND")
ScaleMode = _numbered("ScaleMode", "UNIFORM CHANNEL ELEMENTWISE")
GatherMode = _numbered("GatherMode", "DEFAULT ELEMENT ND")
ScatterMode = _numbered("ScatterMode", "ELEMENT ND")
ReduceOperation = _numbered("ReduceOperation", "SUM PROD MAX MIN AVG")
SampleMode = _numbered("SampleMode", "STRICT_BOUNDS WRAP CLAMP FILL REFLECT", DEFAULT=0)
TopKOperation = _numbered("TopKOperation", "MAX MIN")
MatrixOperation = _numbered("MatrixOperation", "NONE TRANSPOSE VECTOR")
InterpolationMode = _numbered("InterpolationMode", "NEAREST LINEAR CUBIC")
ResizeCoordinateTransformation = _numbered("ResizeCoordinateTransformation", "ALIGN_CORNERS ASYMMETRIC HALF_PIXEL")
ResizeSelector = _numbered("ResizeSelector", "FORMULA UPPER")
ResizeRoundMode = _numbered("ResizeRoundMode", "HALF_UP HALF_DOWN FLOOR CEIL")
LoopOutput = _numbered("LoopOutput", "LAST_VALUE CONCATENATE REVERSE")
TripLimit = _numbered("TripLimit", "COUNT WHILE")
FillOperation = _numbered("FillOperation", "LINSPACE RANDOM_UNIFORM RANDOM_NORMAL")
BoundingBoxFormat = _numbered("BoundingBoxFormat", "CORNER_PAIRS CENTER_SIZES")
CumulativeOperation = _numbered("CumulativeOperation", "SUM")
AttentionNormalizationOp = _numbered("AttentionNormalizationOp", "NONE SOFTMAX")
CausalMaskKind = _numbered("CausalMaskKind", "NONE UPPER_LEFT LOWER_RIGHT")
KVCacheMode = _numbered("KVCacheMode", "LINEAR")
MoEActType = _numbered("MoEActType", "NONE SILU")
RNNOperation = _numbered("RNNOperation", "RELU TANH LSTM GRU")
RNNDirection = _numbered("RNNDirection", "UNIDIRECTION BIDIRECTION")
RNNInputMode = _numbered("RNNInputMode", "LINEAR SKIP")
RNNGateType = _numbered("RNNGateType", "INPUT OUTPUT FORGET UPDATE RESET CELL HIDDEN")
TensorFormat = _numbered(
    "TensorFormat", "LINEAR CHW2 HWC8 CHW4 CHW16 CHW32 DHWC8 CDHW32 HWC DLA_LINEAR DLA_HWC4 HWC16 DHWC"
)
WeightsRole = _numbered("WeightsRole", "KERNEL BIAS SHIFT SCALE CONSTANT ANY")
ErrorCodeTRT = _numbered(
    "ErrorCodeTRT",
    """SUCCESS UNSPECIFIED_ERROR INTERNAL_ERROR INVALID_ARGUMENT INVALID_CONFIG FAILED_ALLOCATION
    FAILED_INITIALIZATION FAILED_EXECUTION FAILED_COMPUTATION INVALID_STATE UNSUPPORTED_STATE""",
)
LayerInformationFormat = _numbered("LayerInformationFormat", "ONELINE JSON")
ExecutionContextAllocationStrategy = _numbered(
    "ExecutionContextAllocationStrategy", "STATIC ON_PROFILE_CHANGE USER_MANAGED"
)
EngineCapability = _numbered("EngineCapability", "STANDARD SAFETY DLA_STANDALONE", DEFAULT=0)
TensorRTPhase = _numbered("TensorRTPhase", "BUILD RUNTIME")
ErrorCode = _numbered(
    "ErrorCode",
    """SUCCESS INTERNAL_ERROR MEM_ALLOC_FAILED MODEL_DESERIALIZE_FAILED INVALID_VALUE INVALID_GRAPH INVALID_NODE
    UNSUPPORTED_GRAPH UNSUPPORTED_NODE""",
)
