"""`torch.compile(model, backend="ingot")`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, guard_scalar

from ingot._engine import build
from ingot._errors import refusal

from .export import EXPORTING, require_exporter, warn_once
from .graph import (
    RESHAPES_IN_PLACE,
    hoist_sizes,
    is_tensor,
    name_of,
    replace_uses,
    storage_of,
    tensors_of,
    value_of,
    written_by,
)
from .partition import Partitioner, with_engines
from .weights import mark

# PyTorch decides the others: they describe the inputs, which differ from one engine of a model to the next.
OPTIONS = sorted(
    inspect.signature(build).parameters.keys()
    - {"model", "example_inputs", "device", "shapes", "io_types", "calibration"}
)


def _fix_floats(graph: Any) -> None:
    """With dynamic=True, even a norm's epsilon comes as a tensor. Each becomes a constant, which Dynamo then guards."""
    for node in list(graph.nodes):
        if (
            node.op != "placeholder"
            and isinstance(value_of(node), torch.SymFloat)
            and not free_unbacked_symbols(value_of(node))
        ):
            replace_uses(node, guard_scalar(value_of(node)))
            graph.erase_node(node)


def _weight_positions(graph: Any, examples: Sequence[Any]) -> list[int]:
    """Parameters and buffers, unless the graph writes to them or their shapes vary."""
    written = {storage for node in graph.nodes for storage in written_by(node)}
    return [
        position
        for position, (node, example) in enumerate(zip(graph.find_nodes(op="placeholder"), examples, strict=True))
        if type(example) in (torch.Tensor, torch.nn.Parameter)
        and is_tensor(node)
        and (isinstance(example, torch.nn.Parameter) or "_buffers_" in node.name)
        and storage_of(value_of(node)) not in written
        and all(isinstance(size, int) for size in value_of(node).shape)
    ]


class CompiledGraph:
    """It is converted in its first call, since the exporter cannot run while Dynamo is tracing."""

    def __init__(self, module: Any, weight_positions: list[int], options: Mapping[str, Any]) -> None:
        self._module = module
        self._weight_positions = weight_positions
        self._options = options
        self._function: Callable[..., Any] | None = None

    def run(self, *arguments: Any) -> Any:
        return (self._function or self._convert(arguments))(arguments)

    def _convert(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        with EXPORTING:
            if self._function is None:
                graph = self._module.graph
                placeholders = graph.find_nodes(op="placeholder")
                # An engine may copy only those whose changes can be noticed. The others become its inputs.
                weights = {placeholders[at]: arguments[at] for at in self._weight_positions if mark(arguments[at])}
                partitioner = Partitioner(weights, self._options)
                partitioner.divide(graph)
                reasons = {f"{name_of(node)}, since {why}": None for node, why in partitioner.reasons.items() if why}
                if reasons:
                    warn_once("these run in PyTorch: " + "; ".join(reasons))
                self._function = with_engines(self._module, partitioner.engines)
            return self._function


def compile_graph(
    module: Any, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """The entry point. `options` are keywords of `ingot.build`."""
    require_exporter()
    if mode not in (None, "default"):
        raise refusal(f'the mode "{mode}" is Inductor\'s', "leave it out: Ingot always tunes, and uses CUDA graphs")
    given = {name: value for name, value in (options or {}).items() if name != "guard_filter_fn"}  # That is Dynamo's.
    for name in given.keys() - set(OPTIONS):
        raise refusal(f'there is no option "{name}"', "use one of " + ", ".join(OPTIONS))
    graph = module.graph
    forward: Callable[..., Any] = module.forward
    if any(
        tensor.grad_fn is not None for tensor in tensors_of(node for node in graph.nodes if node.op != "placeholder")
    ):
        warn_once("the model runs in PyTorch, since it needs gradients; for inference, call it under torch.no_grad()")
        return forward
    for name in {name_of(node) for node in graph.nodes}.intersection(RESHAPES_IN_PLACE):
        warn_once(f"a graph runs in PyTorch, since {name} changes a tensor's shape in place")
        return forward
    _fix_floats(graph)
    hoist_sizes(graph)
    return CompiledGraph(module, _weight_positions(graph, examples), given).run
