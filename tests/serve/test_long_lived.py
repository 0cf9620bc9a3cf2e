"""A server that has to wait out real time: for a run that hangs, a node that dies, and for perf_analyzer."""

import re

import pytest
from serving import DOUBLE, PATIENCE, build, eventually

import hosts


@pytest.fixture(scope="module")
def running(site):
    build(DOUBLE).save(site.folder / "double.ingot")
    program, endpoint = site.serve("double.ingot", "--timeout=5")
    program.printed("ready: ")
    return program, endpoint


@pytest.mark.parametrize("is_ready", [False, True])
def test_the_command_ends_when_its_node_dies(site, is_ready):
    build(DOUBLE).save(site.folder / "double.ingot")
    program, _ = site.serve("double.ingot")
    program.printed("ready: " if is_ready else "starting the replicas")
    (agent,) = eventually(lambda: program.processes("ray::RuntimeEnvAgent"))
    agent.kill()  # The node then stops in order, which leaves Ray's callers waiting.
    assert program.process.wait(PATIENCE) == 1
    assert "node" in program.log.read_text()
    eventually(lambda: not program.processes())


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_perf_analyzer_measures_it(running, transport):
    address = getattr(running[1], transport)
    shape = "-b", 2, "--shape", "x:3"
    printed = hosts.perf_analyzer("-m", "double", "-i", transport, "-u", address, *shape, "-p", 500, "-s", 999)
    rows, requests = (
        int(re.search(rf"{name} count: (\d+)", printed)[1]) for name in ("Inference", "Successful request")
    )
    assert rows == 2 * requests > 0


def test_a_replica_whose_run_hangs_is_not_ready_and_is_replaced(site, running):
    program, server = running
    with site.holding():
        assert server.double([[1]]) in (503, 504)
        (hung,) = site.marked("waiting")
        eventually(lambda: server.status("/v2/models/double/ready") == 400)
        eventually(lambda: site.marked("waiting") != {hung})  # Its successor is warming up.
        assert server.status("/v2/health/ready") == 400
        assert hung not in [process.pid for process in program.processes()]
    eventually(lambda: server.status("/v2/health/ready") == 200)
    assert server.double([[2]]) == 200
    program.printed('warning: model "double": a run has taken more than 5 s')
