"""Keep the requests and answers of a private model out of what a run shows and saves."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import labelled
from pytest_servecheck.report.failure import split_message
from pytest_servecheck.report.records import Result
from pytest_servecheck.report.tensor_store import FILE_FIELDS

_LEFT_OUT = "The details may quote a request, and the settings say private = true."
# They send no request.
_HARMLESS = ("model.files", "model.loads")


def withhold_values(result: Result, observed: str) -> None:
    """Any text may quote a value, so only what is known to hold none stays, as `observed` does."""
    if result.rule in _HARMLESS:
        return
    result.warnings = [f"It has a warning. {_LEFT_OUT}"] if result.warnings else []
    heading, fields = split_message(result)
    if result.outcome is Outcome.PASSED:
        result.message = ""
    elif "Observed" in fields:
        kept = [
            ("Server", fields.get("Server", "")),
            ("Observed", observed or f"It failed with {result.symptom or 'an error'}."),
            ("Fix", f"{_LEFT_OUT} Repeat it without that where its output is safe."),
            *((label, fields.get(label, "")) for label in ("Source", "Repeat")),
        ]
        result.message = f"{heading}\n{labelled(kept)}"


def withhold_recordings(results: Sequence[Result]) -> None:
    """Also those of a stored baseline that was recorded without the setting."""
    private = {each.model for each in results if each.recording and each.recording.private}
    for result in (each for each in results if each.model in private):
        if result.recording:
            update: dict[str, object] = {**dict.fromkeys(FILE_FIELDS), "private": True, "steps": []}
            result.recording = result.recording.model_copy(update=update)
