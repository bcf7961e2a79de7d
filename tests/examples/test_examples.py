"""Run each command in the examples' pages, and look for the lines that the page shows."""

import json
import re
import shlex
import shutil

import pytest

from pytest_servecheck.cli import main
from tests.diagnosis.support import EXAMPLES, run_json
from tests.running import Run, run_pytest

NEED_FRAMEWORKS = ("dlpack-crop", "tf-text")
REQUESTS = EXAMPLES / "serving-request"


def steps():
    for page in sorted(EXAMPLES.glob("*/README.md")):
        example, folder = page.parent.name, "."
        blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", page.read_text()))
        for number, step in enumerate(re.split(r"(?m)^\$ ", blocks)[1:]):
            command, *shown = step.splitlines()
            program, *arguments = shlex.split(command)
            if program == "cd":
                folder = f"{folder}/{arguments[0]}"
                continue
            is_heavy = program == "pytest" and example in NEED_FRAMEWORKS
            yield pytest.param(
                *(example, folder, program, arguments, shown),
                id=f"{example}-{number}-{program}",
                marks=[pytest.mark.frameworks] * is_heavy,
            )


@pytest.mark.parametrize(("example", "folder", "program", "arguments", "shown"), list(steps()))
def test_a_command_of_an_example(
    example, folder, program, arguments, shown, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(EXAMPLES / example, tmp_path / example) / folder)

    if program == "pytest":
        run = run_pytest(".", *arguments)
    else:
        run = Run(main(arguments), capsys.readouterr().out)

    is_fixed = "fixed" in " ".join([folder, *arguments])
    assert run.exit_code == (0 if is_fixed else 1), run
    assert shown
    assert [line for line in shown if line not in run.output] == [], run


@pytest.mark.parametrize("with_models", [True, False])
@pytest.mark.parametrize("name", ["series", "image", "pair"])
def test_the_corrected_body_is_the_fixed_twin(name, with_models, capsys):
    broken = REQUESTS / "broken" / name
    models = [f"--models={REQUESTS / 'models' / name}"] * with_models

    _, (finding,) = run_json(
        capsys, "explain", f"{broken}.log", f"--request={broken}.json", *models
    )

    fixed = json.loads((REQUESTS / f"fixed/{name}.json").read_text())
    assert json.loads(finding["fix"].rpartition("\n")[2]) == fixed
