"""How a check can end."""

from __future__ import annotations

from enum import Enum


class Outcome(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not-run"


class CheckFailed(AssertionError):
    """The server broke a rule.

    `symptom` is a few stable words ("HTTP 500", "wrong values") that known defects are matched
    on. `observed` and `evidence` are facts; a deduced `cause` starts with "Likely:".
    `extent` says how bad it is, from 0 to 1, in each part that fails, such as an output. By that
    a gate tells a failure that has grown from one that is as it was.
    """

    def __init__(
        self,
        symptom: str,
        observed: str,
        *,
        cause: str = "",
        evidence: str = "",
        fix: str = "",
    ) -> None:
        super().__init__(symptom, observed)
        self.symptom = symptom
        self.observed = observed
        self.cause = cause
        self.evidence = evidence
        self.fix = fix
        self.extent: dict[str, float] = {}
        # What was observed, with no value of a request or an answer.
        self.discreetly = ""
        # Of an ensemble: the step in which it begins, where that is known.
        self.step = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.observed, self.cause, self.evidence, self.fix]))


class Skipped(Exception):
    """The check ended before it could judge the server."""

    # The kind of model that the server cannot run, where that is the reason.
    runtime = ""


class Unsupported(Skipped):
    """The server does not claim the feature."""


class NotRun(Skipped):
    """Something was missing. The message says what, and how to get it."""


class OutOfTime(NotRun):
    """The model's time budget cut the check."""


class Waived(NotRun):
    """The user's settings excuse the check, and the message gives their reason."""
