"""MLServer's gRPC stream. Source: proto/dataplane.proto in SeldonIO/MLServer."""

from __future__ import annotations

from typing import Any

from tritonclient.grpc import service_pb2

from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.grpc import GrpcClient


class MLServerGrpcClient(GrpcClient):
    """Its call has the name of Triton's, and gives plain responses where Triton wraps each."""

    def __init__(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> None:
        super().__init__(endpoint, transport, timeout_s)
        self.stub.ModelStreamInfer = self._channel.stream_stream(
            "/inference.GRPCInferenceService/ModelStreamInfer",
            request_serializer=service_pb2.ModelInferRequest.SerializeToString,
            response_deserializer=_wrapped,
        )


def _wrapped(message: bytes) -> Any:
    response = service_pb2.ModelStreamInferResponse()
    response.infer_response.ParseFromString(message)
    return response
