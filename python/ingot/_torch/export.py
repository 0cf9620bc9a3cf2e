"""A module as a network, by way of PyTorch's ONNX exporter."""

import contextlib
import importlib.util
import inspect
import logging
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ingot._errors import Error, ErrorCode, refusal
from ingot._network import Network
from ingot._tensor import Shape

Ranges = Mapping[str, tuple[Shape, Shape, Shape]]

# An engine would neither follow PyTorch's seed nor draw new numbers as PyTorch does.
RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")

EXPORTING = threading.RLock()  # The exporter is not thread-safe.
_warned: set[str] = set()


def warn_once(text: str) -> None:
    """Dynamo compiles a function again for other shapes, and meets the same nodes."""
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"ingot: {text}", stacklevel=2)


def require_exporter() -> None:
    if importlib.util.find_spec("onnxscript") is None:
        raise Error(ErrorCode.unsupported, "PyTorch's ONNX exporter needs onnxscript", "", "pip install onnxscript")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and logs what it then raises."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export", "torch._subclasses.fake_tensor")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def export(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any], **options: Any) -> Network:
    """Refuses a module whose effects an engine would drop. The options are those of `torch.onnx.export`."""
    require_exporter()
    options |= {"dynamo": True, "verbose": False, "optimize": False}  # Ingot folds and fuses for itself.
    try:
        with EXPORTING, _quietly(), torch.no_grad():
            program = torch.onnx.export(module, tuple(args), kwargs=dict(kwargs), **options)
    except Exception as error:
        raise Error(ErrorCode.unsupported, f"PyTorch cannot export it ({_root_cause(error)})") from error
    signature = program.exported_program.graph_signature
    for name in (*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()):
        raise Error(ErrorCode.unsupported, f'it changes "{name}" in place', "", "call eval(), or return a new tensor")
    if any(node.op_type.startswith(RANDOM_OPERATORS) for node in program.model.graph.all_nodes()):
        raise Error(ErrorCode.unsupported, "it draws random numbers", "", "call eval(), or pass them as an input")
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, "model.onnx"), external_data=True)
        return Network.from_onnx(Path(folder, "model.onnx"))


def _by_name(module: Any, examples: Any) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """The arguments and the keyword arguments of a call, and all of them by name."""
    if isinstance(examples, Mapping):
        return [], dict(examples), dict(examples)
    args = list(examples) if isinstance(examples, list | tuple) else [examples]
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [name for name, each in inspect.signature(module.forward).parameters.items() if each.kind in kinds]
    names += [f"input_{index}" for index in range(len(names), len(args))]
    return args, {}, dict(zip(names, args, strict=False))


def export_module(module: Any, examples: Any, ranges: Ranges) -> tuple[Network, str | None]:
    """Returns the examples' GPU too, if they are on one. An axis is dynamic where its range has several sizes."""
    if examples is None:
        raise refusal("a PyTorch module needs example inputs", "call ingot.build(module, (tensor, ...))")
    args, kwargs, named = _by_name(module, examples)
    dynamic = torch.export.ShapesCollection()
    for name, (low, usual, high) in ranges.items():
        example = named.get(name)
        if not isinstance(example, torch.Tensor) or example.ndim != len(usual):
            raise refusal(f'the shape of "{name}" fits no example', f"the inputs are {', '.join(named)}")
        axes = [axis for axis in range(len(usual)) if low[axis] != high[axis]]
        # The exporter takes a size of 1 for a constant, so such an axis is repeated.
        named[name] = example.repeat(
            [2 if axis in axes and size == 1 else 1 for axis, size in enumerate(example.shape)]
        )
        dynamic[named[name]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    args, kwargs = ([], named) if kwargs else (list(named.values()), {})
    tensors = {name: value for name, value in named.items() if isinstance(value, torch.Tensor)}
    options: dict[str, Any] = {"dynamic_shapes": dynamic.dynamic_shapes(module, tuple(args), kwargs)} if ranges else {}
    if args and len(tensors) == len(named):
        options["input_names"] = list(named)
    network = export(module, args, kwargs, **options)
    return network, next((str(tensor.device) for tensor in tensors.values() if tensor.is_cuda), None)
