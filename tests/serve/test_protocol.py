"""Reading requests. Needs no Ray."""

import json

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from ingot.serve._http_bodies import read_inference
from ingot.serve._messages import METHODS
from ingot.serve._protocol import Refusal

X = {"name": "x", "datatype": "INT8", "shape": [2]}


def request(**changes):
    return {"inputs": [X | changes]}


def in_binary(size, **changes):
    return request(parameters={"binary_data_size": size}, **changes)


@pytest.mark.parametrize(
    "body, rest, cause",
    [
        ([], b"", "the request must be an object"),
        ({}, b"", 'the request needs "inputs" as a list'),
        ({"inputs": [3]}, b"", "each input must be an object"),
        (request(), b"", 'input "x" needs "data" as a list'),
        (request(name=None), b"", 'each input needs "name" as a string'),
        (request(datatype="BYTES"), b"", 'the datatype "BYTES" is none of'),
        (request(shape=[-1]), b"", "must hold whole numbers from 0"),
        (request(shape=[2.0]), b"", "must hold whole numbers from 0"),
        (request(shape=[1] * 99), b"", "has 99 axes"),
        (request(shape=[0] + [2**31 - 1] * 3, data=[]), b"", "is too large"),
        (request(shape=[2**31 - 1] * 2, data=[1]), b"", "values, but 1 came"),
        (request(data=[1, 128]), b"", "outside the range of INT8"),
        (request(data=[1, -129]), b"", "outside the range of INT8"),
        (request(data=[1, 2**31], datatype="INT32"), b"", "outside the range of INT32"),
        (request(data=[1, -1], datatype="UINT64"), b"", "outside the range of UINT64"),
        (request(data=[1, 1e6], datatype="FP16"), b"", "outside the range of FP16"),
        (request(data=[1, 1e39], datatype="BF16"), b"", "outside the range of BF16"),
        (request(data=[1, 10**400], datatype="FP64"), b"", "outside the range of FP64"),
        (request(data=[1, 1.5]), b"", "holds a float, which is no INT8"),
        (request(data=[1, "2"], datatype="FP32"), b"", "holds a str, which is no FP32"),
        (request(data=[1, [2]]), b"", "holds a list"),
        (request(data=[[1], [2]], shape=[1, 2]), b"", "nested as [2, 1], but its shape is [1, 2]"),
        ({"inputs": [X | {"data": [1, 2]}] * 2}, b"", 'input "x" is given twice'),
        (in_binary(2), b"a", "binary_data_size is 2, but 1 bytes of the body are left"),
        (in_binary(-2), b"ab", "binary_data_size is -2"),
        (in_binary(3), b"abc", "INT8 [2] takes 2 bytes, but 3 came"),
        (in_binary(2), b"abc", "1 bytes at the end of the body belong to no input"),
        (in_binary(2, data=[1, 2]), b"ab", "both data and a binary_data_size"),
        (request(parameters={"shared_memory_region": "a"}), b"", '"shared_memory_region" is not supported'),
        ({"inputs": [], "outputs": [{"name": "y", "parameters": {"classification": 5}}]}, b"", "not supported"),
    ],
)
def test_a_malformed_request_is_told_why(body, rest, cause):
    text = json.dumps(body).encode()
    with pytest.raises(Refusal) as caught:
        read_inference(text + rest, len(text))
    assert caught.value.status == 400 and cause in caught.value.message


@pytest.mark.parametrize(
    "body, length", [(b"", None), (b"\xff{", None), (b"[" * 10**5, None), (b"{}", 1), (b"{}", 3)], ids=range(5)
)
def test_a_body_needs_its_json(body, length):
    with pytest.raises(Refusal, match="valid JSON|the body has 2 bytes"):
        read_inference(body, length)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_data_may_be_flat_or_nested_however_the_file_was_saved(encoding):
    for data in [1, 2, 3, 4], [[1, 2], [3, 4]]:
        body = json.dumps(request(shape=[2, 2], data=data), indent=1).replace("\n", "\r\n").encode(encoding)
        np.testing.assert_array_equal(read_inference(body, None).inputs["x"], np.int8([[1, 2], [3, 4]]), strict=True)


@pytest.mark.parametrize("datatype", ["INT8", "UINT8", "INT64", "UINT64"])
def test_the_ends_of_a_range_are_inside_it(datatype):
    limits = np.iinfo(datatype.lower())
    body = json.dumps(request(datatype=datatype, data=[limits.min, limits.max])).encode()
    assert read_inference(body, None).inputs["x"].tolist() == [limits.min, limits.max]


def assert_fields_match(ours, theirs):
    for field in ours.fields:
        other = theirs.fields_by_name[field.name]
        assert (field.number, field.type, field.is_repeated) == (other.number, other.type, other.is_repeated)
        if field.message_type:
            assert_fields_match(field.message_type, other.message_type)


def test_the_messages_are_those_of_nvidias_client():
    service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    assert len(METHODS) == 8
    for name, (asked, answered) in METHODS.items():
        assert_fields_match(asked.DESCRIPTOR, service.methods_by_name[name].input_type)
        assert_fields_match(answered.DESCRIPTOR, service.methods_by_name[name].output_type)
