"""How requests share calls to a replica. Needs no Ray."""

import asyncio

import numpy as np

from ingot.serve._bundling import Bundler
from ingot.serve._protocol import Refusal, Status


def question(number, size=1):
    return {"x": np.full(size, number, np.uint8)}, []


def calls_for(questions, most):
    """The size of each call. Every request must get its own answer."""
    sizes = []

    async def send(bundle):
        sizes.append(len(bundle))
        return [inputs["x"][0] for inputs, _ in bundle]

    async def ask_all():
        return await asyncio.gather(*map(Bundler(send, most).ask, questions))

    assert asyncio.run(ask_all()) == list(range(len(questions)))
    return sizes


def test_the_first_request_goes_at_once_and_the_rest_share_calls():
    assert calls_for([question(number) for number in range(7)], 4) == [1, 4, 2]
    assert calls_for([question(number) for number in range(3)], 1) == [1, 1, 1]


def test_a_bundle_fits_a_direct_call():
    assert calls_for([question(number, 1_500_000) for number in range(5)], 8) == [1, 2, 2]


def test_a_failed_call_refuses_each_of_its_requests():
    async def send(_):
        raise Refusal(Status.UNAVAILABLE, "gone")

    async def ask_all():
        return await asyncio.gather(*map(Bundler(send, 2).ask, [question(0)] * 3))

    assert [answer.status for answer in asyncio.run(ask_all())] == [503] * 3


def test_a_call_is_cancelled_once_nobody_waits_for_it():
    async def abandon():
        out = set()

        async def send(bundle):
            out.add(len(bundle))
            try:
                await asyncio.Event().wait()
            finally:
                out.remove(len(bundle))

        async def calls_out():
            for _ in range(10):
                await asyncio.sleep(0)
            return out

        bundler = Bundler(send, 2)
        requests = [asyncio.create_task(bundler.ask(question(0))) for _ in range(3)]
        for request, expected in zip(requests, ({1, 2}, {2}, {2}), strict=True):
            assert await calls_out() == expected
            request.cancel()
        assert await calls_out() == set()

    asyncio.run(abandon())
