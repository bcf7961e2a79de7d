"""The content of `report.json`. Users store these files, so a field is never dropped or renamed."""

from __future__ import annotations

import shlex
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    model_serializer,
)

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.report.gate_records import Change, Difference, Drift, Recording, Verdict
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.report.shard_records import Shard
from pytest_servecheck.report.stress_records import MemoryTrace, SpeedComparison, StressFigures

SCHEMA = 2
# The rule whose result holds a model's recording.
OUTPUTS = "model.outputs"
# Those that put a model under load.
STRESS, LIMITS, LEAK, SPEED = "model.stress", "model.limits", "model.leak", "model.speed"
# How two of a report's problems open, which a model that cannot load brings with it.
IDLE, SILENT = "Nothing was exercised on", "These models answered no request on"
# Of a result, the fields that are written only where they say something.
_SPARSE = (
    *("calls", "faulty_step"),
    *("extent", "seen", "waived", "recording", "change", "blocks", "drift", "moved_to_cpu"),
    *("backends", "requests", "new_answers", "by_request", "stress", "memory", "speed"),
    "cut",
)


class TargetRecord(BaseModel):
    spec: str
    # The spec behind a named target.
    runs: str
    # Both are None for a server that did not start. The device is "cpu", "gpu" or "unknown".
    version: str | None = None
    device: str | None = None
    stack: dict[str, str] = {}
    added_flags: list[str] = []
    notices: list[str] = []
    # The kind of server, such as "triton".
    server: str = ""
    is_baseline: bool = False
    # The backends that the user's models need. None where no model was named, or one's is unknown.
    backends_used: list[str] | None = None
    # The command that checks this target again, word by word.
    command: list[str] = []
    # Each package of the Python that runs its models, with its version. Empty if not known.
    packages: dict[str, str] = {}
    # The user's settings that shape the server, such as "arguments". None if not known.
    settings: dict[str, str] | None = None
    # As `Recording.files`, by model, for those of a gate's models that have no recording.
    model_files: dict[str, dict[str, str]] = {}
    # Of a baseline whose models are a commit's: that commit, and the paths that it did not supply.
    models_from: str = ""
    shared_files: list[str] = []

    def repeat(self, selector: str, *options: str) -> str:
        """Of a gate, in which a model is never SAFE without its comparison."""
        rule, _, case = selector.partition(":")
        selectors = {selector: None}
        if area_of(rule) == "model" and case:
            selectors[f"{OUTPUTS}:{case}"] = None
        rules = (f"--servecheck-rule={each}" for each in selectors)
        return shlex.join([*self.command, *rules, *options])


class Result(BaseModel):
    target: str
    rule: str
    case: str
    model: str | None = None
    outcome: Outcome
    message: str = ""
    # The check ran against a live server.
    exercised: bool = False
    # The model ran on a backend of ours, not on the server's own.
    hosted: bool = False
    # Its model, or those that it calls, which ask for a GPU and ran on the CPU.
    moved_to_cpu: list[str] = []
    # Of a zoo model, where the check says nothing to those who have no model for that backend.
    backends: list[str] = []
    symptom: str | None = None
    # How bad the failure is, from 0 to 1, in each part that fails, such as an output.
    extent: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    # The listed defect that this failure matches, or that this pass shows to be fixed.
    defect: str | None = None
    # What is worth a look, and fails nothing.
    warnings: list[str] = []
    seconds: float = 0.0
    # What a check that passed saw, where several answers would pass: "HTTP 400".
    seen: str | None = None
    # It did not run because the settings waive it.
    waived: bool = False
    # It did not run because the model's time budget was spent.
    cut: bool = False
    recording: Recording | None = None
    # What the user's model was sent, by kind, and how many answers no earlier check of it got.
    requests: dict[str, Annotated[int, Field(ge=0)]] = {}
    new_answers: Annotated[int, Field(ge=0)] = 0
    # How many samples got another answer than they should, and the worst of them.
    by_request: ByRequest | None = None
    # The models that the user's model calls, and the one of them in which this failure begins.
    calls: list[str] = []
    faulty_step: str = ""
    # Under load.
    stress: StressFigures | None = None
    memory: list[MemoryTrace] = []
    # In a gate, on the candidate's side.
    speed: SpeedComparison | None = None
    change: Change | None = None
    blocks: bool = False
    drift: list[Drift] = []

    @property
    def selector(self) -> str:
        return f"{self.rule}:{self.case}" if self.case else self.rule

    @model_serializer(mode="wrap")
    def _leave_out_what_is_empty(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if value or key not in _SPARSE}


def is_about_one_model(result: Result | Difference) -> bool:
    """A check with no case is about all of the models, whichever of them it touched last."""
    return area_of(result.rule) in ("model", "gate") and bool(result.case and result.model)


class OwnTest(BaseModel):
    """One of the user's own tests that uses a server."""

    target: str
    outcome: Literal["passed", "failed", "skipped"]


class Selected(BaseModel):
    """What the user chose to run."""

    only: list[str] = []
    rules: list[str] = []
    # The checks that pytest's own options, such as -k, took out.
    deselected: set[str] = set()
    # By target, those that they took out there and kept on another.
    deselected_on: dict[str, set[str]] = {}
    # The models, or versions, that a target serves and that were compared on none.
    left_out: set[str] = set()

    def on(self, spec: str) -> Selected:
        """What was chosen for one target."""
        dropped = self.deselected | self.deselected_on.get(spec, set())
        return self.model_copy(update={"deselected": dropped, "deselected_on": {}})

    def keeps(self, result: Result) -> bool:
        return (
            (not self.only or area_of(result.rule) in self.only)
            and (not self.rules or result.rule in self.rules or result.selector in self.rules)
            and result.selector not in self.deselected
        )

    @field_serializer("deselected", "left_out")
    def _in_order(self, selectors: set[str]) -> list[str]:
        return sorted(selectors)

    @field_serializer("deselected_on")
    def _each_in_order(self, by_target: dict[str, set[str]]) -> dict[str, list[str]]:
        return {spec: sorted(selectors) for spec, selectors in sorted(by_target.items())}


class Report(BaseModel):
    format: int = Field(SCHEMA, alias="schema")
    servecheck: str
    created: str
    passed: bool
    # Why the run fails, apart from its failed results.
    problems: list[str]
    targets: list[TargetRecord]
    results: list[Result]
    # False if the run ended before all of its checks had.
    finished: bool = True
    selected: Selected = Selected()
    # By pytest's id.
    own_tests: dict[str, OwnTest] = {}
    # One for each candidate of a gate.
    verdicts: list[Verdict] = []
    # Set for a part of a run. Such a report has never `passed`, and none of its verdicts is safe.
    shard: Shard | None = None

    @property
    def job_passed(self) -> bool:
        """For the exit code. A shard's job passes if it did its part, and nothing in that fails."""
        if self.shard:
            return self.shard.is_clean and not (self.problems or self.shard.doubts)
        return self.passed
