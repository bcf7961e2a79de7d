"""The user's SavedModel works in each of its signatures, and in both forms of REST."""

from __future__ import annotations

from dataclasses import replace

from pytest_servecheck.conformance.serving_support import ISSUES, serving_rule
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import DTYPES, TensorSpec
from pytest_servecheck.diagnosis.explanation import explain
from pytest_servecheck.diagnosis.subject import listed
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.protocols.tfserving import service
from pytest_servecheck.servers.tfserving.signature import chosen_signature
from pytest_servecheck.servers.tfserving.sources import REST, SOURCE
from pytest_servecheck.user_models.calls import Caller, Refusal
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.inputs import Inputs, stack
from pytest_servecheck.user_models.model_runs import ModelRuns

# What no other input would have mended.
_FAULTS_OF_THE_MODEL = ("model.missing-op", "model.untracked-variable", "model.format-version")


@serving_rule("model.row-form", source=f"{REST}#predict-api; {ISSUES}/1269", risk="none")
def test_row_form_agrees(runs: ModelRuns, model: UserModel, version: str, check: Check) -> None:
    """N rows under `instances` get N predictions, equal to the answer in the column form."""
    run = runs.of(model, version)
    if not run.signature.max_batch:
        raise Unsupported("The row form is for a model with a batch axis, and this has none.")
    names = run.steady_outputs(check.notes)
    rows = run.alike_rows[: run.signature.max_batch]
    batches = [run.call(stack([row.inputs for row in rows]))] if rows[1:] else []

    for in_columns in (run.answer, *batches):
        try:
            in_rows = run.call(in_columns.inputs, transport="http-rows")
            run.assert_same(in_rows, in_columns, names, "same")
        except CheckFailed as failure:
            failure.observed = f"The row form differs from the column form. {failure.observed}"
            failure.fix = "Give each output one entry for each row, or send `inputs`."
            raise


@serving_rule("model.other-signatures", source=f"{SOURCE}/g3doc/signature_defs.md", risk="none")
def test_other_signatures_answer(
    runs: ModelRuns, model: UserModel, version: str, check: Check
) -> None:
    """Each further signature of the model answers a plausible input."""
    client = runs.loaded(model).client()
    assert isinstance(client, service.ServingClient)
    signatures = service.signatures_in(client.signature_defs(model.name, version))
    signatures.pop(chosen_signature(signatures, model.settings), None)
    if not signatures:
        raise Unsupported("The model has no further signature.")

    silent = [
        name
        for name, each in sorted(signatures.items())
        if not _answers(runs, model, version, name, each)
    ]

    if silent:
        raise NotRun(
            f"The signature {listed(silent)} took no generated input. To give it samples, run "
            f"again with parameters = {{ {service.SIGNATURE_NAME} = ... }} in the model's settings."
        )
    check.notes.append(f"Answered: {listed(signatures)}.")


def _answers(
    runs: ModelRuns, model: UserModel, version: str, name: str, declared: service.ServingSignature
) -> bool:
    if any(port.datatype not in DTYPES for port in declared.inputs.values()):
        return False
    specs = tuple(
        TensorSpec(key, port.datatype, (-1,) if port.shape is None else port.shape)
        for key, port in declared.inputs.items()
    )
    signature = runs.host.signature_with_hints(model, Signature(specs, ()))
    own = {
        "parameters": {service.SIGNATURE_NAME: name},
        "request_timeout": model.settings.request_timeout,
    }
    settings = ModelSettings().model_copy(update=own)
    call = Caller(runs.loaded(model), replace(model, settings=settings), version, signature)
    for guess in Inputs(signature, settings).guesses():
        try:
            call(guess.inputs)
        except Refusal as refusal:
            if any(each.rule in _FAULTS_OF_THE_MODEL for each in explain(refusal.said)):
                refusal.observed = f"The model is READY, and its signature {name!r} cannot run."
                raise
        else:
            return True
    return False
