"""Builds, loads and runs engines."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ingot import _core
from ingot._context import Context, EngineIO
from ingot._errors import choose, refusal
from ingot._network import Network, TensorInfo, tensor_infos
from ingot._options import (
    PRECISIONS,
    WEIGHTS,
    Bytes,
    Calibration,
    Logger,
    Path,
    Progress,
    ShapeRange,
    calibration_options,
    callback_options,
    shape_range,
)
from ingot._plugin import Plugin, native_plugins
from ingot._tensor import Shape, as_shape
from ingot._types import type_number

_MOST_IDLE_CONTEXTS = 16


@runtime_checkable
class TorchModule(Protocol):
    """A `torch.nn.Module`, told without importing PyTorch."""

    def named_parameters(self) -> Any: ...


def _shared_options(
    device: Any, plugins: Iterable[Plugin | Path], logger: Logger | None, progress: Progress | None
) -> dict[str, object]:
    named = None if device is None else str(device)
    return {"device": named, "plugins": native_plugins(plugins)} | callback_options(logger, progress)


class Engine:
    """A compiled network on a device, from `build` or `load`. Nothing changes it, and any thread may use it."""

    def __init__(self, native: _core.Engine) -> None:
        if not isinstance(native, _core.Engine):
            raise TypeError("an engine comes from ingot.build, Engine.load or Engine.from_bytes")
        self._native = native
        self._signature = EngineIO(native)
        self._idle: list[Context] = []

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        device: Any = None,
        allow_rebuild: bool = True,
        plugins: Iterable[Plugin | Path] = (),
        logger: Logger | None = None,
        progress: Progress | None = None,
    ) -> "Engine":
        """By default on the kind of device that it was built for. A plan that does not fit there is rebuilt."""
        options = _shared_options(device, plugins, logger, progress) | {"allow_rebuild": allow_rebuild}
        return cls(_core.Engine.load(os.fsencode(path), options))

    @classmethod
    def from_bytes(
        cls,
        data: Bytes,
        *,
        device: Any = None,
        allow_rebuild: bool = True,
        plugins: Iterable[Plugin | Path] = (),
        logger: Logger | None = None,
        progress: Progress | None = None,
    ) -> "Engine":
        options = _shared_options(device, plugins, logger, progress) | {"allow_rebuild": allow_rebuild}
        with memoryview(data) as view:
            return cls(_core.Engine.from_bytes(_core.address_of(view), view.nbytes, options))

    def save(self, path: Path) -> None:
        """The file appears whole or not at all."""
        self._native.save(os.fsencode(path))

    def to_bytes(self) -> bytes:
        return self._native.to_bytes()

    def refit(self, model: Network | Path) -> "Engine":
        """An engine with the weights of a model that has this one's graph. It keeps the tactics."""
        network = model if isinstance(model, Network) else Network.from_onnx(model)
        return Engine(self._native.refit(network._native))

    @property
    def device(self) -> str:
        return self._native.device()

    @property
    def rebuild_reason(self) -> str:
        """Why loading had to compile the engine again; empty if it did not."""
        return self._native.rebuild_reason()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tensor_infos(self._native.inputs())

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tensor_infos(self._native.outputs())

    @property
    def shape_ranges(self) -> dict[str, ShapeRange]:
        """For each input whose shape is fixed or bounded."""
        return {name: ShapeRange(*shapes) for name, shapes in self._native.shape_ranges().items()}

    def output_shapes(self, input_shapes: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
        """A size is -1 where the data, or an input that is not given, decides it."""
        shapes = self._native.output_shapes({name: as_shape(shape) for name, shape in input_shapes.items()})
        return {name: tuple(shapes[name]) for name in self._signature.output_types}

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, *, stream: Any = None
    ) -> dict[str, Any]:
        """One inference, finished on return. Tensors of NumPy, PyTorch or DLPack are used in place.

        Results are written to `outputs` where it names them, and otherwise to new tensors like the inputs.
        `stream` is by default the current one of the inputs' framework.
        """
        try:
            context = self._idle.pop()
        except IndexError:
            context = self.create_context()
        results = context.run(inputs, outputs, stream=stream)
        if len(self._idle) < _MOST_IDLE_CONTEXTS:
            self._idle.append(context)
        return results

    def create_context(self, threads: int = 0) -> Context:
        """`threads` is how many one run uses on a CPU; 0 means all cores."""
        return Context(self._native.create_context(threads), self._signature)

    def __reduce__(self) -> Any:
        raise TypeError("an engine cannot be copied or pickled; use to_bytes and from_bytes")

    def __repr__(self) -> str:
        names = ", ".join(self._signature.inputs), ", ".join(self._signature.output_types)
        return "<ingot.Engine ({}) -> ({}) on {}>".format(*names, self.device)


def build(
    model: Network | Path | Bytes | TorchModule,
    example_inputs: Any = None,
    *,
    device: Any = None,
    precision: str = "fp32",
    weights: str = "as_given",
    shapes: Mapping[str, Sequence[Any]] | None = None,
    io_types: Mapping[str, Any] | None = None,
    workspace_limit: int = 1 << 30,
    exclude_tactics: Sequence[str] = (),
    time_limit: float | None = None,
    timing_cache: Path | None = None,
    streams: int = 1,
    calibration: Calibration | Path | Iterable[Any] | None = None,
    max_error: float | None = None,
    float_layers: Sequence[str] = (),
    plugins: Iterable[Plugin | Path] = (),
    logger: Logger | None = None,
    progress: Progress | None = None,
) -> Engine:
    """Compiles and tunes a network, an ONNX file, the bytes of one, or a PyTorch module. Ctrl-C cancels it.

    Args:
        example_inputs: For a module: a tensor, a tuple of arguments, or keyword arguments. An axis is dynamic where
            `shapes` gives it a range. Examples on a GPU make that the default device.
        device: "cpu", "cuda" or "cuda:N". By default INGOT_DEVICE, else the first usable GPU, else the CPU.
        precision: "fp32", "tf32", "fp16", "bf16", "int8" or "fp8". Inputs and outputs keep the model's types.
        weights: "int8" or "int4" quantises the weights of matmuls, and leaves activations as they are.
        shapes: By input name, a shape or (min, opt, max). A dynamic input that is not listed takes any size.
        io_types: Types for inputs and outputs that shall differ from the model's.
        workspace_limit: The most scratch memory, in bytes, that one step may use.
        exclude_tactics: Glob patterns over tactic names, such as "cudnn/*".
        time_limit: Seconds of tuning. 0 takes untimed defaults.
        timing_cache: By default a file in the user's cache folder. "" means none.
        streams: How many contexts will run at once on a GPU.
        calibration: For int8, fp8 and fp16: samples, a folder of them, a cache file, or a `Calibration`.
        max_error: The largest relative L2 error of any output. Layers stay in higher precision until it holds.
        float_layers: Names of ONNX nodes, or glob patterns over them, to keep in FP32. In int8 and fp8, a Conv, Gemm
            or MatMul is only left unquantised.
        plugins: `Plugin`s, and paths of plugin libraries.
        logger: Takes "verbose", "info" or "warning", and a message. By default, warnings go to
            `logging.getLogger("ingot")`, which prints them unless logging is configured otherwise.
        progress: Takes the phase, the work done and its total, and returns False to cancel.
    """
    options = dict(locals())  # The binding reads each option by keyword. Those below need converting first.
    ranges = {name: shape_range(name, given) for name, given in (shapes or {}).items()}
    if isinstance(model, TorchModule):
        from ingot._torch.export import export_module

        model, home = export_module(model, example_inputs, ranges)
        device = device or home
    elif example_inputs is not None:
        raise refusal("example inputs are only for a PyTorch module", "give the options by keyword")
    elif isinstance(model, bytes | bytearray | memoryview):
        model = Network.from_bytes(model)
    elif not isinstance(model, Network):
        model = Network.from_onnx(model)
    del options["model"], options["example_inputs"]
    options |= {"shapes": ranges, "device": device}
    options = native_build_options(options, [] if calibration is None else [given.name for given in model.inputs])
    engine = Engine(_core.Engine.build(model._native, options))
    if device is None and engine.device == "cpu" and not os.getenv("INGOT_DEVICE") and os.path.exists("/dev/nvidiactl"):
        warnings.warn("built for the CPU, since no GPU is usable; `ingot doctor` says why", stacklevel=2)
    return engine


def native_build_options(keywords: Mapping[str, Any], inputs: Sequence[str]) -> dict[str, object]:
    """Some keywords of `build` and the defaults of the others, as the binding reads them."""
    defaults = build.__kwdefaults__ or {}
    if unknown := keywords.keys() - defaults.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    given = defaults | dict(keywords)
    return given | {
        "precision": choose(PRECISIONS, given["precision"], "a precision"),
        "weights": choose(WEIGHTS, given["weights"], "a type of weights"),
        "shapes": {name: shape_range(name, shapes) for name, shapes in (given["shapes"] or {}).items()},
        "io_types": {name: type_number(dtype) for name, dtype in (given["io_types"] or {}).items()},
        "timing_cache": None if given["timing_cache"] is None else os.fsencode(given["timing_cache"]),
        **calibration_options(given["calibration"], inputs),
        **_shared_options(given["device"], given["plugins"], given["logger"], given["progress"]),
    }
