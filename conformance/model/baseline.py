"""The user's model answers the inputs that both sides of a gate get."""

from __future__ import annotations

from pytest_servecheck.conformance.model.support import ISSUES
from pytest_servecheck.conformance.support import rule
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.report.records import OUTPUTS
from pytest_servecheck.report.tensor_store import load_requests
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.recorder import Recorder
from pytest_servecheck.user_models.step_traces import trace_steps


@rule(OUTPUTS, source=f"{ISSUES}/5278", risk="none")
def test_model_answers_the_saved_inputs(
    runs: ModelRuns, model: UserModel, version: str, check: Check, recorder: Recorder
) -> None:
    """The model answers the saved requests, time after time; in a gate, as the baseline did.

    The gate itself compares, once it has both sides' recordings.
    """
    run = runs.of(model, version)
    # First, so that a gate can name a changed signature where the requests are refused.
    check.recording = recorder.describe(run)
    if entry_point := run.signature.entry_point:
        # Clients must send its name as they do an input, so another name breaks them alike.
        check.recording.declared_inputs["signature_name"] = repr(entry_point)

    traffic = runs.traffic(run)
    recorder.record(run, traffic, check.recording)
    if run.signature.steps and recorder.keeps:
        requests = load_requests(check.recording, recorder.folder)
        check.recording.steps = trace_steps(run.caller, requests)

    kinds = "requests and batches" if check.recording.batches else "requests"
    kept = f"Recorded {kinds}, with their answers, for a gate."
    check.notes.append(kept if recorder.keeps else "With no gate or report, nothing was recorded.")
    if traffic.refused.changed:
        check.notes.append(traffic.refused.sentence())
