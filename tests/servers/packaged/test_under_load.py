"""A gate on replayed requests and under load, on MLServer and KServe."""

import pytest

from tests.running import run_servecheck, write_files
from tests.servers.packaged.repositories import (
    KSERVE,
    KSERVE_MODEL,
    MLSERVER,
    MLSERVER_RUNTIME,
    settings,
)

pytestmark = pytest.mark.matrix

WORSE = (
    "import time; time.sleep(0.02); "
    'globals().setdefault("kept", []).append(bytearray(b"x" * 200_000))'
)
MATRIX = {"datatype": "FP32", "shape": [-1, 3]}
LOG = "".join(
    f'{{"inputs": [{{"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [{n}, 1, 2]}}]}}\n'
    for n in range(50)
)


def for_mlserver(more):
    declared = {"inputs": [{"name": "x", **MATRIX}], "outputs": [{"name": "y", **MATRIX}]}
    code = MLSERVER_RUNTIME.replace("from factors import FACTORS", more or "pass")
    return {
        "m/model-settings.json": settings("runtime.Scale", name="m", **declared),
        "m/runtime.py": code.replace("FACTORS[self.version]", "2"),
    }


def for_kserve(more):
    return {"m/model.py": KSERVE_MODEL.replace("        return", f"        {more}\n        return")}


@pytest.mark.parametrize(("target", "files"), [(MLSERVER, for_mlserver), (KSERVE, for_kserve)])
def test_a_leak_and_a_slowdown_block(tmp_path, target, files):
    write_files(tmp_path / "old", files(""))
    write_files(tmp_path / "new", files(WORSE))
    tables = '[tool.servecheck.models.m]\nsamples = "log.jsonl"\n'
    write_files(tmp_path, {"pyproject.toml": tables, "log.jsonl": LOG})
    rules = [f"--servecheck-rule=model.{each}" for each in ("outputs", "stress", "leak", "speed")]
    sides = ("--servecheck-models=new", "--servecheck-baseline-models=old")

    run = run_servecheck(
        tmp_path, f"--servecheck-target={target}", *sides, *rules, "--servecheck-stress=2"
    )

    [verdict] = run.report["verdicts"]
    assert {each["rule"] for each in verdict["blocking"]} == {"model.leak", "model.speed"}, run
    assert run.result("model.leak", verdict["baseline"])["outcome"] == "passed"
    assert run.result("model.stress", target)["stress"]["checked"] > 10
    assert run.result("model.outputs", target)["by_request"]["compared"] == 50
    [trace] = run.result("model.leak", target)["memory"]
    assert trace["leak"] == pytest.approx(200_000, rel=0.15)
