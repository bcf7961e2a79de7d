"""The CI files of the downstream example: linted and parsed, with the gate's command run."""

import shlex
import shutil
from pathlib import Path
from string import Template
from xml.etree import ElementTree

import pytest
import yaml

from pytest_servecheck.cli import main
from pytest_servecheck.harness.plan import make_plan
from tests.report.building import plain_report, store
from tests.running import PROJECT, parsed_options, read_report, run_command, run_pytest

EXAMPLE = PROJECT / "examples/downstream"
VARIABLES = {"GITHUB_SHA": "0a1b", "CI_COMMIT_SHA": "0a1b", "GPU": "l4"}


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
        for file in sorted(EXAMPLE.rglob("*.y*ml"))
        for line in scripts(yaml.safe_load(file.read_text()))
        if Path((words := shlex.split(Template(line).safe_substitute(VARIABLES)))[0]).name
        == program
    ]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "checkout")
    shutil.copytree(EXAMPLE, folder / ".base")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    workflows = sorted(EXAMPLE.glob(".github/workflows/*"))

    run = run_command(EXAMPLE, ["actionlint", "-config-file=.github/actionlint.yaml", *workflows])

    assert (len(workflows), run.exit_code) == (2, 0), run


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

    gate = ["triton+image:model-server:base-0a1b", "triton+image:model-server:0a1b"]
    assert plans == [
        ("gate.yml", gate),
        ("matrix.yml", ["l4"]),
        (".gitlab-ci.yml", gate),
        (".gitlab-ci.yml", ["l4"]),
        ("job.yaml", ["triton+local:/bin/sh"]),
    ]


def first_steps():
    """Of each job, the first command, its variables, and the folder that the job publishes."""
    for file in sorted(EXAMPLE.glob(".github/workflows/*")):
        for job in yaml.safe_load(file.read_text())["jobs"].values():
            published = job["steps"][-1]["with"]["path"].replace("${{ matrix.gpu }}", "l4")
            yield job["steps"][0].get("run", ""), {}, published
    jobs = yaml.safe_load((EXAMPLE / ".gitlab-ci.yml").read_text())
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


def test_the_gate_blocks_a_changed_model_and_says_so_in_each_format(checkout):
    github, gitlab = (each for _, each in commands("pytest") if "--junitxml" in each[-1])
    local = [each.partition("+image")[0] + "+local:2.51" * ("+image" in each) for each in github]
    model = checkout / "models/scorer/1/model.py"
    model.write_text(model.read_text().replace("[2.0]", "[2.1]"))
    narrowed = ("--servecheck-gpu=off", "--servecheck-rule=model.outputs", "-n1")

    run = run_pytest(checkout, *local, *narrowed)

    assert gitlab == github
    assert run.exit_code == 1, run
    summary = (checkout / "report/summary.md").read_text(encoding="utf-8")
    assert "1 of 1 models compared. BLOCKED" in summary.splitlines()[0]
    assert "score drifted" in summary
    assert "<polyline" in (checkout / "report/report.html").read_text(encoding="utf-8")
    cases = ElementTree.parse(checkout / "report/junit.xml").iter("testcase")
    check = {"rule": "model.outputs", "case": "scorer", "model": "scorer"}
    assert [[(p.get("name"), p.get("value")) for p in each.iter("property")] for each in cases] == [
        [*{**check, "target": "triton+local:2.51 (baseline)", "outcome": "passed"}.items()],
        [
            *{
                **check,
                "target": "triton+local:2.51",
                "outcome": "failed",
                "change": "regressed",
            }.items()
        ],
    ]
