"""Runs an engine, one inference at a time."""

import functools
import math
import threading
from collections.abc import Mapping
from typing import Any

from ingot import _core
from ingot._errors import Error, ErrorCode, refusal
from ingot._frameworks import Framework, Held, framework_of, hold, home_of, stream_handle
from ingot._tensor import HOST, Memory, Shape, Tensor
from ingot._types import PACKED

_UNBOUND: Memory = (0, 1, (), HOST)
# Replaced tensors are kept until their runs are known to be over. Beyond this many, `bind` waits for that.
_MOST_RETIRED = 64


class EngineIO:
    """What the contexts of an engine need to know about it."""

    def __init__(self, engine: _core.Engine) -> None:
        self.packed = [(name, number) for name, number, _ in engine.inputs() + engine.outputs() if number in PACKED]
        self.gpu = _core.ordinal(engine.device())
        self.inputs = dict.fromkeys(name for name, _, _ in engine.inputs())
        self.output_types = {name: number for name, number, _ in engine.outputs()}
        # An output that is also an input shares its name, which binds the input.
        self.bindable_outputs = [name for name in self.output_types if name not in self.inputs]

        @functools.lru_cache(maxsize=256)
        def known_shapes(*inputs: tuple[str, Shape]) -> dict[str, Shape]:
            shapes = engine.output_shapes(dict(inputs))
            return {name: tuple(shape) for name, shape in shapes.items() if -1 not in shape}

        self.known_shapes = known_shapes
        self._engine = engine

    def is_input(self, name: str) -> bool:
        return name in self.inputs or (isinstance(name, str) and self._engine.is_optional_input(name))

    def expect_inputs(self, given: Mapping[str, object]) -> None:
        remedy = f"the engine's inputs are {_quoted(self.inputs)}"
        if not isinstance(given, Mapping):
            raise TypeError(f"expected a dictionary of tensors by name, not {type(given).__name__}; {remedy}")
        for name in given.keys() - self.inputs.keys():
            if not self.is_input(name):
                raise refusal(f'"{name}" is no input', remedy)
        for name in self.inputs.keys() - given.keys():
            raise refusal("no tensor was given for it", remedy, f'input "{name}"')


def _quoted(names: Mapping[str, object]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def _expect_fit(name: str, given: Shape, result: Shape, may_be_larger: bool) -> None:
    """A result fills the start of its tensor. Unless that is flat or only has more rows, its elements would move.

    With `may_be_larger`, any tensor with room to spare passes, as a buffer. One that is too small is left to the run.
    """
    if given == result or math.prod(result) == 0 or math.prod(given) < math.prod(result):
        return
    if may_be_larger and math.prod(given) > math.prod(result):
        return
    held, written = ([size for size in shape if size != 1] for shape in (given, result))
    if len(held) > 1 and held[1:] not in (written, written[1:]):
        cause = f"its shape is {result}, but the tensor given for it is {given}"
        raise refusal(cause, "give a tensor of that shape, or a flat one", f'output "{name}"')


class _Exclusive:
    """Guards a whole Python method; C++ guards only its own calls."""

    def __init__(self) -> None:
        self._entered = threading.Lock()

    def __enter__(self) -> None:
        if not self._entered.acquire(False):
            remedy = "give each thread a context of its own, or use Engine.run"
            raise Error(ErrorCode.busy, "another thread is inside this context", "", remedy)

    def __exit__(self, *_: object) -> None:
        self._entered.release()


class Context:
    """The memory and the state for one inference at a time, from `Engine.create_context`.

    Any thread may use it. One that enters while another is inside gets an `Error` with the code `busy`.
    """

    _native: _core.Context

    def __init__(self, native: _core.Context, signature: EngineIO) -> None:
        for name, number in signature.packed:
            cause, remedy = f"Python has no tensors of {PACKED[number]}", "cast it inside the model"
            raise Error(ErrorCode.unsupported, cause, f'tensor "{name}"', remedy)
        self._native = native
        self._signature = signature
        self._exclusive = _Exclusive()
        self._bound: dict[str, tuple[Held, Any]] = {}
        self._outputs_fit = False  # Whether the shapes that are bound now have been checked.
        self._enqueued: dict[str, tuple[Held, Any]] | None = None  # The bindings of the last run, for `output`.
        self._optional_given: set[str] = set()  # The optional inputs that the native context may still have bound.
        self._retired: dict[int, object] = {}

    def __del__(self) -> None:
        # This waits for the runs in flight, so it must precede the release of their tensors.
        vars(self).pop("_native", None)

    def __reduce__(self) -> Any:
        raise TypeError("a context cannot be copied or pickled; create another from its engine")

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, *, stream: Any = None
    ) -> dict[str, Any]:
        """As `Engine.run`. It neither uses nor changes what is bound."""
        with self._exclusive:
            if not hasattr(inputs, "keys") or inputs.keys() != self._signature.inputs.keys():
                self._signature.expect_inputs(inputs)
            framework, gpu = home_of([*inputs.values(), *outputs.values()] if outputs else inputs.values())
            if stream is None:
                handle = None if gpu == HOST else framework.current_stream(gpu)
            else:
                handle = stream_handle(stream)
                if gpu != HOST and (scope := framework.on_stream(handle, gpu)):
                    with scope:
                        return self._run(inputs, outputs or {}, framework, gpu, handle)
            return self._run(inputs, outputs or {}, framework, gpu, handle)

    def _run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], framework: Framework, gpu: int, stream: int | None
    ) -> dict[str, Any]:
        signature = self._signature
        self._enqueued = None
        bindings, shapes, owners = [], [], []
        for name, tensor in inputs.items():
            memory, owner = hold(name, tensor, stream)
            bindings.append((name, memory))
            shapes.append((name, memory[2]))
            owners.append(owner)
        given = {name: (self._hold_output(name, tensor, stream), tensor) for name, tensor in outputs.items()}
        # Memory on the wrong GPU is refused below, before anything is allocated there.
        known = signature.known_shapes(*shapes) if gpu in (HOST, signature.gpu) else {}
        results = dict.fromkeys(signature.output_types)
        for name in signature.bindable_outputs:
            if name in given:
                memory = given[name][0][0]
                if name in known:
                    _expect_fit(name, memory[2], known[name], may_be_larger=False)
            elif name in known:
                memory, results[name] = framework.empty(signature.output_types[name], known[name], gpu)
            else:
                memory = _UNBOUND
            bindings.append((name, memory))
        if len(inputs) > len(signature.inputs) or self._optional_given:
            self._unbind_optional(inputs)
        self._native.enqueue(bindings, stream, True)
        for name, result in results.items():
            if result is None:
                results[name] = self._result(name, given, framework, gpu, stream)
        return results

    def _unbind_optional(self, given: Mapping[str, object]) -> None:
        """Unbinds the optional inputs that an earlier call gave, and this one does not."""
        for name in self._optional_given - given.keys():
            self._native.bind(name, _UNBOUND)
        self._optional_given = {
            name for name in given.keys() - self._signature.inputs if self._signature.is_input(name)
        }

    def _hold_output(self, name: str, tensor: object, stream: int | None) -> Held:
        if name not in self._signature.bindable_outputs:
            remedy = f"the engine's outputs are {_quoted(self._signature.output_types)}"
            raise refusal(f'"{name}" is no output that can take a tensor', remedy)
        return hold(name, tensor, stream, may_copy=False, is_written=True)

    def _result(
        self, name: str, given: Mapping[str, tuple[Held, Any]], framework: Framework, gpu: int, stream: int | None
    ) -> Any:
        written = self._native.output(name)
        shape = written[2]
        if name in given and name not in self._signature.inputs:
            held, tensor = given[name]
            _expect_fit(name, held[0][2], shape, may_be_larger=True)
            return tensor if held[0][2] == shape else framework_of(tensor).start_of(tensor, held, shape)
        return framework.copy_of(written, gpu, stream or 0)

    def bind(self, name: str, tensor: Any, *, stream: Any = None) -> None:
        """Sets an input or an output for the runs that follow, in place, and keeps it alive. None unbinds it.

        An output may be larger than its result. `stream` is the one that a DLPack producer shall have it ready on.
        """
        handle = None if stream is None else stream_handle(stream)
        with self._exclusive:
            bound = dict(self._bound)
            replaced = bound.pop(name, None)
            if tensor is not None:
                held = hold(name, tensor, handle, may_copy=False, is_written=not self._signature.is_input(name))
                self._native.bind(name, held[0])
                if name not in self._signature.inputs and self._signature.is_input(name):
                    self._optional_given.add(name)
                bound[name] = held, tensor
            elif name not in self._signature.inputs:
                self._native.bind(name, _UNBOUND)
            self._bound, self._outputs_fit = bound, False
            if replaced and self._signature.gpu != HOST:
                (memory, owner), _ = replaced
                self._retire(memory[0], owner)

    def _retire(self, address: int, owner: object) -> None:
        if isinstance(owner, Tensor) and owner._owner is None:
            return
        self._retired.setdefault(address, owner)
        if len(self._retired) > _MOST_RETIRED:
            self._wait()

    def enqueue(self, stream: Any = None) -> None:
        """Starts a run on what is bound, after this context's earlier ones. On a CPU it is over on return."""
        self._start(stream, waits=False)

    def _start(self, stream: Any, waits: bool) -> None:
        with self._exclusive:
            bound = self._bound
            self._enqueued = None
            for name in self._signature.inputs:
                if name not in bound:
                    raise refusal("nothing is bound to it", "bind every input before a run", f'input "{name}"')
            self._unbind_optional(bound)
            if not self._outputs_fit:
                self._expect_bound_outputs_fit()
            bindings = [(name, held[0]) for name, (held, _) in bound.items()]
            bindings += [(name, _UNBOUND) for name in self._signature.bindable_outputs if name not in bound]
            if stream is None:
                framework, gpu = home_of([tensor for _, tensor in bound.values()])
                handle = None if gpu == HOST else framework.current_stream(gpu)
            else:
                handle = stream_handle(stream)
            self._native.enqueue(bindings, handle, waits)
            self._enqueued = bound

    def _expect_bound_outputs_fit(self) -> None:
        shapes = {name: memory[2] for name, ((memory, _), _) in self._bound.items()}
        given = (*self._signature.inputs, *sorted(self._optional_given))
        known = self._signature.known_shapes(*((name, shapes[name]) for name in given))
        for name in self._signature.bindable_outputs:
            if name in shapes and name in known:
                _expect_fit(name, shapes[name], known[name], may_be_larger=True)
        self._outputs_fit = True

    def wait(self) -> None:
        """Waits for all runs, and raises the error that one of them met, such as an index out of range."""
        with self._exclusive:
            self._wait()

    def _wait(self) -> None:
        self._native.wait()
        self._retired.clear()

    def output(self, name: str) -> Any:
        """Waits, and gives an output of the last `enqueue` with its true shape: in its bound tensor, or as a copy."""
        with self._exclusive:
            if self._enqueued is None:
                raise refusal("no run has produced it", "call enqueue first", f'output "{name}"')
            self._wait()
            framework, gpu = home_of([tensor for _, tensor in self._enqueued.values()])
            stream = None if gpu == HOST else framework.current_stream(gpu)
            return self._result(name, self._enqueued, framework, gpu, stream)

    @property
    def memory_bytes(self) -> int:
        """The memory that this context holds on the engine's device. Weights belong to the engine."""
        return self._native.memory_bytes()
