from pytest_servecheck.report.records import Report, Result, TargetRecord
from pytest_servecheck.report.terminal import summary_lines

OLD = TargetRecord(spec="old", runs="a:1", version="1.0", device="cpu", stack={"numpy": "1.26"})
NEW = TargetRecord(spec="new", runs="a:2", version="2.0", device="cpu", notices=["No GPU."])


def result(target, rule, outcome, **fields):
    exercised = outcome in ("passed", "failed", "known")
    return Result(target=target, rule=rule, case="", outcome=outcome, exercised=exercised, **fields)


def summary(targets, results):
    report = Report(
        servecheck="1", created="", passed=True, problems=[], targets=targets, results=results
    )
    return "\n".join(summary_lines(report))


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
  tensors.b  1 known  1 failed
"""
    )


def test_a_server_that_never_started_is_said_to():
    assert summary([TargetRecord(spec="a:1", runs="a:1")], []) == "a:1: no server was reached\n"


def test_what_a_baseline_did_not_run_is_not_counted():
    results = [result(spec, "dlpack.d", "not-run", message="No GPU.") for spec in ("old", "new")]

    shown = summary([OLD.model_copy(update={"is_baseline": True}), NEW], results)

    assert "Not run:\n  No GPU. [1 check: dlpack.d]" in shown
