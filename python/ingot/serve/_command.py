"""The flags of `ingot serve`. Nothing here imports Ray, which reads its settings from the environment at import."""

import argparse
import importlib.util
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from ingot import _core

from ._engines import prepare_engines
from ._loopback import confine_process, is_loopback, prepare_local_ray
from ._ports import check_ports
from ._settings import ServeError, Settings
from ._signals import interrupt_once

NEEDED = ("ray", "grpc", "uvicorn", "prometheus_client", "ml_dtypes", "psutil")


def padding(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ValueError
    try:
        return name, int(value)
    except ValueError:
        return name, float(value)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ingot serve",
        description="Serve engines over the Open Inference Protocol, on Ray Serve. There is no authentication.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )

    def add(flag: str, shown: str, kind: Any, meaning: str, **options: Any) -> None:
        parser.add_argument(flag, metavar=shown, type=kind, help=meaning, **options)

    parser.add_argument("models", nargs="+", metavar="ENGINE|MODEL", help="each is served under its file's stem")
    add("--host", "H", str, f"where to listen (default: {Settings.host})")
    add("--port", "P", int, f"for HTTP and metrics (default: {Settings.port})")
    add("--grpc-port", "P", int, "for gRPC (default: the next one)")
    add("--address", "HOST:PORT", str, "a Ray cluster to join (default: RAY_ADDRESS, else start a local Ray)")
    add("--replicas", "N", int, "of each model (default: 1)")
    add("--threads", "N", int, "cores for a replica (default: an equal share of this machine; 1 in a cluster)")
    add("--gpus", "F", float, "a replica's part of a GPU (default: an equal share of this machine; 1 in a cluster)")
    add("--device", "D", str, "cpu or cuda (default: as the engine was built)")
    add("--max-batch", "N", int, f"the most rows in a batch; 1 turns batching off (default: {Settings.max_batch})")
    add("--max-wait-ms", "MS", float, f"the longest wait for a batch to fill (default: {Settings.max_wait_ms})")
    add("--pad", "NAME=VALUE", padding, "join requests whose shapes differ in this input", action="append")
    add("--max-body", "SIZE", str, "the largest request (default: 64M)")
    add("--max-queue", "N", int, f"the most requests held for a model (default: {Settings.max_queue})")
    add("--timeout", "S", float, f"the longest that a request may take (default: {Settings.timeout})")
    add("--plugin", "FILE", str, "a plugin, which is sent to the replicas", action="append", dest="plugins")
    parser.add_argument("-v", "--verbose", action="store_true", help="show Ray's and the replicas' logs")
    group = parser.add_argument_group("for ONNX models, as in `ingot build`")
    for flag, shown, meaning in _core.BUILD_FLAGS:
        if flag == "--device":  # The server's own, above.
            continue
        common: dict[str, Any] = {"dest": "build", "help": meaning.replace("%", "%%")}
        if shown:
            group.add_argument(flag, metavar=shown, action="append", type=f"{flag}={{}}".format, **common)
        else:
            group.add_argument(flag, action="append_const", const=flag, **common)
    return parser


def parse(argv: list[str]) -> tuple[Settings, str | None]:
    """The settings, and the cluster to join. Exits with status 2 on wrong usage."""
    parser = make_parser()
    given = vars(parser.parse_intermixed_args(argv))
    address = given.pop("address", os.environ.get("RAY_ADDRESS"))
    if address and "://" in address:
        parser.error(f'the address must be the HOST:PORT of a head node, or "auto", not "{address}"')
    try:
        settings = Settings.from_mapping({"replicas": 1} | given | {"pad": dict(given.get("pad", []))})
    except ServeError as error:
        parser.error(str(error))
    return settings, None if address in ("", "local") else address


def run(argv: list[str]) -> int:
    settings, address = parse(argv)
    interrupt_once()
    try:
        if not all(map(importlib.util.find_spec, NEEDED)):
            raise ServeError(
                f"serving needs Ray; in Ingot's source folder, run: {sys.executable} -m pip install '.[serve]'"
            )
        if address is None:
            prepare_local_ray()
        elif is_loopback(address.rpartition(":")[0]):
            confine_process()
        check_ports(settings)
        with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
            engines = prepare_engines(settings, Path(folder))
            from ._server import serve_until_stopped

            serve_until_stopped(settings, engines, address)
    except (ServeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass  # Stopped before it was ready.
    return 0
