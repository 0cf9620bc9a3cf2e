"""The life of `ingot serve`: deploy, wait for a signal, drain, remove."""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import ray
from ray import serve
from ray.exceptions import RayError

from . import _warnings
from ._application import bind, name_of
from ._cluster import joined_ray, local_ray
from ._loopback import is_loopback
from ._ports import address_of
from ._settings import GATEWAY, ServeError, Settings
from ._signals import interrupt_once
from ._store import Store

WATCH_SECONDS = 2


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_warnings(application: str) -> None:
    for text in dict.fromkeys(_warnings.collect(application)):  # Every replica gives the same ones as it loads.
        note(f"warning: {text}")


def cause_of_failure(application: str) -> str:
    """Serve keeps the replica's traceback, which adds nothing where the error is ours."""
    status = serve.status().applications.get(application)
    for deployment in status.deployments.values() if status else ():
        if deployment.status == "DEPLOY_FAILED":
            return str(deployment.message).rpartition(f"{ServeError.__name__}: ")[2].strip()
    return ""


def announce(settings: Settings, application: str) -> None:
    inputs = set()
    for name in settings.paths:
        model = serve.get_deployment_handle(name, application)
        note(f'model "{name}": {model.summary.remote().result()}')
        inputs |= {tensor["name"] for tensor in model.metadata.remote().result()["inputs"]}
    for name in settings.pad.keys() - inputs:
        raise ServeError(f'--pad names "{name}", which is no input of any model')
    if not is_loopback(settings.host):
        note(f"warning: there is no authentication, and anyone who reaches {settings.host} can use the models")
    http, grpc = (address_of(settings.host, port) for port in settings.ports)
    print(f"ready: HTTP on {http}, gRPC on {grpc}", flush=True)


def deploy(settings: Settings, engines: dict[str, Path]) -> None:
    context = ray.get_runtime_context()
    note(f"Ray is at {context.gcs_address}; starting the replicas")
    this_node = {"label_selector": {"ray.io/node-id": context.get_node_id()}}
    application = bind(settings, engines, this_node, publishes_warnings=True)
    try:
        serve.run(application, name=name_of(settings), route_prefix=None)
    except RuntimeError as error:
        raise ServeError(cause_of_failure(name_of(settings)) or str(error)) from None
    print_warnings(name_of(settings))
    announce(settings, name_of(settings))


@contextlib.contextmanager
def ending_with_node() -> Iterator[None]:
    """Ends the process if this machine's node dies. Ray's calls, even to shut down, would then wait for ever."""
    node = ray.get_runtime_context().get_node_id()
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(WATCH_SECONDS):
            if not any(each["NodeID"] == node and each["Alive"] for each in ray.nodes()):
                note("error: this machine's Ray node has died; its logs are in /tmp/ray")
                os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join(WATCH_SECONDS)


def drain(application: str, timeout: float) -> None:
    status = serve.status().applications.get(application)
    if status and GATEWAY in status.deployments and status.deployments[GATEWAY].replica_states.get("RUNNING"):
        note("finishing the requests in flight")
        with contextlib.suppress(RayError, TimeoutError):  # A gateway that is gone has none.
            serve.get_app_handle(application).drain.remote().result(timeout_s=timeout + 5)


def serve_until_stopped(settings: Settings, engines: dict[str, Path], address: str | None) -> None:
    name = name_of(settings)
    with joined_ray(settings, address) if address else local_ray(settings) as settings, ending_with_node():
        interrupt_once()  # Ray has put its own handler in place.
        logging.getLogger("ray.serve").disabled = not settings.verbose
        serve.start(proxy_location="Disabled")
        if name in serve.status().applications:
            raise ServeError(f'the cluster already runs an application "{name}"; delete it, or take another port')
        try:
            deploy(settings, engines)
            while True:
                time.sleep(WATCH_SECONDS)
                print_warnings(name)
        except KeyboardInterrupt:
            drain(name, settings.timeout)
            print_warnings(name)
        finally:
            if address:
                serve.delete(name)
                Store(name).keep_only([])
