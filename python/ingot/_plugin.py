"""Operators written in Python."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import traceback
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from ingot import _core
from ingot._attributes import Attribute, attribute_value, plain_attribute
from ingot._options import Path
from ingot._size import Size, handle_of, size_of
from ingot._tensor import Memory, Tensor, tensor_at
from ingot._types import NAMES, type_number


class TensorType(NamedTuple):
    dtype: Any
    shape: Sequence[int | Size]


class Plugin:
    """The base of an operator of your own. Define `domain`, `name`, `outputs`, and `cpu` or `cuda` or both.

    Annotated members are the operator's attributes. Each node, in each context, gets a shallow copy of the object with
    those members set from the node. Tensors are valid only during the call that receives them.
    """

    domain: ClassVar[str]
    name: ClassVar[str]
    version: ClassVar[int] = 1

    def outputs(self, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
        raise NotImplementedError(f"{type(self).__name__} does not define outputs")

    def cpu(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> None:
        """Fills `outputs`, in place."""
        raise NotImplementedError

    def cuda(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], stream: int) -> None:
        """Fills `outputs`, with all work on that cudaStream_t."""
        raise NotImplementedError


def _attribute_names(kind: type) -> list[str]:
    annotated = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    return [name for name in dict.fromkeys(annotated) if name[0] != "_" and name not in ("domain", "name", "version")]


def _infer(plugin: Plugin, call: _core.ShapeCall, inputs: list[tuple[int, list[int]]]) -> None:
    types = [TensorType(NAMES[number], tuple(size_of(call, size) for size in shape)) for number, shape in inputs]
    for dtype, shape in plugin.outputs(types):
        call.add_output(type_number(dtype), [handle_of(call, size) for size in shape])


def _run(plugin: Plugin, inputs: list[Memory], outputs: list[Memory], stream: int | None) -> None:
    try:
        read = [tensor_at(memory, is_writable=False) for memory in inputs]
        written = [tensor_at(memory) for memory in outputs]
        if stream is None:
            plugin.cpu([tensor.numpy() for tensor in read], [tensor.numpy() for tensor in written])
        else:
            # Several frameworks refuse read-only DLPack.
            plugin.cuda([tensor_at(memory) for memory in inputs], written, stream)
    except BaseException as exception:
        traceback.clear_frames(exception.__traceback__)  # Their arrays would outlive the memory.
        raise


def _instantiate(prototype: Plugin, attributes: list[Attribute]) -> tuple[object, object]:
    plugin = copy.copy(prototype)
    names = _attribute_names(type(plugin))
    for name, kind, memory in attributes:
        if name not in names:
            raise ValueError(f'the attribute "{name}" is not one of the plugin\'s')
        object.__setattr__(plugin, name, attribute_value(kind, memory))
    if missing := [name for name in names if not hasattr(plugin, name)]:
        raise ValueError(f'the attribute "{missing[0]}" is required')
    return functools.partial(_infer, plugin), functools.partial(_run, plugin)


def native_plugin(plugin: Plugin) -> _core.Plugin:
    if not isinstance(plugin, Plugin):
        raise TypeError(f"a plugin is an instance of a subclass of ingot.Plugin, not {plugin!r}")
    kind = type(plugin)
    has_cpu, has_cuda = kind.cpu is not Plugin.cpu, kind.cuda is not Plugin.cuda
    if not (hasattr(plugin, "domain") and hasattr(plugin, "name") and (has_cpu or has_cuda)):
        raise TypeError(f"{kind.__name__} must define domain, name, and cpu or cuda")
    values = {name: getattr(plugin, name, None) for name in _attribute_names(kind)}
    held = [plain_attribute(name, value) for name, value in values.items() if value is not None]
    create = functools.partial(_instantiate, copy.copy(plugin))
    defaults = [attribute for attribute, _ in held]
    return _core.Plugin(plugin.domain, plugin.name, plugin.version, defaults, has_cpu, has_cuda, create)


def native_plugins(given: Iterable[Plugin | Path]) -> list[_core.Plugin]:
    plugins = []
    for plugin in [given] if isinstance(given, str | os.PathLike | Plugin) else given:
        if isinstance(plugin, str | os.PathLike):
            plugins += _core.Plugin.load(os.fsencode(plugin))
        else:
            plugins.append(native_plugin(plugin))
    return plugins
