import pytest

from pytest_servecheck.core.rule import Rule
from pytest_servecheck.harness.judge import Check


@pytest.fixture
def check(default_plan):
    rule = Rule("tensors.example", "Values come back.", "a specification")
    return Check(default_plan.targets[0], rule, "a case")
