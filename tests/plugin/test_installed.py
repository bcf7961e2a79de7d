"""The package as users install it, beside a `model_zoo/` and a `conftest.py` of their own."""

import json
import shutil
import sys
import zipfile

import pytest
from uv import find_uv_bin

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.rule import AREAS, area_of
from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.environments.interpreters import find_interpreter
from pytest_servecheck.harness.suite import all_rules
from tests.running import PROJECT, Run, read_report, run_command, write_files

# Where each folder of the repository lies in the wheel.
PACKAGES = {
    "pytest_servecheck": "pytest_servecheck",
    "conformance": "pytest_servecheck/conformance",
    "model_zoo": "pytest_servecheck/model_zoo",
}
THEIRS = {
    "conftest.py": """
import pytest

import model_zoo

assert model_zoo.OWNER == "them"

@pytest.fixture(autouse=True)
def database():
    raise ConnectionError
""",
    "model_zoo/__init__.py": "OWNER = 'them'",
}
# Of the zero-size crop, `x[::2]`, and malformed data.
HEADLINE_DEFECTS = {
    "dlpack.empty-accepted:1x3x0x8": ["not contiguous", "axis 2 has size 0"],
    "dlpack.strided-right-or-refused:stepped-FP32": ["the stride of axis 0 is ignored"],
    "protocol.malformed-json-data:too-few": ["got HTTP 500; expected a client error"],
}


def do(folder, *command):
    run = run_command(folder, command)
    assert run.exit_code == 0, run
    return run.output


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that no build leaves files in that."""
    copy = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in PROJECT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, copy)
    do(copy, "git", "init", "--quiet")
    do(copy, "git", "add", "--all")
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    do(copy, "git", *who, "-c", "commit.gpgsign=false", "commit", "--quiet", "--message=All")
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    do(out, find_uv_bin(), "build", "--wheel", f"--python={sys.executable}", "-o", out, source)
    [built] = out.glob("*.whl")
    return built


class Installation:
    def __init__(self, folder, *requirements, python=sys.executable):
        self.programs = folder / "env/bin"
        self.project = write_files(folder / "their project", THEIRS)
        do(folder, find_uv_bin(), "venv", f"--python={python}", "env")
        do(folder, find_uv_bin(), "pip", "install", "--python=env/bin/python", *requirements)

    def run_servecheck(self, *options):
        command = [self.programs / "pytest", "--servecheck", "--servecheck-report=out", *options]
        run = run_command(self.project, command, env={"PYTHONPATH": None}, timeout_s=1200)
        return Run(run.exit_code, run.output, read_report(self.project / "out"))


def assert_headline_defects(run, outcome):
    for check, phrases in HEADLINE_DEFECTS.items():
        result = run.result(check)
        assert result["outcome"] == outcome
        assert result["defect"] in run.output.partition("Known defects:")[2]
        assert all(phrase in result["message"] for phrase in phrases), result["message"]


def test_the_wheel_has_every_file_under_one_name(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert shipped == {
        f"{place}/{file.relative_to(PROJECT / name)}"
        for name, place in PACKAGES.items()
        for file in (PROJECT / name).rglob("*")
        if file.is_file() and not {"__pycache__", ".gitattributes"} & set(file.parts)
    }


@pytest.mark.matrix
def test_the_default_run_from_a_wheel(wheel, tmp_path):
    run = Installation(tmp_path, wheel).run_servecheck()

    assert run.exit_code == 0, run
    assert run.report["targets"][0]["version"] == "2.51.0"
    exercised = [result for result in run.results if result["exercised"]]
    assert len(exercised) >= 150
    assert {area_of(result["rule"]) for result in exercised} >= set(AREAS) - {"ops", "model"}
    assert_headline_defects(run, "known")


def test_a_run_from_a_wheel(wheel, tmp_path):
    run = Installation(tmp_path, wheel).run_servecheck("--servecheck-only=protocol,dlpack")

    assert run.exit_code == 0, run
    assert sum(result["exercised"] for result in run.results) >= 150
    assert_headline_defects(run, "known")


def test_a_strict_run_from_a_git_url(source, tmp_path):
    installed = Installation(tmp_path, f"git+{source.as_uri()}")
    selection = [f"--servecheck-rule={check}" for check in HEADLINE_DEFECTS]

    run = installed.run_servecheck("--servecheck-strict", *selection)

    assert run.exit_code == 1, run
    assert_headline_defects(run, "failed")
    listed = json.loads(do(installed.project, installed.programs / "servecheck", "rules", "--json"))
    assert [rule["id"] for rule in listed["rules"]] == [rule.id for rule in all_rules()]


@pytest.mark.matrix
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="they have no wheels for this Python")
def test_the_oldest_dependencies_that_we_allow(wheel, tmp_path):
    declared = read_toml(PROJECT / "pyproject.toml")["project"]["dependencies"]
    lowest = Installation(tmp_path, "--resolution=lowest-direct", wheel, *declared)
    checks = [*HEADLINE_DEFECTS, "tensors.round-trip:BYTES-grpc-raw", "protocol.server-live"]

    run = lowest.run_servecheck(*(f"--servecheck-rule={check}" for check in checks))

    assert run.exit_code == 0, run
    assert "pytest-8." in run.output
    assert_headline_defects(run, "known")


@pytest.mark.matrix
def test_pytest_on_a_python_that_no_server_can_embed(wheel, tmp_path):
    try:
        newer = find_interpreter(("3.13", "3.14"))
    except SetupError:
        pytest.skip("needs Python 3.13 or 3.14")
    selection = [f"--servecheck-rule={check}" for check in HEADLINE_DEFECTS]

    run = Installation(tmp_path, wheel, python=newer.executable).run_servecheck(*selection)

    assert run.exit_code == 0, run
    assert not run.report["targets"][0]["stack"]["python"].startswith(newer.version)
    assert_headline_defects(run, "known")
