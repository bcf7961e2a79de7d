"""The whole repository on one server, loaded during its start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.user_models.bench import Bench
from pytest_servecheck.user_models.calls import Caller
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.first_answers import first_answers
from pytest_servecheck.user_models.inputs import Inputs
from pytest_servecheck.user_models.ledger import ANSWERS, LOADS
from pytest_servecheck.user_models.stage import LoadRefused, mark_in_use
from pytest_servecheck.user_models.undeclared import signature_of


def loadable(bench: Bench) -> list[UserModel]:
    """The models that are not known to fail alone, or excused from loading."""
    return [
        model
        for model in bench.catalog.checked
        if not any(
            bench.ledger.obstacle(each.name, None) or each.settings.waiver(LOADS)
            for each in bench.stage.group(model)
        )
    ]


def start_options(bench: Bench, models: Sequence[UserModel]) -> StartOptions:
    stage, group = bench.stage, bench.stage.group(*models)
    return replace(
        stage.options(group),
        staged={model.name: model.files for model in group if model.folder},
        load_at_start=tuple(model.name for model in group),
        # Loads that run side by side slow each other down.
        load_timeout_s=sum(
            5 * stage.load_seconds[model.name]
            if model.name in stage.load_seconds
            else stage.load_timeout(model)
            for model in group
        ),
    )


def call_each_version(bench: Bench, server: Server, model: UserModel) -> None:
    """Raises unless it is ready and answers, and as it did alone where that is known."""
    mark_in_use(server, model)
    if not server.client().model_ready(model.name):
        reasons = [each.reason for each in server.index() if each.name == model.name]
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
        if not bench.ledger.obstacle(model.name, version):
            _call(bench, server, model, version)
            bench.answered.add(model.name)


def _call(bench: Bench, server: Server, model: UserModel, version: str) -> None:
    signature = signature_of(server, model, version)
    call = Caller(server, model, version, signature)
    record = bench.records.get((model.name, version))
    if record is None:
        first_answers(call, Inputs(signature, model.settings), [])
        return
    inputs, alone = record.read()
    answer, comparer = call(inputs), Comparer(model.settings, server.device)
    for name in (name for name in record.steady if name in alone):
        if not answer.responses or name not in answer.responses[0]:
            raise CheckFailed("missing output", f"There is no output {name!r}.")
        try:
            comparer.assert_agree(name, answer.responses[0][name], alone[name], "other")
        except CheckFailed as failure:
            failure.observed = f"It answers otherwise than it did alone. {failure.observed}"
            failure.cause = (
                "Likely its weights are drawn anew at each load, or it shares a file or other "
                "state with another model."
            )
            raise
