"""Starts a local Ray and ends every process of it, or joins a cluster."""

import contextlib
import ctypes
import dataclasses
import logging
import math
import os
from collections.abc import Iterator
from typing import Any

import psutil
import ray

from ._node import start_node
from ._settings import ServeError, Settings

PR_SET_CHILD_SUBREAPER = 36
# For the processes of a local Ray, which share their cores with the engines. The user's own values win.
TUNING = {
    # A request crosses fewer threads.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # The memory of one request serves the next, instead of going back to the kernel.
    "MALLOC_MMAP_THRESHOLD_": str(8 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
    # One node needs little book-keeping, and nobody reads Ray's own metrics and events.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
}


def logging_options(settings: Settings) -> dict[str, Any]:
    return {"log_to_driver": settings.verbose, "logging_level": logging.INFO if settings.verbose else logging.ERROR}


def end_children(spared: set[psutil.Process]) -> None:
    """Loops because this process is a subreaper: the children of a killed process become its own."""
    while children := set(psutil.Process().children()) - spared:
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
                child.wait()


def gpu_share(settings: Settings, replicas: int) -> float:
    gpus: float = ray.cluster_resources().get("GPU", 0)
    if not gpus or settings.device == "cpu":
        return 0  # Loading a GPU engine will say what is missing.
    if settings.gpus is None:
        return math.floor(1000 / math.ceil(replicas / gpus)) / 1000
    if settings.gpus and replicas > gpus * math.floor(1 / settings.gpus):
        raise ServeError(f"{replicas} replicas with {settings.gpus:g} of a GPU each do not fit on {gpus:g}")
    return settings.gpus


@contextlib.contextmanager
def local_ray(settings: Settings) -> Iterator[Settings]:
    """Yields the settings with this machine shared out among the replicas."""
    cores = int(ray._private.utils.get_num_cpus())
    replicas = (settings.replicas or 1) * len(settings.models)
    threads = settings.threads or max(1, cores // replicas)
    os.environ.update(TUNING | dict(os.environ))
    others = set(psutil.Process().children())
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        node = start_node(num_cpus=threads * replicas, include_log_monitor=settings.verbose)
        ray.init(address=node.gcs_address, **logging_options(settings))
        yield dataclasses.replace(settings, threads=threads, gpus=gpu_share(settings, replicas))
    finally:
        ray.shutdown()
        end_children(others)


@contextlib.contextmanager
def joined_ray(settings: Settings, address: str) -> Iterator[Settings]:
    try:
        ray.init(address=address, **logging_options(settings))
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ServeError(f"cannot join Ray at {address}, of which this machine must be a node: {error}") from None
    try:
        yield settings
    finally:
        ray.shutdown()
