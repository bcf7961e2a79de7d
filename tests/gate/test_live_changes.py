"""A gate against a commit, on a real Triton."""

import re
from pathlib import Path

import pytest
from onnx import TensorProto, helper

from tests.committing import commit, git
from tests.running import run_servecheck
from tests.user_models.writing import calling, check_models, config, ensemble, model, write_project

pytestmark = pytest.mark.slow

_READS_WEIGHTS = 'self.w = float(open(os.path.dirname(__file__) + "/w.bin").read())'


def negating():
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", 4]) for n in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "net", [x], [y])
    net = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return {"config.pbtxt": config(backend="onnxruntime"), "1/model.onnx": net.SerializeToString()}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    models = {
        "net": negating(),
        "caller": calling('"".join(["n", "et"])'),
        "scale": model('return {"y": self.w * x}', at_load=_READS_WEIGHTS) | {"1/w.bin": "3"},
        "clip": model('return {"y": np.minimum(x, 9)}'),
        "chain": ensemble("net", "clip", "scale"),
    }
    folder = write_project(tmp_path_factory.mktemp("a repo"), models, 'models = "models"\n')
    commit(folder, {".gitignore": "*.bin\nreport\n", "docs/a": ""})
    write_project(folder, {"clip": model('return {"y": np.minimum(x, -0.5)}')}, 'models = "models"')
    rules = [f"--servecheck-rule=model.outputs:{name}" for name in ("chain", "caller")]
    options = ("--servecheck-baseline-models=git:main", "-n", "1", "-p", "no:cacheprovider")
    return folder, run_servecheck(folder / "docs", *rules, *options, report="../report")


def test_the_verdict_says_what_changed_in_every_format(gated):
    folder, run = gated
    views = [(folder / "report" / name).read_text() for name in ("summary.md", "report.html")]

    assert run.exit_code == 1, run
    for text in (run.output, *(each.replace("\\", "") for each in views)):
        assert "2 of 2 models compared. BLOCKED" in text
        assert "(changed: models; 1 shared path not compared)" in text
        assert "The first step that differs is clip" in text
        assert re.search("not compared: .*models/scale/1/w.bin", text)
    chain = run.result("model.outputs:chain", run.report["targets"][-1]["spec"])
    assert (chain["faulty_step"], "clip" in chain["calls"]) == ("clip", True)
    assert run.report["verdicts"][0]["model_changes"] == ["clip: '1/model.py'"]


def test_whatever_calls_a_hosted_model_says_so(gated):
    assert [each["hosted"] for each in gated[1].results] == [True] * 4


def test_so_does_an_ensemble_whose_step_is_in_a_further_repository(tmp_path):
    write_project(tmp_path / "further", {"net": negating()})
    settings = f'[tool.servecheck]\narguments = ["--model-repository={tmp_path}/further/models"]'
    write_project(tmp_path, {"chain": ensemble("net")}, files={"pyproject.toml": settings})

    result = check_models(tmp_path, "--servecheck-rule=model.answers").result("model.answers")

    assert (result["outcome"], result["model"], result["hosted"]) == ("passed", "chain", True)


def test_every_package_is_recorded(gated):
    for target in gated[1].report["targets"]:
        assert target["packages"]["numpy"] == target["stack"]["numpy"]
        assert "flatbuffers" in target["packages"]


def test_the_run_leaves_no_copy_and_can_be_repeated(gated):
    folder, run = gated
    logs = Path(re.search("Server logs: (.*)", run.output)[1])

    assert not (logs.parent / "scratch").exists()
    assert git(folder, "status", "--short", "--", "models") == "M models/clip/1/model.py"
    for target in run.report["targets"]:
        assert target["command"][-1].endswith(f"=git:{git(folder, 'rev-parse', 'main')}")
