"""One `ingot serve` with a local Ray, from its start to its end. The tests run in order."""

import contextlib
import gzip
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf import json_format
from serving import (
    DOUBLE,
    LOOKUP,
    PATIENCE,
    assert_on_loopback,
    binary_body,
    build,
    eventually,
    lookup_inputs,
    lookup_of,
    parse,
)
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import ingot

MAX_BODY = 4 * 2**20
MAX_QUEUE = 12
TYPES = {"bool": bool, "float": np.float32, "double": np.float64, "float16": np.float16}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
TYPES |= {"bfloat16": ml_dtypes.bfloat16}
# Each input comes back reversed, and one of them also half a million times.
MIRROR = """mirror ({}) => ({}, float[500000, n] spread)
    <int64[1] back = {{-1}}, int64[1] end = {{-99}}, int64[1] axis = {{0}}, int64[2] many = {{500000, 1}}>
    {{ {} spread = Expand(in_float, many) }}""".format(
    ", ".join(f"{kind}[n] in_{kind}" for kind in TYPES),
    ", ".join(f"{kind}[n] out_{kind}" for kind in TYPES),
    " ".join(f"out_{kind} = Slice(in_{kind}, back, end, axis, back)" for kind in TYPES),
)
MIRRORED = [f"out_{kind}" for kind in TYPES]


@pytest.fixture(scope="module")
def starting(site):
    build(DOUBLE).save(site.folder / "double.ingot")
    build(LOOKUP, shapes={"ids": ((1, 1), (2, 4), (4, 6))}).save(site.folder / "lookup.ingot")
    (site.folder / "mirror.onnx").write_bytes(parse(MIRROR))
    limits = "--max-body=4M", f"--max-queue={MAX_QUEUE}", f"--timeout={PATIENCE}", "--pad=ids=0", "--pad=mask=0"
    with site.holding():
        program, endpoint = site.serve("double.ingot", "lookup.ingot", "mirror.onnx", "--time-limit=0", *limits)
        program.printed("Ray is at")
        eventually(lambda: len(site.marked("waiting")) == 3 and endpoint.status("/v2/health/live") == 200)
        with tritonclient.grpc.InferenceServerClient(endpoint.grpc) as client:
            in_warm_up = client.is_server_ready(), client.is_model_ready("double")
        in_warm_up += endpoint.status("/v2/health/ready"), endpoint.status("/v2/models/double/ready")
    program.printed("ready: ")
    return program, endpoint, in_warm_up


@pytest.fixture
def program(starting):
    return starting[0]


@pytest.fixture
def server(starting):
    return starting[1]


class Triton:
    """NVIDIA's client, over either transport."""

    def __init__(self, server, transport):
        self.module = getattr(tritonclient, transport)
        self.client = self.module.InferenceServerClient(getattr(server, transport))

    def infer(self, model, inputs, wanted=(), **options):
        tensors = []
        for name, array in inputs.items():
            tensors.append(self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            tensors[-1].set_data_from_numpy(array)
        outputs = [self.module.InferRequestedOutput(name) for name in wanted]
        return self.client.infer(model, tensors, outputs=outputs or None, **options)


@pytest.fixture(params=["http", "grpc"])
def triton(request, server):
    triton = Triton(server, request.param)
    yield triton
    triton.client.close()


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.grpc) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    return np.array([-1.5, 3, 0]).astype(dtype)


def json_input(name, array):
    datatype = np_to_triton_dtype(array.dtype)
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.tolist()}


def test_a_model_is_ready_only_after_its_warm_up(starting, triton):
    assert starting[2] == (False, False, 400, 400)
    client = triton.client
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("double") and client.is_model_ready("double", "1")
    assert not client.is_model_ready("nothing") and not client.is_model_ready("double", "2")


def test_the_command_says_how_each_model_is_batched(program):
    log = program.log.read_text()
    assert 'model "double": on cpu, batches of up to 8 rows' in log
    assert 'model "lookup": on cpu, batches of up to 4 rows' in log
    assert 'model "mirror": on cpu, not batched: output "out_bool" does not have one row' in log


def test_every_socket_is_on_loopback(program, server):
    assert_on_loopback(program.processes(), [server.port, server.port + 1])


def test_nothing_that_reports_usage_runs(program):
    assert program.processes("raylet") and not program.processes("ray/dashboard")
    assert all(each.environ()["RAY_USAGE_STATS_ENABLED"] == "0" for each in program.processes("raylet/raylet"))


def test_metadata(server, stub):
    extensions = ["binary_tensor_data", "model_configuration", "statistics"]
    expected = {"name": "ingot", "version": ingot.__version__, "extensions": extensions}
    with tritonclient.http.InferenceServerClient(server.http) as client:
        assert client.get_server_metadata() == expected
        model = client.get_model_metadata("lookup")
    assert model["inputs"][0] == {"name": "ids", "datatype": "INT64", "shape": [-1, -1]}
    assert model["outputs"][1] == {"name": "total", "datatype": "FP32", "shape": [-1, 2]}
    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        assert client.get_server_metadata(as_json=True) == expected
        assert client.get_model_metadata("lookup") == service_pb2.ModelMetadataResponse(**model)


def test_the_configuration_is_in_tritons_form(server, stub):
    config = server.request("/v2/models/lookup/config")[1]
    assert (config["max_batch_size"], config["dynamic_batching"]) == (4, {})
    assert config["input"][0] == {"name": "ids", "data_type": "TYPE_INT64", "dims": [-1]}
    for model in "lookup", "mirror":
        expected = json_format.ParseDict(
            server.request(f"/v2/models/{model}/config")[1], model_config_pb2.ModelConfig()
        )
        assert stub.ModelConfig(service_pb2.ModelConfigRequest(name=model)).config == expected
    assert (expected.max_batch_size, expected.output[-1].dims) == (0, [500000, -1])


def test_statistics_count_rows_runs_and_failures(server, stub):
    def counts():
        answer = stub.ModelStatistics(service_pb2.ModelStatisticsRequest(name="double"))
        assert answer == json_format.ParseDict(server.request("/v2/models/double/stats")[1], type(answer)())
        (model,) = answer.model_stats
        outcomes = model.inference_stats
        return np.array([model.inference_count, model.execution_count, outcomes.success.count, outcomes.fail.count])

    before = counts()
    assert [server.double(x) for x in ([[1], [2], [3]], [[4]], [5])] == [200, 200, 400]
    assert (counts() - before).tolist() == [4, 2, 2, 1]
    assert len(server.request("/v2/models/stats")[1]["model_stats"]) == 3


def test_numbers_that_are_not_finite_are_valid_json(server):
    x = {"name": "x", "datatype": "FP32", "shape": [1, 4], "data": ["NaN", 3e38, "-Infinity", 1]}
    answer = server.request("/v2/models/double/infer", {"inputs": [x]})[1]
    assert answer["outputs"][0]["data"] == ["NaN", "Infinity", "-Infinity", 2]


def test_a_raw_binary_request(server):
    raw = {"Inference-Header-Content-Length": 0}
    with server.connect() as connection:
        connection.request("POST", "/v2/models/double/infer", np.float32([1, 2, 3]).tobytes(), raw)
        response = connection.getresponse()
        body, length = response.read(), int(response.headers["Inference-Header-Content-Length"])
    assert json.loads(body[:length])["outputs"][0]["shape"] == [1, 3]
    assert np.frombuffer(body[length:], np.float32).tolist() == [2, 4, 6]
    assert "takes 4 bytes, but 7 came" in server.request("/v2/models/double/infer", bytes(7), raw)[1]["error"]
    assert "one input" in server.request("/v2/models/lookup/infer", bytes(8), raw)[1]["error"]


def test_stalled_uploads_lock_nobody_out(server, triton):
    never = threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(never.set)
        channel = stack.enter_context(grpc.insecure_channel(server.grpc))
        silent = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer")
        calls = [silent.future(b"" for _ in iter(never.wait, True)) for _ in range(MAX_QUEUE + 1)]
        eventually(lambda: any(call.done() for call in calls))
        stalled = [stack.enter_context(server.connect()) for _ in range(MAX_QUEUE)]
        for count, connection in enumerate(stalled, 1):
            connection.request("POST", "/v2/models/double/infer", b"{", {"Content-Length": 100})
            eventually(lambda count=count: server.metric("ingot_requests_held", "double") == count)
        assert triton.infer("double", {"x": np.ones((1, 1), np.float32)}).as_numpy("y") == 2
        assert stalled[0].getresponse().status == 503
    eventually(lambda: server.metric("ingot_requests_held", "double") == 0)


def test_every_type_makes_the_round_trip(triton):
    inputs = {f"in_{kind}": extremes(dtype) for kind, dtype in TYPES.items()}
    result = triton.infer("mirror", inputs, MIRRORED)
    for kind in TYPES:
        np.testing.assert_array_equal(result.as_numpy(f"out_{kind}"), inputs[f"in_{kind}"][::-1], strict=True)


def test_every_type_makes_the_round_trip_in_json(server):
    inputs = [json_input(f"in_{kind}", extremes(dtype)) for kind, dtype in TYPES.items()]
    request = {"id": "seven", "inputs": inputs, "outputs": [{"name": name} for name in MIRRORED]}
    status, answer = server.request("/v2/models/mirror/versions/1/infer", request)
    assert (status, answer["id"], answer["model_name"]) == (200, "seven", "mirror")
    assert [(each["datatype"], each["data"][::-1]) for each in answer["outputs"]] == [
        (each["datatype"], each["data"]) for each in inputs
    ]


def test_only_the_wanted_outputs_return(triton):
    result = triton.infer("lookup", lookup_inputs([[1, 7]]), ["total"])
    assert result.as_numpy("total").tolist() == [[16, 18]]
    assert result.as_numpy("rows") is None


@pytest.mark.parametrize("shape", [(0, 3), (3, 200_000), (1, 1_040_000)])
def test_empty_and_large_tensors(triton, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(triton.infer("double", {"x": x}).as_numpy("y"), 2 * x, strict=True)


def test_a_small_request_may_have_a_large_answer(triton):
    inputs = {f"in_{kind}": extremes(dtype) for kind, dtype in TYPES.items()}
    assert triton.infer("mirror", inputs, ["spread"]).as_numpy("spread").sum() == 1.5 * 500_000


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(triton, algorithm):
    option = "request_compression_algorithm" if triton.module is tritonclient.http else "compression_algorithm"
    result = triton.infer("double", {"x": np.ones((1, 999), np.float32)}, **{option: algorithm})
    assert result.as_numpy("y").sum() == 1998


def test_grpc_takes_typed_contents(stub):
    ids = {"name": "ids", "datatype": "INT64", "shape": [1, 2], "contents": {"int64_contents": [1, 7]}}
    mask = {"name": "mask", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 0.5]}}
    answer = stub.ModelInfer(service_pb2.ModelInferRequest(model_name="lookup", id="seven", inputs=[ids, mask]))
    assert answer.id == "seven"
    assert np.frombuffer(answer.raw_output_contents[1], np.float32).tolist() == [9, 10.5]


GOOD = lookup_inputs([[1, 2]])


@pytest.mark.parametrize(
    "inputs, wanted, cause",
    [
        (GOOD | {"idz": GOOD["ids"]}, [], 'has no input "idz"; it has "ids", "mask"'),
        ({"ids": GOOD["ids"]}, [], 'input "mask" is missing'),
        (GOOD, ["sum"], 'has no output "sum"'),
        (GOOD | {"ids": GOOD["mask"]}, [], 'input "ids": it is FP32, but the model takes INT64'),
        (GOOD | {"ids": GOOD["ids"][0]}, [], 'input "ids".*2'),
        (GOOD | {"mask": np.ones((1, 3), np.float32)}, [], 'input "mask".*1x3'),
        (lookup_inputs([[1]] * 5), [], 'input "ids".*5x1'),
        (lookup_inputs([[8]]), [], "index.*range"),
    ],
)
def test_a_request_that_does_not_fit_is_told_why(triton, inputs, wanted, cause):
    with pytest.raises(InferenceServerException, match=cause) as caught:
        triton.infer("lookup", inputs, wanted)
    assert caught.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


@pytest.mark.parametrize("model, version", [("nothing", ""), ("double", "2")])
def test_an_unknown_model_is_not_found(triton, model, version):
    with pytest.raises(InferenceServerException, match=f'no (model "{model}"|version "2")') as caught:
        triton.infer(model, GOOD, model_version=version)
    assert caught.value.status() in ("404", "StatusCode.NOT_FOUND")


def test_wrong_byte_counts_are_named(server, stub):
    body, headers = binary_body(np.ones((1, 2), np.float32))
    error = 'input "x": FP32 [1, 3] takes 12 bytes, but 8 came'
    assert server.request("/v2/models/double/infer", body.replace(b"2]", b"3]"), headers) == (400, {"error": error})
    x = {"name": "x", "datatype": "FP32", "shape": [1, 3]}
    for raw, cause in ([bytes(8)], error), ([bytes(12)] * 2, "there are 1 inputs, but 2 raw_input_contents"):
        with pytest.raises(grpc.RpcError) as caught:
            stub.ModelInfer(service_pb2.ModelInferRequest(model_name="double", inputs=[x], raw_input_contents=raw))
        assert (caught.value.code(), caught.value.details()) == (grpc.StatusCode.INVALID_ARGUMENT, cause)


def test_wrong_routes_and_messages(server):
    assert server.request("/v3")[0] == 404
    assert server.request("/v2/models/double/infer")[0] == 405
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError, match="no request for ModelInfer"):
        channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff\xff")


@pytest.mark.parametrize("header", [("Content-Length", 10**12), ("Transfer-Encoding", "chunked")])
def test_a_large_body_is_refused_before_it_ends(server, header):
    with server.connect() as connection:
        connection.putrequest("POST", "/v2/models/double/infer")
        connection.putheader(*header)
        connection.endheaders()
        if header[1] == "chunked":
            connection.send(b"%x\r\n" % (2 * MAX_BODY) + bytes(MAX_BODY + 1))
        response = connection.getresponse()
        assert response.status == 413
        assert str(MAX_BODY) in json.load(response)["error"]


def test_the_limit_holds_for_compressed_bodies_and_real_clients(server, triton):
    packed = gzip.compress(bytes(MAX_BODY + 1))
    assert server.request("/v2/models/double/infer", packed, {"Content-Encoding": "gzip"})[0] == 413
    with pytest.raises(InferenceServerException) as caught:
        triton.infer("double", {"x": np.zeros((1, MAX_BODY), np.float32)})
    assert caught.value.status() in ("413", "StatusCode.RESOURCE_EXHAUSTED")


def test_waiting_requests_are_padded_and_joined_and_measured(site, server):
    def infer(ids):
        inputs = [json_input(name, array) for name, array in lookup_inputs(ids).items()]
        answer = server.request("/v2/models/lookup/infer", {"inputs": inputs})[1]
        return {each["name"]: np.reshape(each["data"], each["shape"]) for each in answer["outputs"]}

    def counts():
        names = "batch_size_sum", "queue_seconds_count", "batch_size_count", "compute_seconds_count"
        return np.array([server.metric(f"ingot_{name}", "lookup") for name in names])

    def requests_were_joined():
        before = counts()
        requests = [[[index + 1] * (index % 3 + 1)] for index in range(6)]
        with ThreadPoolExecutor(6) as pool, site.holding():
            answers = pool.map(infer, requests)
            eventually(lambda: site.marked("waiting") and server.metric("ingot_requests_held", "lookup") == 6)
        for ids, answer in zip(requests, answers, strict=True):
            np.testing.assert_equal(answer, lookup_of(ids))
        rows, waits, batches, runs = counts() - before
        assert rows == waits == 6 and batches == runs
        return batches < 6

    eventually(requests_were_joined)  # A request that the gateway holds may not have reached the replica yet.


def test_a_full_queue_refuses_with_memory_flat(site, program, server):
    def memory():
        return sum(process.memory_info().rss for process in program.processes("ServeReplica"))

    large = np.ones((1, 500_000), np.float32)
    body = binary_body(large)
    triton = Triton(server, "grpc")

    def flood(count):
        for _ in range(count):
            assert server.request("/v2/models/double/infer", *body)[0] == 503
            with pytest.raises(InferenceServerException, match="UNAVAILABLE.*queue is full"):
                triton.infer("double", {"x": large})

    with ThreadPoolExecutor(MAX_QUEUE) as pool, site.holding():
        statuses = pool.map(server.double, [[[index]] for index in range(MAX_QUEUE)])
        eventually(lambda: server.metric("ingot_requests_held", "double") == MAX_QUEUE)
        flood(10)
        before = memory()
        flood(100)  # 400 MB.
        assert memory() - before < 40 * 2**20
        assert server.status("/v2/health/ready") == 200
    assert list(statuses) == [200] * MAX_QUEUE
    assert server.double([[1]]) == 200


def test_sigterm_finishes_the_requests_in_flight_and_leaves_no_process(site, program, server):
    with ThreadPoolExecutor(4) as pool, site.holding():
        statuses = pool.map(server.double, [[[1]], [[2]], [[3]]])
        result = pool.submit(Triton(server, "grpc").infer, "double", {"x": np.ones((1, 1), np.float32)})
        eventually(lambda: server.metric("ingot_requests_held", "double") == 4)
        program.terminate()
        eventually(lambda: server.status("/v2/health/live") is None)
        assert program.process.poll() is None
    assert list(statuses) == [200] * 3
    assert result.result().as_numpy("y") == 2
    assert program.process.wait(PATIENCE) == 0
    assert program.processes() == []


def test_an_engine_that_does_not_load_ends_the_command_with_the_cause(site):
    (site.folder / "cut.ingot").write_bytes(build(DOUBLE).to_bytes()[:5000])
    program, _ = site.serve("cut.ingot")
    program.printed("Ray is at")
    eventually(lambda: not program.processes())
    assert program.process.wait() == 1
    assert re.fullmatch(r'error: model "cut": .*cut short.*', program.log.read_text().splitlines()[-1])
    assert "Traceback" not in program.log.read_text()
