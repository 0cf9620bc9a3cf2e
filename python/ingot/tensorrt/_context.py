"""Runs an engine on bare addresses."""

import weakref
from collections.abc import Sequence
from typing import Any

from ingot._frameworks import stream_handle as handle_of
from ingot.tensorrt._callbacks import IOutputAllocator, IProfiler, Logging, guarded, native_allocator, reraised
from ingot.tensorrt._common import Dims, dims_or_none, forwarded, hint, native, volume
from ingot.tensorrt._enums import RELEASE


def _report_deferred_error(context: Any, held: object) -> None:
    """`held` keeps the logger alive until then."""
    context.synchronize()


class IExecutionContext(Logging):
    _until_8 = """execute execute_async execute_async_v2 set_binding_shape get_binding_shape get_strides
        set_shape_input"""

    name = forwarded("getName", "setName")
    active_optimization_profile = forwarded("getOptimizationProfile", "setOptimizationProfile")
    enqueue_emits_profile = forwarded("getEnqueueEmitsProfile", "setEnqueueEmitsProfile")
    all_binding_shapes_specified = forwarded("allInputDimensionsSpecified")
    all_shape_inputs_specified = forwarded("allInputShapesSpecified")
    device_memory = property(None, lambda self, memory: self._native.setDeviceMemory(int(memory), -1))
    debug_sync = hint("debug_sync", False)
    nvtx_verbosity = hint("nvtx_verbosity")
    persistent_cache_limit = hint("persistent_cache_limit", 0)

    def __init__(self, engine: Any, made: Any) -> None:
        self._inherit(engine, made)
        self._engine = engine  # The ICudaEngine, whose module imports this one.
        self._allocators: dict[str, tuple[IOutputAllocator, object]] = {}
        self._profiler: tuple[IProfiler | None, object] = None, None
        self._input_consumed: Any = None
        # A program waits on its own stream, so this may be the only chance to report a run's deferred error.
        weakref.finalize(self, _report_deferred_error, made, self._held)

    def __exit__(self, *_: object) -> None:
        self._native.synchronize()

    @property
    def engine(self) -> Any:
        return self._engine

    @property
    def profiler(self) -> IProfiler | None:
        return self._profiler[0]

    @profiler.setter
    def profiler(self, profiler: IProfiler | None) -> None:
        made = profiler and native.newProfiler(guarded({"report_layer_time": profiler.report_layer_time}))
        self._native.setProfiler(made)
        self._profiler = profiler, made

    def report_to_profiler(self) -> bool:
        return bool(reraised(self._native.reportToProfiler()))

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        return bool(self._native.setInputShape(name, Dims(shape)))

    def get_tensor_shape(self, name: str) -> Dims | None:
        return dims_or_none(self._native.getTensorShape(name))

    def get_tensor_strides(self, name: str) -> Dims | None:
        return dims_or_none(self._native.getTensorStrides(name))

    def get_max_output_size(self, name: str) -> int:
        return int(self._native.getMaxOutputSize(name))

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are still to be set."""
        if (names := self._native.inferShapes()) is None:
            raise RuntimeError("the inputs' shapes do not fit together")
        return list(names)

    def set_tensor_address(self, name: str, memory: Any) -> bool:
        return bool(self._native.setTensorAddress(name, int(memory or 0)))

    def get_tensor_address(self, name: str) -> int:
        return int(self._native.getTensorAddress(name))

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        made = None if output_allocator is None else native_allocator(output_allocator)
        is_set = bool(self._native.setOutputAllocator(name, made))
        self._allocators.pop(name, None)
        if is_set and output_allocator is not None:
            self._allocators[name] = output_allocator, made
        return is_set

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators[name][0] if name in self._allocators else None

    def set_optimization_profile_async(self, profile_index: int, stream_handle: Any) -> bool:
        return bool(self._native.setOptimizationProfile(profile_index))

    def set_device_memory(self, memory: Any, size: int) -> None:
        self._native.setDeviceMemory(int(memory), size)

    def update_device_memory_size_for_shapes(self) -> int:
        return int(self._native.updateDeviceMemorySizeForShapes())

    def set_input_consumed_event(self, event: Any) -> bool:
        """The event is recorded after each later run."""
        if (handle := self._event_handle(event)) is None:
            return False
        self._input_consumed = event
        return bool(self._native.setInputConsumedEvent(handle))

    def get_input_consumed_event(self) -> Any:
        return self._input_consumed

    def execute_async_v3(self, stream_handle: Any) -> bool:
        return bool(reraised(self._native.enqueueV3(handle_of(stream_handle or 0))))

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        return self._launch(None, bindings, None)

    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: Any, input_consumed: Any = None) -> bool:
        return self._launch(None, bindings, handle_of(stream_handle or 0), input_consumed)

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        return self._launch(batch_size, bindings, None)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: Any = 0, input_consumed: Any = None
    ) -> bool:
        return self._launch(batch_size, bindings, handle_of(stream_handle or 0), input_consumed)

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        return self.set_input_shape(self._engine._tensor_at(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims | None:
        return self.get_tensor_shape(self._engine._tensor_at(binding))

    def get_strides(self, binding: int) -> Dims | None:
        return self.get_tensor_strides(self._engine._tensor_at(binding))

    def set_shape_input(self, binding: int, shape: Sequence[int]) -> bool:
        if len(shape) != (count := volume(self._engine.get_binding_shape(binding))):
            return self._fail(f"binding {binding} has {count} values, not {len(shape)}")
        return bool(self._native.setInputShapeBinding(binding, Dims(shape)))

    def _event_handle(self, event: Any) -> int | None:
        """The cudaEvent_t of a number, or of an event of PyTorch, CuPy or PyCUDA."""
        handle = next((getattr(event, key) for key in ("cuda_event", "ptr", "handle") if hasattr(event, key)), event)
        if event and not handle:  # PyTorch makes it at its first `record`.
            self._fail("the event for the inputs has not been created yet; record it once first")
            return None
        return int(handle or 0)

    def _launch(self, batch: int | None, bindings: Sequence[Any], stream: int | None, event: Any = None) -> bool:
        count = self._engine.num_io_tensors * (self.active_optimization_profile + 1 if RELEASE <= 8 else 1)
        if len(bindings) < count:
            return self._fail(f"the engine has {count} bindings, not {len(bindings)}")
        if (handle := 0 if event is None else self._event_handle(event)) is None:
            return False
        return bool(reraised(self._native.launch(batch, [int(address or 0) for address in bindings], stream, handle)))
