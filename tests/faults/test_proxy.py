"""Streams and concurrent callers through the proxies, in front of real Triton."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from pytest_servecheck.model_zoo.identity import identity
from pytest_servecheck.model_zoo.repeat import REPEAT
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Request
from tests.faults.common import change_outputs, swap_callers
from tests.faults.proxy import GrpcProxy, HttpProxy
from tests.sending import send_together


@pytest.fixture(scope="module")
def server(pool, default_plan):
    return pool.shared(default_plan.targets[0])


@contextmanager
def proxied(server, transport, fault):
    protocol, memory = transport.partition("-")[0], {}
    kinds = {"http": (HttpProxy, HttpClient), "grpc": (GrpcProxy, GrpcClient)}
    make_proxy, make_client = kinds[protocol]

    def answer(call):
        call.memory = memory
        return fault(call)

    with (
        closing(make_proxy(server.endpoints[protocol], answer)) as proxy,
        closing(make_client(proxy.endpoint, transport, 60)) as client,
    ):
        yield client


def test_a_stream_keeps_its_order_and_its_errors(server):
    request = Request.of(server.load(REPEAT), {"x": np.int32([1, 2, -1])})

    with proxied(server, "grpc-raw", change_outputs(np.negative)) as client:
        *values, error = client.stream([request])

    assert [reply["y"].item() for reply in values] == [-1, -2]
    assert "negative value" in error.status.message


@pytest.mark.parametrize("transport", ["http-json", "grpc-raw"])
def test_two_callers_get_each_others_rows(server, transport):
    model = server.load(identity("INT32"))
    requests = [Request.of(model, {"x": np.int32([[number]])}) for number in (1, 2)]

    with proxied(server, transport, swap_callers()) as client:
        replies = send_together(client, requests)

    assert [reply["y"].item() for reply in replies] == [2, 1]
