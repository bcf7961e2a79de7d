"""TensorFlow Serving's PredictionService and ModelService, on tensorflow-serving-api's stubs."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf import json_format, text_format

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.grpc import ChannelClient
from pytest_servecheck.protocols.messages import (
    Document,
    ModelOrName,
    Reply,
    Request,
    Status,
    name_of,
)
from pytest_servecheck.protocols.tfserving.grpc_codec import fill_tensor, read_tensor
from pytest_servecheck.protocols.tfserving.service import (
    ABSENT_MODEL,
    ServingClient,
    call_name,
    is_label,
    signature_name,
)

_INSTALL = "pip install 'pytest-servecheck[tfserving]'"
_MODULES = (
    "get_model_metadata_pb2",
    "get_model_status_pb2",
    "model_management_pb2",
    "model_service_pb2_grpc",
    "predict_pb2",
    "prediction_service_pb2_grpc",
)


@cache
def _apis() -> Any:
    """Imported at the first use, since they import all of TensorFlow."""
    if find_spec("tensorflow_serving") is None:
        raise NotRun(f"gRPC to TensorFlow Serving needs tensorflow-serving-api: {_INSTALL}")
    try:
        return SimpleNamespace(
            **{name: import_module(f"tensorflow_serving.apis.{name}") for name in _MODULES}
        )
    except Exception as error:  # A protobuf of the wrong version raises errors of many types.
        cause = "tensorflow-serving-api is installed, and cannot be imported."
        raise SetupError(cause, f"In a fresh environment: {_INSTALL}", repr(error)) from None


class PredictClient(ServingClient, ChannelClient):
    """The transport "grpc-typed" uses the typed fields, and "grpc-raw" `tensor_content`."""

    def __init__(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> None:
        self._apis = _apis()
        super().__init__(endpoint, transport, timeout_s)
        self._models = self._apis.model_service_pb2_grpc.ModelServiceStub(self._channel)
        self._predictions = self._apis.prediction_service_pb2_grpc.PredictionServiceStub(
            self._channel
        )

    def model_status(self, model: ModelOrName, version: str = "") -> Document:
        message = _about(self._apis.get_model_status_pb2.GetModelStatusRequest(), model, version)
        call = call_name("GetModelStatus", model, version)
        return _document(*self._call(self._models.GetModelStatus, call, message))

    def signature_defs(self, model: ModelOrName, version: str = "") -> Document:
        request = self._apis.get_model_metadata_pb2.GetModelMetadataRequest
        message = _about(request(metadata_field=["signature_def"]), model, version)
        call = call_name("GetModelMetadata", model, version)
        return _document(*self._call(self._predictions.GetModelMetadata, call, message))

    def send(self, request: Request, timeout_s: float | None = None) -> Reply:
        message = self._apis.predict_pb2.PredictRequest(output_filter=request.outputs)
        _about(message, request.model, request.version)
        message.model_spec.signature_name = signature_name(request)
        for tensor in request.inputs:
            fill_tensor(message.inputs[tensor.name], tensor, raw=self.transport == "grpc-raw")
        call = call_name("Predict", request.model, request.version)
        status, reply = self._call(self._predictions.Predict, call, message, timeout_s)
        if not status.ok:
            return Reply(request, status)
        try:
            outputs = {name: read_tensor(reply.outputs[name]) for name in sorted(reply.outputs)}
        except (ValueError, OverflowError) as fault:
            raise status.malformed(fault) from None
        spec = reply.model_spec
        version = str(spec.version.value) if spec.HasField("version") else None
        # The API has no ids: a reply belongs to the call that it ends.
        return Reply(request, status, outputs, spec.name, version, request.id or None, reply)

    def reload_config(self, config: str, timeout_s: float | None = None) -> Status:
        """Serve just the models of `config`, a ModelServerConfig in text form."""
        message = self._apis.model_management_pb2.ReloadConfigRequest()
        text_format.Parse(config, message.config)
        method = self._models.HandleReloadConfigRequest
        return self._call(method, "HandleReloadConfigRequest", message, timeout_s)[0]

    def _call(
        self, method: Any, call: str, message: Any, timeout_s: float | None = None
    ) -> tuple[Status, Any]:
        timeout_s = self._begin_call(timeout_s)
        try:
            reply = method(message, timeout=timeout_s, metadata=self.metadata)
        except grpc.RpcError as error:
            return self.status_of(error, call, timeout_s), None
        return Status("gRPC OK", "ok", call), reply

    def _ask_anything(self) -> None:
        message = _about(self._apis.get_model_status_pb2.GetModelStatusRequest(), ABSENT_MODEL, "")
        self._models.GetModelStatus(message, timeout=self.timeout_s, metadata=self.metadata)


def _about(message: Any, model: ModelOrName, version: str) -> Any:
    message.model_spec.name = name_of(model)
    if is_label(version):
        message.model_spec.version_label = version
    elif version:
        message.model_spec.version.value = int(version)
    return message


def _document(status: Status, reply: Any) -> Document:
    if not status.ok:
        return Document(status, None)
    return Document(status, json_format.MessageToDict(reply, preserving_proto_field_name=True))
