"""Requests and replies, apart from any transport."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from pytest_servecheck.core.compare import preview
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Array, Tensors, as_tensor, datatype_of, raw_view, to_raw
from pytest_servecheck.core.text import shorten

Parameters = Mapping[str, str | int | float | bool]
Inputs = Mapping[str, npt.ArrayLike]
ModelOrName = Model | str


def name_of(model: ModelOrName) -> str:
    return model if isinstance(model, str) else model.name


def _plain_parameter(key: str, value: object) -> str | int | float | bool:
    """A NumPy scalar, or a member of an enum, becomes the built-in value that it stands for."""
    value = value.item() if isinstance(value, np.generic) else value
    value = value.value if isinstance(value, Enum) else value
    if not isinstance(value, str | int | float):
        kind = type(value).__name__
        raise TypeError(f"The parameter {key!r} is a {kind}. Use a string, number or boolean.")
    return value


class NoReply(CheckFailed):
    """The deadline passed, or the connection broke."""

    # Where the server's log stood at this request, if earlier ones have left errors in it.
    log_from = 0


class Refused(CheckFailed):
    """A request that should work got an error. Its symptom is the status code."""

    # Where it was a request of tensors.
    reply: Reply | None = None


def is_shed(error: BaseException) -> bool:
    """The config's own queue policy may turn requests away."""
    return any(words in str(error) for words in ("maximum queue size", "Request timeout expired"))


@dataclass(frozen=True)
class Status:
    # "HTTP 400", or "gRPC INVALID_ARGUMENT".
    code: str
    kind: Literal["ok", "client-error", "server-error"]
    # What was asked, as one line.
    call: str
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.kind == "ok"

    def __str__(self) -> str:
        said = f"\n{shorten(self.message, 1500)}" if self.message else ""
        return f"{self.call} -> {self.code}{said}"

    def require_ok(self) -> None:
        __tracebackhide__ = True
        if not self.ok:
            raise Refused(self.code, f"A valid request got {self.code}.", evidence=str(self))

    def malformed(self, fault: object) -> CheckFailed:
        observed = f"The reply is malformed: {shorten(str(fault), 500)}."
        return CheckFailed("malformed reply", observed, evidence=str(self))


@dataclass(frozen=True)
class Health:
    healthy: bool
    status: Status

    def __bool__(self) -> bool:
        return self.healthy


@dataclass(frozen=True)
class Document:
    """A reply without tensors, in its JSON form. `body` is None when it is not JSON."""

    status: Status
    body: Any


@dataclass(frozen=True, eq=False)
class WireTensor:
    """An input as it is sent. Nothing makes `datatype` and `shape` agree with `values`."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    values: Array
    # Sent in place of `values`: a list as JSON or typed contents, bytes as raw contents.
    payload: list[Any] | bytes | None = None
    content_type: str = ""

    def raw(self) -> bytes:
        return self.payload if isinstance(self.payload, bytes) else to_raw(self.values)

    def raw_view(self) -> bytes | memoryview:
        return self.payload if isinstance(self.payload, bytes) else raw_view(self.values)

    def elements(self) -> list[Any]:
        return self.payload if isinstance(self.payload, list) else self.values.ravel().tolist()

    def __str__(self) -> str:
        data = preview(self.values) if self.payload is None else shorten(repr(self.payload), 120)
        return f"{self.name} {self.datatype}{list(self.shape)} {data}"


@dataclass(frozen=True)
class Request:
    model: str
    inputs: tuple[WireTensor, ...]
    outputs: tuple[str, ...] = ()
    version: str = ""
    id: str = ""
    parameters: Parameters = field(default_factory=dict)
    # JSON has no NaN, and some servers write null for it. The protocol does not allow that.
    null_is_nan: bool = False

    @classmethod
    def of(
        cls,
        model: ModelOrName,
        inputs: Inputs,
        *,
        outputs: Sequence[str] = (),
        version: str | int = "",
        id: str = "",
        parameters: Parameters | None = None,
    ) -> Request:
        arrays = {name: as_tensor(values) for name, values in inputs.items()}
        tensors = tuple(
            WireTensor(name, datatype_of(array), array.shape, array)
            for name, array in arrays.items()
        )
        plain = {key: _plain_parameter(key, value) for key, value in (parameters or {}).items()}
        return cls(name_of(model), tensors, tuple(outputs), str(version), id, plain)

    def altered(self, input_name: str, /, **changes: Any) -> Request:
        """The same request, with fields of one input replaced."""
        if all(tensor.name != input_name for tensor in self.inputs):
            raise KeyError(input_name)
        tensors = tuple(
            replace(tensor, **changes) if tensor.name == input_name else tensor
            for tensor in self.inputs
        )
        return replace(self, inputs=tensors)


@dataclass(frozen=True, eq=False)
class Reply(Mapping[str, Array]):
    """The outputs by name, with the status and the rest of the reply."""

    request: Request
    status: Status
    outputs: Tensors = field(default_factory=dict)
    model_name: str | None = None
    model_version: str | None = None
    id: str | None = None
    # The reply as it came: parsed JSON, or the protobuf message.
    body: Any = None
    # On a stream: whether the server marked it as the last for its request. None: no mark.
    final: bool | None = None

    @property
    def exchange(self) -> str:
        sent = [f"sent      {tensor}" for tensor in self.request.inputs]
        return "\n".join([str(self.status), *sent])

    def require_ok(self) -> Reply:
        __tracebackhide__ = True
        if not self.status.ok:
            code = self.status.code
            refusal = Refused(code, f"A valid request got {code}.", evidence=self.exchange)
            refusal.reply = self
            raise refusal
        return self

    def __getitem__(self, name: str) -> Array:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)
