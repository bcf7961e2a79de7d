"""The content of `report.json`. Users store these files, so a field is never dropped or renamed."""

from __future__ import annotations

from pydantic import BaseModel, Field

from pytest_servecheck.core.outcome import Outcome

SCHEMA = 1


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
    symptom: str | None = None
    # The listed defect that this failure matches, or that this pass shows to be fixed.
    defect: str | None = None
    # What is worth a look, and fails nothing.
    warnings: list[str] = []
    seconds: float = 0.0


class Report(BaseModel):
    format: int = Field(SCHEMA, alias="schema")
    servecheck: str
    created: str
    passed: bool
    # Why the run fails, apart from its failed results.
    problems: list[str]
    targets: list[TargetRecord]
    results: list[Result]
