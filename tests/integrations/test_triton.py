"""The back end inside a real tritonserver: which uses a GPU if there is one."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

import hosts
import ingot

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["INGOT"]).parents[1]
TABLE = np.arange(16, dtype=np.float32).reshape(8, 2)
LOOKUP = """lookup (int64[batch, length] ids) => (float[batch, length, 2] rows, int64[batch] largest)
    <float[8, 2] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, int64[1] one = {1}> {
        rows = Gather(table, ids)
        largest = ReduceMax<keepdims = 0>(ids, one)
    }"""
MIXING = "mixing (float[batch, 2] x) => (float[batch, 2] y) { y = Softmax<axis = 0>(x) }"
SCALARS = """scalars (float[n] x, float limit) => (int64[1, found] places, float total) {
        above = Greater(x, limit)
        places = NonZero(above)
        total = ReduceSum<keepdims = 0>(x)
    }"""
# A batch runs once it has 4 rows, and not before.
FULL_BATCHES = "max_batch_size: 4 dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 60000000 }"


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 20]>' + graph).SerializeToString()


def parameters(**values):
    return "".join(f'parameters {{ key: "{key}" value {{ string_value: "{text}" }} }}' for key, text in values.items())


class Site:
    def __init__(self, server, repository):
        self.server = server
        self.repository = repository
        self.client = tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{server.grpc_port}")

    def load(self, name, content, config=None, file="model.onnx"):
        shutil.rmtree(self.repository / name, ignore_errors=True)
        (self.repository / name / "1").mkdir(parents=True)
        (self.repository / name / "1" / file).write_bytes(content)
        if config is not None:
            (self.repository / name / "config.pbtxt").write_text(f'backend: "ingot" {config}')
        self.client.load_model(name)
        return self.client.get_model_config(name).config

    def infer(self, name, inputs, outputs=None):
        tensors = [
            tritonclient.grpc.InferInput(key, value.shape, np_to_triton_dtype(value.dtype)).set_data_from_numpy(value)
            for key, value in inputs.items()
        ]
        try:
            result = self.client.infer(name, tensors, outputs=outputs)
        except InferenceServerException as error:
            return error.message()
        if outputs:
            return [output.name for output in result.get_response().outputs]
        return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}

    def infer_together(self, name, requests):
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(lambda inputs: self.infer(name, inputs), requests))

    def runs(self, name):
        """How many of each batch size there were."""
        batches = self.client.get_inference_statistics(name).model_stats[0].batch_stats
        return {batch.batch_size: batch.compute_infer.count for batch in batches}


def serving(folder, *launcher):
    (folder / "models").mkdir()
    with hosts.triton(folder / "models", BUILD / "lib", *launcher) as server:
        yield Site(server, folder / "models")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    yield from serving(tmp_path_factory.mktemp("triton"))


@pytest.fixture
def fake_gpu_site(tmp_path):
    if not (BUILD / "fake_cuda/driver/libcuda.so.1").exists():
        pytest.skip("optional: the build has no fake driver")
    # Triton's own CUDA runtime must not find it.
    yield from serving(tmp_path, ROOT / "tests/fake_cuda/run", BUILD, "env", "--unset=LD_LIBRARY_PATH")


def assert_looked_up(result, ids):
    assert {name: array.tolist() for name, array in result.items()} == {
        "rows": TABLE[ids].tolist(),
        "largest": np.max(ids, 1, keepdims=True).tolist(),
    }


def test_an_engine_needs_no_configuration(site):
    shapes = {"image": [(rows, 1, 8, 8) for rows in (1, 4, 16)]}
    engine = ingot.build(ROOT / "examples/digits/digits.onnx", device="cpu", shapes=shapes, time_limit=0)
    config = site.load("digits.ingot", engine.to_bytes(), file="model.ingot")
    assert (config.max_batch_size, config.HasField("dynamic_batching")) == (16, True)
    assert [(each.name, each.dims) for each in (*config.input, *config.output)] == [
        ("image", [1, 8, 8]),
        ("probabilities", [10]),
    ]
    seven = np.load(ROOT / "examples/digits/seven.npy")
    assert site.infer("digits.ingot", {"image": seven})["probabilities"].argmax() == 7
    tensor = {"name": "image", "datatype": "FP32", "shape": seven.shape, "data": seven.ravel().tolist()}
    assert np.argmax(site.server.post("/v2/models/digits.ingot/infer", {"inputs": [tensor]})["outputs"][0]["data"]) == 7


def test_requests_share_a_run_and_each_gets_its_own_rows(site):
    site.load("joined", parse(LOOKUP), FULL_BATCHES)
    requests = [np.array(ids) for ids in ([[0, 1]], [[2, 3], [7, 4]], [[5, 5]])]
    for ids, result in zip(requests, site.infer_together("joined", [{"ids": ids} for ids in requests]), strict=True):
        assert_looked_up(result, ids)
    assert site.runs("joined") == {4: 1}


def test_a_bad_request_fails_alone(site):
    site.load("alone", parse(LOOKUP), FULL_BATCHES)
    results = site.infer_together("alone", [{"ids": np.array([[index]])} for index in (1, 99, 2, 3)])
    assert "index" in results.pop(1)
    for index, result in zip((1, 2, 3), results, strict=True):
        assert_looked_up(result, np.array([[index]]))


def test_one_request_that_overflows_does_not_take_the_model_out_of_fp16(site):
    model = parse("twice (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {2, 0, 0, 2}> { y = MatMul(x, w) }")
    site.load("half", model, parameters(precision="fp16", time_limit=0))
    results = [site.infer("half", {"x": np.float32([[value, 1]])})["y"][0, 0] for value in (40001, 2049, 2049)]
    assert (results[0], results[-1]) == (80002, 4096)  # The last is rounded.
    assert site.server.log.read_text().count("too large for fp16") == 1


def test_too_little_shared_memory_fails_only_its_request(site):
    site.load("shared", parse(LOOKUP), FULL_BATCHES)
    region = shared_memory.create_shared_memory_region("region", f"/ingot-test-{os.getpid()}", 20)
    site.client.register_system_shared_memory("region", f"/ingot-test-{os.getpid()}", 20)

    def ask(offset, size):
        output = tritonclient.grpc.InferRequestedOutput("rows")
        output.set_shared_memory("region", size, offset)
        return site.infer("shared", {"ids": np.array([[3], [6]])}, [output])

    try:
        with ThreadPoolExecutor(2) as pool:
            fitting, cramped = pool.map(ask, (0, 16), (16, 4))
        assert fitting == ["rows"]
        assert "shared memory size" in cramped
        assert shared_memory.get_contents_as_numpy(region, np.float32, [4]).tolist() == [6, 7, 12, 13]
    finally:
        site.client.unregister_system_shared_memory("region")
        shared_memory.destroy_shared_memory_region(region)


def test_rows_that_affect_each_other_are_never_joined(site):
    assert site.load("whole", parse(MIXING), "").max_batch_size == 0
    site.load("mixing", parse(MIXING), FULL_BATCHES)
    results = site.infer_together("mixing", [{"x": np.full((1, 2), value, np.float32)} for value in range(4)])
    assert [result["y"].tolist() for result in results] == [[[1, 1]]] * 4
    assert site.runs("mixing") == {1: 4}


def test_scalars_and_sizes_that_depend_on_data(site):
    site.load("scalars", parse(SCALARS), "")
    for limit, places in (1.5, [[1, 2]]), (9, [[]]):
        result = site.infer("scalars", {"x": np.float32([1, 2, 3]), "limit": np.float32([limit])})
        assert (result["places"].tolist(), result["total"].tolist()) == (places, [6])


def test_instances_of_a_group_run_at_once(site):
    site.load("group", parse(LOOKUP), "instance_group { kind: KIND_CPU count: 3 }")
    requests = [np.random.default_rng(seed).integers(0, 8, (1 + seed % 3, 1 + seed % 2)) for seed in range(60)]
    for ids, result in zip(requests, site.infer_together("group", [{"ids": ids} for ids in requests]), strict=True):
        assert_looked_up(result, ids)


def test_parameters_are_build_options_and_the_engine_is_cached(site, tmp_path):
    config = parameters(io_type="ids=int32;rows=float16", time_limit=0, engine_cache=tmp_path)
    for name in "first", "second":
        site.load(name, parse(LOOKUP), config)
        assert site.infer(name, {"ids": np.int32([[2]])})["rows"].dtype == np.float16
    assert len(list(tmp_path.iterdir())) == 1
    assert site.server.log.read_text().count("using the cached engine") == 1


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (parameters(precison="fp16"), 'there is no option "precison"'),
        ('input { name: "id" data_type: TYPE_INT64 dims: [-1, -1] }', 'the model has no input "id"; it has "ids"'),
        ('input { name: "ids" data_type: TYPE_INT32 dims: [-1, -1] }', "TYPE_INT64 in the model, but TYPE_INT32"),
        ('max_batch_size: 2 input { name: "ids" data_type: TYPE_INT64 dims: [-1, -1] }', "adds the first axis"),
        ("max_batch_size: 8 " + parameters(shape="ids=1x1:1x1:2x9"), "takes at most 2 rows"),
        ('cc_model_filenames { key: "9.0" value: "other.ingot" }', "does not support cc_model_filenames"),
        ("sequence_batching {}", "does not support sequence_batching"),
        ('default_model_filename: "absent.onnx"', "absent.onnx"),
    ],
)
def test_a_wrong_configuration_is_refused(site, config, cause):
    with pytest.raises(InferenceServerException) as refusal:
        site.load("wrong", parse(LOOKUP), config)
    assert cause in refusal.value.message()
    assert site.client.is_server_live()


@pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="there is no GPU")
@pytest.mark.parametrize("kind", ["KIND_GPU", "KIND_CPU"])
@pytest.mark.parametrize("clients", [1, 4])
def test_tensors_in_gpu_memory(site, kind, clients):
    from tritonclient.utils import cuda_shared_memory

    site.load("on_gpu", parse(LOOKUP), FULL_BATCHES + f"instance_group {{ kind: {kind} }}")
    regions = [cuda_shared_memory.create_shared_memory_region(f"gpu{index}", 1024, 0) for index in range(clients)]

    def ask(index):
        ids = np.random.default_rng(index).integers(0, 8, (4 // clients, 3))
        cuda_shared_memory.set_shared_memory_region(regions[index], [ids])
        site.client.register_cuda_shared_memory(
            f"gpu{index}", cuda_shared_memory.get_raw_handle(regions[index]), 0, 1024
        )
        tensor = tritonclient.grpc.InferInput("ids", ids.shape, "INT64").set_shared_memory(f"gpu{index}", ids.nbytes)
        output = tritonclient.grpc.InferRequestedOutput("rows")
        output.set_shared_memory(f"gpu{index}", 512, 512)
        site.client.infer("on_gpu", [tensor], outputs=[output])
        written = cuda_shared_memory.get_contents_as_numpy(regions[index], np.float32, [256])[128:]
        return written[: 2 * ids.size].tolist() == TABLE[ids].ravel().tolist()

    try:
        with ThreadPoolExecutor(clients) as pool:
            assert all(pool.map(ask, range(clients)))
    finally:
        site.client.unregister_cuda_shared_memory()
    assert site.runs("on_gpu") == {4: 1}


def test_a_batch_is_gathered_and_scattered_in_gpu_memory(fake_gpu_site):
    """The fake driver runs no kernels, but does copy. So the model's output is its input."""
    model = parse("same (float[batch, 2] x) => (float[batch, 2] x) {}")
    fake_gpu_site.load("same", model, FULL_BATCHES + "instance_group { kind: KIND_MODEL }" + parameters(time_limit=0))
    requests = [{"x": np.float32([[value, -value]] * value)} for value in (1, 3)]
    results = fake_gpu_site.infer_together("same", requests)
    assert [result["x"].tolist() for result in results] == [request["x"].tolist() for request in requests]
    assert fake_gpu_site.runs("same") == {4: 1}
    log = fake_gpu_site.server.log.read_text()
    assert "device: cuda:0" in log
    assert "fake CUDA driver:" not in log
