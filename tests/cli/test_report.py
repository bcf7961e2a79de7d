import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.report.folder import copy_logs
from pytest_servecheck.report.reading import read_report
from pytest_servecheck.report.records import Selected
from tests.gate.recorded import check
from tests.report.building import AWKWARD, failure, gate_report, outputs, plain_report, store
from tests.running import write_files


@pytest.fixture
def merge(tmp_path):
    """Gives the exit code, and the merged report if there is one."""

    def run(*reports):
        saved = [tmp_path / "recordings"]
        jobs = [store(tmp_path / f"job {n}", each, saved) for n, each in enumerate(reports)]
        code = main(["report", *map(str, jobs), "--out", str(tmp_path / "out")])
        is_written = (tmp_path / "out/report.json").exists()
        return code, read_report(tmp_path / "out").report if is_written else None

    return run


def test_targets_and_shards_become_one_matrix(merge):
    onnx, torch = ({"stack": {name: "1", "backends": name}} for name in ("onnx", "torch"))
    lacking = check("not-run", rule="ops.torch")

    code, report = merge(
        plain_report("a", check(), lacking, facts=onnx, selected=Selected(only=["tensors", "ops"])),
        plain_report(
            "a", check(rule="ops.torch"), facts=torch, selected=Selected(rules=["ops.torch"])
        ),
        plain_report("b", selected=Selected(only=["tensors"])),
    )

    assert (code, report.passed) == (0, True)
    assert [(each.target, each.rule, each.outcome) for each in report.results] == [
        ("a", "tensors.a", "passed"),
        ("a", "ops.torch", "passed"),
        ("b", "tensors.a", "passed"),
    ]
    assert report.targets[0].stack == {"onnx": "1", "torch": "1", "backends": "onnx torch"}
    assert report.selected == Selected(only=["tensors", "ops"])


@pytest.mark.parametrize(
    "bad",
    [
        plain_report("b", failure()),
        plain_report("a", check("not-run"), finished=False),
        plain_report("a", check("not-run"), facts={"version": None}, problems=["Nothing ran."]),
        plain_report("a", passed=False),
    ],
)
def test_a_job_that_failed_or_did_not_finish_fails_the_whole(merge, bad, tmp_path):
    for jobs in ((plain_report(), bad), (bad, plain_report())):
        code, report = merge(*jobs)

        assert (code, report.passed, report.finished) == (1, False, bad.finished)
        assert "FAILED" in (tmp_path / "out/summary.md").read_text(encoding="utf-8")[:20]


@pytest.mark.parametrize(
    ("other", "says"),
    [
        (plain_report("a", failure()), "tensors.a on a is passed in one, failed (HTTP 500) in"),
        (plain_report("a", check("unsupported")), "passed in one, unsupported in the other"),
        (plain_report(facts={"version": "2.50.0"}), "the version of a is 2.51.0 in one, 2.50.0"),
        (plain_report(facts={"stack": {"gpu": "H100"}}), "the gpu of a is L4 in one, H100"),
    ],
)
def test_a_conflict_is_refused_and_leaves_no_earlier_report(merge, other, says, tmp_path, capsys):
    first = plain_report(facts={"stack": {"gpu": "L4"}})
    merge(first)

    assert merge(first, other) == (2, None)
    assert says in capsys.readouterr().err
    assert [each.name for each in (tmp_path / "out").glob("*.*")] == ["report.previous.json"]


def test_shards_of_a_gate_get_one_verdict_and_stay_a_baseline(merge, tmp_path):
    def shard(model, scale):
        old, new = outputs(tmp_path, model), outputs(tmp_path, model, scale)
        return gate_report(tmp_path, plain_report("old", old), plain_report("new", new))

    code, report = merge(shard("m", 1), shard("n", 1.01), shard("m", 1))

    [verdict] = report.verdicts
    assert (code, verdict.headline) == (
        1,
        "2 of 2 models compared. BLOCKED: old to new (no change found)",
    )
    assert [each.model for each in verdict.blocking] == ["n"]
    assert main(["compare", str(tmp_path / "out"), str(tmp_path / "out")]) == 0


def test_each_verdict_keeps_its_own_baseline(merge, tmp_path):
    def gate(old, new, seconds):
        sides = (
            plain_report(spec, outputs(tmp_path, "m", load_seconds=seconds)) for spec in (old, new)
        )
        return gate_report(tmp_path, *sides)

    code, report = merge(gate("a", "b", 1), gate("a", "c", 2), gate("b", "d", 3))

    seconds = {each.target: each.recording.load_seconds for each in report.results}
    assert code == 0
    assert [(each.baseline, seconds[each.baseline]) for each in report.verdicts] == [
        ("a (baseline of b)", 1),
        ("a (baseline of c)", 2),
        ("b (baseline)", 3),
    ]


def test_a_verdict_is_not_stretched_over_checks_that_no_gate_saw(merge, tmp_path, capsys):
    gated = gate_report(tmp_path, plain_report("old"), plain_report("new"))

    assert merge(gated, plain_report("new", check(rule="ops.b"))) == (2, None)
    assert "new ran against old in one, against no baseline in" in capsys.readouterr().err


def test_logs_of_one_name_are_all_kept(merge, tmp_path):
    for number in (0, 1):
        write_files(tmp_path, {"server.log": str(number)})
        copy_logs([tmp_path / "server.log"], store(tmp_path / f"job {number}", plain_report()))

    merge(plain_report("a"), plain_report("b"))

    kept = {each.name: each.read_text() for each in (tmp_path / "out/logs").glob("*.log")}
    assert kept == {"job1-server.log": "0", "job2-server.log": "1"}


def test_server_text_cannot_drive_the_terminal(merge, capsys):
    merge(plain_report(AWKWARD, failure(case=AWKWARD, said=AWKWARD)))

    printed = capsys.readouterr().out
    assert r"\x1b[31m # h" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["job"], "nothing to write"),
        (["job", "--out=job"], "is being read"),
        (["job", "--matrix=job/report.json"], "would replace"),
        (["job", "gone", "--out=out"], "There is no report at gone"),
        (["job", "--matrix=job/summary.md/x"], "Writing to job/summary.md/x failed"),
    ],
)
def test_bad_usage_is_named_and_harms_no_job(arguments, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(store(tmp_path / "job", plain_report()).parent)

    assert main(["report", *arguments]) == 2
    assert says in capsys.readouterr().err
    assert main(["report", "job", "--matrix=docs/matrix.md"]) == 0
    assert "PASSED on a" in (tmp_path / "docs/matrix.md").read_text()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report job --out=.", "summary.md"),
        ("compare job job --out=.", "report.html"),
        ("report job --matrix=README.md", "README.md"),
    ],
)
def test_a_file_of_the_users_is_not_replaced(command, name, tmp_path, monkeypatch, capsys):
    store(tmp_path / "job", plain_report())
    monkeypatch.chdir(write_files(tmp_path, {name: "# Mine"}))

    assert main(command.split()) == 2
    assert f"{name} was not written by servecheck" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "# Mine"


@pytest.mark.parametrize(
    ("command", "stays"),
    [
        ("compare a b --out=out --no-such-flag", False),
        ("report --out out", False),
        ("compare out#a b --out=out --no-such-flag", True),
        ("compare --out=out --help", True),
    ],
)
def test_a_refused_command_leaves_no_earlier_verdict(command, stays, tmp_path, monkeypatch):
    monkeypatch.chdir(store(tmp_path / "out", plain_report()).parent)

    with pytest.raises(SystemExit):
        main(command.split())

    assert [(tmp_path / "out" / n).exists() for n in ("report.json", "summary.md")] == [stays] * 2
