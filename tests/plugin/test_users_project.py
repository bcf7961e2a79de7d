"""The suite runs the same in a project with settings, fixtures and folders of its own."""

import pytest

from tests.running import PYTEST, run_command, run_pytest, run_servecheck, write_files

SELECTION = (
    "--servecheck-rule=protocol.server-live:grpc",
    "--servecheck-rule=protocol.malformed-json-data:too-few",
    "--servecheck-rule=tensors.round-trip:FP16-http-binary",
)
OUTCOMES = {
    "protocol.server-live:grpc": "passed",
    "protocol.malformed-json-data:too-few": "known",
    "tensors.round-trip:FP16-http-binary": "passed",
}
PROJECT = {
    "pytest.ini": """
[pytest]
addopts = --strict-markers --strict-config
testpaths = checks
python_files = check_*.py
python_functions = check_*
filterwarnings = error
xfail_strict = true
usefixtures = database
""",
    "conftest.py": """
import pytest

@pytest.fixture
def server():
    return "theirs"

@pytest.fixture
def database(request):
    assert request.node.name.startswith("check_"), "There is no database here."

@pytest.fixture(autouse=True, params=[1, 2])
def client(request, database):
    return request.param

def pytest_generate_tests(metafunc):
    if "datatype" in metafunc.fixturenames:
        metafunc.parametrize("datatype", ["theirs"])
""",
    "checks/check_theirs.py": """
def check_own_fixtures_are_untouched(server, client, servecheck_server):
    assert server == "theirs" and client in (1, 2)
    assert servecheck_server.http.live()
""",
    "model_zoo/__init__.py": "raise ImportError('theirs')",
    "conformance/__init__.py": "raise ImportError('theirs')",
    "conformance/protocol.py": "raise ImportError('theirs')",
}
_HEAVY = ("numpy", "grpc", "hypothesis", "docker", "tritonclient", "pydantic", "testcontainers")


@pytest.mark.parametrize(
    "options",
    [
        "--import-mode=prepend -p no:xdist",
        "--import-mode=append -p no:cacheprovider --assert=plain",
        "--import-mode=importlib -p no:hypothesispytest -s -m servecheck",
    ],
)
def test_their_settings_change_no_outcome(tmp_path, options):
    home = write_files(tmp_path / "mon dépôt", PROJECT)
    plain_ci = {"PYTHONIOENCODING": "ascii", "CI": "true"}

    run = run_servecheck(home, *SELECTION, *options.split(), env=plain_ci)

    assert run.exit_code == 0, run
    assert run.outcomes() == OUTCOMES
    assert "4 passed, 1 xfailed in" in run.output
    left = {path.name for path in home.iterdir()} - {name.split("/")[0] for name in PROJECT}
    assert left <= {".pytest_cache", "__pycache__"}


def test_settings_are_found_from_below_when_an_option_moves_the_rootdir(tmp_path):
    settings = '[tool.servecheck]\r\nrule = "protocol.server-live:http"\r\ngpu = "off"\r\n'
    write_files(tmp_path, {"dépôt/pyproject.toml": settings, "dépôt/sub/x": "", "out/x": ""})

    run = run_pytest(
        tmp_path / "dépôt/sub", "--servecheck", "--servecheck-report", tmp_path / "out"
    )

    assert run.exit_code == 0, run
    assert f"gpu off, settings from {tmp_path / 'dépôt/pyproject.toml'}" in run.output
    assert "= 1 passed in" in run.output


def test_without_the_flag_nothing_heavy_is_imported(tmp_path):
    test = f"""
import sys

def test_modules(request):
    assert request.config.pluginmanager.has_plugin("pytest_servecheck.plugin")
    assert [name for name in {_HEAVY} if name in sys.modules] == []

def test_with_a_server(servecheck_server):
    raise AssertionError
"""
    # Hypothesis has a plugin of its own.
    only_ours = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [*PYTEST, "-p", "pytest_servecheck.plugin"]

    run = run_command(write_files(tmp_path, {"test_light.py": test}), command, env=only_ours)

    assert run.exit_code == 0, run
    assert "1 passed, 1 skipped" in run.output
    assert "servecheck:" not in run.output
