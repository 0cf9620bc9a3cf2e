"""Tensors, and the class of each layer. A layer is a record of named settings, and its class gives them types."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from ingot.tensorrt import _enums as enums
from ingot.tensorrt._common import Dims, Weights, Wrapper, as_weights, dims_or_none, forwarded, native
from ingot.tensorrt._enums import RELEASE, DataType, LayerType, TensorLocation


class ITensor(Wrapper):
    _until_10 = "dynamic_range set_dynamic_range reset_dynamic_range"

    name = forwarded("getName", "setName")
    dtype = forwarded("getType", "setType", DataType)
    location = forwarded("getLocation", "setLocation", TensorLocation)
    allowed_formats = forwarded("getAllowedFormats", "setAllowedFormats")
    is_network_input = forwarded("isNetworkInput")
    is_network_output = forwarded("isNetworkOutput")
    is_shape_tensor = forwarded("isShapeTensor")
    is_execution_tensor = True

    def __init__(self, network: Any, made: Any) -> None:
        self._network, self._native = network, made  # The network owns it.

    @property
    def shape(self) -> Dims | None:
        """None after a mistake in a layer before it, which is logged with that layer's name."""
        return dims_or_none(self._native.getDimensions())

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._native.setDimensions(Dims(shape))

    def set_dimension_name(self, index: int, name: str) -> None:
        self._native.setDimensionName(index, name)

    def get_dimension_name(self, index: int) -> str | None:
        return self._native.getDimensionName(index)  # type: ignore[no-any-return]

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        own = self._native
        return (own.getDynamicRangeMin(), own.getDynamicRangeMax()) if own.dynamicRangeIsSet() else None

    @dynamic_range.setter
    def dynamic_range(self, bounds: Sequence[float]) -> None:
        if not self.set_dynamic_range(*bounds):
            raise ValueError(f'"{self.name}" cannot have the range {bounds}')

    def set_dynamic_range(self, min: float, max: float) -> bool:
        return bool(self._native.setDynamicRange(float(min), float(max)))

    def reset_dynamic_range(self) -> None:
        self._native.resetDynamicRange()


class _Setting:
    """`kind` is the setting's type: an enumeration, int, bool, float, str, Dims, Weights, or list for floats."""

    def __init__(self, kind: Any, key: str = "") -> None:
        self._kind, self._key = kind, key

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = self._key or name

    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None or not layer._native.has(self._key):
            return self if layer is None else None
        if self._kind in (Weights, list):
            held = layer._arrays.get(self._key, Weights()).numpy()
            return held if self._kind is Weights else [float(value) for value in held] if len(held) else []
        integer, real, dims, _, text = layer._native.get(self._key)
        if self._kind is DataType and integer < 0:
            return layer.get_output(0).dtype
        return self._kind({float: real, Dims: dims, str: text}.get(self._kind, integer))

    def __set__(self, layer: Any, value: Any) -> None:
        parts: list[Any] = [0, 0.0, (), Weights()._plain, ""]
        if self._kind in (Weights, list):
            layer._arrays[self._key] = as_weights(value if self._kind is Weights else [float(each) for each in value])
            parts[3] = layer._arrays[self._key]._plain
        else:
            parts[{float: 1, Dims: 2, str: 4}.get(self._kind, 0)] = self._kind(value)
        layer._native.set(self._key, *parts)


class ILayer(Wrapper):
    """A parsed layer has only some of its class's settings, and those cannot be changed. The others are None."""

    _until_10 = "precision precision_is_set reset_precision set_output_type output_type_is_set reset_output_type"

    # Tools list the attributes that ILayer lacks as a layer's settings.
    _network: Any = None
    _face: Any = None
    _native: Any = None
    _arrays: Any = None

    name, metadata = _Setting(str), _Setting(str)
    num_inputs, num_outputs = forwarded("inputCount"), forwarded("outputCount")
    type = forwarded("kind", kind=LayerType)

    def __init__(self, network: Any, face: Any) -> None:
        self._network, self._face, self._native = network, face, native.record(face)
        self._arrays = network._arrays.setdefault(face, {})

    def get_input(self, index: int) -> ITensor | None:
        return self._network._tensor(self._native.input(index))  # type: ignore[no-any-return]

    def get_output(self, index: int) -> ITensor | None:
        return self._network._tensor(self._native.output(index))  # type: ignore[no-any-return]

    def set_input(self, index: int, tensor: ITensor) -> None:
        self._native.setInput(index, tensor._native)

    @property
    def precision(self) -> DataType:
        return DataType(self._native.askedType(-1) or 0)

    @precision.setter
    def precision(self, precision: DataType) -> None:
        self._native.askType(-1, precision)

    @property
    def precision_is_set(self) -> bool:
        return self._native.askedType(-1) is not None

    def reset_precision(self) -> None:
        self._native.askType(-1, None)

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output(index)
        self._native.askType(index, dtype)

    def get_output_type(self, index: int) -> DataType:
        output, asked = self._output(index), self._native.askedType(index)
        return DataType(output.dtype if asked is None else asked)

    def output_type_is_set(self, index: int) -> bool:
        return self._native.askedType(index) is not None

    def reset_output_type(self, index: int) -> None:
        self._output(index)
        self._native.askType(index, None)

    def _output(self, index: int) -> ITensor:
        if tensor := self.get_output(index):
            return tensor
        raise IndexError(f'layer "{self.name}" has no output {index}')


# By their LayerType.
LAYER_CLASSES: dict[int, Callable[[Any, Any], ILayer]] = {}


def _layer_class(name: str, layer_type: str, members: dict[str, Any] | None = None, /, **settings: Any) -> Any:
    """As in TensorRT, a setting called `type` hides the layer's own, which `get_layer` still shows."""
    own = {key: kind if isinstance(kind, _Setting | property) else _Setting(kind) for key, kind in settings.items()}
    made = LAYER_CLASSES[LayerType[layer_type]] = builtins.type(
        name, (ILayer,), {"__module__": __name__, **own, **(members or {})}
    )
    return made


def _until_8(**keys: str) -> dict[str, Any]:
    return {name: _Setting(Dims, key) for name, key in keys.items()} if RELEASE <= 8 else {}


def _set_align_corners(layer: Any, aligns: bool) -> None:
    layer.coordinate_transformation = 0 if aligns else 1


def _input(index: int) -> property:
    return property(lambda layer: layer.get_input(index), lambda layer, tensor: layer.set_input(index, tensor))


def _gate_accessors(what: str, suffix: str) -> dict[str, Any]:
    def setting(layer_index: int, gate: int, is_w: bool) -> _Setting:
        return _Setting(Weights, f"gate {gate:d} {'W' if is_w else 'R'}{suffix} of layer {layer_index}")

    def get(layer: ILayer, layer_index: int, gate: int, is_w: bool) -> Any:
        return setting(layer_index, gate, is_w).__get__(layer, ILayer)

    def put(layer: ILayer, layer_index: int, gate: int, is_w: bool, weights: Any) -> None:
        setting(layer_index, gate, is_w).__set__(layer, weights)

    return {f"get_{what}_for_gate": get, f"set_{what}_for_gate": put}


def _set_gated_weights(layer: Any, gate: ITensor, up: ITensor, down: ITensor, activation_type: int) -> None:
    for index, tensor in enumerate((gate, up, down), 3):
        layer.set_input(index, tensor)
    layer.activation_type = activation_type


def _set_gated_biases(layer: Any, gate: ITensor, up: ITensor, down: ITensor) -> None:
    for index, tensor in enumerate((gate, up, down), 6):
        layer.set_input(index, tensor)


def _set_swiglu_params(layer: Any, limit: float, alpha: float, beta: float) -> None:
    layer.swiglu_param_limit, layer.swiglu_param_alpha, layer.swiglu_param_beta = limit, alpha, beta


_WINDOW = dict.fromkeys(("stride_nd", "padding_nd", "pre_padding", "post_padding"), Dims) | {
    "padding_mode": enums.PaddingMode,
    **_until_8(stride="stride_nd", padding="padding_nd"),
}
_FILTER = _WINDOW | {
    "num_output_maps": int,
    "num_groups": int,
    "kernel_size_nd": Dims,
    "dilation_nd": Dims,
    "kernel": Weights,
    "bias": Weights,
    **_until_8(kernel_size="kernel_size_nd", dilation="dilation_nd"),
}
_LOOP = {"loop": property(lambda layer: layer._network._scopes[layer._native.boundaryOf()])}
_CONDITIONAL = {"conditional": _LOOP["loop"]}
_OLD_RESIZE = {"align_corners": property(lambda layer: layer.coordinate_transformation == 0, _set_align_corners)}
_ATTENTION = {"mask": _input(3), "key_value_lengths": _input(4)}
_QUANTIZATION: dict[str, Any] = {"axis": int, "to_type": DataType, "block_shape": Dims}
_RNN = {
    "hidden_state": _input(1),
    "cell_state": _input(2),
    "seq_lengths": _input(3),
    "data_length": property(lambda layer: layer.get_input(0).shape[-1]),
    **_gate_accessors("weights", ""),
    **_gate_accessors("bias", "b"),
}
_MOE = {
    "set_gated_weights": _set_gated_weights,
    "set_gated_biases": _set_gated_biases,
    "set_swiglu_params": _set_swiglu_params,
}

IConvolutionLayer = _layer_class("IConvolutionLayer", "CONVOLUTION", **_FILTER)
IDeconvolutionLayer = _layer_class("IDeconvolutionLayer", "DECONVOLUTION", **_FILTER)
IFullyConnectedLayer = _layer_class(
    "IFullyConnectedLayer", "FULLY_CONNECTED", num_output_channels=int, kernel=Weights, bias=Weights
)
IPoolingLayer = _layer_class(
    "IPoolingLayer",
    "POOLING",
    _until_8(window_size="window_size_nd"),
    type=enums.PoolingType,
    window_size_nd=Dims,
    blend_factor=float,
    average_count_excludes_padding=bool,
    **_WINDOW,
)
ILRNLayer = _layer_class("ILRNLayer", "LRN", window_size=int, alpha=float, beta=float, k=float)
ICastLayer = _layer_class("ICastLayer", "CAST", to_type=DataType)
IActivationLayer = _layer_class("IActivationLayer", "ACTIVATION", type=enums.ActivationType, alpha=float, beta=float)
IScaleLayer = _layer_class(
    "IScaleLayer", "SCALE", mode=enums.ScaleMode, shift=Weights, scale=Weights, power=Weights, channel_axis=int
)
ISoftMaxLayer = _layer_class("ISoftMaxLayer", "SOFTMAX", axes=int)
INormalizationLayer = _layer_class(
    "INormalizationLayer", "NORMALIZATION", epsilon=float, axes=int, num_groups=int, compute_precision=DataType
)
IElementWiseLayer = _layer_class("IElementWiseLayer", "ELEMENTWISE", op=enums.ElementWiseOperation)
IUnaryLayer = _layer_class("IUnaryLayer", "UNARY", op=enums.UnaryOperation)
IReduceLayer = _layer_class("IReduceLayer", "REDUCE", op=enums.ReduceOperation, axes=int, keep_dims=bool)
ICumulativeLayer = _layer_class(
    "ICumulativeLayer", "CUMULATIVE", op=enums.CumulativeOperation, exclusive=bool, reverse=bool
)
IMatrixMultiplyLayer = _layer_class(
    "IMatrixMultiplyLayer", "MATRIX_MULTIPLY", op0=enums.MatrixOperation, op1=enums.MatrixOperation
)
IEinsumLayer = _layer_class("IEinsumLayer", "EINSUM", equation=str)
IQuantizeLayer = _layer_class("IQuantizeLayer", "QUANTIZE", **_QUANTIZATION)
IDequantizeLayer = _layer_class("IDequantizeLayer", "DEQUANTIZE", **_QUANTIZATION)
IDynamicQuantizeLayer = _layer_class(
    "IDynamicQuantizeLayer", "DYNAMIC_QUANTIZE", block_size=int, scale_type=DataType, **_QUANTIZATION
)
IRNNv2Layer = _layer_class(
    "IRNNv2Layer",
    "RNN_V2",
    _RNN,
    num_layers=int,
    hidden_size=int,
    max_seq_length=int,
    op=enums.RNNOperation,
    input_mode=enums.RNNInputMode,
    direction=enums.RNNDirection,
)
IMoELayer = _layer_class(
    "IMoELayer",
    "MOE",
    _MOE,
    activation_type=enums.MoEActType,
    swiglu_param_limit=float,
    swiglu_param_alpha=float,
    swiglu_param_beta=float,
)
IConstantLayer = _layer_class("IConstantLayer", "CONSTANT", shape=Dims, weights=Weights)
IFillLayer = _layer_class(
    "IFillLayer", "FILL", shape=Dims, operation=enums.FillOperation, alpha=float, beta=float, to_type=DataType
)
IConcatenationLayer = _layer_class("IConcatenationLayer", "CONCATENATION", axis=int)
IPaddingLayer = _layer_class(
    "IPaddingLayer",
    "PADDING",
    _until_8(pre_padding="pre_padding_nd", post_padding="post_padding_nd"),
    pre_padding_nd=Dims,
    post_padding_nd=Dims,
)
IShuffleLayer = _layer_class(
    "IShuffleLayer", "SHUFFLE", first_transpose=Dims, reshape_dims=Dims, second_transpose=Dims, zero_is_placeholder=bool
)
ISliceLayer = _layer_class(
    "ISliceLayer", "SLICE", start=Dims, shape=Dims, stride=Dims, axes=Dims, mode=enums.SampleMode
)
IResizeLayer = _layer_class(
    "IResizeLayer",
    "RESIZE",
    _OLD_RESIZE if RELEASE <= 8 else {},
    shape=Dims,
    scales=list,
    resize_mode=enums.InterpolationMode,
    coordinate_transformation=enums.ResizeCoordinateTransformation,
    selector_for_single_pixel=enums.ResizeSelector,
    nearest_rounding=enums.ResizeRoundMode,
    cubic_coeff=float,
    exclude_outside=bool,
)
IGridSampleLayer = _layer_class(
    "IGridSampleLayer",
    "GRID_SAMPLE",
    interpolation_mode=enums.InterpolationMode,
    align_corners=bool,
    sample_mode=enums.SampleMode,
)
IReverseSequenceLayer = _layer_class("IReverseSequenceLayer", "REVERSE_SEQUENCE", batch_axis=int, sequence_axis=int)
IGatherLayer = _layer_class("IGatherLayer", "GATHER", axis=int, num_elementwise_dims=int, mode=enums.GatherMode)
IScatterLayer = _layer_class("IScatterLayer", "SCATTER", mode=enums.ScatterMode, axis=int)
IOneHotLayer = _layer_class("IOneHotLayer", "ONE_HOT", axis=int)
ITopKLayer = _layer_class("ITopKLayer", "TOPK", op=enums.TopKOperation, k=int, axes=int, indices_type=DataType)
INonZeroLayer = _layer_class("INonZeroLayer", "NON_ZERO", indices_type=DataType)
INMSLayer = _layer_class(
    "INMSLayer", "NMS", bounding_box_format=enums.BoundingBoxFormat, topk_box_limit=int, indices_type=DataType
)
IAssertionLayer = _layer_class("IAssertionLayer", "ASSERTION", message=str)
IAttention = _layer_class(
    "IAttention",
    "ATTENTION_OUTPUT",
    _ATTENTION,
    norm_op=enums.AttentionNormalizationOp,
    causal_kind=enums.CausalMaskKind,
    causal=_Setting(bool, "causal_kind"),
    decomposable=bool,
)
IRotaryEmbeddingLayer = _layer_class(
    "IRotaryEmbeddingLayer", "ROTARY_EMBEDDING", interleaved=bool, rotary_embedding_dim=int
)
IKVCacheUpdateLayer = _layer_class("IKVCacheUpdateLayer", "KV_CACHE_UPDATE", cache_mode=enums.KVCacheMode)
ITripLimitLayer = _layer_class("ITripLimitLayer", "TRIP_LIMIT", _LOOP, kind=enums.TripLimit)
IRecurrenceLayer = _layer_class("IRecurrenceLayer", "RECURRENCE", _LOOP)
IIteratorLayer = _layer_class("IIteratorLayer", "ITERATOR", _LOOP, axis=int, reverse=bool)
ILoopOutputLayer = _layer_class("ILoopOutputLayer", "LOOP_OUTPUT", _LOOP, kind=enums.LoopOutput, axis=int)
IConditionLayer = _layer_class("IConditionLayer", "CONDITION", _CONDITIONAL)
IIfConditionalInputLayer = _layer_class("IIfConditionalInputLayer", "CONDITIONAL_INPUT", _CONDITIONAL)
IIfConditionalOutputLayer = _layer_class("IIfConditionalOutputLayer", "CONDITIONAL_OUTPUT", _CONDITIONAL)
IIdentityLayer = _layer_class("IIdentityLayer", "IDENTITY")
IParametricReLULayer = _layer_class("IParametricReLULayer", "PARAMETRIC_RELU")
IRaggedSoftMaxLayer = _layer_class("IRaggedSoftMaxLayer", "RAGGED_SOFTMAX")
ISelectLayer = _layer_class("ISelectLayer", "SELECT")
IShapeLayer = _layer_class("IShapeLayer", "SHAPE")
ISqueezeLayer = _layer_class("ISqueezeLayer", "SQUEEZE")
IUnsqueezeLayer = _layer_class("IUnsqueezeLayer", "UNSQUEEZE")
IPluginV2Layer = _layer_class("IPluginV2Layer", "PLUGIN_V2")
IPluginV3Layer = _layer_class("IPluginV3Layer", "PLUGIN_V3")
