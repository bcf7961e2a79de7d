"""A newcomer's path: the commands of the README and the tutorial, unchanged."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.committing import commit
from tests.docs.folders import file_of
from tests.docs.pages import README, Step, blocks_of, not_in
from tests.docs.shell import type_into_shell
from tests.packaging.support import build
from tests.running import PROJECT, read_report, run_command

pytestmark = pytest.mark.slow

INSTALL, *STEPS = (step for block in blocks_of(README) for step in block.steps)
ACTIVATE = ". .venv/bin/activate"
# These install a package, so they need the environment that the README makes.
ADDING = [
    step
    for block in blocks_of(PROJECT / "docs/contributing/adding-a-server.md")
    for step in block.steps
]


def unignored_files(scratch):
    """Asked of an empty repository, since the project may have come without its own."""
    assert run_command(scratch, ["git", "init", "--quiet"]).exit_code == 0
    git = ["git", f"--git-dir={scratch / '.git'}", f"--work-tree={PROJECT}"]
    listed = run_command(PROJECT, [*git, "ls-files", "-z", "--others", "--exclude-standard"])
    assert listed.exit_code == 0, listed
    return [name for name in listed.output.split("\0") if (PROJECT / name).is_file()]


def new_checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in unignored_files(tmp_path_factory.mktemp("git")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def bare():
    """Variables that leave the tests' own environment out, and any GPU, as the output is shown."""
    path = [each for each in os.get_exec_path() if Path(each) != Path(sys.prefix, "bin")]
    return {
        "PATH": os.pathsep.join([f"{sys.base_prefix}/bin", *path]),
        "PYTHONPATH": None,
        "VIRTUAL_ENV": None,
        "CUDA_VISIBLE_DEVICES": "",
    }


@pytest.fixture(scope="module")
def installed(tmp_path_factory, bare):
    """A checkout after the README's first command, which must leave its environment active."""
    checkout = new_checkout(tmp_path_factory)
    install, found = type_into_shell(checkout, [INSTALL.command, "command -v pytest"], bare)
    assert install.exit_code == 0, install
    assert Path(found.output.strip()).is_relative_to(checkout)
    return checkout


@pytest.fixture(scope="module")
def runs(installed, bare):
    commands = [ACTIVATE, *(step.command for step in STEPS), "pwd"]
    return dict(zip(commands, type_into_shell(installed, commands, bare), strict=True))


@pytest.mark.parametrize("step", STEPS, ids=range(1, len(STEPS) + 1))
def test_a_command_ends_as_shown(step, runs):
    run = runs[step.command]

    assert run.exit_code == 0, run
    assert step.shown
    assert not_in(run.output, step.shown) == [], run


def test_the_report_is_where_the_readme_says(runs):
    folder = Path(runs["pwd"].output.strip())
    named = re.findall(r"`(report/\S+)`", README.read_text(encoding="utf-8"))

    texts = {Path(name).name: (folder / name).read_text(encoding="utf-8") for name in named}

    assert "1 of 1 models compared" in texts["report.html"]
    assert "1 of 1 models compared. SAFE" in texts["summary.md"]
    report = read_report(folder / "report")
    assert report["passed"]
    assert [target["version"] for target in report["targets"]] == ["2.49.0", "2.51.0"]


def tutorial_steps():
    """Its commands, with one more for each block that the reader is told to put into a file."""
    for block in blocks_of(PROJECT / "docs/tutorial.md"):
        if file := file_of(block):
            yield Step(f"cat >> {file} <<'END'\n{block.text}END")
        yield from block.steps


def a_wheel(source):
    return str(build("wheel", source, source))


def a_git_url(source):
    commit(source)
    return f"git+{source.as_uri()}"


@pytest.mark.matrix
@pytest.mark.parametrize("package_of", [a_wheel, a_git_url])
def test_the_tutorial(package_of, bare, tmp_path, tmp_path_factory):
    package = package_of(new_checkout(tmp_path_factory))
    steps = list(tutorial_steps())
    commands = [*(step.command for step in steps), "pwd"]

    *runs, folder = type_into_shell(tmp_path, commands, {**bare, "PACKAGE": package})

    for step, run in zip(steps, runs, strict=True):
        fails = any(re.search("FAILED|BLOCKED", line) for line in step.shown)
        assert (run.exit_code, not_in(run.output, step.shown)) == (int(fails), []), run
    for name in ("report.html", "summary.md"):
        assert "SAFE" in Path(folder.output.strip(), "report", name).read_text(encoding="utf-8")


def test_adding_a_server_to_that_installation(installed, bare):
    commands = [ACTIVATE, *(step.command for step in ADDING)]

    _, *runs = type_into_shell(installed, commands, bare)

    for step, run in zip(ADDING, runs, strict=True):
        assert (run.exit_code, not_in(run.output, step.shown)) == (0, []), run
    assert re.search(r"tiny\+local:1.0: \d+ checks exercised", runs[-1].output), runs[-1]
