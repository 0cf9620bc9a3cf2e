"""Loads engines, and describes their tensors by name and by index."""

from collections.abc import Iterator

import ingot
from ingot._errors import refusal
from ingot._options import Bytes
from ingot.tensorrt._bindings import EngineBindings
from ingot.tensorrt._common import Dims, IHostMemory, ILogger, Scoped, data_type, device, dims_of, forward_to, logged
from ingot.tensorrt._context import IExecutionContext
from ingot.tensorrt._enums import DataType, TensorFormat, TensorIOMode, TensorLocation
from ingot.tensorrt._plugins import IPluginRegistry, get_plugin_registry, registered_libraries
from ingot.tensorrt._settings import Strict


class ICudaEngine(EngineBindings, Scoped, Strict):
    """Inputs come first, then outputs. Every profile index stands for the one range that covers them all."""

    _honoured = ("name",)

    name = "Unnamed Network 0"
    num_optimization_profiles = 1
    max_batch_size = 1
    has_implicit_batch_dimension = False
    refittable = False

    def __init__(self, engine: ingot.Engine, logger: ILogger) -> None:
        super().__init__(engine, logger)
        self.num_io_tensors = self.num_bindings = len(self._names)
        self._seal(logger)

    @logged(None)
    def create_execution_context(self) -> IExecutionContext:
        return IExecutionContext(self)

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.to_bytes())

    @logged(None)
    def get_tensor_name(self, index: int) -> str:
        return self._name(index)

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name in self._inputs:
            return TensorIOMode.INPUT
        return TensorIOMode.OUTPUT if name in self._outputs else TensorIOMode.NONE

    @logged(None)
    def get_tensor_dtype(self, name: str) -> DataType:
        return data_type(self._tensor(self._name(name)))

    @logged(None)
    def get_tensor_shape(self, name: str) -> Dims:
        return dims_of(self._tensor(self._name(name)))

    @logged(None)
    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        ranges = self._engine.shape_ranges
        if self._name(name) not in ranges:
            raise refusal(f'"{name}" is no input with a range of shapes', "give it one in an optimization profile")
        return [Dims(shape) for shape in ranges[self._name(name)]]

    def get_tensor_format(self, name: str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_location(self, name: str) -> TensorLocation:
        return TensorLocation.DEVICE

    def is_shape_inference_io(self, name: str) -> bool:
        return False

    get_binding_name = get_tensor_name
    get_binding_dtype = get_tensor_dtype
    get_binding_shape = get_tensor_shape

    def get_binding_index(self, name: str) -> int:
        return self._names.index(name) if name in self._names else -1

    @logged(False)
    def binding_is_input(self, index: int | str) -> bool:
        name = self._name(index)  # An output may have the name of an input.
        return name in self._inputs if isinstance(index, str) else index < len(self._inputs)

    @logged(None)
    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims] | None:
        return self.get_tensor_profile_shape(self._name(binding), profile_index)

    def __getitem__(self, key: int | str) -> str | int:
        return self.get_binding_index(key) if isinstance(key, str) else self._names[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class IStreamReader:
    def __init__(self) -> None:
        pass

    def read(self, size: int) -> bytes:
        raise NotImplementedError


class Runtime(Scoped, Strict):
    _honoured = ("engine_host_code_allowed",)  # No engine holds any.
    _ignored = "DLA_core", "max_threads", "temporary_directory", "tempfile_control_flags"

    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        self._seal(logger)

    @logged(None)
    def deserialize_cuda_engine(self, serialized_engine: Bytes | IStreamReader) -> ICudaEngine:
        """Loads Ingot's engines only."""
        if isinstance(reader := serialized_engine, IStreamReader):
            reader = b"".join(iter(lambda read=reader.read: read(1 << 24), b""))  # type: ignore[misc]
        engine = ingot.Engine.from_bytes(
            reader, device=device(), plugins=registered_libraries(), logger=forward_to(self.logger)
        )
        return ICudaEngine(engine, self.logger)

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()
