import pytest

from pytest_servecheck.core.defect import Defect
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.harness.suite import all_rules
from pytest_servecheck.servers.base import server_kind

DEFECT = Defect(
    summary="Too few values get 500",
    rule="protocol.count",
    cases=("too-few-*",),
    first="2.9",
    last="2.46",
    symptom="HTTP 500",
    says=r"expected \d+",
    link="a report",
    measured=("2.43",),
)


@pytest.mark.parametrize(
    ("version", "covered"),
    {
        "2.8.0": False,
        "2.9.0": True,
        "2.10": True,
        "2.46.1": True,
        "2.47.0": False,
        "dev": False,
    }.items(),
)
def test_the_range_includes_both_ends(version, covered):
    assert DEFECT.covers(version, "protocol.count", "too-few-http") is covered


def test_another_rule_or_case_is_not_covered():
    assert not DEFECT.covers("2.43.0", "protocol.count-more", "too-few-http")
    assert not DEFECT.covers("2.43.0", "protocol.count", "too-many-http")


def test_both_the_symptom_and_the_text_must_match():
    assert DEFECT.explains(CheckFailed("HTTP 500", "Refused.", evidence="expected 6"))
    assert not DEFECT.explains(CheckFailed("HTTP 500", "Refused.", evidence="out of memory"))
    assert not DEFECT.explains(CheckFailed("HTTP 503", "Refused.", evidence="expected 6"))


def test_a_measurement_is_of_one_version_and_device():
    assert DEFECT.was_measured_on("2.43.0", "cpu")
    assert not DEFECT.was_measured_on("2.43.0", "gpu")
    assert not DEFECT.was_measured_on("2.44.0", "cpu")


def test_each_listed_defect_is_of_a_zoo_rule_and_measured_within_its_range():
    rules = {rule.id for rule in all_rules() if rule.area != "model"}

    for defect in server_kind("triton").defects():
        assert defect.rule in rules, defect
        for version in defect.measured:
            any_case = defect.model_copy(update={"cases": ("*",)})
            assert any_case.covers(version, defect.rule, ""), defect
