"""Learn from a model inside the server what it runs on."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.servers.base import Survey

_FOUND = re.compile(r"servecheck survey: (\{.*\}\})")
_SURVEYOR = Model(
    name="servecheck_survey",
    purpose="Reports the device and the packages that a model gets.",
    inputs=(),
    outputs=(),
    files={"model.py": Path(__file__).with_name("plain_survey.py")},
)


def survey(try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
    try_load(_SURVEYOR).require_ok()
    # A container's log lags behind the server.
    found = wait_until(lambda: _FOUND.search(log()), 5)
    return Survey(**json.loads(found[1])) if found else Survey(on_gpu=False)
