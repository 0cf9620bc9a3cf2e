"""What a model takes and gives, and whether a request fits that."""

from collections.abc import Mapping
from typing import Any

import ingot

from ._protocol import DATATYPES, DTYPES, VERSION, Tensors, invalid, listed
from ._settings import ServeError

Shape = tuple[int, ...]
Shapes = dict[str, Shape]

# What Ultralytics' client needs of a model's metadata. The rest may be private, such as the path of the training data.
SHARED_METADATA = ("task", "names", "imgsz", "stride", "batch", "channels", "kpt_shape", "kpt_names", "end2end", "args")


def shapes_of(tensors: Tensors) -> Shapes:
    return {name: array.shape for name, array in tensors.items()}


class Signature:
    def __init__(self, name: str, engine: ingot.Engine) -> None:
        self.name = name
        self.engine = engine
        self.inputs = {info.name: info for info in engine.inputs}
        self.outputs = {info.name: info for info in engine.outputs}
        for info in (*engine.inputs, *engine.outputs):
            if info.dtype not in DATATYPES:
                raise ServeError(f'"{info.name}" is {info.dtype}, which the protocol lacks; build with --io-type')
        self.dtypes = {info.name: DTYPES[DATATYPES[info.dtype]] for info in engine.inputs}

    def metadata(self) -> dict[str, Any]:
        def describe(tensors: Mapping[str, ingot.TensorInfo]) -> list[dict[str, Any]]:
            return [
                {
                    "name": name,
                    "datatype": DATATYPES[info.dtype],
                    "shape": [size if isinstance(size, int) else -1 for size in info.shape],
                }
                for name, info in tensors.items()
            ]

        tensors = {"inputs": describe(self.inputs), "outputs": describe(self.outputs)}
        return {"name": self.name, "versions": [VERSION], "platform": "ingot", **tensors}

    def config(self, max_batch: int) -> dict[str, Any]:
        """As Triton's model configuration, in which a model that is batched leaves out its first axis."""

        def describe(tensor: dict[str, Any]) -> dict[str, Any]:
            dims = tensor["shape"][1 if max_batch else 0 :]
            return {"name": tensor["name"], "data_type": f"TYPE_{tensor['datatype']}", "dims": dims}

        metadata = self.metadata()
        shared = {key: text for key, text in self.engine._native.model_metadata().items() if key in SHARED_METADATA}
        return {
            "name": self.name,
            "platform": "ingot",
            "backend": "ingot",
            "max_batch_size": max_batch,
            "input": list(map(describe, metadata["inputs"])),
            "output": list(map(describe, metadata["outputs"])),
            "parameters": {"metadata": {"string_value": repr(shared)}} if shared else {},
        } | ({"dynamic_batching": {}} if max_batch else {})

    def check(self, inputs: Tensors, wanted: list[str]) -> Shapes:
        """Returns the outputs' shapes, with -1 where the data decides."""
        for role, names, known in ("input", inputs, self.inputs), ("output", wanted, self.outputs):
            for name in names:
                if name not in known:
                    raise invalid(f'model "{self.name}" has no {role} "{name}"; it has {listed(known)}')
        for name, dtype in self.dtypes.items():
            if name not in inputs:
                raise invalid(f'input "{name}" is missing')
            if inputs[name].dtype != dtype:
                given = DATATYPES[inputs[name].dtype.name]
                raise invalid(f'input "{name}": it is {given}, but the model takes {DATATYPES[dtype.name]}')
        return self.engine.output_shapes(shapes_of(inputs))
