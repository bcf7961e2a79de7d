"""What is said of each model."""

import re
from pathlib import Path

import pytest

from pytest_servecheck.report.accounts import accounts_of
from pytest_servecheck.report.failure import with_change
from pytest_servecheck.report.page.document import report_page
from pytest_servecheck.report.reading import read_report
from pytest_servecheck.report.summary import summary_markdown
from pytest_servecheck.report.terminal import overview_lines
from tests.gate.recorded import check
from tests.report.building import failure, gate_report, outputs, plain_report

STORED = sorted(Path(__file__).with_name("stored").glob("*/gate"))


def of(model, rule, outcome="passed", **fields):
    symptom = "HTTP 500" if outcome == "failed" else None
    return check(outcome, symptom, f"model.{rule}", case=model, model=model, **fields)


def states(report):
    return {each.name: each.state.value for each in accounts_of(report)}


@pytest.mark.parametrize(
    ("results", "finished", "state"),
    [
        ([of("m", "answers"), of("m", "stress", "not-run")], True, "passed"),
        ([of("m", "answers"), of("m", "stress", "not-run")], False, "not run"),
        ([of("m", "answers"), of("m", "stress", "failed")], True, "failed"),
        ([of("m", "files"), of("m", "loads"), of("m", "answers", "not-run")], True, "not run"),
        ([of("m", "limits", "unsupported")], True, "not run"),
    ],
)
def test_a_model_has_passed_only_on_evidence(results, finished, state):
    assert states(plain_report("a", *results, finished=finished)) == {"m": state}


def test_in_a_gate_only_a_compared_model_is_safe(tmp_path):
    same, gone = (outputs(tmp_path, name) for name in ("same", "gone"))
    old = plain_report("old", same, gone, outputs(tmp_path, "meant"), outputs(tmp_path, "moved"))
    new = [same, *(outputs(tmp_path, name, 2) for name in ("meant", "moved", "added"))]
    accept = [{"model": "meant", "reason": "Retrained."}]

    whole = gate_report(tmp_path, old, plain_report("new", *new), accept=accept)
    cut_off = gate_report(tmp_path, old, plain_report("new", *new, finished=False))

    blocked = dict.fromkeys(("moved", "added", "gone"), "blocked")
    assert states(whole) == {**blocked, "meant": "accepted", "same": "safe"}
    assert states(cut_off)["same"] == "no verdict"


def test_the_step_that_cannot_load_is_the_faulty_one():
    calls = ["sound", "slow", "broken"]
    results = [of("sound", "answers"), of("slow", "answers"), of("slow", "limits", "failed")]
    results += [of("broken", "loads", "failed"), of("chain", "loads", "not-run", calls=calls)]

    [chain] = (each for each in accounts_of(plain_report("a", *results)) if each.steps)

    assert [(each.model, each.state.value, each.is_faulty) for each in chain.steps] == [
        ("sound", "passed", False),
        ("slow", "failed", False),
        ("broken", "failed", True),
    ]


@pytest.mark.parametrize(("rule", "is_blamed"), [("loads", True), ("files", False)])
def test_a_fault_in_an_ensembles_own_files_is_not_put_on_a_step(rule, is_blamed):
    results = [of("broken", "loads", "failed"), of("chain", rule, "failed", calls=["broken"])]

    [chain] = (each for each in accounts_of(plain_report("a", *results)) if each.steps)

    assert ("step broken" in chain.gist) == is_blamed


@pytest.mark.parametrize("folder", STORED, ids=lambda each: each.parent.name)
def test_every_view_of_a_stored_report_says_the_same_of_each_model(folder):
    report = read_report(folder).report
    views = ["\n".join(overview_lines(report)), summary_markdown(report).replace("`", "")]
    views.append(re.sub("<.*?>", " ", report_page(report)))

    assert states(report)["scale"] == "blocked"
    for model in accounts_of(report):
        line = rf"{model.name}\W+(?i:{model.state.value})\W+{re.escape(model.gist)}"
        assert [bool(re.search(line, view)) for view in views] == [True] * 3


def test_a_heading_counts_checks_as_the_tally_does():
    report = plain_report("a", *(failure(case=case, outcome="known") for case in "xyz"))

    assert re.search(r"(?s)3 known.*Known defects \(3\)", summary_markdown(report))
    assert 'Known defects <span class="count">3<' in report_page(report)


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("It passed before, and now failed: It broke.", "It passed before, and now failed."),
        ("It broke. So did y.", "So did y."),
        ("It broke. So did y. It broke.", "So did y."),
        ("It broke.", None),
    ],
)
def test_a_gate_adds_to_a_failure_only_what_that_does_not_say(change, left):
    assert with_change(failure(), change).get("Change") == left


def test_what_a_models_failure_kept_from_running_is_no_further_fault(tmp_path):
    rules = ("loads", "answers", "no-nan", "stress")
    reasons = ["m did not load; model.loads:m says why."] * 2 + ["It is turned off."]
    skipped = (of("m", r, "not-run", message=m) for r, m in zip(rules[1:], reasons, strict=True))
    old = plain_report("old", *(of("m", rule) for rule in rules))
    new = plain_report("new", of("m", "loads", "failed"), *skipped)

    [model] = accounts_of(gate_report(tmp_path, old, new))

    assert {each.rule for each in model.blocking} >= {f"model.{rule}" for rule in rules}
    assert [each.rule for each in model.faults if each.rule != "model.outputs"] == [
        "model.loads",
        "model.stress",
    ]
