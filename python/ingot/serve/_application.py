"""The Serve application: a gateway, and a deployment for each model."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray import serve

from ._engines import prepare_engines
from ._gateway import Gateway
from ._replica import Replica
from ._settings import GATEWAY, Settings
from ._store import Store

HEAD_NODE = {"resources": {"node:__internal_head__": 0.001}}


def name_of(settings: Settings) -> str:
    return f"ingot-{settings.port}"


def default_gpus(settings: Settings) -> float:
    return 1 if settings.device == "cuda" or (not settings.device and ray.cluster_resources().get("GPU")) else 0


def bind(
    settings: Settings, engines: dict[str, Path], gateway_node: Mapping[str, Any], publishes_warnings: bool = False
) -> serve.Application:
    """`publishes_warnings` is for a caller that stays to collect them."""
    warn_to = name_of(settings) if publishes_warnings else None
    store = Store(name_of(settings))
    stored = {name: store.put(path) for name, path in engines.items()}
    plugins = {f"{index}-{path.name}": store.put(path) for index, path in enumerate(map(Path, settings.plugins))}
    store.keep_only([*stored.values(), *plugins.values()])

    common: dict[str, Any] = {
        "graceful_shutdown_wait_loop_s": 0.1,
        "graceful_shutdown_timeout_s": settings.timeout + 5,
        "health_check_period_s": 1,
        "max_constructor_retry_count": 2,
        "logging_config": {"enable_access_log": False, "log_level": "INFO" if settings.verbose else "WARNING"},
    }
    gpus = default_gpus(settings) if settings.gpus is None else settings.gpus
    replica = serve.deployment(
        Replica,
        ray_actor_options={"num_cpus": settings.threads or 1, "num_gpus": gpus},
        max_ongoing_requests=max(8, 4 * settings.max_batch),  # Near this limit, Serve spends time on polling.
        **({"num_replicas": settings.replicas} if settings.replicas else {}) | common,
    )
    models = {
        name: replica.options(name=name).bind(name, file, plugins, settings, warn_to) for name, file in stored.items()
    }
    gateway = serve.deployment(
        Gateway, name=GATEWAY, ray_actor_options={"num_cpus": 0, **gateway_node}, max_replicas_per_node=1, **common
    )
    return gateway.bind(settings, models)


def from_config(args: Mapping[str, Any]) -> serve.Application:
    settings = Settings.from_mapping(args)
    with tempfile.TemporaryDirectory() as folder:
        return bind(settings, prepare_engines(settings, Path(folder)), HEAD_NODE)
