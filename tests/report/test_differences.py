from pytest_servecheck.report.differences import difference_lines
from pytest_servecheck.report.records import Report, Result, TargetRecord


def lines(*rows, targets="abc"):
    """Each row is a rule, a case, and for each target `OUTCOME` or `OUTCOME/SYMPTOM`."""
    results = [
        Result(target=target, rule=rule, case=case, outcome=outcome, symptom=symptom or None)
        for rule, case, *endings in rows
        for target, ending in zip(targets, endings, strict=True)
        for outcome, _, symptom in [ending.partition("/")]
    ]
    records = [TargetRecord(spec=target, runs=target) for target in targets]
    report = Report(
        servecheck="1", created="", passed=True, problems=[], targets=records, results=results
    )
    return "\n".join(difference_lines(report))


def test_a_rule_differs_when_one_case_that_ran_ends_otherwise():
    assert lines(
        ("tensors.swapped", "1", "passed", "known/x", "unsupported"),
        ("tensors.swapped", "2", "known/x", "passed", "not-run"),
        ("protocol.symptom", "", "known/x", "known/y", "known/x"),
        ("protocol.alike", "1", "known/x", "known/x", "known/x"),
        ("protocol.alike", "2", "passed", "unsupported", "passed"),
        ("dlpack.own", "", "passed", "unsupported", "unsupported"),
        ("dlpack.none", "", "not-run", "unsupported", "unsupported"),
    ) == (
        "Rules on which the targets differ:\n"
        "                    a                  b                  c\n"
        "  protocol.symptom  1 known            1 known            1 known\n"
        "  tensors.swapped   1 passed, 1 known  1 passed, 1 known  unsupported, not-run\n"
        "  1 rule ran on every target, with the same outcomes.\n"
        "  1 rule ran on only a."
    )


def test_targets_that_agree_are_said_to():
    said = lines(("protocol.a", "", "passed", "passed"), targets="ab")

    assert said.startswith("No rule ends differently.\n  1 rule ran on every target")


def test_nothing_is_compared_for_one_target_or_where_nothing_ran():
    assert lines(("protocol.a", "", "passed"), targets="a") == ""
    assert lines(("protocol.a", "", "not-run", "not-run"), targets="ab") == ""
