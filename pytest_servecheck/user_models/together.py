"""The whole repository on one server, loaded during its start."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.model_settings import EVERY
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.diagnosis.checks.layout import is_model
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.diagnosis.subject import Subject
from pytest_servecheck.harness.repository import LoadRefused
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.messages import NoReply, Status
from pytest_servecheck.user_models.calls import Caller
from pytest_servecheck.user_models.catalog import Catalog, UserModel
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.fault_log import ANSWERS, LOADS
from pytest_servecheck.user_models.first_answers import first_answers
from pytest_servecheck.user_models.inputs import Inputs
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.undeclared import signature_of

_TOGETHER = "model.together"
_AT_ONCE = 4


def stray_entries(catalog: Catalog) -> list[Finding]:
    """Folders such as .git, and broken links, which are no model's own fault."""
    repository = catalog.target.settings.model_repository
    inspector = inspector_named(catalog.target.server)
    if not isinstance(repository, Path) or is_model(repository, inspector.config_file):
        return []
    return list(inspector.check_strays(Subject(repository, setup_of(catalog.target))))


def run_each_alone(runs: ModelRuns, checked: Collection[tuple[str, str]]) -> list[CheckFailed]:
    """Run the models that no check here has. Returns the failures of those not in `checked`."""
    models, failures = [m for m in loadable(runs) if not m.settings.waiver(ANSWERS)], {}
    # In a shard or a worker, that is most of them.
    due = [model for model in models if (model.name, model.versions[0]) not in runs.records]
    for model in models:
        runs.host.upcoming = due = [each for each in due if each != model]
        for version in model.versions:
            failures[model.name, version] = runs.run_alone(model, version)
    runs.answered.clear()
    return [failure for key, failure in failures.items() if failure and key not in checked]


def loadable(runs: ModelRuns) -> list[UserModel]:
    """The models that have not failed to load alone, and are not excused."""
    return [
        model
        for model in runs.catalog.checked
        if not any(
            runs.fault_log.obstacle(each.name, None)
            or {EVERY, LOADS, _TOGETHER} & each.settings.waive.keys()
            for each in runs.host.group(model)
        )
    ]


def call_side_by_side(
    runs: ModelRuns, server: Server, models: Sequence[UserModel]
) -> list[tuple[UserModel, CheckFailed]]:
    """A few at a time, so that they run at once and their tensors do not pile up."""
    failures: list[tuple[UserModel, CheckFailed]] = []
    for start in range(0, len(models), _AT_ONCE):
        some = models[start : start + _AT_ONCE]
        calls = [in_background(partial(_call_each_version, runs, server, each)) for each in some]
        for model, call in zip(some, calls, strict=True):
            runs.host.mark_in_use(server, model)
            try:
                call.result()
            except CheckFailed as failure:
                failures.append((model, failure))
        if any(isinstance(failure, NoReply) for _, failure in failures):
            break
    return failures


def _call_each_version(runs: ModelRuns, server: Server, model: UserModel) -> None:
    if not server.client().model_ready(model.name):
        index = server.index() if server.claims("model-control") else []
        reasons = [each.reason for each in index if each.name == model.name]
        status = Status("not ready", "server-error", f"load {model.name}", "\n".join(reasons))
        raise LoadRefused(model.name, model.name, status)
    if model.settings.waiver(ANSWERS):
        return
    versions = model.versions
    if model.folder is None:
        # Only the server knows its versions, and the other checks asked for the newest.
        listed = server.client().model_metadata(model.name).body.get("versions", ())
        versions = ("", *sorted(listed, key=int)[:-1])
    for version in versions:
        if not runs.fault_log.obstacle(model.name, version):
            _call(runs, server, model, version)
            runs.answered.add(model.name)


def _call(runs: ModelRuns, server: Server, model: UserModel, version: str) -> None:
    signature = runs.host.signature_with_hints(model, signature_of(server, model, version))
    call = Caller(server, model, version, signature)
    record = runs.records.get((model.name, version))
    if record is None:
        first_answers(call, Inputs(signature, model.settings), [])
        return
    inputs, alone = record.read()
    comparer = Comparer(model.settings, server.device, batched=bool(signature.max_batch))
    first = [*call(inputs).responses, {}][:1]
    try:
        comparer.assert_responses(first, [alone], record.steady, "other")
    except CheckFailed as failure:
        failure.observed = f"It answers otherwise than it did alone. {failure.observed}"
        failure.cause = (
            "Likely its weights are drawn anew at each load, or it shares a file, a module's "
            "name or other state with another model."
        )
        raise
