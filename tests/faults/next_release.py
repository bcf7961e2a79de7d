"""A plugin, after `tests.faults.plugin`: the real server as a later release that rewords errors."""

import codecs

from pytest_servecheck.model_zoo.dlpack_roundtrip import REFUSED
from tests.faults.plugin import Planter

VERSION = "2.99.0"


def pytest_configure():
    Planter._answer = _answer


def _answer(planter, turn, call):
    if call.kind == "stream":
        return map(_reworded, call.forward())
    answer = call.forward()
    if call.kind == "server-metadata" and call.protocol == "http":
        answer.message["version"] = VERSION
    return _reworded(answer)


def _reworded(answer):
    if answer.ok:
        return answer
    if hasattr(answer, "reason"):
        answer.reason = _scrambled(answer.reason)
    elif isinstance(answer.message, dict) and "error" in answer.message:
        answer.message["error"] = _scrambled(answer.message["error"])
    return answer


def _scrambled(text):
    """But for the mark that the zoo's own code sets."""
    return REFUSED.join(codecs.encode(part, "rot13") for part in text.split(REFUSED))
