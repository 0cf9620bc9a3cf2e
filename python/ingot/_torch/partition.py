"""Divides Dynamo's graph into engines, and the nodes between them that stay in PyTorch."""

import bisect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from ingot._errors import Error, ErrorCode
from ingot._types import NUMBERS

from .graph import has_static_meaning, is_size, tensors_of, value_of
from .piece import Piece
from .runner import Runner
from .weights import Weights

# What a graph's own contents can cause. Any other error is raised to the caller.
REFUSALS = (ErrorCode.unsupported, ErrorCode.invalid_model)


def _kind_of(node: Node) -> tuple[Any, ...]:
    """Nodes of one kind are taken to fail alike."""
    return node.target, *(tensor.dtype for tensor in tensors_of([node, *node.all_input_nodes]))


def _why_never(node: Node) -> str | None:
    if node.op == "call_module":
        return "it is a module that Dynamo did not trace"
    if not has_static_meaning(node):
        return "its result is no dense tensor, or has a size that depends on data"
    if not tensors_of([node]) and node.target is not operator.setitem:
        return "it has only side effects"
    for tensor in tensors_of([node, *node.all_input_nodes]):
        if str(tensor.dtype).removeprefix("torch.") not in NUMBERS:
            return f"Ingot lacks {tensor.dtype}"
    if any(tensor.device.type not in ("cpu", "cuda") for tensor in tensors_of([node])):
        return "it is on neither the CPU nor an NVIDIA GPU"
    return None


class Partitioner:
    def __init__(self, weights: Mapping[Node, Any], options: Mapping[str, Any]) -> None:
        self.engines: list[tuple[Piece, Runner]] = []
        self.reasons: dict[Node, str] = {}  # Why each of the other nodes stays; empty if that costs nothing.
        self._weights = weights
        self._options = options
        self._failing_kinds: dict[tuple[Any, ...], str] = {}

    def divide(self, graph: Any) -> None:
        pending = [[node for node in graph.nodes if node.op.startswith("call_") and not is_size(node)]]
        while pending:
            nodes = pending.pop()
            piece = Piece(nodes, self._weights)
            if obstacle := self._known_obstacle(piece) or piece.obstacle() or self._convert(piece):
                culprit, self.reasons[obstacle[0]] = obstacle
                at = nodes.index(culprit)
                pending += [nodes[at + 1 :], nodes[:at]]

    def _known_obstacle(self, piece: Piece) -> tuple[Node, str] | None:
        for node in piece.nodes:
            if (reason := self._failing_kinds.get(_kind_of(node), _why_never(node))) is not None:
                return node, reason
        return None

    def _convert(self, piece: Piece) -> tuple[Node, str] | None:
        """Adds the piece's engine, or else finds the first node with which it fails."""
        if not piece.outputs:
            return None
        weights = tuple(self._weights[node] for node in piece.weights)
        try:
            self.engines.append((piece, Runner(piece, self._options, weights, piece.to_network(weights))))
        except Error as error:
            if error.code not in REFUSALS:
                raise
            return self._find_culprit(piece, error.cause)
        return None

    def _find_culprit(self, piece: Piece, cause: str) -> tuple[Node, str]:
        nodes = list(piece.nodes)
        causes = {nodes[-1]: cause}

        def fails_up_to(last: Node) -> bool:
            start = Piece(piece.span[: piece.span.index(last) + 1], self._weights)
            start.outputs = [node for node in start.outputs if isinstance(value_of(node), torch.Tensor)]
            try:
                if start.outputs:
                    start.to_network([self._weights[node] for node in start.weights])
            except Error as error:
                causes[last] = error.cause
            return last in causes

        culprit = nodes[bisect.bisect_left(nodes, True, hi=len(nodes) - 1, key=fails_up_to)]
        if culprit is not nodes[-1]:  # The last is blamed for whatever only the build refuses.
            self._failing_kinds[_kind_of(culprit)] = causes[culprit]
        return culprit, causes[culprit]


def with_engines(module: Any, engines: Sequence[tuple[Piece, Runner]]) -> Any:
    """A function like the module, which calls each engine in place of its nodes.

    It takes the arguments as one tuple, since unpacking hundreds of weights would take microseconds.
    """
    graph = torch.fx.Graph()
    arguments = graph.placeholder("arguments")
    positions = {node: at for at, node in enumerate(module.graph.find_nodes(op="placeholder"))}
    copies = {node: graph.call_function(operator.getitem, (arguments, at)) for node, at in positions.items()}
    unpacked = set(copies.values())
    ends = {list(piece.nodes)[-1]: (piece, runner) for piece, runner in engines}
    replaced = {node for piece, _ in engines for node in piece.nodes}
    for node in module.graph.nodes:
        if node in ends:
            piece, runner = ends[node]
            function = _as_function(runner, [positions[each] for each in piece.weights])
            results = graph.call_function(function, (tuple(copies[each] for each in piece.inputs), arguments))
            for index, output in enumerate(piece.outputs):
                copies[output] = graph.call_function(operator.getitem, (results, index))
        elif node not in replaced and node not in positions:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.eliminate_dead_code(lambda node: node not in unpacked and not is_size(node))
    return torch.fx.GraphModule(module, graph).forward


def _as_function(runner: Runner, weight_positions: Sequence[int]) -> Any:
    """A graph calls only plain functions."""

    def pick_few(arguments: Sequence[Any]) -> Weights:
        return tuple(arguments[at] for at in weight_positions)

    pick = operator.itemgetter(*weight_positions) if len(weight_positions) > 1 else pick_few

    def run_engine(inputs: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        return runner.run(inputs, pick(arguments))

    return run_engine
