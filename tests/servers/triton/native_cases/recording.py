"""The results of NVIDIA's backends as a file, and ours beside them."""

import json
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.diagnosis.inspection import inspect_model
from pytest_servecheck.diagnosis.subject import Setup
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.servers.triton.stored import HOSTING_LIMIT
from tests.launchers.booting import booted
from tests.servers.triton.native_cases.observing import observe
from tests.servers.triton.native_cases.onnx_cases import INFERRED, onnx_case
from tests.servers.triton.native_cases.torch_cases import torch_case

MAKERS = {"onnx": onnx_case, "torch": torch_case}
# Another recording, such as one of a fresh seed, takes the place of the kept one.
RECORDING = Path(
    os.environ.get("SERVECHECK_NATIVE_CASES") or Path(__file__).with_name("2.71.jsonl")
)
# As many as fit in the memory that the tests give a server.
_LOADED_AT_ONCE = {"onnx": 15, "torch": 4}
# Each is about an answer that is wrong, though the backend gives it with no error.
_SILENT_FAULTS = {"model.input-order", "model.batch-axis", "model.batch-rows"}


def make_case(name):
    """A name, as in onnx-1-17, has the framework, the seed and the case's number."""
    return MAKERS[name.partition("-")[0]](name, random.Random(name))


def read_recording():
    lines = RECORDING.read_text().splitlines()
    return {each["name"]: each for each in map(json.loads, lines)}


def record(binary, names, scratch):
    """Yields a line for each case. Some kill the server, so the rest get another."""
    waiting = [make_case(name) for name in reversed(names)]
    while waiting:
        with booted(scratch, f"triton+local:{binary}", release_defaults=True) as server:
            seen = {}
            while waiting and "crash" not in seen:
                case = waiting.pop()
                try:
                    seen = observe(server, case.name, server.try_load(case.write(scratch)))
                except CheckFailed:
                    if server.answers_health_call():
                        raise
                    seen = {"crash": True}
                whole = {"name": case.name, "digest": case.digest(), **seen}
                yield json.dumps(whole, separators=(",", ":")) + "\n"


def observe_hosted(framework, cases, scratch):
    """What the hosted backend does with each of these cases."""
    seen = {}
    # Loads that overlap kill Triton 2.51 now and then, by a race. The rest then go one by one.
    with suppress(NoReply):
        _observe_into(seen, framework, list(cases), scratch, threads=4)
    if rest := [name for name in cases if name not in seen]:
        _observe_into(seen, framework, rest, scratch / "again", threads=1)
    return seen


def _observe_into(seen, framework, waiting, scratch, threads):
    size = _LOADED_AT_ONCE[framework]
    groups = [waiting[at : at + size] for at in range(0, len(waiting), size)]
    options = {"frameworks": (framework,), "release_defaults": True}
    with (
        booted(scratch, "triton+local:2.51", **options) as server,
        ThreadPoolExecutor(threads) as pool,
    ):
        for names in groups:
            # A load holds up one of the server's HTTP threads, so nothing else is asked meanwhile.
            loads = list(pool.map(server.try_load, [make_case(n).write(scratch) for n in names]))
            seen.update(zip(names, map(partial(observe, server), names, loads), strict=True))
            list(pool.map(server.unload, [name for name in names if "config" in seen[name]]))


def hosted_agrees(native, hosted):
    if "crash" in native:
        return "refused" in hosted or "error" in hosted
    if HOSTING_LIMIT.search(hosted.get("refused", "")):
        # The one limit of ours that the generator reaches.
        return bool(re.search("STRING.* -> .*BF16", native.get("config", "")))
    return all(native.get(key) == hosted.get(key) for key in ("config", "answers"))


def inspect_agrees(native, case, findings):
    """It has an error for a refused model, and none for one that answered every request."""
    errors = {each.rule for each in findings if each.severity == "error"}
    if "refused" in native:
        return bool(errors) or INFERRED in case.traits
    return "error" in native or "crash" in native or errors <= _SILENT_FAULTS


def inspected(case, scratch):
    return inspect_model(case.write(scratch), Setup("triton", "26.07"))
