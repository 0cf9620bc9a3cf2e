"""Turns the precisions and output types of layers into `float_layers`."""

import re

import ingot
from ingot.tensorrt._common import TYPE_NAMES, ILogger, device
from ingot.tensorrt._config import IBuilderConfig
from ingot.tensorrt._enums import BuilderFlag, DataType, LayerType, Severity
from ingot.tensorrt._network import ILayer, INetworkDefinition

_FLOATS = DataType.FLOAT, DataType.HALF, DataType.BF16
_QUANTIZED = {"int8": DataType.INT8, "fp8": DataType.FP8}
_HALVES = {"fp16": DataType.HALF, "bf16": DataType.BF16}


def _glob_for(name: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", name)


def _gives_integers_of(layer: ILayer, dtype: DataType) -> bool:
    """Integers and booleans keep the model's types in every engine."""
    outputs = map(layer.get_output, range(layer.num_outputs))
    return dtype not in _FLOATS and any(output and output.dtype == dtype for output in outputs)


def _possible_types(layer: ILayer, precision: str) -> tuple[DataType, DataType]:
    """Its usual one, and the one that it takes if it is among `float_layers`."""
    if precision not in _QUANTIZED:
        return _HALVES.get(precision, DataType.FLOAT), DataType.FLOAT
    unquantized = DataType.FLOAT if device() == "cpu" else DataType.HALF
    if layer.type in (LayerType.CONVOLUTION, LayerType.MATRIX_MULTIPLY):
        return _QUANTIZED[precision], unquantized
    return unquantized, DataType.FLOAT


def float_layers(network: INetworkDefinition, config: IBuilderConfig, precision: str, logger: ILogger) -> list[str]:
    """A constraint that cannot be met is an error under OBEY, and a warning under PREFER."""
    constrained = [layer for layer in network if layer._types_asked]
    must_obey = config.get_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    if constrained and not (must_obey or config.get_flag(BuilderFlag.PREFER_PRECISION_CONSTRAINTS)):
        flags = "OBEY_PRECISION_CONSTRAINTS or PREFER_PRECISION_CONSTRAINTS"
        logger.log(Severity.WARNING, f"the precisions and output types of layers change nothing without {flags}")
        return []
    globs: dict[str, None] = {}
    unmet: dict[DataType, ILayer] = {}  # The first layer for each type, since there may be thousands.
    for layer in constrained:
        usual, kept = _possible_types(layer, precision)
        for dtype in layer._types_asked:
            if dtype in (usual, _QUANTIZED.get(precision)) or _gives_integers_of(layer, dtype):
                continue
            if dtype in _FLOATS and kept != usual:
                globs[_glob_for(layer.name)] = None
            if dtype != kept:
                unmet.setdefault(dtype, layer)
    for dtype, layer in unmet.items():
        present = " and ".join(dict.fromkeys(TYPE_NAMES[each] for each in _possible_types(layer, precision)))
        cause = f"it cannot be {TYPE_NAMES[dtype]} where the engine computes in {present}"
        remedy = "change the constraint, or the builder's flags"
        error = ingot.Error(ingot.ErrorCode.unsupported, cause, f'layer "{layer.name}"', remedy)
        # Scripts name any float type just to keep a layer unquantised, and that part of the request is met.
        if must_obey and not (precision in _QUANTIZED and dtype in _FLOATS):
            raise error
        logger.log(Severity.WARNING, str(error))
    return list(globs)
