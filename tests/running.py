"""Run pytest as a user does, in a process of its own, and read what it left.

run = run_servecheck(tmp_path, "--servecheck-rule=protocol.server-live")
assert run.exit_code == 0, run
assert run.result("protocol.server-live:http")["outcome"] == "passed"

Do not use pytester. It unloads what a test imported, so later tests meet two copies of a class.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[1]
PYTEST = (sys.executable, "-m", "pytest")
SERVECHECK = (sys.executable, "-c", "from pytest_servecheck.cli import main; exit(main())")
_PRINT_OPTIONS = """
import json, sys, pytest

class Printer:
    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config):
        from pytest_servecheck.plugin.options import given_options

        print(json.dumps(given_options(config)))
        return 0

sys.exit(pytest.main(["--capture=no", *sys.argv[1:]], [Printer()]))
"""


@dataclass(frozen=True, repr=False)
class Run:
    exit_code: int
    # Both streams, in the order written.
    output: str
    # The content of report.json, or None if the run wrote none.
    report: dict | None = None

    def __repr__(self):
        return f"exit {self.exit_code}\n{self.output[-6000:]}"

    @property
    def results(self):
        assert self.report, f"The run wrote no report: {self}"
        return self.report["results"]

    def result(self, selector, target=None):
        """The one result of `RULE` or `RULE:CASE`."""
        found = [
            result
            for result in self.results
            if selector in (result["rule"], selector_of(result))
            and target in (None, result["target"])
        ]
        assert len(found) == 1, f"{selector} has {len(found)} results: {self}"
        return found[0]

    def outcomes(self):
        """By `RULE:CASE`, for a run with one target."""
        outcomes = {selector_of(result): result["outcome"] for result in self.results}
        assert len(outcomes) == len(self.results), "The run has several targets."
        return outcomes


def selector_of(result):
    return f"{result['rule']}:{result['case']}" if result["case"] else result["rule"]


def user_environment(changes=None):
    """This process's variables, less those of the pytest and tox that run us. None removes one."""
    # With TOX_ENV_DIR, all runs would share one cache, and `--lf` read another's failures.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if "PYTEST_" not in name and "TOX_" not in name
    }
    # Under CI, pytest prints the failures of users' own tests a second time in its summary.
    inherited.pop("CI", None)
    # Without bytecode each run would compile its imports anew.
    wanted = {**inherited, "COLUMNS": "200", "PYTHONDONTWRITEBYTECODE": None, **(changes or {})}
    return {name: str(value) for name, value in wanted.items() if value is not None}


def run_command(folder, command, *, env=None, timeout_s=600):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=folder,
        env=user_environment(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=timeout_s,
    )
    return Run(done.returncode, done.stdout)


def run_pytest(folder, *arguments, env=None, timeout_s=600):
    """pytest with just these arguments."""
    return run_command(folder, [*PYTEST, *arguments], env=env, timeout_s=timeout_s)


def run_servecheck(folder, *arguments, env=None, timeout_s=600, report=None):
    """`pytest --servecheck`, with its report. Name a `report` folder to keep the logs too.

    Models get no sustained load, which would add seconds to each, unless `arguments` ask for it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(folder, report or scratch)
        flags = ("--servecheck", f"--servecheck-report={home}", "--servecheck-stress=0")
        run = run_pytest(folder, *flags, *arguments, env=env, timeout_s=timeout_s)
        return Run(run.exit_code, run.output, read_report(home))


def parsed_options(folder, *arguments):
    """The options that pytest hands the plugin for these arguments. No test is run."""
    run = run_command(folder, [sys.executable, "-c", _PRINT_OPTIONS, *arguments])
    assert run.exit_code == 0, run
    return json.loads(run.output.splitlines()[-1])


def read_report(folder):
    file = Path(folder, "report.json")
    return json.loads(file.read_bytes()) if file.exists() else None


def write_files(folder, files):
    """Write text or bytes by relative path, and return the folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)
