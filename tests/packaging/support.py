"""Build the package and install it, as a user would."""

import sys

from uv import find_uv_bin

from tests.running import run_command

# Where each folder of the repository lies in the wheel.
PACKAGES = {
    "pytest_servecheck": "pytest_servecheck",
    "conformance": "pytest_servecheck/conformance",
    "model_zoo": "pytest_servecheck/model_zoo",
}
FOLDERS = (*PACKAGES, ".ci", "benchmarks", "docs", "examples", "tests")


def do(folder, *command):
    run = run_command(folder, command)
    assert run.exit_code == 0, run
    return run.output


def build(kind, origin, out):
    do(out, find_uv_bin(), "build", f"--{kind}", f"--python={sys.executable}", "-o", out, origin)
    [built] = out.glob("pytest_servecheck-*")
    return built
