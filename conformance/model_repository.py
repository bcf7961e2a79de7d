"""The user's models also work side by side."""

from __future__ import annotations

from collections.abc import Callable

from pytest_servecheck.conformance.support import TRITON_DOCS, expect, rule
from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.harness.boot import ExitedAtStart
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.user_models.bench import Bench
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.stage import require_backend
from pytest_servecheck.user_models.together import call_each_version, loadable, start_options


@rule("model.together", source=f"{TRITON_DOCS}/user_guide/model_management.md", risk="none")
def test_models_work_together(
    bench: Bench, start_server: Callable[[StartOptions], Server], check: Check
) -> None:
    """Started with the whole repository, the server is ready and every model answers."""
    catalog = bench.catalog
    if catalog.fault:
        raise SetupError(f"{catalog.remote} could not be listed.", evidence=catalog.fault)
    if not bench.stage.is_ours:
        raise NotRun("A running server is not started anew. Its models were called side by side.")
    models = [model for model in loadable(bench) if not model.settings.waiver("model.together")]
    if not models:
        raise NotRun("No model is left to start: each has failed alone, or is waived.")

    bench.stage.clear()
    try:
        server = start_server(start_options(bench, models))
    except ExitedAtStart as error:
        observed = f"The server did not survive loading {len(models)} models at once."
        symptom = "out of memory" if error.ending.out_of_memory else "server died"
        raise CheckFailed(
            symptom, observed, cause=error.ending.cause, evidence=error.evidence, fix=error.fix
        ) from None
    except BadInput as error:
        raise CheckFailed(
            "load refused", "The repository cannot be copied.", cause=error.cause, fix=error.fix
        ) from None

    failures: list[tuple[UserModel, CheckFailed]] = []
    for model in models:
        try:
            for each in bench.stage.group(model):
                require_backend(server, each)
            call_each_version(bench, server, model)
        except NotRun as obstacle:
            check.notes.append(f"{model.name}: {obstacle}")
        except CheckFailed as failure:
            failures.append((model, failure))
            if isinstance(failure, NoReply):
                break
    for model, first in failures:
        bench.diagnose(model, first)
        names = listed(each.name for each, _ in failures)
        heading = f"With {len(models)} models on one server, these fail: {names}."
        first.observed = f"{heading}\n{model.name}: {first.observed}"
        raise first
    if not bench.answered:
        raise NotRun(" ".join(["No model was left to call.", *check.notes]))
    if not check.notes:
        health = server.client().ready()
        expect(
            health, "not ready", "Every model answers, and the server is not ready.", health.status
        )
    if left_out := [model.name for model in catalog.checked if model.name not in bench.answered]:
        check.notes.append(f"Failed alone or waived, and so not called: {listed(left_out)}.")
    check.notes.append(f"{len(bench.answered)} of {len(catalog.checked)} models answered.")
