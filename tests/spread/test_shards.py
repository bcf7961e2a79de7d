"""Shards give the verdict of the whole run, or none."""

import json
import shutil

import pytest

from pytest_servecheck.cli import main
from tests.running import PROJECT, read_report, run_pytest, run_servecheck, write_files
from tests.spread.repository import FEW_RULES, GATE, LIVE, substance, write_gate
from tests.user_models.writing import model, write_project

OUTPUTS = "--servecheck-rule=model.outputs"
ACCEPTED = """
[tool.servecheck.models.meant]
private = true

[[tool.servecheck.accept]]
model = "meant"
reason = "retrained"

[[tool.servecheck.accept]]
model = "gone"
reason = "retired"

[[tool.servecheck.accept]]
rule = "dlpack.*"
reason = "stale"
"""


def run_shards(folder, count, *options):
    return [
        run_servecheck(folder, *options, f"--servecheck-shard={n}/{count}", report=f"shard{n}")
        for n in range(1, count + 1)
    ]


def merge(folder, *names):
    code = main(["report", *(str(folder / name) for name in names), f"--out={folder}/merged"])
    return code, read_report(folder / "merged")


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """One shard has a private model that drifts, and the other only a model that is gone."""
    folder = tmp_path_factory.mktemp("shards")
    (write_project(folder / "old", {"meant": model(), "gone": model()}) / "pyproject.toml").unlink()
    write_project(folder, {"meant": model('return {"y": -x}')}, ACCEPTED)
    return folder, run_shards(folder, 2, *GATE, LIVE, OUTPUTS)


@pytest.fixture
def shards(sharded, tmp_path):
    for name in ("shard1", "shard2"):
        shutil.copytree(sharded[0] / name, tmp_path / name)
    return tmp_path


@pytest.mark.slow
def test_no_shard_speaks_for_the_whole(sharded):
    for number, run in enumerate(sharded[1], 1):
        pages = [sharded[0] / f"shard{number}/{name}" for name in ("summary.md", "report.html")]
        shown = run.output + "".join(page.read_text() for page in pages)

        assert (run.exit_code, run.report["passed"]) == (0, False), run
        assert [each["safe"] for each in run.report["verdicts"]] == [False]
        assert ("SAFE" in shown, "PASSED" in shown) == (False, False)


@pytest.mark.slow
@pytest.mark.parametrize("again", [(), ("copy",)], ids=["once", "twice"])
def test_the_merge_knows_what_no_shard_does(shards, again):
    shutil.copytree(shards / "shard1", shards / "copy")

    code, report = merge(shards, "shard2", "shard1", *again)

    [verdict] = report["verdicts"]
    assert (code, verdict["safe"], report["problems"], report["shard"]) == (0, True, [], None)
    assert (verdict["models_compared"], verdict["models"]) == (1, 2)
    assert [each["reason"] for each in verdict["accepted"]] == ["retrained", "retired"]
    assert ["dlpack" in text for text in verdict["warnings"] if "acceptance" in text] == [True]
    assert "gone: it is gone" in verdict["model_changes"]


def edit(folder, change):
    report = read_report(folder)
    change(report)
    (folder / "report.json").write_text(json.dumps(report))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda r: r["shard"].update(number=2), "with different results"),
        (lambda r: r["shard"].update(count=3), "one of 3, and one of 2"),
        (lambda r: r["shard"]["identity"].update(models="other"), "differ in their models"),
        (lambda r: r["shard"].update(doubts=["A worker was lost."]), "A worker was lost."),
        (lambda r: r.update(finished=False), "is not whole"),
        (lambda r: r.update(servecheck="0.0.1"), "the release that ran them"),
        (lambda r: r["results"].pop(), "is damaged"),
        (lambda r: r["shard"].update(findings={}), "is damaged"),
        (lambda r: r["targets"][0].update(device="gpu"), "different servers"),
    ],
)
def test_shards_that_make_no_whole_give_no_verdict(shards, capsys, change, says):
    assert merge(shards, "shard1", "shard2")[0] == 0
    edit(shards / "shard1", change)

    assert merge(shards, "shard1", "shard2") == (2, None)
    assert says in capsys.readouterr().err


@pytest.mark.slow
def test_one_shard_is_no_run(shards, capsys):
    assert merge(shards, "shard1") == (2, None)
    assert "missing: 2." in capsys.readouterr().err
    assert merge(shards, "shard1", "shard2")[0] == 0
    for sides in (("shard1", "merged"), ("merged", "shard1")):
        assert main(["compare", *(str(shards / name) for name in sides)]) == 2
        assert "is only shard 1 of 2" in capsys.readouterr().err


@pytest.mark.slow
def test_a_target_that_no_shard_exercised_fails_the_merge(shards):
    edit(shards / "shard1", lambda r: r["shard"]["activity"]["triton+local:2.51"].clear())

    code, report = merge(shards, "shard1", "shard2")

    assert (code, report["problems"]) == (1, ["Nothing was exercised on triton+local:2.51."])


@pytest.mark.matrix
def test_three_shards_of_thirty_models_give_the_verdict_of_the_whole_run(tmp_path):
    write_gate(tmp_path, unchanged=24)
    options = (*GATE, LIVE, "--servecheck-only=model")

    whole = run_servecheck(tmp_path, *options, timeout_s=3000)
    run_shards(tmp_path, 3, *options)

    code, merged = merge(tmp_path, "shard1", "shard2", "shard3")
    assert (code, substance(merged)) == (whole.exit_code, substance(whole.report))


@pytest.mark.matrix
def test_so_do_shards_with_workers_against_a_stored_baseline(tmp_path):
    write_gate(tmp_path, unchanged=1)
    old = ("--servecheck-models=old/models", "--servecheck-gpu=off", *FEW_RULES)
    run_shards(tmp_path, 2, *old, "--servecheck-rule=protocol.server-live")
    assert merge(tmp_path, "shard1", "shard2")[0] == 0
    (tmp_path / "merged").rename(tmp_path / "stored")
    options = (*GATE, *FEW_RULES, "--servecheck-baseline=stored", "-k", "not plain00")

    whole = run_servecheck(tmp_path, *options)
    run_shards(tmp_path, 2, *options, "-n2")

    code, merged = merge(tmp_path, "shard1", "shard2")
    assert (code, substance(merged)) == (whole.exit_code, substance(whole.report))


@pytest.mark.matrix
def test_each_test_runs_once_and_a_shard_may_have_none(tmp_path):
    own = "def test_a(servecheck_target): pass\ndef test_b(): pass\n"
    write_files(tmp_path, {"test_own.py": own})

    runs = run_shards(tmp_path, 4, "--servecheck-rule=protocol.server-live", "-rp")

    ran = [line for run in runs for line in run.output.splitlines() if line.startswith("PASSED ")]
    assert ([run.exit_code for run in runs], len(ran), len(set(ran))) == ([0] * 4, 4, 4), runs
    assert merge(tmp_path, *(f"shard{n}" for n in (1, 2, 3, 4)))[0] == 0


@pytest.mark.matrix
def test_a_shard_that_loses_a_worker_or_its_report_is_refused(tmp_path, capsys):
    options = ("--servecheck-rule=protocol.server-live", "--servecheck-shard=1/1")
    env = {"PYTHONPATH": PROJECT, "KILL_THE_WORKER_AT": "protocol.server-live:http"}

    run_servecheck(tmp_path, *options, "-n1", "-p", "tests.launchers.sabotage", env=env, report="s")

    assert merge(tmp_path, "s") == (2, None)
    assert "was lost in" in capsys.readouterr().err
    assert "--servecheck-report" in run_pytest(tmp_path, "--servecheck", *options).output
