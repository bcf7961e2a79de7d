"""A proxy in the environment would get the user's tensors, and answer in the server's name."""

import sys

from tritonclient.grpc.service_pb2 import ServerLiveResponse

from tests.protocols.scripted import grpc_server, http_reply, http_server
from tests.running import run_command

# gRPC reads the variables in C, so the clients run in a process that starts with them.
PROBE = """
import sys, grpc
from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.protocols.grpc import GrpcClient
from pytest_servecheck.protocols.http import HttpClient

http_port, grpc_port = map(int, sys.argv[1:])
assert HttpClient(Endpoint("127.0.0.1", http_port), "http-json", 60).live()
assert GrpcClient(Endpoint("127.0.0.1", grpc_port), "grpc-raw", 60).live()
try:
    grpc.insecure_channel(f"127.0.0.1:{grpc_port}").unary_unary("/a/b")(b"", timeout=60)
except grpc.RpcError as error:
    print("a plain channel:", error.code().name)
"""


def test_proxy_in_the_environment_is_ignored(tmp_path):
    live = ServerLiveResponse(live=True).SerializeToString()

    with (
        http_server(lambda _: [http_reply(b"", 502)]) as proxy,
        http_server(lambda _: [http_reply()]) as http,
        grpc_server(ServerLive=lambda _: live) as grpc,
    ):
        names = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")
        lower = dict.fromkeys(names, f"http://{proxy.address}")
        lower |= {"no_proxy": None, "no_grpc_proxy": None}
        env = lower | {name.upper(): value for name, value in lower.items()}
        run = run_command(tmp_path, [sys.executable, "-c", PROBE, http.port, grpc.port], env=env)

    assert run.exit_code == 0, run
    # The variables were in force: without them the server itself says UNIMPLEMENTED.
    assert "a plain channel: UNAVAILABLE" in run.output
