"""No false alarm: one run over sound models of every kind."""

import pytest

from tests.user_models import sound_models
from tests.user_models.writing import WITHOUT_LOAD, check_models, outcomes_of, write_project

_NOT_ROW_FOR_ROW = {"batch-axis": "unsupported", "batch-rows": "unsupported"}
# Every other check of every model passes, but `expected` for a model with nothing to expect.
EXCEPTIONS = {
    "no-batch+v2": _NOT_ROW_FOR_ROW,
    "running_sum": _NOT_ROW_FOR_ROW,
    "stream": {**_NOT_ROW_FOR_ROW, "transports": "unsupported"},
    "tokens": {"padding": "passed"},
    "tokenizer": {"no-nan": "unsupported"},
    "sampler": {"edge-inputs": "not-run"},
    "needs_samples": {"expected": "passed", "varied-inputs": "unsupported"},
}
CASES = [*sound_models.MODELS.keys() - {"excused", "versioned"}, "versioned/1", "versioned/2"]


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@pytest.mark.matrix
def test_sound_models_raise_no_alarm_under_load(tmp_path):
    write_project(tmp_path, sound_models.MODELS, sound_models.SETTINGS, sound_models.FILES)
    rules = ("--servecheck-rule=model.stress", "--servecheck-rule=model.leak")

    run = check_models(tmp_path, *rules, "--servecheck-stress=2", timeout_s=1500)

    assert {case: outcomes_of(run, case) for case in CASES} == {
        case: {"stress": "passed", "leak": "passed"} for case in CASES
    }, run
    assert [each["warnings"] for each in run.results if each["warnings"]] == []


def test_sound_models_raise_no_alarm(tmp_path):
    folder = tmp_path / "projet d'été"
    write_project(folder, sound_models.MODELS, sound_models.SETTINGS, sound_models.FILES)
    before = snapshot(folder / "models")

    run = check_models(folder, timeout_s=1500)

    assert run.exit_code == 0, run
    for case in CASES:
        outcomes = outcomes_of(run, case)
        assert len(outcomes) == (23 if "/" in case else 25)
        usual = {**dict.fromkeys(outcomes, "passed"), "expected": "not-run"}
        usual |= dict.fromkeys(("reference", "hidden-batch", "padding"), "unsupported")
        usual |= WITHOUT_LOAD
        assert outcomes == {**usual, **EXCEPTIONS.get(case, {})}, case

    assert [each["warnings"] for each in run.results if each["warnings"]] == []

    def message(selector):
        return run.result(f"model.{selector}")["message"]

    assert "input_ids [1, 8], attention_mask [1, 8]" in message("answers:tokens")
    assert "x [1, 3, 224, 224]" in message("answers:needs_an_image")
    assert "Answered sample 3" in message("answers:needs_samples")
    assert message("batch-axis:double") == "Batch sizes: 2, 2, 1, 4, 2, 1."
    assert message("batch-rows:double").endswith("across batch sizes: y 0.")
    assert 1e-6 < float(message("batch-rows:rounding").split()[-1][:-1]) < 1e-5
    assert "requests were merged" in message("concurrent:double")
    assert "unlike lengths were merged" in message("concurrent:ragged")
    assert "input_ids differs in shape are not merged" in message("concurrent:tokens")
    assert message("largest-request:tokens").startswith(f"Accepted {2 * 4 * 512 * 8:,} bytes")
    assert message("transports:needs_an_image").endswith("binary HTTP: grpc-raw.")
    assert "Not compared: noise." in message("repeatable:sampler")
    assert " 0 refused" not in message("edge-inputs:tokens")

    assert message("edge-inputs:sampler") == "Waived for sampler: the GPU build hangs on zeros"
    assert set(outcomes_of(run, "excused").values()) == {"not-run"}
    count = len(sound_models.MODELS)
    assert message("together").startswith(f"{count - 1} of {count} models answered")

    assert snapshot(folder / "models") == before
