"""The programs that Ingot runs inside, or that call its server. Each is installed on first use, in a folder of its own,
since their requirements conflict.
"""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from process import run

PACKAGES = {
    "triton": ["nvidia-pytriton==0.7.0"],
    "perf_analyzer": ["tritonclient==2.51.0"],  # Later ones do not carry it.
    "oldest_onnxruntime": ["onnxruntime==1.23.2"],
    "skl2onnx": ["skl2onnx==1.20.0"],
    "optimum": [
        "optimum==2.1.0",
        "optimum-onnx==0.1.0",
        "transformers==4.57.6",
        "huggingface_hub==0.36.0",
        "tokenizers==0.22.1",
    ],
    "ultralytics": ["ultralytics==8.4.190", "opencv-python-headless==5.1.0.95"],
}
STARTUP_SECONDS = 300


def installed(name: str) -> Path:
    """A folder for PYTHONPATH, in INGOT_HOSTS or else in the build folder."""
    folder = Path(os.environ.get("INGOT_HOSTS") or Path(os.environ["INGOT"]).parents[1] / "hosts", name)
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}")
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", partial, *PACKAGES[name])
        partial.rename(folder)
    return folder


def perf_analyzer(*words: object) -> str:
    """It needs two libraries that Triton's wheel has under other names."""
    folder = installed("perf_analyzer")
    for name, pattern in ("libb64.so.0d", "libb64-*"), ("libcudart.so.12", "libcudart-*"):
        if not (folder / name).exists():
            (folder / name).symlink_to(next(installed("triton").glob(f"nvidia_pytriton.libs/{pattern}")))
    return run(folder / "bin/perf_analyzer", *words, env=os.environ | {"LD_LIBRARY_PATH": str(folder)}).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Triton:
    """A tritonserver on loopback, which loads a model when it is asked to."""

    def __init__(self, repository: Path, backends: Path, launcher: tuple[object, ...] = ()) -> None:
        self.log = repository.with_suffix(".log")
        self.http_port, self.grpc_port = free_port(), free_port()
        program = installed("triton") / "pytriton/tritonserver/bin/tritonserver"
        flags = {
            "model-repository": repository,
            "backend-directory": backends,
            "model-control-mode": "explicit",
            "allow-metrics": "false",
            "http-address": "127.0.0.1",
            "grpc-address": "127.0.0.1",
            "http-port": self.http_port,
            "grpc-port": self.grpc_port,
        }
        command = [*map(str, launcher), str(program), *(f"--{name}={value}" for name, value in flags.items())]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=STARTUP_SECONDS)

    def post(self, path: str, body: object = None) -> Any:
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST", path, json.dumps(body or {}))
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.read().decode()}")
            return json.loads(response.read() or "{}")

    def wait_until_live(self) -> None:
        deadline = time.monotonic() + STARTUP_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionError), contextlib.closing(self.connect()) as connection:
                connection.request("GET", "/v2/health/live")
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"Triton did not start:\n{self.log.read_text()}")


@contextlib.contextmanager
def triton(repository: Path, backends: Path, *launcher: object) -> Iterator[Triton]:
    server = Triton(repository, backends, launcher)
    try:
        server.wait_until_live()
        yield server
        server.process.terminate()
        if server.process.wait(STARTUP_SECONDS) != 0:
            raise RuntimeError(f"Triton exited with {server.process.returncode}:\n{server.log.read_text()}")
    finally:
        server.process.kill()
