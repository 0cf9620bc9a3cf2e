"""Models, servers and clients for the tests in this folder."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import psutil

import ingot

INJECTED = Path(__file__).parent / "injected"
PATIENCE = 300  # Seconds. Only a test that fails waits that long.

# For ids of up to 8 and a mask, each position's table row, and the sum of those that are not masked.
LOOKUP = """lookup (int64[batch, length] ids, float[batch, length] mask)
    => (float[batch, length, 2] rows, float[batch, 2] total)
    <float[8, 2] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
     int64[1] one = {1}, int64[1] two = {2}> {
        rows = Gather(table, ids)
        weights = Unsqueeze(mask, two)
        kept = Mul(rows, weights)
        total = ReduceSum<keepdims = 0>(kept, one)
    }"""
DOUBLE = "double_it (float[batch, width] x) => (float[batch, width] y) { y = Add(x, x) }"


def lookup_of(ids):
    rows = np.arange(16, dtype=np.float32).reshape(8, 2)[ids]
    return {"rows": rows, "total": rows.sum(1)}


def lookup_inputs(ids):
    return {"ids": np.array(ids, np.int64), "mask": np.ones(np.shape(ids), np.float32)}


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 20]>' + graph).SerializeToString()


def build(graph, **options):
    return ingot.build(parse(graph), device=os.environ.get("INGOT_DEVICE", "cpu"), time_limit=0, **options)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def free_ports():
    """Two in a row, below the range from which the kernel hands ports to Ray."""
    while True:
        port = int(np.random.default_rng().integers(20000, 29000))
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def binary_body(x, name="x"):
    """A request for DOUBLE, and its headers."""
    tensor = {"name": name, "datatype": "FP32", "shape": x.shape, "parameters": {"binary_data_size": x.nbytes}}
    text = json.dumps({"inputs": [tensor]}).encode()
    return text + x.tobytes(), {"Inference-Header-Content-Length": len(text)}


class Program:
    """A process, with all that it starts."""

    def __init__(self, words, folder, environment):
        self.log = folder / f"{time.monotonic_ns()}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, env=environment, cwd=folder)
        self._root = psutil.Process(self.process.pid)
        self._seen = {self._root}

    def processes(self, title=""):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._seen |= set(self._root.children(recursive=True))
        found = []
        for process in self._seen:
            with contextlib.suppress(psutil.NoSuchProcess):
                if is_running(process) and title in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def printed(self, pattern):
        def search():
            has_ended = self.process.poll() is not None
            match = re.search(pattern, self.log.read_text())
            assert match or not has_ended, self.log.read_text()
            return match

        return eventually(search)

    def terminate(self):
        self.processes()
        self.process.send_signal(signal.SIGTERM)

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Endpoint:
    def __init__(self, port):
        self.port = port
        self.http, self.grpc = f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def request(self, path, body=None, headers=None):
        with self.connect() as connection:
            body = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            data = response.read()
        return response.status, json.loads(data) if "json" in response.headers["Content-Type"] else data.decode()

    def status(self, path):
        with contextlib.suppress(ConnectionError):
            return self.request(path)[0]

    def double(self, x):
        """The status, which is 200 only with the right answer."""
        status, answer = self.request("/v2/models/double/infer", *binary_body(np.array(x, np.float32)))
        assert status != 200 or answer["outputs"][0]["data"] == (2 * np.ravel(x)).tolist()
        return status

    def metric(self, name, model):
        match = re.search(rf'^{name}{{model="{model}"}} (.*)$', self.request("/metrics")[1], re.MULTILINE)
        return float(match[1]) if match else 0


class Site:
    """A folder in which programs run, with faults on offer in their Ray workers."""

    def __init__(self, folder, ray_folder):
        self.folder = folder
        self.programs = []
        package = Path(ingot.__file__).parent.parent
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "PYTHONPATH": f"{package}:{INJECTED}",
            "INGOT_PYTHON": sys.executable,
            "INGOT_DEVICE": "cpu",
            "HOME": str(folder),
            "XDG_CACHE_HOME": str(folder),
            "FAULTS": str(folder),
            "RAY_TMPDIR": ray_folder,
            "RAY_preload_python_modules": "faults",
        }

    def start(self, *words, **environment):
        self.programs.append(Program(words, self.folder, self.environment | environment))
        return self.programs[-1]

    def serve(self, *words):
        endpoint = Endpoint(free_ports())
        return self.start(sys.executable, "-m", "ingot", "serve", *words, "--port", endpoint.port), endpoint

    @contextlib.contextmanager
    def holding(self):
        """No inference ends meanwhile."""
        self.forget("waiting")
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()

    def marked(self, kind):
        """The ids of the processes that have left such a mark."""
        return {int(mark.name.removeprefix(f"{kind}-")) for mark in self.folder.glob(f"{kind}-*")}

    def forget(self, kind):
        for mark in self.folder.glob(f"{kind}-*"):
            mark.unlink()


def sockets_of(processes):
    """From the kernel's tables: every TCP and UDP socket, of both families."""
    pids = {process.pid for process in processes}
    return [each for each in psutil.net_connections("inet") if each.pid in pids]


def assert_on_loopback(processes, ports):
    sockets = sockets_of(processes)
    listening = [each for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {each.laddr.port for each in listening} > set(ports)  # Ray's too.
    for each in sockets:
        for address in filter(None, (each.laddr, each.raddr)):
            assert address.ip.removeprefix("::ffff:") in ("127.0.0.1", "::1"), psutil.Process(each.pid).cmdline()
