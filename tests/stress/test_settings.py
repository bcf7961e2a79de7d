"""Which table of `stress` holds for a model."""

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.plan import make_plan
from tests.running import write_files

SETTINGS = """
[tool.servecheck]
stress = { seconds = 5, callers = 4, max-p95 = "50ms" }
models.m.stress = { callers = 16, seconds = 7 }
models.off.stress = false
[tool.servecheck.targets.next]
spec = "triton+local:2.51"
stress.max-leak = "20kB"
models.m.stress.max-p95 = "0.1 s"
"""


def stress_of(folder, name, settings=SETTINGS, **given):
    write_files(folder, {"pyproject.toml": settings})
    own = make_plan(given, folder).targets[0].settings.of_model(name).stress
    return own.seconds, own.callers, own.max_p95, own.max_leak


def test_tables_are_merged_key_by_key(tmp_path):
    assert stress_of(tmp_path, "other") == (5, 4, 0.05, 20_000)
    assert stress_of(tmp_path, "m") == (7, 16, 0.1, 20_000)
    assert stress_of(tmp_path, "off")[0] == 0


def test_the_option_wins_over_every_table_and_keeps_the_limits(tmp_path):
    assert stress_of(tmp_path, "m", stress="0") == (0, 16, 0.1, 20_000)
    assert stress_of(tmp_path, "other", stress="30") == (30, 4, 0.05, 20_000)


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("{ max-p95 = 50 }", "with its unit"),
        ('{ max-p95 = "0ms" }', "greater than 0"),
        ('{ p95 = "50ms" }', "max-p95"),
        ("{ callers = 1000 }", "256"),
        ("{ rate = 0 }", "greater than 0"),
        ("{ seconds = nan }", "stress.seconds"),
        ('"long"', "number"),
    ],
)
def test_a_setting_that_could_be_misread_is_refused(tmp_path, table, says):
    with pytest.raises(BadInput, match=says):
        stress_of(tmp_path, "m", f"[tool.servecheck]\nstress = {table}\n")
