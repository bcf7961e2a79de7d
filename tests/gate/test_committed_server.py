"""A commit's models get that commit's packages, flags and release."""

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.environments.installer import with_content
from pytest_servecheck.harness.commits.baseline import check_out, with_checkout
from pytest_servecheck.harness.plan import make_plan
from tests.committing import commit
from tests.running import write_files

MODEL = {"models/m/config.pbtxt": "x", "models/m/1/model.py": "x"}


def settings(*lines):
    return {"pyproject.toml": "\n".join(["[tool.servecheck]", 'models = "models"', *lines])}


@pytest.fixture
def sides(tmp_path):
    def plan_gate(old, new, **given):
        here = write_files(commit(tmp_path / "repo", MODEL | old), new)
        plan = make_plan({"baseline-models": "git:HEAD", **given}, here)
        checkout = check_out(plan, here, tmp_path / "copy")
        plan_gate.shared = checkout.shared
        return with_checkout(plan, checkout).targets

    return plan_gate


def packages(targets):
    return [each.settings.requirements for each in targets]


@pytest.mark.parametrize("given", [{}, {"baseline": "triton+local:2.43"}])
def test_a_bump_in_a_file_or_in_the_settings_is_on_one_side(sides, given):
    old = settings('requirements = ["-r r.txt", "b==1"]') | {
        "r.txt": "-r d/a.txt",
        "d/a.txt": "a==1",
    }
    new = settings('requirements = ["-r r.txt", "b==2"]') | {"d/a.txt": "a==2"}

    assert packages(sides(old, new, **given)) == [("a==1", "b==1"), ("a==2", "b==2")]
    assert sides.shared == []


@pytest.mark.parametrize("changed", ["", "c.txt", "inner.txt", "w-1-py3-none-any.whl"])
def test_constraints_and_wheels_make_another_environment_only_if_they_changed(sides, changed):
    files = {"c.txt": "-c inner.txt", "inner.txt": "a==1", "w-1-py3-none-any.whl": "1"}
    old = settings('requirements = ["-c c.txt", "./w-1-py3-none-any.whl"]') | files

    then, now = packages(sides(old, {changed: "a==2"} if changed else {}))

    assert (list(map(with_content, then)) != list(map(with_content, now))) == bool(changed)


def test_with_no_settings_yet_it_has_the_commits_files_and_names_those_it_lacks(sides):
    new = settings('requirements = ["r.txt", "made.txt"]') | {"r.txt": "a==2", "made.txt": "b"}

    assert packages(sides({"r.txt": "a==1"}, new)) == [("a==1", "b"), ("a==2", "b")]
    assert sides.shared == ["made.txt"]


@pytest.mark.parametrize("table", ["target = ", "[tool.servecheck.targets.prod]\nspec = "])
def test_the_release_arguments_and_variables_are_the_commits(sides, table):
    old = settings(f'{table}"triton+local:2.43"', 'arguments = ["--a"]')
    new = settings(f'{table}"triton+local:2.51"', 'env.B = "1"')

    found = [(e.runs, e.settings.arguments, e.settings.env) for e in sides(old, new)]

    assert found == [("triton+local:2.43", ("--a",), {}), ("triton+local:2.51", (), {"B": "1"})]


def test_a_server_from_the_command_line_gets_each_sides_table(sides):
    table = '[tool.servecheck.targets.prod]\nspec = "triton:24.0%d"\narguments = ["--%d"]'
    given = {"baseline": "prod=triton+image:base", "target": "prod=triton+image:new"}

    targets = sides(settings(table % (1, 1)), settings(table % (2, 2)), **given)

    assert [(each.runs, each.settings.arguments) for each in targets] == [
        ("triton+image:base", ("--1",)),
        ("triton+image:new", ("--2",)),
    ]


def test_a_table_of_the_baselines_own_is_the_working_trees(sides):
    table = '[tool.servecheck.targets.old]\nspec = "triton+local:2.43"\nrequirements = ["a==%d"]'

    assert packages(sides(settings(table % 1), settings(table % 2), baseline="old"))[0] == ("a==2",)


def test_another_kind_of_server_is_not_taken_for_the_same(sides):
    with pytest.raises(BadInput, match="servecheck-baseline=SPEC"):
        sides(settings('target = "mlserver:1.7.1"'), settings('target = "triton:24.10"'))


def test_a_skipped_package_is_skipped_on_both_sides(sides):
    old = settings('requirements = "r.txt"', 'skip-requirements = "NumPy"') | {"r.txt": "numpy\na"}

    assert packages(sides(old, {"r.txt": "numpy>=2\nb"})) == [("a",), ("b",)]
