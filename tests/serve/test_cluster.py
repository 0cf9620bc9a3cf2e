"""Two nodes: the ways onto a cluster, and faults under load. The tests run in order, and lose a node on the way."""

import contextlib
import itertools
import secrets
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import tritonclient.grpc
import yaml
from serving import DOUBLE, INJECTED, PATIENCE, Endpoint, assert_on_loopback, build, eventually, free_ports, is_running
from tritonclient.utils import InferenceServerException

from ingot.serve._loopback import ENVIRONMENT

EXAMPLE = Path(__file__).parents[2] / "examples" / "serve.yaml"
RETRIABLE = {503, 504, "StatusCode.UNAVAILABLE", "StatusCode.DEADLINE_EXCEEDED"}
CLIENTS = 8


class Cluster:
    def __init__(self, site):
        self.site = site
        site.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.head = site.start(sys.executable, INJECTED / "node.py", 2)
        self.address = self.head.printed(r"joined (\S+)\.\n")[1]
        self.second = site.start(sys.executable, INJECTED / "node.py", 1, self.address)
        self.second.printed("joined")

    @contextlib.contextmanager
    def engine_file(self):
        """Gone once the application is deployed, so no replica can read it."""
        path = self.site.folder / "double.ingot"
        build(DOUBLE).save(path)
        yield path
        path.unlink()

    def processes(self):
        return [process for program in self.site.programs for process in program.processes()]


def double_by_grpc(client, x):
    tensor = tritonclient.grpc.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
    try:
        np.testing.assert_array_equal(
            client.infer("double", [tensor], client_timeout=2 * PATIENCE).as_numpy("y"), 2 * x
        )
    except InferenceServerException as error:
        return error.status()
    return 200


@contextlib.contextmanager
def load(endpoint):
    """Each request differs from every other, and must end in its own answer or in an error that can be retried."""
    statuses, numbers, stop = Counter(), itertools.count(), threading.Event()

    def send(index):
        with tritonclient.grpc.InferenceServerClient(endpoint.grpc) as client:
            while not stop.is_set():
                x = np.array([[next(numbers), -7]], np.float32)
                statuses[double_by_grpc(client, x) if index % 2 else endpoint.double(x)] += 1
                time.sleep(0.1)  # Leaves the processor to replicas that are starting.

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(send, range(CLIENTS))
        try:
            yield statuses
        finally:
            stop.set()
        list(clients)
    assert statuses[200] and statuses.keys() <= {200} | RETRIABLE


def serving_replicas(site, count, without=None):
    """Waits until that many live replicas have answered since this call."""
    site.forget("served")

    def found():
        pids = {pid for pid in site.marked("served") if pid != without and psutil.pid_exists(pid)}
        return len(pids) == count and set(map(psutil.Process, pids))

    return eventually(found)


@pytest.fixture(scope="module")
def cluster(site):
    return Cluster(site)


@pytest.fixture(scope="module")
def configured(site, cluster):
    """The example, for our model and on quicker clocks."""
    endpoint = Endpoint(free_ports())
    config = yaml.safe_load(EXAMPLE.read_text())
    (application,) = config["applications"]
    (deployment,) = application["deployments"]
    deployment["name"] = "double"
    deployment["ray_actor_options"]["num_cpus"] = 0
    deployment["autoscaling_config"] |= {"target_ongoing_requests": 2, "upscale_delay_s": 0, "look_back_period_s": 2}
    deployment["autoscaling_config"]["metrics_interval_s"] = 1
    with cluster.engine_file() as path:
        application["args"] |= {"models": [str(path)], "port": endpoint.port, "timeout": 3}
        (site.folder / "serve.yaml").write_text(yaml.dump(config))
        serve = sys.executable, "-c", "from ray.serve.scripts import cli; cli()"
        run = site.start(*serve, "run", "serve.yaml", "--non-blocking", f"--address={cluster.address}", **ENVIRONMENT)
        assert run.process.wait(PATIENCE) == 0, run.log.read_text()
        eventually(lambda: endpoint.status("/v2/health/ready") == 200)
    return endpoint


@pytest.fixture(scope="module")
def joined(site, cluster):
    with cluster.engine_file() as path:
        program, endpoint = site.serve(path, "--replicas=2", "--device=cpu", f"--address={cluster.address}")
        program.printed("ready: ")
    return program, endpoint


def test_a_config_file_scales_up_onto_halves_of_a_gpu(site, cluster, configured):
    with load(configured):
        serving_replicas(site, 1)
        with site.holding():  # Now requests pile up.
            eventually(lambda: len(site.marked("waiting")) == 2)
        assert serving_replicas(site, 2) <= set(cluster.second.processes())


def test_the_command_joins_and_spreads_its_replicas(site, cluster, joined):
    with load(joined[1]) as statuses:
        replicas = serving_replicas(site, 2)
    assert len(replicas & set(cluster.head.processes())) == len(replicas & set(cluster.second.processes())) == 1
    assert statuses.keys() == {200}


def test_every_socket_is_on_loopback(cluster, configured, joined):
    assert_on_loopback(cluster.processes(), [configured.port, joined[1].port, joined[1].port + 1])


def test_capacity_returns_after_a_node_is_killed(site, cluster, joined):
    with load(joined[1]) as statuses:
        (victim,) = serving_replicas(site, 2) & set(cluster.second.processes())
        with site.holding():
            eventually(lambda: victim.pid in site.marked("waiting"))
            cluster.second.kill()
        assert serving_replicas(site, 2, without=victim.pid) <= set(cluster.head.processes())
    assert statuses.keys() & RETRIABLE


def test_with_no_replica_left_a_request_does_not_hang(configured):
    eventually(lambda: configured.status("/v2/models/double/ready") == 400)  # Its GPU went with the node.
    assert configured.double([[1]]) in RETRIABLE


def test_a_killed_replica_is_replaced(site, joined):
    with load(joined[1]) as statuses:
        replicas = serving_replicas(site, 2)
        with site.holding():  # So that it dies with requests inside.
            victim = psutil.Process(min(eventually(lambda: site.marked("waiting"))))
            victim.kill()
        assert serving_replicas(site, 2, without=victim.pid) & replicas == replicas - {victim}
    assert statuses.keys() & RETRIABLE


def test_a_replica_that_loses_its_gpu_is_replaced(site, joined):
    with load(joined[1]) as statuses:
        victim, other = serving_replicas(site, 2)
        (site.folder / f"lost-{victim.pid}").touch()
        eventually(lambda: not is_running(victim))
        assert other in serving_replicas(site, 2, without=victim.pid)
    assert statuses.keys() & RETRIABLE


def test_sigterm_removes_the_application_and_leaves_the_cluster(cluster, configured, joined):
    program, endpoint = joined
    title = f"ServeReplica:ingot-{endpoint.port}"
    assert len(cluster.head.processes(title)) == 3
    program.terminate()
    assert program.process.wait(PATIENCE) == 0
    eventually(lambda: not cluster.head.processes(title))
    assert configured.status("/v2/health/live") == 200
