"""The package as users install it, beside a `model_zoo/` and a `conftest.py` of their own."""

import json
import os
import pwd
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.rule import AREAS, area_of
from pytest_servecheck.environments.interpreters import find_interpreter
from pytest_servecheck.harness.suite import all_rules
from tests.packaging.support import FOLDERS, PACKAGES, build, do
from tests.running import Run, read_report, run_command, write_files

pytestmark = pytest.mark.slow

ON_ONNX = "loading.format-answers:onnx-dense"
SYSTEM_PYTHON = "/usr/bin/python3"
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


class Installation:
    def __init__(self, folder, *requirements, python=sys.executable):
        self.programs = folder / "env/bin"
        self.project = write_files(folder / "their project", THEIRS)
        do(folder, find_uv_bin(), "venv", f"--python={python}", "env")
        do(folder, find_uv_bin(), "pip", "install", "--python=env/bin/python", *requirements)

    def run_servecheck(self, *options, before=(), env=None):
        command = [self.programs / "pytest", "--servecheck", "--servecheck-report=out", *options]
        # It lists all known defects.
        command.append("-v")
        changes = {"PYTHONPATH": None, **(env or {})}
        run = run_command(self.project, [*before, *command], env=changes, timeout_s=1200)
        return Run(run.exit_code, run.output, read_report(self.project / "out"))


def assert_headline_defects(run, outcome):
    for check, phrases in HEADLINE_DEFECTS.items():
        result = run.result(check)
        assert result["outcome"] == outcome
        assert result["defect"] in run.output
        assert all(phrase in result["message"] for phrase in phrases), result["message"]


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: entry.CRC for entry in archive.infolist()}


def tracked(source):
    return set(do(source, "git", "ls-files", "-z").split("\0")[:-1])


def test_the_wheel_has_every_file_under_one_name(wheel, source):
    shipped = {name for name in files_in(wheel) if ".dist-info/" not in name}

    assert "pytest_servecheck/py.typed" in shipped
    assert shipped == {
        f"{PACKAGES[folder]}/{rest}"
        for folder, _, rest in (name.partition("/") for name in tracked(source))
        if folder in PACKAGES and rest != ".gitattributes"
    }


def test_the_sdist_has_what_the_tests_need_and_no_litter(sdist, source):
    with tarfile.open(sdist) as archive:
        shipped = {entry.name.partition("/")[2] for entry in archive if entry.isfile()}
    metadata = ("PKG-INFO", "setup.cfg", "pytest_servecheck.egg-info/")

    assert {name for name in shipped if not name.startswith(metadata)} == {
        *(name for name in tracked(source) if name.partition("/")[0] in FOLDERS),
        *(".gitignore", "LICENSE", "MANIFEST.in", "README.md", "pyproject.toml"),
        *("conftest.py", "mkdocs.yml", "requirements-lock.txt", "tox.ini"),
    }


def test_the_sdist_builds_the_same_wheel(sdist, wheel, tmp_path):
    assert files_in(build("wheel", sdist, tmp_path)) == files_in(wheel)


def test_the_wheel_carries_its_licence(wheel):
    [info] = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")]

    assert "\nLicense-Expression: Apache-2.0\n" in (info / "METADATA").read_text("utf-8")
    assert "Apache License" in (info / "licenses/LICENSE").read_text("utf-8")


@pytest.mark.matrix
def test_the_default_run_from_a_wheel(wheel, tmp_path):
    run = Installation(tmp_path, wheel).run_servecheck()

    assert run.exit_code == 0, run
    assert run.report["targets"][0]["version"] == "2.51.0"
    exercised = [result for result in run.results if result["exercised"]]
    assert len(exercised) >= 150
    assert {area_of(result["rule"]) for result in exercised} >= set(AREAS) - {
        "ops",
        "generation",
        "embeddings",
        "model",
    }
    assert_headline_defects(run, "known")


def test_a_run_from_a_wheel(wheel, tmp_path):
    run = Installation(tmp_path, wheel).run_servecheck("--servecheck-only=protocol,dlpack")

    assert run.exit_code == 0, run
    assert sum(result["exercised"] for result in run.results) >= 150
    assert_headline_defects(run, "known")


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_run_at_the_top_of_a_checkout(wheel, source, tmp_path, workers):
    """Python then imports the checkout's package, in place of the installed one."""
    python = Installation(tmp_path, wheel).programs / "python"
    options = ["--servecheck", "--servecheck-rule=protocol.all-outputs", f"-n{workers}"]
    checkout = shutil.copytree(source, tmp_path / "checkout")

    run = run_command(checkout, [python, "-m", "pytest", *options], env={"PYTHONPATH": None})

    assert run.exit_code == 0, run
    assert "= 4 passed in" in run.output


@pytest.mark.matrix
def test_a_strict_run_from_a_git_url(source, tmp_path):
    installed = Installation(tmp_path, f"git+{source.as_uri()}")
    selection = [f"--servecheck-rule={check}" for check in HEADLINE_DEFECTS]

    run = installed.run_servecheck("--servecheck-strict", *selection)

    assert run.exit_code == 1, run
    assert_headline_defects(run, "failed")
    listed = json.loads(do(installed.project, installed.programs / "servecheck", "rules", "--json"))
    assert [rule["id"] for rule in listed["rules"]] == [rule.id for rule in all_rules()]


def test_a_first_run_from_an_sdist_by_a_user_who_is_not_root(sdist):
    # Only their owner may enter pytest's temporary folders, and often root's own Python.
    with tempfile.TemporaryDirectory() as name:
        folder, is_root = Path(name), os.geteuid() == 0
        installed = Installation(folder, sdist, python=SYSTEM_PYTHON if is_root else sys.executable)
        user = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.geteuid())
        cache = installed.project / "cache"
        env = {"SERVECHECK_CACHE_DIR": cache, "UV_CACHE_DIR": None, "ORT_DISABLE_TELEMETRY": None}
        become = ()
        if is_root:
            folder.chmod(0o755)
            os.chown(installed.project, user.pw_uid, user.pw_gid)
            become = (
                "setpriv",
                f"--reuid={user.pw_uid}",
                f"--regid={user.pw_gid}",
                "--clear-groups",
            )
            env |= {name: None for name in os.environ if name.startswith("XDG_")}
            env["HOME"] = installed.project
        selection = [f"--servecheck-rule={check}" for check in (*HEADLINE_DEFECTS, ON_ONNX)]

        run = installed.run_servecheck(*selection, before=become, env=env)

        assert run.exit_code == 0, run
        assert_headline_defects(run, "known")
        assert {entry.stat().st_uid for entry in (cache / "entries").iterdir()} == {user.pw_uid}
        assert run.result(ON_ONNX)["outcome"] == "passed"
        # Where ONNX Runtime's telemetry keeps its device id.
        assert not (installed.project / ".cache/Microsoft").exists()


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
