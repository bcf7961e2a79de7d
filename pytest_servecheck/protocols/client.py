"""What every transport can do."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import DTYPES, Array, Tensors
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.protocols.messages import (
    Document,
    Health,
    Inputs,
    ModelOrName,
    NoReply,
    Parameters,
    Reply,
    Request,
)

# "http-rows" is JSON with an entry for each row of the batch, where "http-json" has whole tensors.
Transport = Literal["http-json", "http-rows", "http-binary", "grpc-typed", "grpc-raw"]
# Those of the Open Inference Protocol.
TRANSPORTS: tuple[Transport, ...] = ("http-json", "http-binary", "grpc-typed", "grpc-raw")

MAX_REPLY_BYTES = 2**30


def can_carry(transport: Transport, datatype: str) -> bool:
    """The 16-bit floats have no typed field in gRPC, and no agreed form in JSON."""
    return datatype not in ("FP16", "BF16") or transport in ("http-binary", "grpc-raw")


class Client(ABC):
    """Safe to share between threads. Every call has a deadline."""

    def __init__(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> None:
        self.endpoint = endpoint
        self.transport = transport
        self.timeout_s = timeout_s
        self.was_used = False
        # Entered around each call that sends requests.
        self.watch: Callable[[Sequence[Request]], AbstractContextManager[object]] = nullcontext

    @abstractmethod
    def live(self) -> Health: ...

    @abstractmethod
    def ready(self) -> Health: ...

    @abstractmethod
    def model_ready(self, model: ModelOrName, version: str = "") -> Health: ...

    @abstractmethod
    def server_metadata(self) -> Document: ...

    @abstractmethod
    def model_metadata(self, model: ModelOrName, version: str = "") -> Document: ...

    @abstractmethod
    def send(self, request: Request, timeout_s: float | None = None) -> Reply:
        """Send `request` as it is, and return the reply, an error too."""

    @abstractmethod
    def close(self) -> None: ...

    def infer(
        self,
        model: ModelOrName,
        inputs: Inputs,
        *,
        outputs: Sequence[str] = (),
        version: str | int = "",
        id: str = "",
        parameters: Parameters | None = None,
        timeout_s: float | None = None,
    ) -> Reply:
        """Send a valid request, and fail unless it is answered."""
        __tracebackhide__ = True
        request = Request.of(
            model, inputs, outputs=outputs, version=version, id=id, parameters=parameters
        )
        return self.send(request, timeout_s).require_ok()

    def send_in_background(self, request: Request, timeout_s: float | None = None) -> Future[Reply]:
        return in_background(lambda: self.send(request, timeout_s))

    def _begin_call(self, timeout_s: float | None) -> float:
        """Keep the endpoint's pace, and return the time that this call may take."""
        self.was_used = True
        if self.endpoint.pace_s:
            time.sleep(self.endpoint.pace_s)
        return timeout_s or self.timeout_s


def hang(call: str, timeout_s: float) -> NoReply:
    return NoReply("hang", f"No reply came within {timeout_s:g} s.", evidence=call)


def connection_lost(call: str, reason: object) -> NoReply:
    return NoReply("connection lost", "The connection failed.", evidence=f"{call}\n{reason}")


def too_large(call: str, limit: str = f"{MAX_REPLY_BYTES} bytes") -> CheckFailed:
    observed = f"The reply is longer than the limit of {limit}."
    return CheckFailed("reply too large", observed, evidence=call)


def by_name(outputs: Iterable[tuple[str, Array]]) -> Tensors:
    named: dict[str, Array] = {}
    for name, array in outputs:
        if name in named:
            raise ValueError(f"the output {name!r} comes twice")
        named[name] = array
    return named


def numbers_to_array(numbers: Sequence[Any], datatype: str) -> Array:
    """Raises ValueError where NumPy would wrap an integer or drop a fraction."""
    dtype = DTYPES[datatype]
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        for number in numbers:
            if not limits.min <= number <= limits.max or number != int(number):
                raise ValueError(f"{number!r} is no {datatype}")
    with np.errstate(over="ignore"):
        return np.array(numbers, dtype=dtype)
