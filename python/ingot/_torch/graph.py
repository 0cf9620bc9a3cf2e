"""What Dynamo's graph tells about its nodes, each of which has a fake tensor or a symbolic number as its value."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

# They stay in PyTorch's graph wherever they are, and do not divide an engine.
BYSTANDERS = (
    "_set_grad_enabled",
    "_log_api_usage_once",
    "_check",
    "_assert_scalar",
    "_enter_autocast",
    "_exit_autocast",
)
IN_PLACE_OPERATORS = {
    getattr(operator, name) for name in dir(operator) if name[0] == "i" and hasattr(operator, name[1:])
}
# These change a tensor's shape in place, so its recorded value is wrong for the nodes before them.
RESHAPES_IN_PLACE = ("squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "resize_", "set_", "as_strided_")


def value_of(node: Node) -> Any:
    return node.meta.get("example_value")


def is_plain(value: Any) -> bool:
    """A strided tensor, and none of a subclass that gives operators its own meaning."""
    return isinstance(value, FakeTensor) and value.layout == torch.strided


def is_tensor(node: Node) -> bool:
    return is_plain(value_of(node))


def is_size(node: Node) -> bool:
    """An integer that follows from the shapes of the graph's inputs."""
    return bool(node.meta.get("is_size"))


def name_of(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def tensors_of(nodes: Iterable[Node]) -> list[Any]:
    return [leaf for node in nodes for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def storage_of(tensor: Any) -> int:
    """Equal for tensors that share memory."""
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def written_by(node: Node) -> set[int]:
    """The storages that the node's name says it changes. The exporter finds those that it does not say."""
    name = name_of(node).removesuffix(".default").removesuffix(".Tensor")
    in_place = node.target in IN_PLACE_OPERATORS or node.target is operator.setitem or node.kwargs.get("inplace")
    in_place = in_place or (name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_", "not_"))
    targets = tree_leaves([node.args[:1] if in_place else (), node.kwargs.get("out")])
    return {storage_of(tensor) for tensor in tensors_of(each for each in targets if isinstance(each, Node))}


def has_static_meaning(node: Node) -> bool:
    """Whether its value is dense tensors, whose sizes do not depend on data."""
    leaves = tree_leaves(value_of(node))
    dense = all(is_plain(leaf) for leaf in leaves if leaf is not None)
    return dense and not free_unbacked_symbols(tensors_of([node]))


def memory_order(tensor: Any) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    strides = [hint_of(stride) for stride in tensor.stride()]
    axes = [axis for axis in range(tensor.ndim) if hint_of(tensor.shape[axis]) > 1 and strides[axis] > 0]
    order = list(range(tensor.ndim))
    for place, axis in zip(axes, sorted(axes, key=lambda axis: -strides[axis]), strict=True):
        order[place] = axis
    return order


def hint_of(size: Any) -> int:
    """The size in the call that was traced. Unlike `int`, this adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def expression_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def replace_uses(node: Node, replacement: Any) -> None:
    """By another node, or by a constant."""
    for user in list(node.users):
        user.args, user.kwargs = torch.fx.map_arg(
            (user.args, user.kwargs), lambda each: replacement if each is node else each
        )


def hoist_sizes(graph: Any) -> None:
    """Computes every size from the graph's symbols, before all other nodes. Only tensors then cross between pieces."""
    placeholders = graph.find_nodes(op="placeholder")
    axes = {expression_of(size) for tensor in tensors_of(placeholders) for size in tensor.shape}
    symbols = {}
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    for node in placeholders:
        if isinstance(value_of(node), torch.SymInt) and expression_of(value_of(node)) in axes:
            node.meta["is_size"] = True
            symbols[expression_of(value_of(node))] = torch.fx.Proxy(node, tracer)

    def recomputed(size: Any) -> Any:
        if isinstance(size, int) or not expression_of(size).free_symbols:
            return int(expression_of(size))
        return sympy_interp(PythonReferenceAnalysis, symbols, expression_of(size)).node

    original = [node for node in graph.nodes if node.op != "placeholder"]
    replaced = []
    for node in original:
        value = value_of(node)
        sizes = value if isinstance(value, torch.Size) else [value]
        if not all(type(size) is int or isinstance(size, torch.SymInt) for size in sizes):
            continue
        if not all(type(size) is int or expression_of(size).free_symbols <= symbols.keys() for size in sizes):
            continue
        with graph.inserting_before(original[0]):
            new = [recomputed(size) for size in sizes]
            result = graph.call_function(torch.Size, (new,)) if isinstance(value, torch.Size) else new[0]
        replace_uses(node, result)
        replaced.append(node)
    for node in graph.nodes:
        if node is original[0]:
            break
        node.meta.setdefault("is_size", node.op != "placeholder")
    for node in replaced:
        graph.erase_node(node)
