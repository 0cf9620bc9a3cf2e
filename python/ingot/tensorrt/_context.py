"""Runs an engine on bare addresses."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import ingot
from ingot import _core
from ingot._device_memory import record_event
from ingot._errors import refusal
from ingot._frameworks import stream_handle
from ingot._tensor import Shape, as_shape, byte_count
from ingot._types import item_size, type_number
from ingot.tensorrt._bindings import EngineBindings
from ingot.tensorrt._common import Dims, ILogger, Scoped, dims_of, logged
from ingot.tensorrt._enums import Severity
from ingot.tensorrt._settings import Strict

_ALIGNMENT = 256


class IOutputAllocator:
    def __init__(self) -> None:
        pass

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        return None


def _report_deferred_error(context: ingot.Context, logger: ILogger) -> None:
    try:
        context.wait()
    except ingot.Error as error:
        if error.code is not ingot.ErrorCode.shutting_down:
            logger.log(Severity.ERROR, str(error))


def _event_handle(event: Any) -> int:
    """The cudaEvent_t of a number, or of an event of PyTorch, CuPy or PyCUDA."""
    handle = next((getattr(event, name) for name in ("cuda_event", "ptr", "handle") if hasattr(event, name)), event)
    if event and not handle:  # PyTorch makes it at its first `record`.
        raise refusal("the event for the inputs has not been created yet", "record it once first")
    return int(handle or 0)


class IExecutionContext(Scoped, Strict):
    _honoured = "name", "active_optimization_profile"
    _ignored = "debug_sync", "enqueue_emits_profile", "nvtx_verbosity", "persistent_cache_limit"

    def __init__(self, engine: EngineBindings) -> None:
        self.engine: Any = engine  # The ICudaEngine, whose module imports this one.
        self._bindings = engine
        self.logger = engine.logger
        self.active_optimization_profile = 0
        self._context = engine._engine.create_context()
        self._device = engine._engine.device
        self._input_shapes: dict[str, Shape] = {
            name: tuple(shape) for name, tensor in engine._inputs.items() if -1 not in (shape := dims_of(tensor))
        }
        self._stated = set(self._input_shapes)  # The inputs that no batch size changes.
        self._has_warned_of_batch = False
        self._output_shapes = engine._engine.output_shapes(self._input_shapes)
        self._result_shapes: dict[str, Shape] = {}  # Those that only a run could tell.
        # Kept apart, since an output may have the name of an input.
        self._input_addresses: dict[str, int] = {}
        self._output_addresses: dict[str, int] = {}
        self._allocators: dict[str, IOutputAllocator] = {}
        self._bound: dict[str, tuple[int, Shape] | None] = {}
        self._input_consumed: Any = None
        self._seal(self.logger)
        # A program waits on its own stream, so this may be the only chance to report a run's deferred error.
        weakref.finalize(self, _report_deferred_error, self._context, self.logger)

    def __exit__(self, *_: object) -> None:
        _report_deferred_error(self._context, self.logger)

    @logged(False)
    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        name = self._bindings._name(name)
        self._change_shape(name, as_shape(shape))
        self._stated.add(name)
        return True

    def _change_shape(self, name: str, shape: Shape) -> None:
        if self._input_shapes.get(name) != shape:
            self._bindings._engine.output_shapes({name: shape})
            self._input_shapes[name] = shape
            self._result_shapes.clear()
            self._output_shapes = {}  # Inputs that share a size may disagree until all are set.

    def _set_batch(self, batch: int) -> None:
        """Sizes each dynamic first axis whose input was given no shape."""
        if batch < 1:
            raise refusal(f"the batch is {batch}", "give 1 or more")
        for name, tensor in self._bindings._inputs.items():
            if name not in self._stated and -1 not in (rest := dims_of(tensor)[1:]):
                self._change_shape(name, (batch, *rest))
        is_followed = batch == 1 or any(shape and shape[0] >= batch for shape in self._input_shapes.values())
        if not (is_followed or self._has_warned_of_batch):
            self._has_warned_of_batch = True
            self.logger.log(
                Severity.WARNING, f"the batch of {batch} is ignored, since the inputs' shapes state a smaller one"
            )

    def _shapes_of_outputs(self) -> dict[str, Shape]:
        if not self._output_shapes:
            self._output_shapes = self._bindings._engine.output_shapes(self._input_shapes)
        return self._output_shapes

    @logged(None)
    def get_tensor_shape(self, name: str) -> Dims:
        tensor = self._bindings._tensor(self._bindings._name(name))
        if tensor.name in self._bindings._inputs:
            return Dims(self._input_shapes.get(tensor.name, dims_of(tensor)))
        return Dims(self._result_shapes.get(tensor.name, self._shapes_of_outputs()[tensor.name]))

    set_binding_shape = set_input_shape
    get_binding_shape = get_tensor_shape

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are still to be set."""
        return [name for name in self._bindings._inputs if name not in self._input_shapes]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    @logged(False)
    def set_tensor_address(self, name: str, memory: Any) -> bool:
        name = self._bindings._tensor(name).name
        addresses = self._input_addresses if name in self._bindings._inputs else self._output_addresses
        self._output_addresses.pop(name, None)
        addresses[name] = int(memory or 0)
        return True

    def get_tensor_address(self, name: str) -> int:
        return self._input_addresses.get(name, self._output_addresses.get(name, 0))

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        self._allocators.pop(name, None)
        if output_allocator is not None and name in self._bindings._outputs:
            self._allocators[name] = output_allocator
        return name in self._bindings._outputs

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(name)

    def set_optimization_profile_async(self, profile_index: int, stream_handle: Any) -> bool:
        if profile_index >= 0:
            self.active_optimization_profile = profile_index
        return profile_index >= 0

    @logged(False)
    def set_input_consumed_event(self, event: Any) -> bool:
        """The event is recorded after each later run."""
        _event_handle(event)
        self._input_consumed = event
        return True

    def get_input_consumed_event(self) -> Any:
        return self._input_consumed

    @logged(False)
    def execute_async_v3(self, stream_handle: Any) -> bool:
        self._start(stream_handle, waits=False)
        return True

    @logged(False)
    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: Any, input_consumed: Any = None) -> bool:
        self._set_addresses(bindings)
        self._start(stream_handle, waits=False, event=_event_handle(input_consumed))
        return True

    @logged(False)
    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        self._set_addresses(bindings)
        self._start(0, waits=True)
        return True

    @logged(False)
    def execute_async(self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: Any = 0) -> bool:
        self._set_batch(batch_size)
        return self.execute_async_v2(bindings, stream_handle)

    @logged(False)
    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        self._set_batch(batch_size)
        return self.execute_v2(bindings)

    def _set_addresses(self, bindings: Sequence[Any]) -> None:
        if len(bindings) < len(self._bindings._names):
            raise refusal(f"the engine has {len(self._bindings._names)} bindings, not {len(bindings)}")
        addresses, inputs = [int(address or 0) for address in bindings], self._bindings._inputs
        self._input_addresses = dict(zip(inputs, addresses, strict=False))
        self._output_addresses = dict(zip(self._bindings._outputs, addresses[len(inputs) :], strict=False))

    def _start(self, given: Any, waits: bool, event: int = 0) -> None:
        if self._context._native.has_deferred_error():  # A program that never calls `wait` must still see the error.
            self._context.wait()
        stream = stream_handle(given or 0)
        for name in self._bindings._inputs:
            if name not in self._input_shapes:
                raise refusal("its shape is not set", "call set_input_shape", f'input "{name}"')
            self._bind(name, self._input_addresses.get(name, 0), self._input_shapes[name])
        shapes = self._shapes_of_outputs()
        late = [name for name, shape in shapes.items() if -1 in shape or name in self._bindings._inputs]
        for name, shape in shapes.items():
            if name not in late:
                self._bind(name, self._output_address(name, shape, stream), shape)
            elif name not in self._bindings._inputs and self._bound.pop(name, None):
                self._context.bind(name, None)
        # A run that blocks anyway reports its errors at once, and recovers from an overflow in fp16.
        self._context._start(stream, waits or bool(late) or self._device == "cpu")
        self._deliver(late, stream)
        if self._device != "cpu":
            for each in filter(None, (event, _event_handle(self._input_consumed))):
                record_event(each, stream, _core.ordinal(self._device))

    def _deliver(self, names: list[str], stream: int) -> None:
        """Outputs whose size depends on data."""
        for name in names:
            written = self._context._native.output(name)
            shape = self._result_shapes[name] = written[2]
            address = self._output_address(name, shape, stream)
            if byte_count(written) > 0:
                _core.copy(written, self._tensor_at(name, address, shape)._memory, stream)

    def _output_address(self, name: str, shape: Shape, stream: int) -> int:
        address = self._output_addresses.get(name, self._input_addresses.get(name, 0))
        if allocator := self._allocators.get(name):
            size = max(1, math.prod(shape) * item_size(type_number(self._bindings._outputs[name].dtype)))
            address = int(allocator.reallocate_output_async(name, address, size, _ALIGNMENT, stream) or 0)
            allocator.notify_shape(name, Dims(shape))
        return address

    def _tensor_at(self, name: str, address: int, shape: Shape) -> ingot.Tensor:
        if address == 0 and 0 not in shape:
            raise refusal("its address is not set", "call set_tensor_address", f'tensor "{name}"')
        return ingot.Tensor(address, self._bindings._tensor(name).dtype, shape, self._device)

    def _bind(self, name: str, address: int, shape: Shape) -> None:
        if self._bound.get(name) != (address, shape):
            self._context.bind(name, self._tensor_at(name, address, shape))
            self._bound[name] = address, shape
