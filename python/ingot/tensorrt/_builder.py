"""Turns a network and a configuration into the options of `ingot.build`."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import ingot
from ingot._errors import refusal
from ingot.tensorrt._calibrators import calibration_from
from ingot.tensorrt._common import TYPE_NAMES, TYPES, IHostMemory, ILogger, Scoped, device, dims_of, forward_to, logged
from ingot.tensorrt._config import IBuilderConfig, IOptimizationProfile
from ingot.tensorrt._enums import (
    BuilderFlag,
    DataType,
    DeviceType,
    LayerType,
    NetworkDefinitionCreationFlag,
    Severity,
    TacticSource,
)
from ingot.tensorrt._network import INetworkDefinition
from ingot.tensorrt._plugins import registered_libraries
from ingot.tensorrt._runtime import ICudaEngine

_QUANTIZED_PRECISIONS = {BuilderFlag.INT8: "int8", BuilderFlag.FP8: "fp8"}
_FLOAT_PRECISIONS = {BuilderFlag.FP16: "fp16", BuilderFlag.BF16: "bf16", BuilderFlag.TF32: "tf32"}
_LIBRARY_TACTICS = {TacticSource.CUBLAS_LT: "cublaslt/*", TacticSource.CUDNN: "cudnn/*"}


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
            types[tensor.name] = "float32" if tensor.dtype == "float64" else "int64"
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


class Builder(Scoped):
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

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
                float_layers=self._float_layers(network, config, precision),
                plugins=registered_libraries(),
                logger=forward_to(self.logger),
            )

    def _precision(self, network: INetworkDefinition, config: IBuilderConfig) -> tuple[str, ingot.Calibration | None]:
        """TensorRT's flags allow precisions; this takes the lowest that can be used."""
        if network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED):
            return "tf32" if config.get_flag(BuilderFlag.TF32) else "fp32", None
        has_scales = any(layer.type == LayerType.DEQUANTIZE for layer in network)
        quantized = next((name for flag, name in _QUANTIZED_PRECISIONS.items() if config.get_flag(flag)), None)
        if quantized and not has_scales:
            if calibration := _calibration(network, config):
                return quantized, calibration
            cause = "there is no calibrator, dynamic range or Q/DQ node"
            self.logger.log(Severity.WARNING, f"{quantized.upper()} is not used: {cause}")
        return next((name for flag, name in _FLOAT_PRECISIONS.items() if config.get_flag(flag)), "fp32"), None

    def _float_layers(self, network: INetworkDefinition, config: IBuilderConfig, precision: str) -> list[str]:
        must_obey = config.get_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        if not (must_obey or config.get_flag(BuilderFlag.PREFER_PRECISION_CONSTRAINTS)):
            return []
        pinned = [layer for layer in network if layer._precision in (DataType.FLOAT, DataType.HALF, DataType.BF16)]
        widest = next((layer for layer in pinned if layer.precision == DataType.FLOAT), None)
        is_quantized = precision in _QUANTIZED_PRECISIONS.values()
        if widest and (is_quantized or precision in ("fp16", "bf16")):
            cause = f'a single layer such as "{widest.name}" cannot be held in FP32'
            if must_obey and not is_quantized:
                raise ingot.Error(ingot.ErrorCode.unsupported, cause, "", "prefer the constraints, or build in FP32")
            self.logger.log(Severity.WARNING, cause + "; on a GPU it is computed with 16-bit operands")
        return [layer.name for layer in pinned] if is_quantized else []
