"""No false alarm on real models that have no settings but a `config.pbtxt`."""

import sys
from pathlib import Path

import pytest

from tests.running import run_command
from tests.user_models.real_models import BUILDERS
from tests.user_models.writing import check_models, outcomes_of

pytestmark = pytest.mark.frameworks


def test_real_models_pass(tmp_path):
    script = Path(__file__).with_name("real_models.py")
    for name in BUILDERS:
        built = run_command(tmp_path, [sys.executable, script, "models", name], timeout_s=1200)
        assert built.exit_code == 0, built

    run = check_models(tmp_path, timeout_s=2400)

    assert run.exit_code == 0, run
    for name in BUILDERS:
        outcomes = outcomes_of(run, name)
        assert outcomes.pop("expected") == "not-run"
        assert list(outcomes.values()) == ["passed"] * 14, (name, outcomes)
    assert run.result("model.together")["message"] == "3 of 3 models answered."
    assert [each["warnings"] for each in run.results if each["warnings"]] == []
