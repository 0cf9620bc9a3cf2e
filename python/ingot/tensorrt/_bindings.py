"""The part of `ICudaEngine` that its contexts use."""

import ingot
from ingot._errors import refusal
from ingot.tensorrt._common import ILogger


class EngineBindings:
    """An engine, with its inputs and outputs by name and by binding index."""

    def __init__(self, engine: ingot.Engine, logger: ILogger) -> None:
        self.logger = logger
        self._engine = engine
        self._inputs = {tensor.name: tensor for tensor in engine.inputs}
        self._outputs = {tensor.name: tensor for tensor in engine.outputs}
        self._names = [*self._inputs, *self._outputs]

    def _tensor(self, name: str) -> ingot.TensorInfo:
        if tensor := self._inputs.get(name) or self._outputs.get(name):
            return tensor
        raise refusal(f'the engine has no input or output "{name}"', "it has " + ", ".join(self._names))

    def _name(self, binding: int | str) -> str:
        if isinstance(binding, str):
            return binding
        if not 0 <= binding < len(self._names):
            raise refusal(f"the engine has {len(self._names)} bindings, and none of index {binding}")
        return self._names[binding]
