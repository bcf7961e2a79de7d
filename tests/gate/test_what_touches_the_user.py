"""A backend that no model of the user's needs, or a defect that is partly fixed, does not block."""

import pytest

from tests.diagnosis.support import python_model
from tests.gate.recorded import check, conclude, judge, side
from tests.launchers.places import project_in
from tests.running import run_servecheck

ZOO = {"rule": "loading.format-answers", "backends": ["tensorflow"]}
BEFORE = {"stack": {"backends": "python tensorflow2"}}


@pytest.mark.parametrize(
    ("used", "safe"), [(["python"], True), (["python", "tensorflow"], False), (None, False)]
)
@pytest.mark.parametrize(
    ("now", "backends"),
    [
        (check("unsupported", **ZOO), "python"),
        (check("failed", "hang", **ZOO), "python tensorflow"),
    ],
)
def test_a_backend_blocks_only_if_it_may_be_used(tmp_path, now, backends, used, safe):
    # A baseline of an earlier servecheck does not say which backend a check is about.
    old = side("a", tmp_path, [check(rule=ZOO["rule"])], **BEFORE)
    new = side("b", tmp_path, [now], stack={"backends": backends}, backends_used=used)

    verdict, result = conclude(old, new)

    assert (verdict.safe, result.change) == (safe, "regressed")
    assert any("tensorflow" in each for each in verdict.warnings) == safe
    is_gone = any(each.rule == "gate.backend" for each in verdict.blocking)
    assert is_gone == (not safe and backends == "python")


@pytest.mark.parametrize(
    ("now", "settings"),
    [
        (check("failed", **ZOO), {}),
        (check("failed", "hang", **ZOO), {"strict": True}),
        (check("failed", "hang", rule=ZOO["rule"]), {}),
    ],
)
def test_a_broken_set_up_or_a_check_of_the_server_still_blocks(tmp_path, now, settings):
    old = side("a", tmp_path, [check(rule=ZOO["rule"])])

    verdict, _ = conclude(old, side("b", tmp_path, [now], backends_used=["python"]), **settings)

    assert not verdict.safe


BOTH = check("known", "model ready", extent={"model ready": 1, "server ready": 0.1})


@pytest.mark.parametrize(
    ("old", "extent", "safe"),
    [
        (BOTH, {"server ready": 0.1}, True),
        (BOTH, {"server ready": 1}, False),
        (BOTH, {"server ready": 0.1, "hang": 1}, False),
        (BOTH, {}, False),
        (check("known", "model ready", extent={"model ready": 1}), {"server ready": 0.1}, False),
        # Outputs that were wrong in another way.
        (check("failed", "wrong values", extent={"y": 1, "z": 1}), {"y": 1}, False),
    ],
)
def test_a_partial_fix_is_reported(tmp_path, old, extent, safe):
    new = check("known", "server ready", extent=extent)

    verdict, _ = judge(tmp_path, old, new)

    assert verdict.safe == safe
    assert any("partly fixed" in each for each in verdict.warnings) == safe
    assert not judge(tmp_path, old, new, strict=True)[0].safe


@pytest.mark.parametrize(("models", "exit_code"), [(["--servecheck-models=models"], 0), ([], 1)])
@pytest.mark.matrix
def test_a_real_server_that_lost_a_backend(tmp_path, models, exit_code):
    python_model(project_in(tmp_path, "") / "models")
    rules = ("protocol.server-live:http", "loading.format-answers:onnx-dense")
    options = [*models, *(f"--servecheck-rule={each}" for each in rules)]
    assert run_servecheck(tmp_path, *options, report="old").exit_code == 0

    project_in(tmp_path, "frameworks = []\n")
    run = run_servecheck(tmp_path, *options, "--servecheck-baseline=old")

    assert run.exit_code == exit_code, run
    assert "The backend onnxruntime is gone" in run.output
