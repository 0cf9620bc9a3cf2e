"""A run of consecutive nodes of Dynamo's graph, which may become one engine."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Node

from ingot._errors import Error, ErrorCode
from ingot._network import Network
from ingot._tensor import Shape
from ingot._types import NAMES, type_number

from .export import export
from .graph import (
    BYSTANDERS,
    expression_of,
    hint_of,
    is_size,
    is_tensor,
    memory_order,
    name_of,
    storage_of,
    tensors_of,
    value_of,
    written_by,
)

UNBOUNDED = 2**31 - 1


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def unusual_order(node: Node) -> list[int] | None:
    """An engine sees a channels-last or transposed tensor with its axes in memory order, and so needs no copy."""
    order = memory_order(value_of(node))
    return None if order == sorted(order) else order


def _outside_reads(nodes: Collection[Node]) -> list[Node]:
    """What the nodes read of the rest of the graph. A size counts as the symbols that it is computed from."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        for source in node.all_input_nodes:
            if is_size(source) and source.op != "placeholder":
                visit(source)
            elif source not in nodes:
                found[source] = None

    for node in nodes:
        visit(node)
    return list(found)


class Piece:
    def __init__(self, nodes: Sequence[Node], weights: Collection[Node]) -> None:
        self.span = list(nodes)
        self.nodes = dict.fromkeys(node for node in nodes if name_of(node) not in BYSTANDERS)
        reads = _outside_reads(self.nodes)
        self.weights = [node for node in reads if node in weights]
        self.inputs = [node for node in reads if node not in weights and not is_size(node)]
        self.outputs = [node for node in self.nodes if any(user not in self.nodes for user in node.users)]
        self._axes = {node: self._find_axis(node) for node in reads if is_size(node)}

    def _find_axis(self, symbol: Node) -> tuple[Node, int]:
        """An input with an axis of that size. If there is none, one of the graph's is added."""
        wanted = expression_of(value_of(symbol))
        source, axis = next(
            (node, axis)
            for node in filter(is_tensor, [*self.inputs, *symbol.graph.find_nodes(op="placeholder")])
            for axis, size in enumerate(value_of(node).shape)
            if expression_of(size) == wanted
        )
        if source not in self.inputs:
            self.inputs.append(source)
        return source, axis

    @property
    def device(self) -> Any:
        return next((tensor.device for tensor in tensors_of(self.nodes)), None)

    def obstacle(self) -> tuple[Node, str] | None:
        """A node that cannot be part of this piece, since an engine's results share no memory with anything."""
        outside = {storage_of(tensor) for tensor in tensors_of([*self.inputs, *self.weights])}
        device = self.device
        for node in self.nodes:
            if written_by(node) & outside:
                return node, "it changes an earlier tensor in place"
            if any(tensor.device != device for tensor in tensors_of([node, *node.all_input_nodes])):
                return node, "it involves another device"
            if any(source in self.inputs and not is_tensor(source) for source in node.all_input_nodes):
                return node, "it reads something other than a tensor or a size"
        for node in self.outputs:
            if not is_tensor(node):
                return node, "its result is not one tensor"
            if storage_of(value_of(node)) in outside:
                return node, ""  # A view costs PyTorch nothing, so it is not worth a warning.
            outside.add(storage_of(value_of(node)))
        return None

    def to_network(self, weights: Sequence[Any]) -> Network:
        """With those values for its weights."""
        examples = [self._example(node) for node in self.inputs]
        dynamic = [
            {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(largest) if size == UNBOUNDED}
            for _, _, largest in self.shape_ranges().values()
        ]
        network = export(
            self._to_module(weights),
            examples,
            {},
            dynamic_shapes=tuple(dynamic) if any(dynamic) else None,
            input_names=[f"input_{index}" for index in range(len(self.inputs))],
            output_names=[f"output_{index}" for index in range(len(self.outputs))],
        )
        inferred = [network.info(output.name).dtype for output in network.outputs]  # It raises for what Ingot lacks.
        if inferred != [NAMES[type_number(value_of(node).dtype)] for node in self.outputs]:
            raise Error(ErrorCode.unsupported, "its exported form has other types")
        return network

    def run_in_pytorch(self, inputs: Sequence[Any], weights: Sequence[Any]) -> list[Any]:
        given = [tensor.permute(memory_order(value_of(node))) for node, tensor in zip(self.inputs, inputs, strict=True)]
        results = zip(self.outputs, self._to_module(weights)(*given), strict=True)
        return [tensor.permute(inverse(memory_order(value_of(node)))) for node, tensor in results]

    def shape_ranges(self) -> dict[str, tuple[Shape, Shape, Shape]]:
        """Any size, tuned for that of the call that was traced."""
        ranges = {}
        for index, node in enumerate(self.inputs):
            sizes = [(hint_of(size), bool(getattr(expression_of(size), "free_symbols", ()))) for size in _sizes(node)]
            ranges[f"input_{index}"] = (
                tuple(0 if is_dynamic else size for size, is_dynamic in sizes),
                tuple(size for size, _ in sizes),
                tuple(UNBOUNDED if is_dynamic else size for size, is_dynamic in sizes),
            )
        return ranges

    def _example(self, node: Node) -> Any:
        value = value_of(node)
        return torch.empty([hint_of(size) for size in _sizes(node)], dtype=value.dtype, device=value.device)

    def _to_module(self, weights: Sequence[Any]) -> Any:
        root, graph = torch.nn.Module(), torch.fx.Graph()
        copies = {node: graph.placeholder(f"input_{index}") for index, node in enumerate(self.inputs)}
        for node in self.inputs:
            if order := unusual_order(node):
                copies[node] = graph.call_method("permute", (copies[node], inverse(order)))
        for node, tensor in zip(self.weights, weights, strict=True):
            root.register_buffer(node.name, tensor.detach())
            copies[node] = graph.get_attr(node.name)
        for node, (source, axis) in self._axes.items():
            copies[node] = graph.call_method("size", (copies[source], axis))

        def copy_of(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.create_node(
                    node.op, node.target, *torch.fx.map_arg((node.args, node.kwargs), copy_of), name=node.name
                )
            return copies[node]

        for node in self.span:
            closes_autocast = name_of(node) == "_enter_autocast" and all(user in self.span for user in node.users)
            if node in self.nodes or closes_autocast or (name_of(node) == "_exit_autocast" and node.args[0] in copies):
                copy_of(node)
        orders = {node: unusual_order(node) for node in self.outputs}
        graph.output(
            tuple(
                graph.call_method("permute", (copies[node], order)) if order else copies[node]
                for node, order in orders.items()
            )
        )
        return torch.fx.GraphModule(root, graph).eval()


def _sizes(node: Node) -> list[Any]:
    """In the order in which the engine sees them."""
    value = value_of(node)
    return [value.shape[axis] for axis in memory_order(value)]
