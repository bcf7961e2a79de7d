import pytest

from pytest_servecheck.core.rule import Rule
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.plan import make_plan


@pytest.fixture(scope="session")
def default_plan(tmp_path_factory):
    return make_plan({"gpu": "off"}, tmp_path_factory.mktemp("empty"))


@pytest.fixture
def check(default_plan):
    rule = Rule("tensors.example", "Values come back.", "a specification")
    return Check(default_plan.targets[0], rule, "a case")
