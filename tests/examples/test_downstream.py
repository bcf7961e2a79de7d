"""The CI files of the downstream example: linted, parsed, and as `init` writes them."""

import shlex
import shutil
from pathlib import Path
from string import Template

import pytest
import yaml

from pytest_servecheck.cli import main
from pytest_servecheck.harness.plan import make_plan
from tests.report.building import plain_report, store
from tests.running import PROJECT, parsed_options, read_report, run_command

EXAMPLE = PROJECT / "examples/downstream"
VARIABLES = {"GPU": "l4"}
WRITTEN = sorted(EXAMPLE.glob(".git*/**/servecheck*.yml"))


def scripts(node):
    if isinstance(node, dict):
        yield from node.get("run", "").splitlines()
        yield from node.get("script", ())
        if "args" in node:
            assert "command" not in node, "It would replace the image's entrypoint."
            yield shlex.join(node["args"])
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            yield from scripts(child)


def commands(program):
    """Each as its file and its arguments."""
    return [
        (file.name, words[1:])
        for file in sorted(set(EXAMPLE.rglob("*.y*ml")).difference(WRITTEN))
        for line in scripts(yaml.safe_load(file.read_text()))
        if Path((words := shlex.split(Template(line).safe_substitute(VARIABLES)))[0]).name
        == program
    ]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "checkout")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    workflows = sorted(EXAMPLE.glob(".github/workflows/*"))

    run = run_command(EXAMPLE, ["actionlint", "-config-file=.github/actionlint.yaml", *workflows])

    assert (len(workflows), run.exit_code) == (3, 0), run


def test_the_gates_are_as_init_writes_them(checkout):
    """To renew them, remove them and run both commands in a copy of the example."""
    copies = [checkout / each.relative_to(EXAMPLE) for each in WRITTEN]
    for each in copies:
        each.unlink()

    assert [main(["init", f"--ci={each}"]) for each in ("github", "gitlab")] == [0, 0]

    assert len(copies) == 3
    assert [each.read_text() for each in copies] == [each.read_text() for each in WRITTEN]


def test_each_pytest_command_makes_the_plan_that_it_means(checkout):
    plans = []
    for file, arguments in commands("pytest"):
        assert "--servecheck" in arguments
        # Only the image has that program, and a plan needs one that exists.
        inside = [
            each.replace("/opt/tritonserver/bin/tritonserver", "/bin/sh") for each in arguments
        ]
        plan = make_plan(parsed_options(checkout, *inside), checkout)
        assert plan.settings.gpu == "require"
        plans.append((file, [target.spec for target in plan.targets]))

    assert plans == [
        ("matrix.yml", ["l4"]),
        (".gitlab-ci.yml", ["l4"]),
        ("job.yaml", ["triton+local:/bin/sh"]),
    ]


def first_steps():
    """Of each job, the first command, its variables, and the folder that the job publishes."""
    workflow = yaml.safe_load((EXAMPLE / ".github/workflows/matrix.yml").read_text())
    for job in workflow["jobs"].values():
        published = job["steps"][-1]["with"]["path"].replace("${{ matrix.gpu }}", "l4")
        yield job["steps"][0].get("run", ""), {}, published
    jobs = yaml.safe_load((EXAMPLE / ".gitlab-ci.yml").read_text())
    del jobs["include"]
    first = jobs.pop("default")["before_script"][0]
    for job in jobs.values():
        yield first, job.get("variables"), job["artifacts"]["paths"][0]


@pytest.mark.parametrize(("command", "variables", "published"), list(first_steps()))
def test_each_job_starts_from_an_empty_folder(tmp_path, command, variables, published):
    folder = store(tmp_path / published, plain_report())

    run_command(tmp_path, ["sh", "-c", command], env=variables)

    assert not folder.exists()


@pytest.mark.parametrize("file", ["matrix.yml", ".gitlab-ci.yml"])
def test_the_merge_passes_only_with_every_job(checkout, file):
    arguments = dict(commands("servecheck"))[file]

    store(checkout / "reports/l4", plain_report("l4"))
    assert main(arguments) == 2
    store(checkout / "reports/h100", plain_report("h100"))
    assert main(arguments) == 0
    assert [each["spec"] for each in read_report("report")["targets"]] == ["l4", "h100"]
