"""Writes a Llama with seeded weights, as onnxruntime-genai's builder spells it, without PyTorch."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper


@dataclasses.dataclass(frozen=True)
class Llama:
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    positions: int = 8192
    is_tied: bool = True
    repeats_one_layer: bool = False
    """All layers have the first one's weights, which a large model reads from memory each time all the same."""


LLAMA_1B = Llama(128256, 2048, 8192, 16, 32, 8, 64)
LLAMA_8B = Llama(128256, 4096, 14336, 32, 32, 8, 128, is_tied=False, repeats_one_layer=True)


def write_llama(llama: Llama, folder: Path, dtype: Any = np.float16) -> int:
    """Returns the bytes of weights that a token reads."""
    folder.mkdir(parents=True, exist_ok=True)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    noise = np.random.default_rng(1).standard_normal(1_000_003, np.float32)
    nodes: list[onnx.NodeProto] = []
    weights: dict[str, onnx.TensorProto] = {}
    read = 0

    def node(op: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, outputs or [f"v{len(nodes)}"], f"{op}{len(nodes)}", **attributes))
        return str(nodes[-1].output[0])

    with (folder / "model.onnx.data").open("wb") as data:

        def stored(name: str, values: Any) -> str:
            tensor = weights[name] = onnx.TensorProto(name=name, dims=values.shape, data_type=element)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in ("location", "model.onnx.data"), ("offset", data.tell()), ("length", values.nbytes):
                tensor.external_data.add(key=key, value=str(value))
            values.tofile(data)
            return name

        def drawn(name: str, *shape: int, mean: float = 0, deviation: float = 0.1) -> str:
            if name in weights:
                return name
            return stored(name, np.resize(np.roll(mean + noise * deviation, 7919 * len(weights)).astype(dtype), shape))

        def linear(x: str, name: str, k: int, n: int) -> str:
            nonlocal read
            read += k * n * np.dtype(dtype).itemsize
            return node("MatMul", x, drawn(name, k, n, deviation=k**-0.5))

        def norm(x: str, name: str) -> str:
            return node("SimplifiedLayerNormalization", x, drawn(name, llama.width, mean=1), epsilon=1e-5, axis=-1)

        angles = np.outer(np.arange(llama.positions), 1e4 ** -np.linspace(0, 1, llama.head_size // 2, endpoint=False))
        tables = stored("cos", np.cos(angles).astype(dtype)), stored("sin", np.sin(angles).astype(dtype))
        one = node("Constant", value_ints=[1])
        last = node(
            "Cast", node("Sub", node("ReduceSum", "attention_mask", one, keepdims=0), one), to=onnx.TensorProto.INT32
        )
        total = node(
            "Cast",
            node("Gather", node("Shape", "attention_mask"), node("Constant", value_int=1)),
            to=onnx.TensorProto.INT32,
        )
        x = node("Gather", drawn("embedding", llama.vocabulary, llama.width), "input_ids")
        for layer in range(llama.layers):
            own = 0 if llama.repeats_one_layer else layer
            qkv = linear(
                norm(x, f"norm{own}"), f"qkv{own}", llama.width, (llama.heads + 2 * llama.key_heads) * llama.head_size
            )
            past, present = (
                [f"{name}.{layer}.{part}" for part in ("key", "value")] for name in ("past_key_values", "present")
            )
            attended = node(
                "GroupQueryAttention",
                qkv,
                "",
                "",
                *past,
                last,
                total,
                *tables,
                outputs=[f"attended{layer}", *present],
                domain="com.microsoft",
                num_heads=llama.heads,
                kv_num_heads=llama.key_heads,
                do_rotary=1,
            )
            x = node("Add", x, linear(attended, f"out{own}", llama.heads * llama.head_size, llama.width))
            normal = norm(x, f"second_norm{own}")
            gate, up = (linear(normal, f"{name}{own}", llama.width, llama.hidden) for name in ("gate", "up"))
            gated = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
            x = node("Add", x, linear(gated, f"down{own}", llama.hidden, llama.width))
        head = node("Transpose", "embedding") if llama.is_tied else drawn("head", llama.width, llama.vocabulary)
        node("MatMul", norm(x, "last_norm"), head, outputs=["logits"])

    def caches(name: str, length: str) -> list[onnx.ValueInfoProto]:
        shape: list[str | int] = ["batch", llama.key_heads, length, llama.head_size]
        names = [f"{name}.{layer}.{part}" for layer in range(llama.layers) for part in ("key", "value")]
        return [helper.make_tensor_value_info(each, element, shape) for each in names]

    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", length])
        for name, length in (("input_ids", "tokens"), ("attention_mask", "total"))
    ]
    logits = helper.make_tensor_value_info("logits", element, ["batch", "tokens", llama.vocabulary])
    graph = helper.make_graph(
        nodes,
        "llama",
        inputs + caches("past_key_values", "past"),
        [logits, *caches("present", "total")],
        list(weights.values()),
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    return int(read + llama.vocabulary * llama.width * np.dtype(dtype).itemsize)
