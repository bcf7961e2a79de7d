"""The user's models also work side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_servecheck.conformance.model.support import ISSUES
from pytest_servecheck.conformance.support import TRITON_DOCS, expect, rule
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.harness.boot import ExitedAtStart
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.server import Server
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.causes import attach
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.together import (
    call_side_by_side,
    loadable,
    run_each_alone,
    stray_entries,
)

_SOURCES = f"{TRITON_DOCS}/user_guide/model_management.md; {ISSUES}/2339"


@rule("model.together", source=_SOURCES, risk="none")
def test_models_work_together(
    runs: ModelRuns, start_server: Callable[[StartOptions], Server], check: Check
) -> None:
    """Started with the whole repository, the server is ready and each model answers as alone."""
    catalog = runs.catalog
    if catalog.fault:
        raise SetupError(f"{catalog.remote} could not be listed.", evidence=catalog.fault)
    if not runs.host.is_ours:
        raise NotRun("A running server is not started anew with the whole repository.")
    findings = stray_entries(catalog)
    check.warnings += [
        f"{each.cause} {each.fix}" for each in findings if each.severity == "warning"
    ]
    if errors := [each for each in findings if each.severity == "error"]:
        raise attach(CheckFailed(errors[0].rule, "The repository has a broken entry."), errors)
    # Only what was not selected, or this would not be the same check when it is repeated alone.
    unreported = run_each_alone(runs, check.checked_alone)

    if models := loadable(runs):
        runs.host.clear()
        server = _start(start_server, runs.host.options_to_load(*models))
        _assert_all_answer(runs, server, models)
        health = server.client().ready()
        observed = "Every model answers, and the server is not ready."
        expect(health, "not ready", observed, health.status)
    for failure in unreported:
        raise failure
    if not runs.answered:
        raise NotRun("No model is left to call: each has failed alone, or is waived.")
    check.notes.append(f"{len(runs.answered)} of {len(catalog.checked)} models answered.")
    if left_out := [model.name for model in catalog.checked if model.name not in runs.answered]:
        check.notes.append(f"Failed alone or waived, and so not called: {listed(left_out)}.")


def _start(start_server: Callable[[StartOptions], Server], options: StartOptions) -> Server:
    try:
        return start_server(options)
    except ExitedAtStart as error:
        raise CheckFailed(
            "out of memory" if error.reason.out_of_memory else "server died",
            f"The server did not survive loading {len(options.load_at_start)} models at once.",
            cause=error.reason.cause,
            evidence=error.evidence,
            fix=error.fix,
        ) from None


def _assert_all_answer(runs: ModelRuns, server: Server, models: Sequence[UserModel]) -> None:
    __tracebackhide__ = True
    failures = call_side_by_side(runs, server, models)
    for model, first in failures:
        runs.host.mark_in_use(server, model)
        runs.diagnose(model, first)
        names = listed(each.name for each, _ in failures)
        heading = f"With {len(models)} models on one server, these fail that work alone: {names}."
        first.observed = f"{heading}\n{model.name}: {first.observed}"
        first.extent = {
            f"{part} of {each.name}": size
            for each, failure in failures
            for part, size in (failure.extent or {failure.symptom: 1.0}).items()
        }
        raise first
