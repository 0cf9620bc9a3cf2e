"""The builder and the ONNX parser."""

import os
from typing import Any

from ingot._options import Bytes, Path
from ingot.tensorrt._callbacks import ILogger, Logging, reraised
from ingot.tensorrt._common import IHostMemory, buffer_of, forwarded, hint, host_memory, native
from ingot.tensorrt._config import IBuilderConfig, IOptimizationProfile
from ingot.tensorrt._enums import RELEASE, BuilderFlag, ErrorCode, OnnxParserFlag
from ingot.tensorrt._network import INetworkDefinition
from ingot.tensorrt._plugins import IPluginRegistry, get_plugin_registry
from ingot.tensorrt._runtime import ICudaEngine


def _own_flag(name: str) -> Any:
    def change(self: "Builder", is_set: bool) -> None:
        (self._own.set_flag if is_set else self._own.clear_flag)(BuilderFlag[name])

    return property(lambda self: self._own.get_flag(BuilderFlag[name]), change)


def _own_setting(name: str) -> Any:
    return property(lambda self: getattr(self._own, name), lambda self, value: setattr(self._own, name, value))


class Builder(Logging):
    _until_8 = "max_batch_size build_engine"

    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores = 0
    max_batch_size = forwarded("getMaxBatchSize", "setMaxBatchSize")
    max_threads = hint("max_threads", 1)

    def __init__(self, logger: ILogger) -> None:
        self._native = native.createBuilder(self._log_to(logger), RELEASE)
        self._own = self.create_builder_config()

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self, self._native.createNetworkV2(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._native.createBuilderConfig(), self.logger, self._held)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile(self)

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory | None:
        return host_memory(reraised(self._native.buildSerializedNetwork(network._native, config._native)))

    def build_engine_with_config(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        made = reraised(self._native.buildEngineWithConfig(network._native, config._native))
        return None if made is None else ICudaEngine(self, made)

    build_engine = build_engine_with_config

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()

    if RELEASE == 7:  # Before release 6 the builder was its own configuration.
        fp16_mode, int8_mode, strict_type_constraints = map(_own_flag, ("FP16", "INT8", "STRICT_TYPES"))
        max_workspace_size, int8_calibrator = map(_own_setting, ("max_workspace_size", "int8_calibrator"))

        def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
            return self.build_engine_with_config(network, self._own)


class ParserError:
    def __init__(self, code: int, text: str, node: int, name: str, operator: str) -> None:
        self._code, self._text, self._node, self._name, self._operator = code, text, node, name, operator

    def code(self) -> Any:
        return ErrorCode(self._code)

    def desc(self) -> str:
        return self._text

    def node(self) -> int:
        return self._node

    def node_name(self) -> str:
        return self._name

    def node_operator(self) -> str:
        return self._operator

    def local_function_stack(self) -> list[str]:
        """The description names a function that is at fault."""
        return []

    def local_function_stack_size(self) -> int:
        return 0

    __str__ = __repr__ = desc


class OnnxParser(Logging):
    """Each node that neither Ingot nor a plugin in the registry can run is an error."""

    flags = hint("flags", 0)  # The one flag asks for what Ingot always does.
    num_errors = forwarded("getNbErrors")
    num_subgraphs = forwarded("getNbSubgraphs")

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._native = native.createParser(network._native, self._log_to(logger))

    def parse(self, model: Bytes, path: Path | None = None) -> bool:
        """`path` only says where the model's external data lies: in that file's folder."""
        data = buffer_of(model)
        return bool(self._native.parse(data.ctypes.data, data.size, os.fsdecode(path or "")))

    def parse_from_file(self, model: Path) -> bool:
        return bool(self._native.parseFromFile(os.fsdecode(model), 0))

    supports_model_v2 = parse

    def supports_model(self, model: Bytes, path: Path | None = None) -> tuple[bool, list[tuple[list[int], bool]]]:
        is_supported = self.parse(model, path)
        runs = range(self.num_subgraphs)
        return is_supported, [(self.get_subgraph_nodes(run), self.is_subgraph_supported(run)) for run in runs]

    def get_subgraph_nodes(self, index: int) -> list[int]:
        return list(self._native.getSubgraphNodes(index))

    def is_subgraph_supported(self, index: int) -> bool:
        return bool(self._native.isSubgraphSupported(index))

    def supports_operator(self, op_name: str) -> bool:
        return bool(self._native.supportsOperator(op_name))

    def get_error(self, index: int) -> ParserError | None:
        return ParserError(*parts) if (parts := self._native.getError(index)) else None

    def clear_errors(self) -> None:
        self._native.clearErrors()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)
