"""A parsed ONNX model. Its layers are the model's nodes, and none can be added."""

import functools
from collections.abc import Callable, Iterator, Sequence

import ingot
from ingot._errors import refusal
from ingot._options import Bytes, Path
from ingot.tensorrt._common import TYPES, Dims, ILogger, Scoped, dims_of, nearest_type
from ingot.tensorrt._enums import (
    DataType,
    LayerType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    Severity,
    TensorFormat,
)
from ingot.tensorrt._settings import Strict

_OPERATORS = {
    LayerType.CONVOLUTION: "Conv",
    LayerType.CAST: "Cast",
    LayerType.ACTIVATION: "Relu LeakyRelu Sigmoid HardSigmoid Tanh Elu Selu Softplus Softsign Clip Gelu",
    LayerType.POOLING: "MaxPool AveragePool GlobalMaxPool GlobalAveragePool",
    LayerType.SOFTMAX: "Softmax",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.CONCATENATION: "Concat",
    LayerType.ELEMENTWISE: "Add Sub Mul Div Pow Min Max Sum And Or Xor Equal Greater Less",
    LayerType.SHUFFLE: "Reshape Transpose Flatten Squeeze Unsqueeze",
    LayerType.MATRIX_MULTIPLY: "MatMul Gemm",
    LayerType.CONSTANT: "Constant",
    LayerType.SHAPE: "Shape",
    LayerType.QUANTIZE: "QuantizeLinear",
    LayerType.DEQUANTIZE: "DequantizeLinear",
}
_LAYER_TYPES = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators.split()}


class ITensor(Strict):
    """An input's shape may be fixed, and an input's or output's type changed."""

    _honoured = "dynamic_range", "allowed_formats"

    is_shape_tensor = False
    is_execution_tensor = True

    def __init__(self, network: "INetworkDefinition", name: str) -> None:
        self._network = network
        self._name = name
        self._dtype: DataType | None = None
        self._shape: Dims | None = None
        self.dynamic_range: tuple[float, float] | None = None
        self.allowed_formats = 1 << TensorFormat.LINEAR
        self._seal(network._log)

    @property
    def name(self) -> str:
        return self._name

    @functools.cached_property
    def _info(self) -> ingot.TensorInfo:
        declared = {tensor.name: tensor for tensor in (*self._network._outputs, *self._network._inputs)}
        return declared.get(self._name) or self._network._model.info(self._name)

    @property
    def dtype(self) -> DataType:
        return TYPES[nearest_type(self._info)] if self._dtype is None else self._dtype

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        self._dtype = dtype

    @property
    def shape(self) -> Dims:
        return dims_of(self._info) if self._shape is None else Dims(self._shape)

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._shape = Dims(shape)

    @property
    def is_network_input(self) -> bool:
        return any(tensor.name == self._name for tensor in self._network._inputs)

    @property
    def is_network_output(self) -> bool:
        return any(tensor.name == self._name for tensor in self._network._outputs)

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = min, max
        return True


class ILayer(Strict):
    """It computes in the wider of its `precision` and its output types, if the builder's flags enable constraints."""

    _ignored = ("metadata",)

    def __init__(self, network: "INetworkDefinition", node: ingot.NodeInfo) -> None:
        self._network = network
        self._node = node
        self._outputs = [name for name in node.outputs if name]  # ONNX leaves an unwanted one unnamed.
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}
        is_standard = node.domain in ("", "ai.onnx")
        self.type = _LAYER_TYPES.get(node.op_type, LayerType.OTHER) if is_standard else LayerType.PLUGIN
        self.num_inputs = len(node.inputs)
        self.num_outputs = len(self._outputs)
        self._seal(network._log)

    @property
    def name(self) -> str:
        return self._node.name or self._node.outputs[0]

    @property
    def _types_asked(self) -> list[DataType]:
        return [dtype for dtype in (self._precision, *self._output_types.values()) if dtype is not None]

    @property
    def precision(self) -> DataType:
        return DataType.FLOAT if self._precision is None else self._precision

    @precision.setter
    def precision(self, precision: DataType) -> None:
        self._precision = DataType(precision)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output(index)
        self._output_types[index] = DataType(dtype)

    def get_output_type(self, index: int) -> DataType:
        return self._output_types[index] if index in self._output_types else self._output(index).dtype

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(index, None)

    def _output(self, index: int) -> ITensor:
        if tensor := self.get_output(index):
            return tensor
        raise IndexError(f'layer "{self.name}" has no output {index}')

    def get_input(self, index: int) -> ITensor | None:
        return self._network._tensor(self._node.inputs, index)

    def get_output(self, index: int) -> ITensor | None:
        return self._network._tensor(self._outputs, index)


class INetworkDefinition(Scoped, Strict):
    _honoured = ("flags",)
    _ignored = ("name",)

    has_implicit_batch_dimension = False

    def __init__(self, flags: int, logger: ILogger | None = None) -> None:
        self.name = "Unnamed Network 0"
        self.flags = flags
        self._tensors: dict[str, ITensor] = {}
        self._seal(logger)
        self._adopt(ingot.Network())

    def _adopt(self, model: ingot.Network) -> None:
        self._inputs, self._outputs = model.inputs, model.outputs
        self._layers = [ILayer(self, node) for node in model.nodes]
        self._model = model

    def _tensor(self, names: Sequence[str], index: int) -> ITensor | None:
        if not 0 <= index < len(names) or not names[index]:
            return None
        return self._tensors.setdefault(names[index], ITensor(self, names[index]))

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> ITensor | None:
        return self._tensor([tensor.name for tensor in self._inputs], index)

    def get_output(self, index: int) -> ITensor | None:
        return self._tensor([tensor.name for tensor in self._outputs], index)

    def get_layer(self, index: int) -> ILayer | None:
        return self._layers[index] if 0 <= index < len(self._layers) else None

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def mark_output(self, tensor: ITensor) -> None:
        if not tensor.is_network_output:
            self._model.mark_output(tensor.name)
            self._outputs = self._model.outputs

    def unmark_output(self, tensor: ITensor) -> None:
        self._model.unmark_output(tensor.name)
        self._outputs = self._model.outputs

    def __iter__(self) -> Iterator[ILayer]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __bool__(self) -> bool:
        return True


class ParserError:
    def __init__(self, error: ingot.Error) -> None:
        self._error = error

    def code(self) -> ingot.ErrorCode:
        return self._error.code

    def desc(self) -> str:
        return str(self._error)

    __str__ = __repr__ = desc


class OnnxParser(Scoped, Strict):
    """It reads the file. Operators and shapes are checked by the build."""

    _honoured = ("flags",)  # The one flag asks for what Ingot always does.

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self.flags = 0
        self._network = network
        self._logger = logger
        self._errors: list[ParserError] = []
        self._seal(logger)

    def parse(self, model: Bytes, path: Path | None = None) -> bool:
        """`path` only says where the model's external data lies: in that file's folder."""
        return self._parse(lambda: ingot.Network.from_bytes(model, path))

    def parse_from_file(self, model: Path) -> bool:
        return self._parse(lambda: ingot.Network.from_onnx(model))

    def _parse(self, read: Callable[[], ingot.Network]) -> bool:
        try:
            if self._network.num_outputs > 0:
                raise refusal("this network already holds a model", "create another")
            self._network._adopt(read())
        except ingot.Error as error:
            self._errors.append(ParserError(error))
            self._logger.log(Severity.ERROR, str(error))
            return False
        return True

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)
