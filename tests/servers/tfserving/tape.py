"""A pytest plugin that records the exchanges with a real server, or replays them in its place.

Only the wire and the process are replaced: our clients, control and checks run as they always do.
A request that is not on the tape ends its check as `not-run`.
"""

import base64
import hashlib
import json
import lzma
import re
import threading
import time
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.protobuf import symbol_database

from pytest_servecheck.core import waiting
from pytest_servecheck.core.launch import Endpoint
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.harness import boot
from pytest_servecheck.launchers.base import LOOPBACK
from pytest_servecheck.launchers.process import ProcessLauncher
from pytest_servecheck.plugin.state import CHECK
from pytest_servecheck.protocols import http
from pytest_servecheck.protocols.messages import NoReply, Status
from pytest_servecheck.protocols.tfserving import grpc
from pytest_servecheck.protocols.tfserving.rest import RestClient
from pytest_servecheck.protocols.tfserving.service import ABSENT_MODEL
from pytest_servecheck.servers.tfserving.control import ServingControl
from pytest_servecheck.user_models.generation import Recipe
from pytest_servecheck.user_models.rows import RowChooser
from tests.servers.tfserving.faults import FAULTS

TAPE = Path(__file__).with_name("recorded.json.xz")
NOT_RECORDED = "is not on the tape"

# What differs between machines, in the server's messages.
_LOCAL = {r"/\S*/models/": "/models/", r"(?<=in binary running on )\S+": "HOST."}


def read_tape():
    """`checks` has, by check and request, runs of [index into `replies`, count]."""
    return json.loads(lzma.decompress(TAPE.read_bytes()))


def request_key(call, content):
    return f"{call} {hashlib.sha256(content).hexdigest()[:12]}" if content else call


class Deck:
    """What recording and replaying share: the places where they cut in."""

    def __init__(self, patch):
        self.check = ""
        self.lock = threading.Lock()
        self._loading = ""
        exchange, call, load = RestClient.exchange, grpc.PredictClient._call, ServingControl.load

        def taped_exchange(client, method, path, body=None, headers=None, timeout_s=None):
            def ask():
                response = exchange(client, method, path, body, headers, timeout_s)
                code = int(response.status.code.removeprefix("HTTP "))
                return {"code": code, "body": response.body.decode(errors="surrogateescape")}

            client.was_used = True
            reply = self._answer(request_key(f"{method} {path}", body), ask)
            content = reply["body"].encode(errors="surrogateescape")
            status = http._status(f"{method} {path}", reply["code"], content)
            return http.Response(status, {}, content)

        def taped_call(client, method, name, message, timeout_s=None):
            def ask():
                status, reply = call(client, method, name, message, timeout_s)
                said = {"code": status.code, "kind": status.kind, "body": status.message}
                if reply is None:
                    return said
                content = base64.b64encode(reply.SerializeToString(deterministic=True)).decode()
                return {**said, "type": reply.DESCRIPTOR.full_name, "message": content}

            client.was_used = True
            # A config holds this run's paths.
            sent = b"" if "Reload" in name else message.SerializeToString(deterministic=True)
            reply = self._answer(request_key(name, sent), ask)
            status = Status(reply["code"], reply["kind"], name, reply["body"])
            if "type" not in reply:
                return status, None
            kind = symbol_database.Default().GetSymbol(reply["type"])
            return status, kind.FromString(base64.b64decode(reply["message"]))

        def marked_load(control, *arguments):
            # Its calls are kept apart, so that a check replays whether or not it has to load.
            self._loading = "load: "
            try:
                return load(control, *arguments)
            finally:
                self._loading = ""

        patch.setattr(RestClient, "exchange", taped_exchange)
        patch.setattr(grpc.PredictClient, "_call", taped_call)
        patch.setattr(ServingControl, "load", marked_load)
        # The tape has a sample's own rows, and none of those that are generated beside them.
        patch.setattr(RowChooser, "_generated_like", lambda *_: (Recipe(), []))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        self.check = item.stash[CHECK].selector

    def _answer(self, key, ask):
        reply = self.reply(self._loading + key, ask)
        if "no_reply" in reply:
            raise NoReply(reply["no_reply"], reply["body"], evidence=key)
        return reply


class Recorder(Deck):
    def __init__(self, patch):
        super().__init__(patch)
        self._heard = defaultdict(lambda: defaultdict(list))
        self._banner = ""
        identity = ServingControl.identity

        def noting_identity(control):
            self._banner = "".join(re.findall(r"(?m)^TensorFlow \w+: .*\n", control._access.log()))
            return identity(control)

        patch.setattr(ServingControl, "identity", noting_identity)

    def reply(self, key, ask):
        try:
            reply = ask()
        except NoReply as failure:
            # A server that is still starting.
            if ABSENT_MODEL in key:
                raise
            reply = {"no_reply": failure.symptom, "body": failure.observed}
        for pattern, neutral in _LOCAL.items():
            if reply.get("code") != 200 or "error_message" in reply["body"]:
                reply["body"] = re.sub(pattern, neutral, reply["body"])
        with self.lock:
            self._heard[self.check][key].append(json.dumps(reply))
        return reply

    def pytest_unconfigure(self):
        numbers = {}
        checks = {
            check: {
                key: [
                    [numbers.setdefault(reply, len(numbers)), len(list(run))]
                    for reply, run in groupby(replies)
                ]
                for key, replies in heard.items()
            }
            for check, heard in self._heard.items()
        }
        tape = {"banner": self._banner, "checks": checks, "replies": [*map(json.loads, numbers)]}
        TAPE.write_bytes(lzma.compress(json.dumps(tape, indent=0).encode()))


class Player(Deck):
    def __init__(self, patch, faults, banner):
        super().__init__(patch)
        self._tape, self._faults, self._left = read_tape(), faults, {}
        self._elsewhere = {}
        for heard in self._tape["checks"].values():
            self._elsewhere = {**heard, **self._elsewhere}
        banner, skipped = banner or self._tape["banner"], [0.0]

        class Absent(ProcessLauncher):
            def start(self, spec, staged):
                self.workspace.log_file.write_text(banner)

            def endpoints(self):
                return {name: Endpoint(LOOPBACK, port) for name, port in self._ports.items()}

            def place(self, name, files):
                pass

        clock = SimpleNamespace(
            monotonic=lambda: time.monotonic() + skipped[0],
            sleep=lambda seconds: skipped.append(skipped.pop() + seconds),
        )
        patch.setattr(waiting, "time", clock)
        patch.setattr(boot, "ProcessLauncher", Absent)

    def reply(self, key, ask):
        fault = self._faults.get(self.check)
        key = key.replace(*fault.borrows) if fault else key
        with self.lock:
            if (self.check, key) not in self._left:
                runs = self._tape["checks"].get(self.check, {}).get(key) or self._elsewhere.get(key)
                if not runs:
                    raise NotRun(f"{key} {NOT_RECORDED}. See tests/servers/tfserving/record.py.")
                self._left[self.check, key] = [at for at, count in runs for _ in range(count)]
            left = self._left[self.check, key]
            reply = self._tape["replies"][left.pop(0) if left[1:] else left[0]]
        return fault.edit(reply) if fault and re.match(fault.request, key) else reply


def pytest_addoption(parser):
    parser.addoption("--tape", choices=["record", "replay", "faults"])
    parser.addoption("--banner", help="what the server says of its version, in a replay")
    parser.addoption("--without-grpc", action="store_true", help="as if the extra were absent")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    patch, mode = pytest.MonkeyPatch(), config.option.tape
    if config.option.without_grpc:
        patch.setattr(grpc, "find_spec", lambda name: None)
    faults = FAULTS if mode == "faults" else {}
    deck = Recorder(patch) if mode == "record" else Player(patch, faults, config.option.banner)
    config.pluginmanager.register(deck)
