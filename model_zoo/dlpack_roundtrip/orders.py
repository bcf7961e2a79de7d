"""What the DLPack models do alike inside the server: read an order, and answer it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import triton_python_backend_utils as pb_utils

if TYPE_CHECKING:
    from collections.abc import Callable

    from pytest_servecheck.model_zoo.dlpack_roundtrip import capsules
else:
    import capsules


class Declined(Exception):
    """Its text is the whole error of the response."""


def answer_each(requests: Any, answer: Callable[[Any, Any], list[Any]]) -> list[Any]:
    """`answer(request, order)` gives the output tensors."""
    return [
        respond(answer, request, json.loads(tensor_of(request, "order").as_numpy()[0]))
        for request in requests
    ]


def respond(answer: Callable[..., list[Any]], *arguments: Any) -> Any:
    try:
        return pb_utils.InferenceResponse(answer(*arguments))
    except Declined as reason:
        return pb_utils.InferenceResponse([], pb_utils.TritonError(str(reason)))


def tensor_of(request: Any, name: str) -> Any:
    return pb_utils.get_input_tensor_by_name(request, name)


def storage_of(request: Any) -> bytes:
    return bytes(tensor_of(request, "storage").as_numpy().tobytes())


def refusable(function: Callable[..., Any], *arguments: Any) -> Any:
    """Make a DLPack call. Its error is marked, to tell it from a fault of the model's."""
    try:
        return function(*arguments)
    except Exception as refusal:
        raise Declined(f"DLPack refused: {refusal}") from None


def imported(name: str, offered: Any) -> Any:
    return refusable(pb_utils.Tensor.from_dlpack, name, offered)


def lent(name: str, producer: capsules.Producer, way: str = "capsule") -> Any:
    try:
        return imported(name, producer.__dlpack__() if way == "capsule" else producer)
    except Declined:
        producer.take_back()
        raise


def as_output(tensor: Any, order: Any) -> Any:
    """A config cannot declare a scalar, so one is given an axis here."""
    if order["shape"]:
        return tensor
    if len(tensor.shape()):
        raise Declined(f"A scalar arrived with the shape {tensor.shape()}.")
    return _reshaped(tensor, [1])


def to_export(request: Any, order: Any) -> Any:
    """The request's own input. A request cannot carry a scalar, so that one is made here."""
    tensor = tensor_of(request, order["input"])
    return tensor if order["shape"] else _reshaped(tensor, [])


def call(model: str, inputs: list[Any], outputs: list[str]) -> list[Any]:
    """The outputs of another model of this server."""
    request = pb_utils.InferenceRequest(
        model_name=model, inputs=inputs, requested_output_names=outputs
    )
    response = request.exec()
    if response.has_error():
        raise Declined(f"The call to {model} failed: {response.error().message()}")
    return [pb_utils.get_output_tensor_by_name(response, name) for name in outputs]


def report(content: bytes, **facts: Any) -> list[Any]:
    return [
        pb_utils.Tensor("content", np.frombuffer(content, np.uint8).copy()),
        pb_utils.Tensor("facts", np.array([json.dumps(facts).encode()], dtype=object)),
    ]


def _reshaped(tensor: Any, shape: list[int]) -> Any:
    taken = capsules.Consumer(refusable(tensor.to_dlpack))
    header = {**taken.header(), "shape": shape, "strides": None, "start": 0, "byte_offset": 0}
    producer = capsules.Producer(taken.read(), header)
    taken.release()
    return lent(tensor.name(), producer)
