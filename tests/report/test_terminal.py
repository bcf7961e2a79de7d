import pytest

from pytest_servecheck.report.records import OwnTest, Report, Result, TargetRecord
from pytest_servecheck.report.summary import summary_markdown
from pytest_servecheck.report.terminal import Closing
from tests.gate.recorded import check
from tests.report.building import failure, gate_report, outputs, plain_report

OLD = TargetRecord(spec="old", runs="a:1", version="1.0", device="cpu", stack={"numpy": "1.26"})
NEW = TargetRecord(spec="new", runs="a:2", version="2.0", device="cpu", notices=["No GPU."])


def result(target, rule, outcome, **fields):
    exercised = outcome in ("passed", "failed", "known")
    return Result(target=target, rule=rule, case="", outcome=outcome, exercised=exercised, **fields)


def summary(targets, results):
    report = Report(
        servecheck="1", created="", passed=True, problems=[], targets=targets, results=results
    )
    return "\n".join(map(str, Closing(report).of_checks()))


def closing(report, **how):
    both = Closing(report, **how)
    return [str(line) for line in (*both.of_checks(), *both.of_outcome())]


def test_counts_come_by_target_and_area_and_each_defect_takes_one_line():
    lost = {"defect": "Values get lost", "symptom": "wrong values"}
    results = [
        result("old", "tensors.a", "known", **lost),
        result("old", "tensors.b", "known", **lost),
        result("old", "protocol.c", "unsupported"),
        result("old", "dlpack.d", "not-run", message="No \x1b GPU."),
        result("new", "tensors.a", "passed", defect="Values get lost"),
        result("new", "tensors.b", "failed", hosted=True),
        result("new", "dlpack.d", "not-run", message="No \x1b GPU."),
    ]

    assert (
        summary([OLD, NEW], results)
        == r"""old: 2 checks exercised (version 1.0, device cpu, numpy 1.26)
                   passed       failed        known  unsupported      not-run
  protocol              0            0            0            1            0
  tensors               0            0            2            0            0
  dlpack                0            0            0            0            1
new: 2 checks exercised, 1 of them on hosted backends (version 2.0, device cpu)
  No GPU.
                   passed       failed        known  unsupported      not-run
  tensors               1            1            0            0            0
  dlpack                0            0            0            0            1
Known defects:
  Values get lost [2 checks on old: tensors.a, tensors.b]
Listed defects that are fixed here:
  Values get lost [1 check on new: tensors.a]
Not run:
  No \x1b GPU. [2 checks: dlpack.d]
Rules on which the targets differ:
             old      new
  tensors.a  1 known  1 passed
  tensors.b  1 known  1 failed"""
    )


def test_a_server_that_never_started_is_said_to():
    assert summary([TargetRecord(spec="a:1", runs="a:1")], []) == "a:1: no server was reached"


def test_what_a_baseline_did_not_run_is_not_counted():
    results = [result(spec, "dlpack.d", "not-run", message="No GPU.") for spec in ("old", "new")]

    shown = summary([OLD.model_copy(update={"is_baseline": True}), NEW], results)

    assert "Not run:\n  No GPU. [1 check: dlpack.d]" in shown


def test_a_first_run_has_a_few_lines_of_defects_and_verbose_has_all():
    known = [check("known", "x", f"tensors.r{n}", defect=f"Defect {min(n, 9)}") for n in range(12)]

    brief, whole = (closing(plain_report("a", *known), verbose=each) for each in (False, True))

    listed = [line.split(" [")[0] for line in brief[brief.index("Known defects:") + 1 :][:4]]
    assert listed == ["  Defect 9", "  Defect 0", "  Defect 1", "  And 7 more, which -v lists."]
    assert sum("Defect" in line for line in whole) == 10


@pytest.mark.parametrize(("printed", "times"), [([("new", "model.outputs:ranker")], 0), ([], 1)])
def test_a_drift_is_spelt_out_only_if_pytest_has_not_printed_it(tmp_path, printed, times):
    old = plain_report("old", outputs(tmp_path, "ranker"), outputs(tmp_path, "same"))
    new = plain_report("new", outputs(tmp_path, "ranker", 1.01), outputs(tmp_path, "same"))

    lines = closing(gate_report(tmp_path, old, new), printed=printed)

    assert sum("50 of 50 values differ" in line for line in lines) == times
    assert [line.split()[:2] for line in lines[-3:-1]] == [["same", "safe"], ["ranker", "BLOCKED"]]
    assert lines[-1].startswith("Next: If the new answers of ranker are meant")


def test_a_model_that_cannot_load_takes_one_line():
    broken = failure("model.loads", "m", "load refused").model_copy(update={"model": "m"})
    rest = [check("not-run", rule=f"model.r{n}", case="m", model="m", message="No.") for n in "abc"]
    report = plain_report("a", broken, *rest, problems=["These models answered no request on a"])

    lines = closing(report, printed=[("a", "model.loads:m")])

    assert lines[3:] == [
        "FAILED: 1 check failed on a",
        "Models (-v has all figures):",
        "  m  FAILED  model.loads: load refused",
        "Next: Mend model.loads:m first.",
    ]


def test_a_run_of_only_the_users_own_tests_counts_those():
    ends = {"a": "passed", "b": "passed", "c": "skipped"}
    own = {name: OwnTest(target="a", outcome=end) for name, end in ends.items()}
    report = plain_report(own_tests=own).model_copy(update={"results": []})

    for text in (closing(report)[0], summary_markdown(report)):
        assert "2 tests of your own passed, 1 skipped" in text
        assert "0 check" not in text
