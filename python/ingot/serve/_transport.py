"""The two ways between the gateway and a replica.

Serve's direct gRPC call takes less than half the processor time of Ray's object store, but carries at most 4 MiB.
"""

import asyncio
from collections.abc import Iterable
from typing import Any, Literal

import grpc
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from ._bundling import LARGEST_DIRECT, Answer, Query, pickled_size
from ._protocol import Refusal, Status


def fits_direct_call(answers: Iterable[Answer]) -> bool:
    sizes = (pickled_size({}, [a.message]) if isinstance(a, Refusal) else pickled_size(a.outputs, []) for a in answers)
    return sum(sizes) <= LARGEST_DIRECT


async def result_of(response: Any) -> Any:
    try:
        return await response
    except (RayError, RayServeException, grpc.RpcError) as error:
        raise Refusal(Status.UNAVAILABLE, f"the replica is gone ({type(error).__name__}); try again") from None
    except asyncio.CancelledError:
        response.cancel()
        raise


class RemoteModel:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._stored = handle.options(method_name="infer", _by_reference=True)
        pickled = {"request_serialization": "pickle", "response_serialization": "pickle"}
        self._direct = handle.options(method_name="infer_directly", _by_reference=False, **pickled)
        self._has_large_answers = False
        self._descriptions: dict[str, dict[str, Any]] = {}

    async def infer(self, queries: list[Query]) -> list[Answer]:
        answers: list[Answer] = []
        if not self._has_large_answers and sum(pickled_size(*query) for query in queries) <= LARGEST_DIRECT:
            answers = await result_of(self._direct.remote(queries))
            self._has_large_answers |= not answers
        return answers or await result_of(self._stored.remote(queries))

    async def describe(self, kind: Literal["metadata", "config"]) -> dict[str, Any]:
        if kind not in self._descriptions:
            self._descriptions[kind] = await result_of(self._handle.options(method_name=kind).remote())
        return self._descriptions[kind]
