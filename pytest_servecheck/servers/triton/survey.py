"""Learn from the server itself where its models run, and on what."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.servers.base import Survey

_FOUND = re.compile(r"servecheck survey: (\{.*\}\})")
_CUDA_WORKS = "CUDA memory pool is created on device"
_SURVEYOR = Model(
    name="servecheck_survey",
    purpose="Reports the device and the packages that a model gets.",
    inputs=(TensorSpec("x", "FP32", (1,)),),
    outputs=(TensorSpec("y", "FP32", (1,)),),
    files={"model.py": Path(__file__).with_name("survey_model.py")},
)


def survey(try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
    with suppress(Unsupported):
        status = try_load(_SURVEYOR)
        if "explicit model load" in status.message:
            raise SetupError(
                "The server did not get our arguments: something starts it with its own.",
                "Bypass an image's entrypoint with the setting entrypoint = [].",
                str(status),
            )
        # A model's output reaches the log a little after its load has returned.
        if status.ok and (found := wait_until(lambda: _FOUND.search(log()), 5)):
            return Survey(**json.loads(found[1]))
    return Survey(on_gpu=_CUDA_WORKS in log())
