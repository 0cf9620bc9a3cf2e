"""Loads, describes and refits engines."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from ingot._options import Bytes, Path
from ingot.tensorrt._callbacks import ILogger, IStreamReader, Logging, reraised
from ingot.tensorrt._common import (
    Dims,
    IHostMemory,
    Weights,
    as_weights,
    buffer_of,
    dims_or_none,
    forwarded,
    hint,
    host_memory,
    native,
)
from ingot.tensorrt._context import IExecutionContext
from ingot.tensorrt._enums import (
    RELEASE,
    DataType,
    EngineCapability,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    WeightsRole,
)
from ingot.tensorrt._plugins import IPluginRegistry, get_plugin_registry


def _by_binding(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, index: method(self, self._tensor_at(index))


class EngineInspector(Logging):
    execution_context = hint("execution_context")  # Layers are described at the shapes that they were tuned for.

    def __init__(self, engine: "ICudaEngine") -> None:
        self._inherit(engine, engine._native.createEngineInspector())

    def get_engine_information(self, format: int) -> str | None:
        return self._native.getEngineInformation(format)  # type: ignore[no-any-return]

    def get_layer_information(self, layer_index: int, format: int) -> str | None:
        return self._native.getLayerInformation(layer_index, format)  # type: ignore[no-any-return]


class ICudaEngine(Logging):
    """Inputs come first, then outputs. Bindings repeat them for each profile."""

    _until_8 = """num_bindings max_batch_size get_binding_index get_binding_name binding_is_input get_binding_shape
        get_binding_dtype get_binding_format get_location is_shape_binding is_execution_binding get_profile_shape
        get_binding_vectorized_dim get_binding_components_per_element"""

    name = forwarded("getName")
    num_io_tensors = forwarded("getNbIOTensors")
    num_layers = forwarded("getNbLayers")
    num_optimization_profiles = forwarded("getNbOptimizationProfiles")
    has_implicit_batch_dimension = forwarded("hasImplicitBatchDimension")
    max_batch_size = forwarded("getMaxBatchSize")
    refittable = True
    num_aux_streams = 0
    profiling_verbosity = ProfilingVerbosity.DETAILED
    engine_capability = EngineCapability.STANDARD

    def __init__(self, maker: Logging, made: Any) -> None:
        self._inherit(maker, made)

    def create_execution_context(self, strategy: int = 0) -> IExecutionContext | None:
        made = self._native.createExecutionContext(strategy)
        return None if made is None else IExecutionContext(self, made)

    def create_execution_context_without_device_memory(self) -> IExecutionContext | None:
        return self.create_execution_context(2)

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self)

    def serialize(self) -> IHostMemory | None:
        return host_memory(self._native.serialize())

    def get_device_memory_size_for_profile(self, profile_index: int) -> int:
        return int(self._native.getDeviceMemorySizeForProfile(profile_index))

    @property
    def device_memory_size(self) -> int:
        return max(map(self.get_device_memory_size_for_profile, range(self.num_optimization_profiles)))

    device_memory_size_v2, get_device_memory_size_for_profile_v2 = (
        device_memory_size,
        get_device_memory_size_for_profile,
    )

    def get_tensor_name(self, index: int) -> str | None:
        return self._native.getIOTensorName(index)  # type: ignore[no-any-return]

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        return TensorIOMode(self._native.getTensorIOMode(name))

    def get_tensor_dtype(self, name: str) -> DataType:
        return DataType(self._native.getTensorDataType(name))

    def get_tensor_shape(self, name: str) -> Dims | None:
        return dims_or_none(self._native.getTensorShape(name))

    def get_tensor_format(self, name: str, profile_index: int = 0) -> Any:
        return TensorFormat(self._native.getTensorFormat(name, profile_index))

    def get_tensor_format_desc(self, name: str, profile_index: int = 0) -> str:
        return str(self._native.getTensorFormatDesc(name, profile_index))

    def get_tensor_vectorized_dim(self, name: str, profile_index: int = 0) -> int:
        return -1

    def get_tensor_components_per_element(self, name: str, profile_index: int = 0) -> int:
        return 1

    def get_tensor_bytes_per_component(self, name: str, profile_index: int = 0) -> int:
        return self.get_tensor_dtype(name).itemsize

    def is_shape_inference_io(self, name: str) -> bool:
        return bool(self._native.isShapeInferenceIO(name))

    def get_tensor_location(self, name: str) -> TensorLocation:
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims] | None:
        """For an input that takes any size, an error is logged, and all three have -1 there."""
        if self._native.getProfileShape(name, profile_index, 0) is None:
            is_known = name in self and 0 <= profile_index < self.num_optimization_profiles
            return [Dims(self._native.getTensorShape(name)) for _ in range(3)] if is_known else None
        return [Dims(self._native.getProfileShape(name, profile_index, at)) for at in range(3)]

    def get_tensor_profile_values(self, profile_index: int, name: str) -> list[list[int]]:
        return [self._native.getProfileTensorValues(name, profile_index, at) for at in range(3)]

    @property
    def num_bindings(self) -> int:
        return int(self.num_io_tensors * self.num_optimization_profiles)

    def _tensor_at(self, binding: int | str) -> str:
        index = self._native.getBindingIndex(binding) if isinstance(binding, str) else binding
        return str(self.get_tensor_name(index % self.num_io_tensors)) if self._native.getBindingName(index) else ""

    def get_binding_index(self, name: str) -> int:
        return int(self._native.getBindingIndex(name))

    def get_binding_name(self, index: int) -> str | None:
        return self._native.getBindingName(index)  # type: ignore[no-any-return]

    def binding_is_input(self, index: int | str) -> bool:
        return bool(self._native.bindingIsInput(self.get_binding_index(index) if isinstance(index, str) else index))

    get_binding_shape, get_binding_dtype = _by_binding(get_tensor_shape), _by_binding(get_tensor_dtype)
    get_binding_format, get_location = _by_binding(get_tensor_format), _by_binding(get_tensor_location)
    get_binding_vectorized_dim = _by_binding(get_tensor_vectorized_dim)
    get_binding_components_per_element = _by_binding(get_tensor_components_per_element)
    is_shape_binding = _by_binding(is_shape_inference_io)
    is_execution_binding = _by_binding(lambda self, name: not self.is_shape_inference_io(name))

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims] | None:
        return self.get_tensor_profile_shape(self._tensor_at(binding), profile_index)

    def __len__(self) -> int:
        return int(self.num_bindings if RELEASE <= 8 else self.num_io_tensors)

    def __iter__(self) -> Iterator[str]:
        return map(self._native.getBindingName, range(len(self)))

    def __getitem__(self, key: int | str) -> Any:
        return self._native.getBindingIndex(key) if isinstance(key, str) else list(self)[key]


class Runtime(Logging):
    num_DLA_cores = 0
    DLA_core = hint("DLA_core", -1)
    engine_host_code_allowed = hint("engine_host_code_allowed", False)
    max_threads = hint("max_threads", 1)
    temporary_directory = hint("temporary_directory")
    tempfile_control_flags = hint("tempfile_control_flags")

    def __init__(self, logger: ILogger) -> None:
        self._native = native.createRuntime(self._log_to(logger), RELEASE)

    def deserialize_cuda_engine(self, serialized_engine: Bytes | IStreamReader) -> ICudaEngine | None:
        """Loads Ingot's engines only."""
        if isinstance(reader := serialized_engine, IStreamReader):
            reader = b"".join(iter(lambda read=reader.read: read(1 << 24), b""))  # type: ignore[misc]
        data = buffer_of(reader)
        made = reraised(self._native.deserializeCudaEngine(data.ctypes.data, data.size))
        return None if made is None else ICudaEngine(self, made)

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()


class Refitter(Logging):
    """Gives an engine other weights, and keeps its tactics. The weights that are not given stay, so none is missing."""

    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        self._native = native.createRefitter(engine._native, self._log_to(logger))

    def set_weights(self, layer_name: str, role: int, weights: Any) -> bool:
        held = as_weights(weights)
        return bool(self._native.setWeights(layer_name, role, held._plain))

    def set_named_weights(self, name: str, weights: Any, location: TensorLocation = TensorLocation.HOST) -> bool:
        held = as_weights(weights)
        return bool(self._native.setNamedWeights(name, held._plain, location))

    def unset_named_weights(self, weights_name: str) -> bool:
        return bool(self._native.unsetNamedWeights(weights_name))

    def get_weights_prototype(self, weights_name: str) -> Weights:
        dtype, address, count = self._native.getWeightsPrototype(weights_name)
        return Weights(DataType(dtype), address, count)

    def get_all(self) -> tuple[list[str], list[Any]]:
        layers, roles = self._native.getAll()
        return layers, [WeightsRole(role) for role in roles]

    def get_all_weights(self) -> list[str]:
        return list(self._native.getAllWeights())

    def get_missing(self) -> tuple[list[str], list[Any]]:
        return [], []

    def get_missing_weights(self) -> list[str]:
        return []

    def refit_cuda_engine(self) -> bool:
        return bool(self._native.refitCudaEngine())

    def refit_cuda_engine_async(self, stream_handle: Any) -> bool:
        return self.refit_cuda_engine()


class OnnxParserRefitter(Logging):
    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        self._refitter = refitter
        self._native = native.createParserRefitter(refitter._native, self._log_to(logger))

    def refit_from_bytes(self, model: Bytes, path: Path | None = None) -> bool:
        data = buffer_of(model)
        return bool(self._native.refitFromBytes(data.ctypes.data, data.size, os.fsdecode(path or "")))

    def refit_from_file(self, model: Path) -> bool:
        return bool(self._native.refitFromFile(os.fsdecode(model)))
