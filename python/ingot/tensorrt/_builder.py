"""Turns a network and a configuration into the options of `ingot.build`."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import ingot
from ingot._errors import refusal
from ingot.tensorrt._calibrators import calibration_from
from ingot.tensorrt._common import (
    TYPE_NAMES,
    TYPES,
    IHostMemory,
    ILogger,
    Scoped,
    device,
    dims_of,
    forward_to,
    logged,
    nearest_type,
)
from ingot.tensorrt._config import IBuilderConfig, IOptimizationProfile
from ingot.tensorrt._enums import (
    BuilderFlag,
    DataType,
    DeviceType,
    LayerType,
    NetworkDefinitionCreationFlag,
    Severity,
    TacticSource,
    TensorFormat,
)
from ingot.tensorrt._network import INetworkDefinition
from ingot.tensorrt._plugins import registered_libraries
from ingot.tensorrt._precision import float_layers
from ingot.tensorrt._runtime import ICudaEngine
from ingot.tensorrt._settings import Strict

_QUANTIZED_PRECISIONS = {BuilderFlag.INT8: "int8", BuilderFlag.FP8: "fp8"}
_FLOAT_PRECISIONS = {BuilderFlag.FP16: "fp16", BuilderFlag.BF16: "bf16", BuilderFlag.TF32: "tf32"}
_LIBRARY_TACTICS = {TacticSource.CUBLAS_LT: "cublaslt/*", TacticSource.CUDNN: "cudnn/*"}
_IDLE_FLAGS = (
    BuilderFlag.DEBUG,
    BuilderFlag.REFIT,
    BuilderFlag.SPARSE_WEIGHTS,
    BuilderFlag.DIRECT_IO,
    BuilderFlag.REJECT_EMPTY_ALGORITHMS,
    BuilderFlag.VERSION_COMPATIBLE,
)


def _shape_ranges(network: INetworkDefinition, profiles: Sequence[IOptimizationProfile]) -> dict[str, ingot.ShapeRange]:
    if not all(profiles):
        raise refusal("an optimization profile is not valid", "give shapes of one rank with 0 <= min <= opt <= max")
    ranges = {
        name: ingot.ShapeRange(*[tuple(tensor._shape)] * 3)
        for name, tensor in network._tensors.items()
        if tensor._shape is not None and -1 not in tensor._shape
    }
    for name in {name for profile in profiles for name in profile._shapes}:
        lows, usuals, highs = zip(*filter(None, (profile.get_shape(name) for profile in profiles)), strict=True)
        if len(set(map(len, lows))) > 1:
            raise refusal("the profiles give it shapes of different ranks", place=f'input "{name}"')
        low, high = tuple(map(min, zip(*lows, strict=True))), tuple(map(max, zip(*highs, strict=True)))
        ranges[name] = ingot.ShapeRange(low, tuple(usuals[0]), high)
    return ranges


def _expect_ranges(network: INetworkDefinition, ranges: dict[str, ingot.ShapeRange]) -> None:
    """Only a range can carry a changed shape into the build."""
    for name, tensor in network._tensors.items():
        if name not in ranges and tensor._shape is not None and tensor._shape != dims_of(tensor._info):
            raise refusal("it was given a shape that is partly dynamic", "add a profile for it", f'tensor "{name}"')


def _expect_linear_formats(network: INetworkDefinition) -> None:
    for name, tensor in network._tensors.items():
        if not tensor.allowed_formats >> TensorFormat.LINEAR & 1:
            cause, remedy = "its allowed_formats leave out LINEAR, Ingot's only layout", "allow TensorFormat.LINEAR"
            raise ingot.Error(ingot.ErrorCode.unsupported, cause, f'tensor "{name}"', remedy)


def _io_types(network: INetworkDefinition) -> dict[str, str]:
    types = {}
    for tensor in (*network._inputs, *network._outputs):
        changed = network._tensors.get(tensor.name)
        if changed and changed._dtype is not None:
            if changed._dtype == DataType.INT8 and tensor.dtype != "int8":
                cause, remedy = "it would be cast to int8, not scaled", "keep it in float32 or float16"
                raise refusal(cause, remedy, f'tensor "{tensor.name}"')
            types[tensor.name] = TYPE_NAMES[changed._dtype]
        elif tensor.dtype not in TYPES:
            types[tensor.name] = nearest_type(tensor)
    return types


def _calibration(network: INetworkDefinition, config: IBuilderConfig) -> ingot.Calibration | None:
    if config.int8_calibrator is not None:
        profiles = [config._calibration_profile] if config._calibration_profile is not None else config._profiles
        ranges, types = _shape_ranges(network, profiles), _io_types(network)
        shapes = {name: tensor._shape for name, tensor in network._tensors.items() if tensor._shape is not None}
        inputs: dict[str, tuple[str, Sequence[int]]] = {
            x.name: (
                types.get(x.name, x.dtype),
                ranges[x.name].opt if x.name in ranges else shapes.get(x.name, dims_of(x)),
            )
            for x in network._inputs
        }
        return calibration_from(config.int8_calibrator, inputs, device())
    scales = [
        f"{name}: {struct.pack('>f', max(map(abs, tensor.dynamic_range)) / 127).hex()}\n"
        for name, tensor in network._tensors.items()
        if tensor.dynamic_range
    ]
    return ingot.Calibration(cache="TRT-100000-MinMaxCalibration\n" + "".join(scales)) if scales else None


@contextlib.contextmanager
def _timing_cache_file(config: IBuilderConfig) -> Iterator[Path | str | None]:
    if config._timing_cache is None:
        yield "" if config.get_flag(BuilderFlag.DISABLE_TIMING_CACHE) else None
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "timings")
        if config._timing_cache._content:
            file.write_bytes(config._timing_cache._content)
        yield file
        if file.exists():
            config._timing_cache._content = file.read_bytes()


class Builder(Scoped, Strict):
    _ignored = "max_batch_size", "max_threads"

    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        self._seal(logger)

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags, self.logger)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self.logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    @logged(None)
    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory:
        return IHostMemory(self._build(network, config).to_bytes())

    @logged(None)
    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        return ICudaEngine(self._build(network, config), self.logger)

    build_engine_with_config = build_engine

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> ingot.Engine:
        if config.default_device_type == DeviceType.DLA:
            if not config.get_flag(BuilderFlag.GPU_FALLBACK):
                raise ingot.Error(ingot.ErrorCode.unsupported, "Ingot does not use a DLA", "", "set GPU_FALLBACK")
            self.logger.log(Severity.WARNING, "Ingot does not use a DLA, so every layer falls back to the GPU")
        ranges = _shape_ranges(network, config._profiles)
        _expect_ranges(network, ranges)
        _expect_linear_formats(network)
        self._warn_of_idle_settings(network, config)
        precision, calibration = self._precision(network, config)
        with _timing_cache_file(config) as timing_cache:
            return ingot.build(
                network._model,
                device=device(),
                precision=precision,
                shapes=ranges,
                io_types=_io_types(network),
                workspace_limit=int(config.max_workspace_size),
                exclude_tactics=[glob for at, glob in _LIBRARY_TACTICS.items() if not config._tactic_sources >> at & 1],
                time_limit=0 if config.builder_optimization_level == 0 else None,
                timing_cache=timing_cache,
                calibration=calibration,
                float_layers=float_layers(network, config, precision, self.logger),
                plugins=registered_libraries(),
                logger=forward_to(self.logger),
            )

    def _precision(self, network: INetworkDefinition, config: IBuilderConfig) -> tuple[str, ingot.Calibration | None]:
        """TensorRT's flags allow precisions; this takes the lowest that can be used."""
        allowed = [name for flag, name in (_QUANTIZED_PRECISIONS | _FLOAT_PRECISIONS).items() if config.get_flag(flag)]
        if network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED):
            if allowed and allowed[0] != "tf32":
                self._warn(f"{allowed[0].upper()} is not used: the network is strongly typed")
            allowed = [name for name in allowed if name == "tf32"]
        quantized = next((name for name in allowed if name in _QUANTIZED_PRECISIONS.values()), None)
        has_ranges = any(tensor.dynamic_range for tensor in network._tensors.values())
        if quantized and not any(layer.type == LayerType.DEQUANTIZE for layer in network):
            if has_ranges and config.int8_calibrator is not None:
                self._warn("the dynamic ranges are not used: the calibrator gives all ranges")
            if calibration := _calibration(network, config):
                return quantized, calibration
            self._warn(f"{quantized.upper()} is not used: there is no calibrator, dynamic range or Q/DQ node")
        elif has_ranges or config.int8_calibrator is not None:
            cause = "the model's Q/DQ nodes give the scales" if quantized else "the build is in neither INT8 nor FP8"
            self._warn(f"the calibrator and the dynamic ranges are not used: {cause}")
        return next((name for name in allowed if name in _FLOAT_PRECISIONS.values()), "fp32"), None

    def _warn_of_idle_settings(self, network: INetworkDefinition, config: IBuilderConfig) -> None:
        for flag in filter(config.get_flag, _IDLE_FLAGS):
            self.logger.log(Severity.INFO, f"{flag} changes nothing in Ingot")
        for name, tensor in network._tensors.items():
            if tensor._dtype is not None and not (tensor.is_network_input or tensor.is_network_output):
                self._warn(f'the dtype of "{name}" changes nothing: it is no input or output; use set_output_type')
