"""A bare client for a tape: `python replay.py TAPE [--serial]`. It imports nothing of servecheck.

A step begins once as many steps of its lane have ended as had on the tape. So calls that
overlapped still do, and all the time between calls is gone.
"""

import http.client
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from bisect import bisect
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import grpc

_SERVICE = "/inference.GRPCInferenceService/"
_PAUSE_S, _PATIENCE_S = 0.01, 30


class Server:
    def __init__(self, event, tape):
        self.name, self.scratch, self.idle = event["server"], event["scratch"], []
        shutil.copytree(tape / self.name, self.scratch, symlinks=True)
        self.ports = dict(zip(("http", "grpc"), _free_ports(), strict=True))
        command = [
            *event["command"],
            # The last use of a flag wins. The floor has no relay before the server.
            *(f"--{name}-port={port}" for name, port in self.ports.items()),
            *(f"--{name}-address=127.0.0.1" for name in self.ports),
        ]
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **event["env"]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.channel = grpc.insecure_channel(
            f"127.0.0.1:{self.ports['grpc']}",
            [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)],
        )
        live = {"request": {"method": "GET", "url": "/v2/health/live"}, "timeout_s": 2}
        _repeat_until(lambda: self.process.poll() is not None or self.http(live))

    def place(self, event):
        folder = self.scratch / "models" / event["name"]
        shutil.rmtree(folder, ignore_errors=True)
        for name, content in event["files"].items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def http(self, event):
        try:
            connection = self.idle.pop()
            connection.sock.settimeout(event["timeout_s"])
        except (IndexError, AttributeError):
            connection = http.client.HTTPConnection(
                "127.0.0.1", self.ports["http"], event["timeout_s"]
            )
        try:
            connection.request(**event["request"])
            response = connection.getresponse()
            answer = response.status, response.read()
        except (OSError, http.client.HTTPException):
            return connection.close()
        self.idle.append(connection)
        return answer

    def grpc(self, event):
        call = self.channel.unary_unary(_SERVICE + event["method"])
        try:
            return "OK", call(event["request"], event["timeout_s"])
        except grpc.RpcError as error:
            code = error.code().name
            return None if code == "DEADLINE_EXCEEDED" else (code, None)

    def stream(self, event):
        call = self.channel.stream_stream(_SERVICE + "ModelStreamInfer")
        responses, count = call(iter(event["requests"]), event["timeout_s"]), 0
        try:
            for count, _ in enumerate(responses, 1):
                if (count, None) == event["answer"]:
                    break
        except grpc.RpcError:
            return None
        responses.cancel()
        return count, None

    def stop(self, _=None):
        if self.scratch.exists():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.channel.close()
            shutil.rmtree(self.scratch)
            for file in Path("/dev/shm").glob(f"{self.name}*"):
                file.unlink()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def _repeat_until(look):
    deadline = time.monotonic() + _PATIENCE_S
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)
    return seen


def play_step(event, servers, tape):
    """False if it ended otherwise than on the tape."""
    if event["kind"] == "start":
        servers[event["server"]] = Server(event, tape)
        return True
    step, recorded = getattr(servers[event["server"]], event["kind"]), event.get("answer")
    if recorded is None and "timeout_s" in event:
        # The run saw its server die. With no relay to hang up, a stub keeps the connection open.
        event = {**event, "timeout_s": min(event["timeout_s"], event["ended"] - event["began"])}
    # Statistics hold times, and so never come out as they did.
    if event["poll"] and "/stats" not in str(event["request"]):
        return _repeat_until(lambda: step(event) == recorded)
    answer = step(event)
    return (answer and answer[0]) == (recorded and recorded[0])


def play_lane(events, tape):
    servers, steps, running = {}, [], set()
    ends = sorted(event["ended"] for event in events)
    with ThreadPoolExecutor(64) as threads:
        try:
            for event in events:
                # By their number, since the callers of a batch may be answered in any order.
                while len(steps) - len(running) < bisect(ends, event["began"]):
                    running = wait(running, return_when=FIRST_COMPLETED).not_done
                steps.append(threads.submit(play_step, event, servers, tape))
                running.add(steps[-1])
            wait(running)
        finally:
            for server in servers.values():
                server.stop()
    return [step.result() for step in steps]


def main(tape, *options):
    events, lanes = pickle.loads(Path(tape, "events").read_bytes()), {}
    for event in events:
        lanes.setdefault(event["lane"], []).append(event)
    with ThreadPoolExecutor(1 if "--serial" in options else len(lanes)) as threads:
        played = threads.map(lambda lane: play_lane(lane, Path(tape)), lanes.values())
        results = [result for lane in played for result in lane]
    starts = sum(event["kind"] == "start" for event in events)
    print(f"{len(results)} steps, {starts} starts; {results.count(False)} ended otherwise")


if __name__ == "__main__":
    main(*sys.argv[1:])
